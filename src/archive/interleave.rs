//! The messages of several segments as one run, without the repeats at their seams.

use std::collections::BTreeMap;

use anyhow::Result;

use super::connection::Archive;
use super::segment::{Segment, SegmentId};
use super::walk::{Absence, Next, Walk};
use crate::market::{Gap, Span, Time};

/// Goes by stamp, which keeps the order of recording where receive times are equal.
pub struct Interleave<'a> {
    archive: &'a Archive,
    span: Span,
    /// The latest first. A segment is opened only when its time comes.
    unopened: Vec<Segment>,
    waiting: BTreeMap<(Time, SegmentId), Box<Walk>>,
    current: Option<Box<Walk>>,
    /// What was found damaged or pruned on the way.
    pub gaps: Vec<Gap>,
}

impl<'a> Interleave<'a> {
    pub fn new(archive: &'a Archive, mut segments: Vec<Segment>, span: Span) -> Self {
        segments.retain(|segment| segment.stamps.is_some());
        segments.sort_by_key(|segment| std::cmp::Reverse(first_stamp(segment)));
        Self {
            archive,
            span,
            unopened: segments,
            waiting: BTreeMap::new(),
            current: None,
            gaps: Vec::new(),
        }
    }

    /// The walk that `next` returned last.
    pub fn current(&self) -> &Walk {
        self.current.as_ref().expect("a message was announced")
    }

    /// A walk that stands at the next message.
    #[expect(clippy::should_implement_trait, reason = "the item borrows from it")]
    pub fn next(&mut self) -> Result<Option<&Walk>> {
        self.next_before(Time::MAX)
    }

    /// Like `next`, if that message was received before `time`.
    pub fn next_before(&mut self, time: Time) -> Result<Option<&Walk>> {
        if let Some(walk) = self.current.take() {
            self.queue(walk)?;
        }
        while let Some(segment) = self.unopened.pop_if(|segment| {
            let next = self.waiting.first_key_value();
            next.is_none_or(|((stamp, _), _)| first_stamp(segment) <= *stamp)
        }) {
            self.queue(Box::new(Walk::new(segment, self.span.start)))?;
        }
        let first = self.waiting.first_entry().filter(|first| first.get().entry().received < time);
        self.current = first.map(|first| first.remove());
        Ok(self.current.as_deref())
    }

    /// Moves a walk to its next message that is no repeat, if it has one.
    fn queue(&mut self, mut walk: Box<Walk>) -> Result<()> {
        loop {
            match walk.advance(self.archive)? {
                Next::Absent(Absence { span, reason, .. }) => {
                    self.gaps.extend(reason.map(|reason| (span, reason)));
                }
                Next::Entry if walk.entry().received < self.span.end => {
                    if let Some(stamp) = walk.entry().stamp {
                        self.waiting.insert((stamp, walk.segment.id), walk);
                        return Ok(());
                    }
                }
                _ => return Ok(()),
            }
        }
    }
}

fn first_stamp(segment: &Segment) -> Time {
    segment.stamps.as_ref().map_or(Time::MAX, |stamps| stamps.start)
}
