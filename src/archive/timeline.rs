//! What is covered and what is missing, from segments and coverage together.

use std::time::Duration;

use anyhow::Result;
use rangemap::RangeMap;
use rusqlite::params;

use super::{Archive, Reason, Role, Segment, State, Stream};
use crate::bitflyer::{Feed, rest};
use crate::market::{Span, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mark {
    /// Covered, by the segment with this index if the stream has segments.
    Have(Option<usize>),
    /// After the last commit of a segment that is still being recorded.
    Arriving,
    Gap(Reason),
}

/// One stream over one span. Spans here are half-open, and a covered one includes its last message.
pub struct Timeline {
    marks: RangeMap<Time, Mark>,
    segments: Vec<Segment>,
}

impl Archive {
    pub fn timeline(&self, stream: &Stream, span: &Span, now: Time) -> Result<Timeline> {
        let mut timeline = Timeline { marks: RangeMap::new(), segments: Vec::new() };
        match stream.feed() {
            Some(Feed::Board | Feed::Ticker) => {
                timeline.segments = self.segments(stream, span)?;
                let earlier = self.covered_before(stream, span.start)?;
                timeline.mark_segments(earlier.as_ref(), self.directory.is_locked(Role::Recorder));
            }
            feed => {
                timeline.mark(Time::ALWAYS, Mark::Gap(Reason::NotFetched));
                if feed == Some(Feed::Executions) {
                    timeline
                        .mark(Time::MIN..now - rest::EXECUTIONS_KEPT, Mark::Gap(Reason::Expired));
                }
            }
        }
        for (range, state) in self.coverage(stream, span.start.0..span.end.0)? {
            let mark = match state {
                State::Have | State::Empty => Mark::Have(None),
                State::Expired => Mark::Gap(Reason::Expired),
                State::Pruned => Mark::Gap(Reason::Pruned),
                State::Damaged => Mark::Gap(Reason::Damaged),
            };
            timeline.mark(Time(range.start)..Time(range.end), mark);
        }
        for outside in [Time::MIN..span.start, span.end..Time::MAX] {
            if !outside.is_empty() {
                timeline.marks.remove(outside);
            }
        }
        Ok(timeline)
    }

    /// From the first to just after the last instant that the archive knows anything about.
    pub fn extent(&self, stream: &Stream) -> Result<Option<Span>> {
        let extent = self.first(
            "SELECT min(start), max(end) FROM (
                 SELECT start, end + 1 AS end FROM segments WHERE dataset = ?1 AND product = ?2
                 UNION ALL SELECT low, high FROM coverage WHERE dataset = ?1 AND product = ?2)",
            params![stream.dataset, stream.product],
            |row| <(Option<Time>, Option<Time>)>::try_from(row),
        )?;
        Ok(extent.and_then(|(start, end)| Some(start?..end?)))
    }
}

impl Timeline {
    fn mark(&mut self, span: Span, mark: Mark) {
        if !span.is_empty() {
            self.marks.insert(span, mark);
        }
    }

    /// A gap takes its reason from the coverage that ended last before it.
    fn mark_segments(&mut self, earlier: Option<&Segment>, is_recording: bool) {
        let covered = |segment: &Segment| {
            segment.covered.as_ref().map(|covered| covered.start..covered.end.just_after())
        };
        let after = |segment: &Segment| match segment.ended {
            Some(reason) => Mark::Gap(reason),
            None if is_recording => Mark::Arriving,
            None => Mark::Gap(Reason::Crashed),
        };
        let ends = earlier.into_iter().chain(&self.segments);
        let mut ends: Vec<_> =
            ends.filter_map(|segment| Some((covered(segment)?.end, after(segment)))).collect();
        ends.sort_by_key(|&(end, _)| end);
        self.mark(Time::ALWAYS, Mark::Gap(Reason::NotRecorded));
        for (end, mark) in ends {
            self.mark(end..Time::MAX, mark);
        }
        let covers = self.segments.iter().enumerate();
        let mut covers: Vec<_> =
            covers.filter_map(|(index, segment)| Some((covered(segment)?, index))).collect();
        covers.sort_by_key(|(span, _)| (span.start, span.end));
        for (span, index) in covers {
            self.mark(span, Mark::Have(Some(index)));
        }
    }

    pub fn gaps(&self) -> impl Iterator<Item = (Span, Reason)> {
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
        overlaps.retain(|span| !span.is_empty());
        overlaps
    }
}
