//! The offset from a recording's times to the archive's.

use std::collections::VecDeque;
use std::time::Duration;

use super::pairing::Anchor;
use crate::market::{Offset, Time};

/// Most stalls pass within this time. A lag that outlasts the longest is real.
const STALLS_PASS: Duration = Duration::from_secs(15);
const LONGEST_STALL: Duration = Duration::from_secs(35);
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
    /// The least that a link has lagged lately.
    least: Option<Anchor>,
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
            self.least.take_if(|least| {
                least.offset <= anchor.offset
                    || least.their_time + LONGEST_STALL < anchor.their_time
            });
            self.least.get_or_insert(Anchor { offset: recent[0].offset, ..*anchor });
            (self.expected, self.applied) = (anchor.offset, recent[0].offset.min(Offset::ZERO));
        }
    }

    /// Where a twin is if the recording has no stall.
    pub fn unstalled(&self) -> Offset {
        self.least.map_or(self.expected, |least| least.offset)
    }

    /// A quiet market has few anchors, but any twin can show that a stall is over.
    pub fn see_twin(&mut self, offset: Offset) {
        self.applied = self.applied.max(offset.min(Offset::ZERO));
        self.expected = self.expected.max(self.applied);
    }

    /// For another recorder, whose clock drifts.
    pub fn follow_clock(&mut self, anchors: &[Anchor]) {
        if anchors.len() >= ANCHORS_FOR_A_CLOCK {
            let offsets = anchors.iter().map(|anchor| anchor.offset).collect();
            self.applied = Offset::median(offsets).unwrap_or(self.applied);
            self.expected = self.applied;
        }
    }

    /// For a link that has no other to be measured against. A message that is filed too early would
    /// tell the future, so any lag beyond its least is put down to a stall that is over.
    pub fn lead(&mut self, now: Time) {
        self.set(self.applied.max(self.unstalled().min(Offset::ZERO)), now);
    }

    /// When such a link catches up, its snapshots come sooner than their beat.
    pub fn follow_beat(&mut self, last_snapshot: Time, snapshot: Time) {
        let caught_up = USUAL_BEAT.saturating_sub(snapshot.since(last_snapshot)) + FADES_BY;
        self.set((self.applied + caught_up.into()).min(Offset::ZERO), snapshot);
    }

    /// For a stream that has no beat to show a link catching up.
    pub fn forget(&mut self, now: Time) {
        self.set(Offset::ZERO, now);
    }

    fn set(&mut self, offset: Offset, now: Time) {
        (self.expected, self.applied, self.least) =
            (offset, offset, Some(Anchor { their_time: now, offset }));
        self.least_lagging.clear();
    }
}
