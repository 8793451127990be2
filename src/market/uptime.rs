//! The monotonic clock, as a type that cannot be mistaken for the time of day.

use std::ops::Add;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use super::time::Time;

/// The time since the machine booted. It never steps, and is the same for every process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Uptime(pub Duration);

impl Uptime {
    pub const BOOT: Self = Self(Duration::ZERO);

    /// Unlike `Instant`, this clock goes on while a machine is suspended.
    pub fn now() -> Self {
        Self(clock_gettime(ClockId::Boottime).try_into().expect("the boot lies in the past"))
    }

    /// The time that has passed since `earlier`, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }

    pub fn elapsed(self) -> Duration {
        Self::now().since(self)
    }

    /// The time of day, on a machine that booted at `boot`.
    pub fn after(self, boot: Time) -> Time {
        boot + self.0
    }

    /// When the machine booted, if the time of day is `time` at this uptime.
    pub fn boot_if(self, time: Time) -> Time {
        time - self.0
    }
}

impl Add<Duration> for Uptime {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration))
    }
}
