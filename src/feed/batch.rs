//! What the feed hands to the archive, about once a second.

use crate::market::{Offset, Stream, Time};
use crate::splice::Step;

/// Its times are the feed's own, which never step. `clock` turns them into the archive's.
#[derive(Debug)]
pub struct Batch {
    /// Every stream that is recorded.
    pub streams: Vec<StreamSteps>,
    /// When the batch before it was made.
    pub began: Time,
    pub clock: Reading,
    /// Maintenance explains the cuts and silences since this time.
    pub maintenance_since: Option<Time>,
}

#[derive(Debug)]
pub struct StreamSteps {
    pub stream: Stream,
    pub steps: Vec<Step>,
    /// No later batch adds a message before this time. `None` if messages need no lining up.
    pub settled: Option<Time>,
}

/// What the clock says of the feed's times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    /// Whole milliseconds, so that stamps stay round.
    pub correction: Offset,
    /// When the machine booted, with the correction.
    pub boot: Time,
    pub standing: Standing,
    /// The system clock is wrong, and is not followed.
    pub is_estimated: bool,
    /// The feed's times go on from those of an earlier run since the boot.
    pub follows_earlier_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// The reading is a guess, and messages wait for a better one.
    Awaited,
    /// Nothing better came in time.
    Unvouched,
    Vouched,
}

impl Batch {
    /// Roughly what it takes in the queue.
    pub fn bytes(&self) -> usize {
        self.streams.iter().flat_map(|stream| &stream.steps).map(Step::bytes).sum()
    }

    /// It shows only that the feed is alive.
    pub fn is_empty(&self) -> bool {
        self.maintenance_since.is_none()
            && self.streams.iter().all(|stream| stream.steps.is_empty())
    }

    pub(super) fn awaits_clock(&self) -> bool {
        self.clock.standing == Standing::Awaited
    }
}
