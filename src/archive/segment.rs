//! Segments: one stream's unbroken run from one origin on one clock.

use rangemap::RangeMap;

use crate::market::{Gap, Reason, Span, Stream, Time, hull, overlap};
use crate::splice::Origin;

/// Random, so that it stays valid in another archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SegmentId(pub i64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub id: SegmentId,
    pub stream: Stream,
    pub origin: Origin,
    /// The system clock was wrong, and receive times rest on what the exchange stated.
    pub estimated: bool,
    pub layer: u32,
    /// The time that it accounts for. A lead-in lies before it.
    pub span: Span,
    /// From the first instant at which it has given the book, to the last.
    pub(super) reach: Option<Span>,
    /// The parts of that in which it does not: withdrawn for a reason, or left to another segment.
    pub(super) holes: RangeMap<Time, Option<Reason>>,
    pub stamps: Option<Span>,
    pub messages: i64,
    /// `None` while it is being recorded.
    pub ended: Option<Reason>,
}

impl Segment {
    pub fn new(stream: Stream, origin: Origin, start: Time) -> Self {
        Self {
            id: SegmentId(fastrand::i64(1..)),
            stream,
            origin,
            estimated: false,
            layer: 0,
            span: start.instant(),
            reach: None,
            holes: RangeMap::new(),
            stamps: None,
            messages: 0,
            ended: None,
        }
    }

    /// The id of the segment that first held its messages, in whichever archive.
    pub fn original_id(&self) -> SegmentId {
        self.origin.copy_of.map_or(self.id, SegmentId)
    }

    /// When it gives the book.
    pub fn covered(&self) -> impl Iterator<Item = Span> {
        self.reach.iter().flat_map(|reach| self.holes.gaps(reach))
    }

    /// When it gave the book, until something showed that to be wrong.
    pub fn withdrawn(&self) -> impl Iterator<Item = Gap> {
        self.holes.iter().filter_map(|(hole, reason)| Some((hole.clone(), (*reason)?)))
    }

    pub(super) fn cover(&mut self, span: Span) {
        if let Some(reach) = self.reach.as_ref().filter(|reach| reach.end < span.start) {
            self.holes.insert(reach.end..span.start, None);
        }
        self.holes.remove(span.clone());
        self.span.end = self.span.end.max(span.end);
        self.reach = Some(hull(self.reach.take(), span));
    }

    /// Returns whether it covered any of that time.
    pub(super) fn withdraw(&mut self, span: &Span, reason: Option<Reason>) -> bool {
        let parts: Vec<_> = self.covered().filter_map(|covered| overlap(&covered, span)).collect();
        self.holes.extend(parts.iter().map(|part| (part.clone(), reason)));
        !parts.is_empty()
    }
}
