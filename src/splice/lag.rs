//! The offset from a recording's times to the archive's.

use std::collections::VecDeque;
use std::time::Duration;

use super::pairing::Anchor;
use crate::market::{Offset, Time};

/// A stall passes within this time, and a lag that outlasts it is real.
const STALLS_PASS: Duration = Duration::from_secs(15);
const USUAL_BEAT: Duration = Duration::from_secs(5);
/// A lag that can no longer be measured is trusted this much less at each beat.
const FADES_BY: Duration = Duration::from_millis(50);
/// Fewer anchors than this say more about jitter than about a clock.
const ANCHORS_FOR_A_CLOCK: usize = 8;

#[derive(Debug, Default)]
pub struct Lag {
    /// Where the next twin is looked for.
    pub expected: Offset,
    /// What is added to the time of a message that has no twin.
    pub applied: Offset,
    /// A link's latest anchors, without those that lag more than a later one.
    least_lagging: VecDeque<Anchor>,
}

impl Lag {
    /// For a link. It is on our clock, so its messages are never moved later.
    pub fn follow_link(&mut self, anchors: &[Anchor]) {
        for anchor in anchors {
            let recent = &mut self.least_lagging;
            while recent.pop_back_if(|other| other.offset <= anchor.offset).is_some() {}
            while recent
                .pop_front_if(|old| old.their_time + STALLS_PASS < anchor.their_time)
                .is_some()
            {}
            recent.push_back(*anchor);
            (self.expected, self.applied) = (anchor.offset, recent[0].offset.min(Offset::ZERO));
        }
    }

    /// For another recorder, whose clock drifts.
    pub fn follow_clock(&mut self, anchors: &[Anchor]) {
        if anchors.len() >= ANCHORS_FOR_A_CLOCK {
            let offsets = anchors.iter().map(|anchor| anchor.offset).collect();
            self.applied = median(offsets).unwrap_or(self.applied);
            self.expected = self.applied;
        }
    }

    /// For a link that has no other to be measured against. When it catches up, its snapshots come
    /// sooner than their beat.
    pub fn follow_beat(&mut self, last_snapshot: Time, snapshot: Time) {
        let caught_up = USUAL_BEAT.saturating_sub(snapshot.since(last_snapshot)) + FADES_BY;
        self.set((self.applied + caught_up.into()).min(Offset::ZERO));
    }

    pub fn set(&mut self, offset: Offset) {
        (self.expected, self.applied) = (offset, offset);
        self.least_lagging.clear();
    }
}

pub fn median(mut offsets: Vec<Offset>) -> Option<Offset> {
    offsets.sort_unstable();
    offsets.get(offsets.len() / 2).copied()
}
