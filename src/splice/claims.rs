//! The time in which one recording is whole, and the doubts that it has about itself.

use std::collections::VecDeque;

use rangemap::{RangeMap, RangeSet};

use crate::market::{Offset, Reason, Span, Time};

/// One instant, on the recording's clock and in the archive.
#[derive(Clone, Copy, Debug)]
pub struct Placed {
    pub theirs: Time,
    pub ours: Time,
}

#[derive(Default)]
pub struct Claims {
    /// On the recording's clock.
    doubts: RangeMap<Time, Reason>,
    /// In the archive's time.
    pub whole: RangeSet<Time>,
    /// The messages at which the offset changed, so that a late doubt can be placed.
    placements: VecDeque<Placed>,
}

impl Placed {
    fn offset(&self) -> Offset {
        self.ours.offset_from(self.theirs)
    }
}

impl Claims {
    pub fn doubt(&mut self, span: Span, reason: Reason) {
        if !span.is_empty() {
            self.doubts.insert(span, reason);
        }
    }

    pub fn trust_from(&mut self, time: Time) {
        self.doubts.remove(time..Time::MAX);
    }

    pub fn is_doubted(&self, time: Time) -> bool {
        self.doubts.contains_key(&time)
    }

    /// The reason for the first doubt in a span.
    pub fn reason_in(&self, span: &Span) -> Option<Reason> {
        self.doubts.overlapping(span).next().map(|(_, reason)| *reason)
    }

    /// The undoubted time from one message up to the next, in the archive's time. An edge between
    /// the two moves by `offset`.
    pub fn between(&self, from: Placed, to: Placed, offset: Offset) -> Vec<Span> {
        let span = from.theirs..to.theirs.just_after();
        let place = |time: Time| match time {
            _ if time <= from.theirs.just_after() => (time + from.offset()).min(to.ours),
            _ if time >= to.theirs => to.ours,
            _ => (time + offset).clamp(from.ours, to.ours),
        };
        if !self.doubts.overlaps(&span) {
            return Vec::from_iter(Some(from.ours..to.ours).filter(|span| !span.is_empty()));
        }
        let parts = self.doubts.gaps(&span).map(|part| place(part.start)..place(part.end));
        parts.filter(|part| !part.is_empty()).collect()
    }

    /// Where the undoubted time after a message ends, if it does.
    pub fn end_after(&self, time: Time) -> Option<Time> {
        let doubt = self.doubts.overlapping(time..Time::MAX).next();
        doubt.map(|(doubt, _)| doubt.start).filter(|&end| end > time)
    }

    pub fn note(&mut self, placed: Placed) {
        if self.placements.back().is_none_or(|last| last.offset() != placed.offset()) {
            self.placements.push_back(placed);
        }
    }

    /// The archive's time for a time at or just after a message that has been placed.
    pub fn place(&self, time: Time) -> Time {
        let later = self.placements.partition_point(|placed| placed.theirs <= time);
        self.placements.get(later.saturating_sub(1)).map_or(time, |placed| time + placed.offset())
    }

    /// What is whole stays, since a doubt can reach far back in a quiet market.
    pub fn forget_before(&mut self, time: Time) {
        while self.placements.get(1).is_some_and(|next| next.ours < time) {
            self.placements.pop_front();
        }
        while let Some(old) = self.whole.first().filter(|old| old.end < time).cloned() {
            self.whole.remove(old);
        }
        let reached = self.placements.front().map_or(Time::MIN, |placed| placed.theirs.min(time));
        while let Some((old, _)) =
            self.doubts.first_range_value().filter(|(old, _)| old.end < reached)
        {
            self.doubts.remove(old.clone());
        }
    }
}
