//! The other archive's clock: measured where its messages meet ours, and carried from there to the
//! segments that meet none.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use rangemap::RangeSet;

use super::job::Job;
use super::segment_reader::{is_misfiled, our_messages};
use crate::archive::{Archive, Next, Segment, SegmentId, Walk};
use crate::market::{Offset, Span, Stream, TICK, Time, overlap, widen};
use crate::splice::{Mark, Measurement, Timing, measure};

/// How far off another recorder's clock can be, and still be measured.
const FARTHEST: Duration = Duration::from_mins(10);
/// This much of a segment is compared at a time.
const PROBE: Duration = Duration::from_mins(2);
const PROBES_OVERLAP: Duration = Duration::from_secs(20);
/// The last offset that was measured is tried first, this far to either side.
const NEARBY: Duration = Duration::from_secs(40);
const MOST_DISAGREEMENTS: usize = 5;
/// Up to this, a recording that ends in the future is only cut off at the present.
pub const FUTURE_TOLERANCE: Duration = Duration::from_secs(5);

pub struct Clocks {
    /// The other archive is this one's copy, or its original.
    pub is_copy: bool,
    is_same: bool,
    /// The segments that were measured: the offset, or `None` where they contradict ours.
    measured: HashMap<SegmentId, Option<Offset>>,
    /// The same, by start.
    by_time: Vec<(Span, Option<Offset>)>,
}

impl Clocks {
    pub fn same(is_copy: bool) -> Self {
        Self { is_copy, is_same: true, measured: HashMap::new(), by_time: Vec::new() }
    }

    pub fn measure(job: &Job, streams: &[Stream], is_copy: bool) -> Result<Self> {
        let mut clocks = Self { is_same: false, ..Self::same(is_copy) };
        if job.knows_offset {
            return Ok(clocks);
        }
        for stream in streams.iter().filter(|stream| stream.dataset.is_spliced()) {
            let segments = job.from.segments(stream, &job.span)?;
            let Some(extent) = job.from.extent(stream)? else { continue };
            let around = widen(&(extent.start + job.offset..extent.end + job.offset), FARTHEST);
            let ours = job.into.segments(stream, &around)?;
            let mut search = Search {
                job,
                stream,
                near_ours: ours.iter().map(|segment| widen(&segment.span, FARTHEST)).collect(),
                expected: job.offset,
                loaded: (Time::MAX..Time::MAX, Vec::new()),
                searched_widely: Time::MIN,
            };
            for segment in segments {
                let offset = match search.measure(&segment)? {
                    Measurement::Agree(offset) => Some(offset),
                    Measurement::Disagree => None,
                    Measurement::Unknown => continue,
                };
                clocks.measured.insert(segment.id, offset);
                clocks.by_time.push((segment.span, offset));
            }
        }
        clocks.by_time.sort_by_key(|(span, _)| span.start);
        Ok(clocks)
    }

    /// What takes a segment's times to ours. `None` if it, or the nearest one that could be
    /// measured, contradicts what is held.
    pub fn of(&self, job: &Job, segment: &Segment) -> Option<(Offset, Timing)> {
        let start = segment.span.start;
        let later = self.by_time.partition_point(|(span, _)| span.start <= start);
        let around = &self.by_time[later.saturating_sub(1)..self.by_time.len().min(later + 1)];
        let nearest =
            around.iter().min_by_key(|(span, _)| span.start.since(start) + start.since(span.end));
        match self.measured.get(&segment.id).or(nearest.map(|(_, offset)| offset)) {
            Some(offset) => Some(((*offset)?, Timing::Measured)),
            None => {
                Some((job.offset, if self.is_same { Timing::Same } else { Timing::Unmeasured }))
            }
        }
    }

    /// For a segment that needs no lining up.
    pub fn offset_of(&self, job: &Job, segment: &Segment) -> Offset {
        self.of(job, segment).map_or(job.offset, |(offset, _)| offset)
    }

