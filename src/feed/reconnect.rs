//! How long a link waits before it connects again. Rapid reconnecting gets an address restricted.

use std::time::Duration;

use crate::backoff::Backoff;

const FIRST: Duration = Duration::from_millis(250);
/// While nothing is being recorded: short enough to be back within 10 s of the exchange.
const LONGEST_ALONE: Duration = Duration::from_secs(7);
const LONGEST_AS_STANDBY: Duration = Duration::from_mins(5);
const AFTER_A_BAN: Duration = Duration::from_mins(1);
/// A connection that delivered for this long was a good one.
const PROVEN_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Reconnect {
    every_failure: Backoff,
    /// Counted apart, so that an outage of both links does not leave the standby slow after it.
    as_standby: Backoff,
    is_banned: bool,
    jitter: f64,
}

impl Default for Reconnect {
    fn default() -> Self {
        let backoff = Backoff::new(FIRST, LONGEST_AS_STANDBY);
        Self { every_failure: backoff, as_standby: backoff, is_banned: false, jitter: 0.0 }
    }
}

impl Reconnect {
    /// `jitter` is random, from 0 to 1.
    pub fn note(
        &mut self,
        delivered_for: Duration,
        is_standby: bool,
        is_banned: bool,
        jitter: f64,
    ) {
        if delivered_for >= PROVEN_AFTER {
            *self = Self::default();
        }
        self.every_failure.fail();
        if is_standby {
            self.as_standby.fail();
        }
        (self.is_banned, self.jitter) = (is_banned, jitter);
    }

    pub fn pause(&self, is_standby: bool) -> Duration {
        let alone = self.every_failure.pause().min(LONGEST_ALONE);
        let pause = match (self.is_banned, is_standby) {
            (true, _) => AFTER_A_BAN.max(self.every_failure.pause()),
            (false, true) => alone.max(self.as_standby.pause()),
            (false, false) => alone,
        };
        pause.mul_f64(0.6 + 0.4 * self.jitter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_standby_is_retried_slowly_until_it_is_needed() {
        let mut reconnect = Reconnect::default();
        (0..40).for_each(|_| reconnect.note(Duration::ZERO, true, false, 1.0));
        assert_eq!(
            [reconnect.pause(true), reconnect.pause(false)],
            [LONGEST_AS_STANDBY, LONGEST_ALONE]
        );
        reconnect.note(PROVEN_AFTER, true, false, 1.0);
        assert_eq!(reconnect.pause(true), FIRST);
    }

    #[test]
    fn a_refusal_by_rate_is_respected_even_with_no_other_link() {
        let mut reconnect = Reconnect::default();
        reconnect.note(Duration::ZERO, false, true, 1.0);
        assert_eq!(reconnect.pause(false), AFTER_A_BAN);
    }
}
