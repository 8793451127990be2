//! What is covered and what is missing, from segments and coverage together.

use std::time::Duration;

use anyhow::Result;
use rangemap::RangeMap;

use super::connection::Archive;
use super::coverage::State;
use super::directory::Duty;
use super::segment::Segment;
use crate::market::{Dataset, EXECUTIONS_KEPT, Gap, Reason, Span, Stream, Time, hull, overlap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mark {
    /// Covered, by the segment with this index if the stream has segments.
    Have(Option<usize>),
    /// After the last commit of a segment that is still being recorded.
    Arriving,
    Gap(Reason),
}

/// One stream over one span.
pub struct Timeline {
    marks: RangeMap<Time, Mark>,
    span: Span,
    segments: Vec<Segment>,
}

impl Archive {
    pub fn timeline(&self, stream: &Stream, span: &Span, now: Time) -> Result<Timeline> {
        let mut timeline =
            Timeline { marks: RangeMap::new(), span: span.clone(), segments: Vec::new() };
        self.at_one_instant(|| {
            if stream.dataset.is_spliced() {
                // A gap at the start takes its reason from a segment before it.
                let start = self.last_covering_start(stream, span.start)?.unwrap_or(span.start);
                timeline.segments = self.segments(stream, &(start..span.end))?;
                let is_open = timeline.segments.iter().any(|segment| segment.ended.is_none());
                timeline.mark_segments(is_open && self.directory().is_locked(Duty::Recorder));
            } else {
                timeline.mark(Time::ALWAYS, Mark::Gap(Reason::NotFetched));
            }
            if stream.dataset == Dataset::Executions {
                timeline.mark(Time::MIN..now - EXECUTIONS_KEPT, Mark::Gap(Reason::Expired));
            }
            for (span, state) in self.coverage(stream, span)? {
                let mark = match state {
                    State::Have | State::Empty => Mark::Have(None),
                    State::Expired => Mark::Gap(Reason::Expired),
                    State::Unconfirmed => Mark::Gap(Reason::Unconfirmed),
                    State::Unreadable => Mark::Gap(Reason::Unreadable),
                    State::Pruned => Mark::Gap(Reason::Pruned),
                    State::Damaged => Mark::Gap(Reason::Damaged),
                };
                timeline.mark(span, mark);
            }
            Ok(())
        })?;
        Ok(timeline)
    }

    /// From the first to the last instant that the archive knows anything about.
    pub fn extent(&self, stream: &Stream) -> Result<Option<Span>> {
        let extents = [self.segment_extent(stream)?, self.coverage_extent(stream)?];
        Ok(extents.into_iter().flatten().reduce(|one, other| hull(Some(one), other)))
    }
}

impl Timeline {
    fn mark(&mut self, span: Span, mark: Mark) {
        if let Some(span) = overlap(&span, &self.span) {
            self.marks.insert(span, mark);
        }
    }

    /// A gap takes its reason from the coverage that ended last before it.
    fn mark_segments(&mut self, is_recording: bool) {
        let mut ends = vec![(Time::MIN, Mark::Gap(Reason::NotRecorded))];
        let mut covers = Vec::new();
        for (index, segment) in self.segments.iter().enumerate() {
            covers.extend(segment.covered().map(|span| (span, index)));
            ends.extend(segment.withdrawn().map(|(hole, reason)| (hole.start, Mark::Gap(reason))));
            let Some(reach) = &segment.reach else { continue };
            let after = match segment.ended {
                _ if segment.withdrawn().any(|(hole, _)| hole.end == reach.end) => continue,
                Some(reason) => Mark::Gap(reason),
                None if is_recording => Mark::Arriving,
                None => Mark::Gap(Reason::Crashed),
            };
            ends.push((reach.end, after));
        }
        ends.sort_by_key(|&(end, _)| end);
        for (index, &(end, mark)) in ends.iter().enumerate() {
            self.mark(end..ends.get(index + 1).map_or(Time::MAX, |&(next, _)| next), mark);
        }
        covers.sort_by_key(|(span, _)| (span.start, span.end));
        for (span, index) in covers {
            self.mark(span, Mark::Have(Some(index)));
        }
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.marks.iter().filter_map(|(span, mark)| match mark {
            Mark::Gap(reason) => Some((span.clone(), *reason)),
            _ => None,
        })
    }

    /// The covered spans, each with the segment that gives its book. Where two overlap, the one
    /// whose coverage began later is used.
    pub fn covered(&self) -> impl DoubleEndedIterator<Item = (Span, Option<&Segment>)> {
        self.marks.iter().filter_map(|(span, mark)| match mark {
            Mark::Have(index) => Some((span.clone(), index.map(|index| &self.segments[index]))),
            _ => None,
        })
    }

    pub fn is_covered(&self, time: Time) -> bool {
        matches!(self.marks.get(&time), Some(Mark::Have(_)))
    }

    /// How much of `span` is covered, and the reason for its longest gap.
    pub fn summary(&self, span: &Span) -> (Duration, Option<Reason>) {
        let (mut missing, mut longest) = (Duration::ZERO, (Duration::ZERO, None));
        for (part, mark) in self.marks.overlapping(span) {
            if let Mark::Gap(reason) = mark {
                let length = part.end.min(span.end).since(part.start.max(span.start));
                missing += length;
                if length > longest.0 {
                    longest = (length, Some(*reason));
                }
            }
        }
        (span.end.since(span.start) - missing, longest.1)
    }

    /// Where the data that is recorded but not yet committed begins.
    pub fn arriving_from(&self) -> Option<Time> {
        self.marks.iter().find(|(_, mark)| **mark == Mark::Arriving).map(|(span, _)| span.start)
    }

    /// Like `arriving_from`, if `time` itself is not yet committed.
    pub fn arriving_at(&self, time: Time) -> Option<Time> {
        let (span, mark) = self.marks.get_key_value(&time)?;
        (*mark == Mark::Arriving).then_some(span.start)
    }

    /// The times that were recorded twice, because the clock stepped back.
    pub fn overlaps(&self) -> Vec<Span> {
        let mut latest: Option<&Segment> = None;
        let mut overlaps = Vec::new();
        for segment in &self.segments {
            if let Some(other) = latest.filter(|other| other.layer != segment.layer) {
                overlaps.push(segment.span.start..segment.span.end.min(other.span.end));
            }
            latest = latest.filter(|other| other.span.end > segment.span.end).or(Some(segment));
        }
        overlaps.iter().filter_map(|span| overlap(span, &self.span)).collect()
    }
}
