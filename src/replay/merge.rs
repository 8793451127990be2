//! The recorded messages of several segments as one run, without the repeats at their seams.

use std::collections::BTreeMap;

use anyhow::Result;

use super::Gap;
use crate::archive::{Archive, Reason, Segment, Step, Walk};
use crate::market::{Span, Time};

/// Goes by stamp, which keeps the order of recording where receive times are equal.
pub struct Merge<'a> {
    archive: &'a Archive,
    span: Span,
    /// The latest first. A segment is opened only when its time comes.
    unopened: Vec<Segment>,
    waiting: BTreeMap<(Time, i64), Box<Walk<'a>>>,
    current: Option<Box<Walk<'a>>>,
    pub damaged: Vec<Gap>,
}

impl<'a> Merge<'a> {
    pub fn new(archive: &'a Archive, mut segments: Vec<Segment>, span: Span) -> Self {
        segments.retain(|segment| segment.stamps.is_some());
        segments.sort_by_key(|segment| std::cmp::Reverse(first_stamp(segment)));
        Self {
            archive,
            span,
            unopened: segments,
            waiting: BTreeMap::new(),
            current: None,
            damaged: Vec::new(),
        }
    }

    /// The walk that `next` returned last.
    pub fn current(&self) -> &Walk<'a> {
        self.current.as_ref().expect("a message was announced")
    }

    /// A walk that stands at the next message.
    #[expect(clippy::should_implement_trait, reason = "the item borrows from the merge")]
    pub fn next(&mut self) -> Result<Option<&Walk<'a>>> {
        self.next_before(Time::MAX)
    }

    /// Like `next`, if that message was received before `time`.
    pub fn next_before(&mut self, time: Time) -> Result<Option<&Walk<'a>>> {
        self.current.take().map(|walk| self.file(walk)).transpose()?;
        while let Some(segment) = self.unopened.pop_if(|segment| {
            self.waiting
                .first_key_value()
                .is_none_or(|((stamp, _), _)| first_stamp(segment) <= *stamp)
        }) {
            self.file(Box::new(Walk::new(self.archive, segment, self.span.start)))?;
        }
        let first = self.waiting.first_entry().filter(|first| first.get().entry().received < time);
        self.current = first.map(|first| first.remove());
        Ok(self.current.as_deref())
    }

    fn file(&mut self, mut walk: Box<Walk<'a>>) -> Result<()> {
        loop {
            match walk.advance()? {
                Step::Damaged(lost) => self.damaged.push((lost, Reason::Damaged)),
                Step::Entry if walk.entry().received < self.span.end => {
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
