//! The times under which messages are stored. InfluxDB overwrites a point that has the same tags
//! and time, so no two messages of a stream may share one.
//!
//! A stamp is a whole millisecond, plus microseconds in a burst, plus 100 ns for each *layer*.
//! Segments that a clock step made overlap take different layers. The last 100 ns number a
//! message's levels.

use std::collections::BTreeSet;
use std::time::Duration;

use super::time::Time;

const MILLISECOND: Duration = Duration::from_millis(1);
const MICROSECOND: Duration = Duration::from_micros(1);
/// How far past its receive time a message is moved by whole milliseconds.
const MAX_DRIFT: Duration = Duration::from_millis(100);

/// Remembers the stamps that are taken, so that a message can be put between two others.
#[derive(Clone, Debug, Default)]
pub struct Stamper(BTreeSet<Time>);

impl Stamper {
    /// What a stamp moves by for each layer.
    pub const LAYER_STEP: Duration = Duration::from_nanos(100);

    /// Returns whether the stamp was free.
    pub fn take(&mut self, stamp: Time) -> bool {
        self.0.insert(stamp)
    }

    /// A free stamp near `received`. It is later than `after`, and earlier than `before` if there
    /// is room.
    pub fn between(&mut self, received: Time, after: Time, before: Time) -> Time {
        let ceiling = before.floor(MILLISECOND);
        let mut stamp = received.floor(MILLISECOND).max(after.floor(MILLISECOND) + MILLISECOND);
        while stamp <= received + MAX_DRIFT && stamp < ceiling {
            if self.take(stamp) {
                return stamp;
            }
            stamp += MILLISECOND;
        }
        stamp = after.floor(MICROSECOND).max(stamp.min(ceiling) - MILLISECOND) + MICROSECOND;
        while !self.take(stamp) {
            stamp += MICROSECOND;
        }
        stamp
    }

    pub fn forget_before(&mut self, time: Time) {
        while self.0.first().is_some_and(|&first| first < time) {
            self.0.pop_first();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_moves_by_milliseconds_and_then_by_microseconds() {
        let (mut stamper, mut last) = (Stamper::default(), Time::MIN);
        let mut next = |received| {
            last = stamper.between(Time(received), last, Time::MAX);
            last.0
        };
        let stamps: Vec<i64> = (0..3000).map(|_| next(5_000_400_000)).collect();
        assert_eq!(stamps[..2], [5_000_000_000, 5_001_000_000]);
        assert_eq!(stamps[100..103], [5_100_000_000, 5_100_001_000, 5_100_002_000]);
        assert!(stamps.is_sorted_by(|a, b| a < b));
        assert_eq!(next(6_000_000_001), 6_000_000_000);
    }

    #[test]
    fn a_late_message_takes_a_free_stamp_between_its_neighbours() {
        let mut stamper = Stamper::default();
        for millis in [1000, 1001, 3000] {
            stamper.take(Time::from_millis(millis));
        }
        let mut last = Time::from_millis(1000);
        let late = |millis| {
            last = stamper.between(Time::from_millis(millis), last, Time::from_millis(3000));
            last.micros()
        };
        assert_eq!(
            [1000, 1000, 3000, 3000].map(late),
            [1_002_000, 1_003_000, 2_999_001, 2_999_002]
        );
    }
}