    /// The latest of the other archive's times and how far it lies ahead, if it does.
    pub fn future(&self, job: &Job, streams: &[Stream]) -> Result<Option<(Time, Duration)>> {
        let (now, mut latest) = (job.observer.now(), Time::MIN);
        for stream in streams {
            for segment in job.from.segments(stream, &(now + -job.offset - FARTHEST..Time::MAX))? {
                latest = latest.max(segment.span.end + self.offset_of(job, &segment));
            }
        }
        Ok(Some((latest, latest.since(now))).filter(|(_, ahead)| *ahead > FUTURE_TOLERANCE))
    }
}

/// Goes through one stream's segments in order of time.
struct Search<'a> {
    job: &'a Job<'a>,
    stream: &'a Stream,
    near_ours: RangeSet<Time>,
    /// That of the last segment that agreed.
    expected: Offset,
    /// Our messages in a span.
    loaded: (Span, Vec<Mark>),
    searched_widely: Time,
}

impl Search<'_> {
    fn measure(&mut self, segment: &Segment) -> Result<Measurement> {
        let offset = self.job.offset;
        let span = segment.span.start + offset..segment.span.end + offset;
        let parts: Vec<_> =
            self.near_ours.overlapping(&span).filter_map(|near| overlap(near, &span)).collect();
        let mut disagreements = 0;
        for part in parts {
            let mut start = part.start + -offset;
            while start + offset < part.end && disagreements < MOST_DISAGREEMENTS {
                let theirs = read(self.job.from, segment, &(start..start + PROBE))?;
                match self.probe(&theirs)? {
                    Measurement::Agree(offset) => {
                        self.expected = Time(offset.0).floor(TICK).offset_from(Time(0));
                        return Ok(Measurement::Agree(self.expected));
                    }
                    Measurement::Disagree => disagreements += 1,
                    Measurement::Unknown => {}
                }
                // They overlap, so that a short seam is whole in one of them.
                start += PROBE - PROBES_OVERLAP;
            }
        }
        Ok(if disagreements > 0 { Measurement::Disagree } else { Measurement::Unknown })
    }

    fn probe(&mut self, theirs: &[Mark]) -> Result<Measurement> {
        let (Some(first), Some(last)) = (theirs.first(), theirs.last()) else {
            return Ok(Measurement::Unknown);
        };
        let span = first.time..last.time.just_after();
        let near = self.search(theirs, &span, self.expected, NEARBY)?;
        // Thousands of short segments share one clock, and need not each be searched for.
        let was_just_searched = span.end < self.searched_widely + PROBE / 2;
        if matches!(near, Measurement::Agree(_))
            || (near == Measurement::Unknown && was_just_searched)
        {
            return Ok(near);
        }
        self.searched_widely = span.end;
        Ok(match self.search(theirs, &span, self.job.offset, FARTHEST)? {
            Measurement::Agree(offset) => Measurement::Agree(offset),
            _ => near,
        })
    }

    fn search(
        &mut self,
        theirs: &[Mark],
        span: &Span,
        expected: Offset,
        reach: Duration,
    ) -> Result<Measurement> {
        let wanted = widen(&(span.start + expected..span.end + expected), reach);
        if overlap(&self.loaded.0, &wanted).as_ref() != Some(&wanted) {
            let span = wanted.start..wanted.end + PROBE;
            let (mut marks, mut messages) =
                (Vec::new(), our_messages(self.job.into, self.stream, &span)?);
            while let Some(walk) = messages.next()? {
                let entry = walk.entry();
                if !is_misfiled(&walk.segment, entry.received) {
                    marks.push(Mark::new(entry.received, entry.message.to_shared()));
                }
            }
            self.loaded = (span, marks);
        }
        let marks = &self.loaded.1;
        let before = |time: Time| marks.partition_point(|mark| mark.time < time);
        let start = before(wanted.start);
        Ok(measure(&marks[start..before(wanted.end).max(start)], theirs, expected, reach))
    }
}

fn read(archive: &Archive, segment: &Segment, span: &Span) -> Result<Vec<Mark>> {
    let (mut walk, mut marks) = (Walk::new(segment.clone(), span.start), Vec::new());
    loop {
        match walk.advance(archive)? {
            Next::Entry if walk.entry().received < span.end => {
                marks.push(Mark::new(walk.entry().received, walk.entry().message.to_shared()));
            }
            Next::Absent(_) => {}
            _ => return Ok(marks),
        }
    }
}
