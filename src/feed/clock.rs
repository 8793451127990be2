//! Receive time: the monotonic clock plus an offset.
//!
//! A Pi has no clock battery and boots with the time of its last shutdown. So the system clock is
//! believed only while the exchange's `Date` header agrees with it.

use std::ops::RangeInclusive;

use crate::market::{Span, Time};

const SECOND: i64 = 1_000_000_000;
/// With the header's own half second of doubt, the 2 s beyond which a clock counts as wrong.
const TOLERANCE: i64 = 3 * SECOND / 2;
/// Smaller corrections are spread out, this much each time the clock is read.
const SLEW: i64 = SECOND / 1000;

#[derive(Clone, Debug)]
pub struct Clock {
    pub offset: i64,
    /// The offset does not come from the system clock.
    pub estimated: bool,
    system: i64,
    /// The offsets that the last `Date` header allows.
    exchange: Option<RangeInclusive<i64>>,
}

impl Clock {
    pub fn new(system: Time, now: Time) -> Self {
        let system = system.0 - now.0;
        Self { offset: system, estimated: false, system, exchange: None }
    }

    pub fn is_checked(&self) -> bool {
        self.exchange.is_some()
    }

    /// What is added to the system clock, while that is wrong.
    pub fn correction_ms(&self) -> Option<i64> {
        self.estimated.then_some((self.offset - self.system) / 1_000_000)
    }

    pub fn see_system(&mut self, system: Time, now: Time) {
        self.system = system.0 - now.0;
    }

    /// `date` was written by the exchange at some instant of `during`, and cut to the second.
    pub fn see_date(&mut self, date: Time, during: &Span) {
        self.exchange =
            Some(date.0 - during.end.0..=date.0.saturating_add(SECOND) - during.start.0);
    }

    /// Follows what was seen. Returns whether times jump, so that new segments must start.
    pub fn settle(&mut self) -> bool {
        let agrees = |offset: i64, exchange: &RangeInclusive<i64>| {
            (exchange.start() - TOLERANCE..=exchange.end().saturating_add(TOLERANCE))
                .contains(&offset)
        };
        let (target, estimated) = match &self.exchange {
            Some(exchange) if agrees(self.system, exchange) => (self.system, false),
            Some(exchange) if agrees(self.offset, exchange) => (self.offset, true),
            Some(exchange) => (exchange.start() + SECOND / 2, true),
            None => (self.system, false),
        };
        let error = target.saturating_sub(self.offset);
        let steps = error.abs() > SECOND || estimated != self.estimated;
        self.offset += if steps { error } else { error.clamp(-SLEW, SLEW) };
        self.estimated = estimated;
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRUE: i64 = 1_800_000_000;

    fn checked_clock(system_secs: i64) -> Clock {
        let mut clock = Clock::new(Time::from_secs(system_secs), Time(0));
        clock.see_date(Time::from_secs(TRUE), &(Time(0)..Time(SECOND / 10)));
        clock
    }

    #[test]
    fn a_clock_that_is_behind_is_corrected_until_it_steps() {
        let mut clock = checked_clock(TRUE - 3 * 3600);
        assert!(clock.settle() && clock.estimated);
        assert!((clock.offset - TRUE * SECOND).abs() < SECOND);
        assert!(!clock.settle());
        clock.see_system(Time::from_secs(TRUE + 60), Time::from_secs(60));
        assert!(clock.settle());
        assert_eq!((clock.offset, clock.estimated), (TRUE * SECOND, false));
    }

    #[test]
    fn a_wrong_step_leaves_the_good_offset() {
        let mut clock = checked_clock(TRUE);
        assert!(!clock.settle());
        clock.see_system(Time::from_secs(TRUE - 500), Time(0));
        clock.settle();
        assert_eq!((clock.offset, clock.correction_ms()), (TRUE * SECOND, Some(500_000)));
    }

    #[test]
    fn a_slow_reply_does_not_condemn_a_good_clock() {
        let mut clock = Clock::new(Time::from_secs(TRUE), Time(0));
        clock.see_date(Time::from_secs(TRUE), &(Time(0)..Time::from_secs(9)));
        assert!(!clock.settle());
    }

    #[test]
    fn a_small_step_is_spread_out() {
        let mut clock = checked_clock(TRUE);
        clock.see_system(Time::from_millis(TRUE * 1000 + 300), Time(0));
        assert!((0..300).all(|_| !clock.settle()));
        assert_eq!(clock.offset, Time::from_millis(TRUE * 1000 + 300).0);
    }
}
