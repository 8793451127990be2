//! The times under which messages are stored. InfluxDB overwrites a point that has the same tags
//! and time, so no two messages of a stream may share one.
//!
//! A stamp is a whole millisecond, plus microseconds in a burst, plus 100 ns for each *layer*.
//! Segments that overlap in time take different layers. The last 100 ns number a message's levels.

use std::collections::VecDeque;
use std::time::Duration;

use super::Time;

const MILLISECOND: Duration = Duration::from_millis(1);
const MICROSECOND: Duration = Duration::from_micros(1);
const LAYER_STEP: Duration = Duration::from_nanos(100);
/// How far past its receive time a message is moved by whole milliseconds.
const MAX_DRIFT: Duration = Duration::from_millis(100);
/// How late a message from a standby can be filed.
const REMEMBERED: Duration = Duration::from_secs(40);

#[derive(Clone, Debug)]
pub struct Stamper {
    layer_offset: Duration,
    last: Time,
    last_late: Time,
    /// The latest stamp that was moved by microseconds.
    last_burst: Time,
    ceiling: Time,
    recent: VecDeque<Time>,
}

impl Stamper {
    /// Stamps strictly after `last`, which is this layer's latest stamp.
    pub fn new(layer: u32, last: Option<Time>) -> Self {
        let layer_offset = LAYER_STEP * layer;
        let last = last.unwrap_or(Time::MIN) - layer_offset;
        Self {
            layer_offset,
            last,
            last_late: last,
            last_burst: last,
            ceiling: Time::MAX,
            recent: VecDeque::new(),
        }
    }

    /// Keeps stamps before `ceiling`, where the next segment's begin.
    pub fn below(mut self, ceiling: Time) -> Self {
        self.ceiling = ceiling.floor(MILLISECOND);
        self
    }

    pub fn last(&self) -> Time {
        self.last + self.layer_offset
    }

    pub fn next(&mut self, received: Time) -> Time {
        let whole = received.floor(MILLISECOND).max(self.last.floor(MILLISECOND) + MILLISECOND);
        self.last = if whole <= received + MAX_DRIFT && whole < self.ceiling {
            whole
        } else {
            self.last_burst = self.last.max(whole.min(self.ceiling) - MILLISECOND) + MICROSECOND;
            self.last_burst
        };
        self.take(self.last)
    }

    /// For a message that belongs before one that was received at `before` and is already stamped:
    /// the first free millisecond, or if that is too late the microseconds just before the other.
    pub fn late(&mut self, received: Time, before: Time) -> Time {
        let forgotten = self.last_late.max(self.last - REMEMBERED);
        let mut stamp = received.floor(MILLISECOND).max(forgotten.floor(MILLISECOND) + MILLISECOND);
        while self.recent.binary_search(&stamp).is_ok() {
            stamp += MILLISECOND;
        }
        let (ceiling, start) = (before.floor(MILLISECOND), before.floor(MILLISECOND) - MILLISECOND);
        let squeezed = forgotten.max(start) + MICROSECOND;
        if stamp >= ceiling && squeezed < ceiling.min(self.last) && self.last_burst < start {
            stamp = squeezed;
        }
        if stamp >= self.last {
            return self.next(received);
        }
        self.last_late = stamp;
        self.take(stamp)
    }

    fn take(&mut self, stamp: Time) -> Time {
        while self.recent.front().is_some_and(|&old| old < self.last - REMEMBERED) {
            self.recent.pop_front();
        }
        // Only whole milliseconds can collide with a late message, which bounds the list.
        if stamp == stamp.floor(MILLISECOND) {
            self.recent.insert(self.recent.partition_point(|&taken| taken < stamp), stamp);
        }
        stamp + self.layer_offset
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_moves_by_milliseconds_and_then_by_microseconds() {
        let mut stamper = Stamper::new(0, None);
        let stamps: Vec<i64> = (0..3000).map(|_| stamper.next(Time(5_000_400_000)).0).collect();
        assert_eq!(stamps[..2], [5_000_000_000, 5_001_000_000]);
        assert_eq!(stamps[100..103], [5_100_000_000, 5_100_001_000, 5_100_002_000]);
        assert!(stamps.is_sorted_by(|a, b| a < b));
        assert_eq!(stamper.next(Time(6_000_000_001)), Time(6_000_000_000));
    }

    #[test]
    fn a_late_message_takes_a_free_millisecond_at_its_own_time() {
        let mut stamper = Stamper::new(0, None);
        for millis in [1000, 1001, 3000] {
            stamper.next(Time::from_millis(millis));
        }
        let mut late =
            |millis| stamper.late(Time::from_millis(millis), Time::from_millis(3000)).micros();
        assert_eq!(
            [1000, 1000, 3000, 3000].map(&mut late),
            [1_002_000, 1_003_000, 2_999_001, 2_999_002]
        );
    }

    #[test]
    fn stamps_stay_below_the_next_segment_and_apart_from_other_layers() {
        let at = Time(7_000_500_000);
        let mut before = Stamper::new(0, None).below(Time::from_millis(7000));
        assert_eq!([before.next(at).0, before.next(at).0], [6_999_001_000, 6_999_002_000]);
        assert_eq!(Stamper::new(2, None).next(at).0, 7_000_000_200);
        assert_eq!(Stamper::new(2, Some(Time(7_000_000_200))).next(at).0, 7_001_000_200);
    }
}
