//! How long a link waits before it connects again. Rapid reconnecting gets an address restricted.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(250);
/// While nothing is being recorded: short enough to be back within 10 s of the exchange.
const LONGEST_ALONE: Duration = Duration::from_secs(7);
const LONGEST_AS_STANDBY: Duration = Duration::from_secs(300);
const AFTER_A_BAN: Duration = Duration::from_secs(60);
/// A connection that delivered for this long was a good one.
const PROVEN_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Backoff {
    failures: u32,
    /// Counted apart, so that an outage of both links does not leave the standby slow after it.
    failures_as_standby: u32,
    is_banned: bool,
    jitter: f64,
}

impl Backoff {
    /// `jitter` is random, from 0 to 1.
    pub fn note(
        &mut self,
        delivered_for: Duration,
        is_standby: bool,
        is_banned: bool,
        jitter: f64,
    ) {
        if delivered_for >= PROVEN_AFTER {
            (self.failures, self.failures_as_standby) = (0, 0);
        }
        self.failures = self.failures.saturating_add(1);
        self.failures_as_standby = self.failures_as_standby.saturating_add(is_standby.into());
        (self.is_banned, self.jitter) = (is_banned, jitter);
    }

    pub fn pause(&self, is_standby: bool) -> Duration {
        let doubled = |failures: u32| FIRST * (1 << failures.saturating_sub(1).min(16));
        let alone = doubled(self.failures).min(LONGEST_ALONE);
        let pause = match (self.is_banned, is_standby) {
            (true, _) => AFTER_A_BAN.max(doubled(self.failures).min(LONGEST_AS_STANDBY)),
            (false, true) => alone.max(doubled(self.failures_as_standby).min(LONGEST_AS_STANDBY)),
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
        let mut backoff = Backoff::default();
        (0..40).for_each(|_| backoff.note(Duration::ZERO, true, false, 1.0));
        assert_eq!(
            [backoff.pause(true), backoff.pause(false)],
            [LONGEST_AS_STANDBY, LONGEST_ALONE]
        );
        backoff.note(PROVEN_AFTER, true, false, 1.0);
        assert_eq!(backoff.pause(true), FIRST);
    }

    #[test]
    fn a_refusal_by_rate_is_respected_even_with_no_other_link() {
        let mut backoff = Backoff::default();
        backoff.note(Duration::ZERO, false, true, 1.0);
        assert_eq!(backoff.pause(false), AFTER_A_BAN);
    }
}
