//! Keeps the cost of checks that find nothing to a fixed share of the time. No I/O.

use std::time::Duration;

use crate::market::Time;

/// Each second of checking is paid for by this many of rest.
const REST_FACTOR: u32 = 10_000;

pub struct CheckBudget {
    /// When all checks so far are paid for.
    rested: Time,
}

impl Default for CheckBudget {
    fn default() -> Self {
        Self { rested: Time::MIN }
    }
}

impl CheckBudget {
    pub fn rest_after(spent: Duration) -> Duration {
        spent * REST_FACTOR
    }

    pub fn spend(&mut self, spent: Duration, now: Time) {
        self.rested = self.rested.max(now) + Self::rest_after(spent);
    }

    /// The time spent on checks that is not paid for yet.
    pub fn debt(&self, now: Time) -> Duration {
        self.rested.since(now) / REST_FACTOR
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_debt_adds_up_and_fades_and_idle_time_is_not_saved() {
        let (mut budget, second) = (CheckBudget::default(), Duration::from_secs(1));
        budget.spend(second, Time::from_secs(0));
        budget.spend(second, Time::from_secs(0));
        let debts = [0, 10_000, 90_000].map(|secs| budget.debt(Time::from_secs(secs)).as_secs());
        assert_eq!(debts, [2, 1, 0]);
        budget.spend(second, Time::from_secs(90_000));
        assert_eq!(budget.debt(Time::from_secs(90_000)), second);
    }
}
