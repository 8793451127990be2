//! The times in which a stream is read and compared.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use rangemap::RangeSet;

use super::job::{Job, Purpose};
use crate::archive::{Segment, SegmentId, State};
use crate::market::{Offset, Span, Stream, Time, hull, overlap};

/// Spans that lie closer together are read as one.
const JOINED: Duration = Duration::from_mins(2);

/// A segment of the other archive, and what takes its times to ours.
pub struct Shifted {
    pub segment: Segment,
    pub offset: Offset,
}

impl Shifted {
    pub fn shift(&self, span: &Span) -> Span {
        span.start + self.offset..span.end + self.offset
    }

    pub fn span(&self) -> Span {
        self.shift(&self.segment.span)
    }
}

/// Our segments in the time of `theirs`, by the segment that they are, or are copies of.
pub fn our_copies<'a>(
    job: &Job,
    stream: &Stream,
    theirs: impl Iterator<Item = &'a Shifted>,
) -> Result<HashMap<SegmentId, Vec<Segment>>> {
    let mut copies: HashMap<_, Vec<_>> = HashMap::new();
    if let Some(extent) = theirs.fold(None, |extent, their| Some(hull(extent, their.span()))) {
        for segment in job.into.segments(stream, &extent)? {
            copies.entry(segment.original_id()).or_default().push(segment);
        }
    }
    Ok(copies)
}

/// All the time of their segments. A backup leaves out what it has copied and still covers.
pub fn wanted<'a>(
    job: &Job,
    stream: &Stream,
    theirs: impl Iterator<Item = &'a Shifted> + Clone,
    copies: &HashMap<SegmentId, Vec<Segment>>,
) -> Result<RangeSet<Time>> {
    let mut spans: RangeSet<Time> = theirs.clone().map(Shifted::span).collect();
    let Some(extent) = spans.first().zip(spans.last()).map(|(first, last)| first.start..last.end)
    else {
        return Ok(spans);
    };
    if job.purpose == Purpose::Backup {
        let damaged = job.into.times_in_state(stream, &extent, State::Damaged)?;
        let covered: RangeSet<Time> = job
            .into
            .timeline(stream, &extent, job.observer.now())?
            .covered()
            .map(|(span, _)| span)
            .collect();
        spans = spans.intersection(&damaged).collect();
        for their in theirs {
            let known = copies.get(&their.segment.original_id()).into_iter().flatten();
            let known: RangeSet<Time> = known.map(|copy| copy.span.clone()).collect();
            spans.extend(known.gaps(&their.span()));
            for claim in their.segment.covered() {
                spans.extend(covered.gaps(&their.shift(&claim)));
            }
        }
    }
    let mut wanted = RangeSet::new();
    for span in spans {
        let start =
            wanted.last().map(|last: &Span| last.end).filter(|&end| span.start < end + JOINED);
        wanted.extend(overlap(&(start.unwrap_or(span.start)..span.end), &job.span));
    }
    if !job.refills_pruned_time() {
        for pruned in job.into.times_in_state(stream, &extent, State::Pruned)? {
            wanted.remove(pruned);
        }
    }
    Ok(wanted)
}
