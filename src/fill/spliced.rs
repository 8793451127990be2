//! Fills a board or a ticker: the other archive's segments go through a splicer, a stretch at a time.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use rangemap::{RangeMap, RangeSet};

use super::clock::Clocks;
use super::commit::Commit;
use super::job::{Job, Outcome, Purpose};
use super::mending::our_losses;
use super::segment_reader::{SegmentReader, is_misfiled, our_messages};
use super::wanted::{Shifted, our_copies, wanted};
use crate::archive::{Interleave, Segment, SegmentId, State};
use crate::market::{Gap, Offset, Reason, Span, Stream, Time, overlap, widen};
use crate::splice::{Mark, Provenance, REACH, RecordingId, Splicer, Timing};

/// This much is read and compared at a time.
const STRETCH: Duration = Duration::from_mins(2);
/// Our messages are needed this far around those that are compared.
const MARGIN: Duration = REACH.saturating_mul(2);
/// A table's times may be this far from those that it was exported from.
const ROUNDING: Duration = Duration::from_millis(1);
/// A stretch of a crash day, and the time for which messages wait.
const MOST_WAITING: i64 = 1 << 16;

struct Theirs {
    shifted: Shifted,
    timing: Timing,
}

struct StreamFill<'a> {
    job: &'a Job<'a>,
    stream: &'a Stream,
    is_copy: bool,
    /// By start, on our clock.
    theirs: Vec<Theirs>,
    copies: HashMap<SegmentId, Vec<Segment>>,
}

pub fn fill(job: &Job, clocks: &Clocks, stream: &Stream, outcome: &mut Outcome) -> Result<()> {
    let mut theirs = Vec::new();
    for segment in job.from.segments(stream, &job.span)? {
        match clocks.of(job, &segment) {
            Some((offset, timing)) => {
                theirs.push(Theirs { shifted: Shifted { segment, offset }, timing })
            }
            None => outcome.contradicted.insert(segment.span),
        }
    }
    theirs.sort_by_key(|their| their.shifted.span().start);
    let offsets = theirs.iter().map(|their| their.shifted.offset + -job.offset);
    outcome.offset =
        offsets.chain([outcome.offset]).max_by_key(|offset| offset.size()).unwrap_or_default();
    let copies = our_copies(job, stream, theirs.iter().map(|their| &their.shifted))?;
    let fill = StreamFill { job, stream, is_copy: clocks.is_copy, theirs, copies };
    fill.withdraw_what_they_have_withdrawn()?;

    let mut spans =
        wanted(job, stream, fill.theirs.iter().map(|their| &their.shifted), &fill.copies)?;
    let limit = fill.limit(outcome)?;
    if limit < Time::MAX {
        spans.remove(limit..Time::MAX);
    }
    let mut unfinished = fill.theirs.iter().peekable();
    let mut reaching: Vec<&Theirs> = Vec::new();
    for span in spans {
        reaching.extend(std::iter::from_fn(|| {
            unfinished.next_if(|their| their.shifted.span().start < span.end)
        }));
        reaching.retain(|their| their.shifted.span().end > span.start);
        fill.fill_span(&span, &reaching, outcome)?;
    }
    fill.carry_pruned_time(limit)
}

/// A reason that speaks against the recording itself, and so against every copy of it.
fn is_evidence((_, reason): &Gap) -> bool {
    !matches!(reason, Reason::Damaged | Reason::Pruned)
}

impl StreamFill<'_> {
    /// A copy may have been taken before its original found that it lacks messages.
    fn withdraw_what_they_have_withdrawn(&self) -> Result<()> {
        for Theirs { shifted, .. } in
            self.theirs.iter().filter(|their| their.shifted.offset == Offset::ZERO)
        {
            let original = shifted.segment.original_id();
            let copies = self.copies.get(&original).into_iter().flatten();
            let covered: RangeSet<Time> = copies.flat_map(Segment::covered).collect();
            for (hole, reason) in shifted.segment.withdrawn().filter(is_evidence) {
                if covered.overlaps(&hole) {
                    let is_copy = |segment: &Segment| segment.original_id() == original;
                    self.job.into.write(|transaction| {
                        transaction.withdraw(self.stream, &hole, Some(reason), is_copy)
                    })?;
                }
            }
        }
        Ok(())
    }

    /// Where the fill must stop: at the present, or where a running recorder may still write.
    fn limit(&self, outcome: &mut Outcome) -> Result<Time> {
        let (job, stream) = (self.job, self.stream);
        loop {
            let now = job.observer.now();
            let heartbeat = job.into.live_heartbeat()?;
            let Some(settled) = heartbeat.and_then(|heartbeat| heartbeat.progress.settled(stream))
            else {
                return Ok(if self.is_copy { Time::MAX } else { now });
            };
            let gaps = job.into.timeline(stream, &(settled..Time::MAX), now)?;
            let gaps: RangeSet<Time> = gaps.gaps().map(|(gap, _)| gap).collect();
            let can_fill = |Theirs { shifted, .. }: &Theirs| {
                // What is recovered has no other copy, so all of it must be looked at.
                (job.purpose == Purpose::Recover && shifted.span().end > settled)
                    || shifted.segment.covered().any(|claim| gaps.overlaps(&shifted.shift(&claim)))
            };
            if !self.theirs.iter().any(can_fill) {
                return Ok(settled);
            }
            if !job.observer.wait_for_recorder() {
                outcome.left_from = Some(settled);
                return Ok(settled);
            }
        }
    }

    fn fill_span(&self, span: &Span, theirs: &[&Theirs], outcome: &mut Outcome) -> Result<()> {
        let (job, stream, around) = (self.job, self.stream, widen(span, MARGIN));
        let mut commit =
            Commit::new(job, stream, self.is_copy, our_losses(job, stream, &around)?, span)?;
        let mut ours =
            Ours { messages: our_messages(job.into, stream, &around)?, loaded_until: around.start };
        let mut lost = Vec::new();
        for state in [State::Damaged, State::Pruned] {
            lost.extend(
                job.from
                    .times_in_state(stream, &widen(&around, MARGIN), state)?
                    .into_iter()
                    .map(|span| (span, state)),
            );
        }
        let (mut splicer, mut unopened) = (Splicer::default(), theirs.iter().peekable());
        let (mut open, mut found_damaged) =
            (Vec::<(RecordingId, SegmentReader)>::new(), Vec::new());
        let mut reached = span.start;
        while !open.is_empty() || unopened.peek().is_some() {
            reached += STRETCH;
            job.observer.progress(stream, reached);
            ours.load(self, reached + MARGIN, &mut splicer)?;
            while let Some(their) = unopened.next_if(|their| their.shifted.span().start < reached) {
                let Shifted { segment, offset } = &their.shifted;
                let capacity = segment.messages.min(MOST_WAITING) as usize + 1;
                let id = splicer.open(
                    Provenance::Segment(their.timing),
                    job.origin_of(segment, self.is_copy),
                    capacity,
                );
                for (doubt, reason) in self.doubts(&their.shifted, span, &lost) {
                    splicer.doubt(id, doubt, reason);
                }
                if job.is_derived {
                    splicer.expect_no_snapshots(id);
                }
                commit.estimated.extend(segment.estimated.then_some(id));
                open.push((id, SegmentReader::new(job.from, segment.clone(), *offset, span)?));
            }
            let mut read = Vec::new();
            for (_, reader) in &mut open {
                read.push(reader.read_before(job.from, reached, &mut found_damaged)?);
            }
            found_damaged.retain(|damaged| reached < damaged.end + 2 * STRETCH);
            for ((id, reader), messages) in open.iter().zip(read) {
                // What one segment has lost, another may have only as repeats.
                for damaged in &found_damaged {
                    splicer.doubt(*id, damaged.clone(), self.reason(Reason::Damaged));
                }
                for mut incoming in messages {
                    outcome.seen += u64::from(!incoming.is_repeat);
                    let around = widen(&incoming.mark.time.instant(), ROUNDING);
                    incoming.is_repeat |=
                        job.is_derived && splicer.held().covered.overlaps(&around);
                    splicer.push(*id, incoming);
                }
                if reader.is_done {
                    splicer.close(*id, Reason::CaptureBreak);
                }
            }
            open.retain(|(_, reader)| !reader.is_done);
            splicer.advance(reached);
            commit.add(splicer.take_steps(), outcome)?;
            splicer.forget(
                splicer.earliest_reached().unwrap_or(reached).min(reached - STRETCH) - MARGIN,
                usize::MAX,
            );
        }
        splicer.drain(reached);
        commit.add(splicer.take_steps(), outcome)?;
        outcome.unplaced += splicer.unplaced();
        commit.finish(outcome)
    }

    /// Another recorder's reasons are not ours.
    fn reason(&self, theirs: Reason) -> Reason {
        if self.is_copy { theirs } else { Reason::CaptureBreak }
    }

    /// All the time that a segment does not cover, or is not wanted in, on our clock.
    fn doubts(
        &self,
        their: &Shifted,
        wanted: &Span,
        lost: &[(Span, State)],
    ) -> RangeMap<Time, Reason> {
        let segment = &their.segment;
        let mut doubts = RangeMap::from([(Time::ALWAYS, segment.ended.unwrap_or(Reason::Crashed))]);
        for claim in segment.covered().map(|claim| their.shift(&claim)) {
            doubts.insert(claim.clone(), Reason::NotRecorded);
            if let Some(claim) = overlap(&claim, wanted) {
                doubts.remove(claim);
            }
        }
        doubts.extend(segment.withdrawn().map(|(hole, reason)| (their.shift(&hole), reason)));
        for (span, state) in lost {
            let reason = if *state == State::Pruned { Reason::Pruned } else { Reason::Damaged };
            doubts.insert(their.shift(span), reason);
        }
        let copies = self.copies.get(&segment.original_id()).into_iter().flatten();
        doubts.extend(copies.flat_map(Segment::withdrawn).filter(is_evidence));
        doubts.into_iter().map(|(span, reason)| (span, self.reason(reason))).collect()
    }

    /// A copy says what was pruned, and also which gaps in our pruned time were there before.
    fn carry_pruned_time(&self, limit: Time) -> Result<()> {
        let (job, stream) = (self.job, self.stream);
        let extent = job
            .from
            .extent(stream)?
            .and_then(|extent| overlap(&extent, &(job.span.start..job.span.end.min(limit))));
        let Some(extent) = extent.filter(|_| self.is_copy) else { return Ok(()) };
        let theirs = job.from.times_in_state(stream, &extent, State::Pruned)?;
        let ours = job.into.times_in_state(stream, &extent, State::Pruned)?;
        match job.purpose {
            Purpose::Import if !ours.is_empty() => job.into.write(|transaction| {
                for refilled in RangeSet::from_iter(theirs.gaps(&extent)).intersection(&ours) {
                    transaction.withdraw(stream, &refilled, Some(Reason::Pruned), |_| true)?;
                    transaction.uncover(stream, &refilled, State::Pruned)?;
                }
                Ok(())
            }),
            Purpose::Recover => job.into.write(|transaction| {
                for pruned in theirs {
                    let held = transaction.segments(stream, &pruned)?;
                    let held: RangeSet<Time> =
                        held.into_iter().map(|segment| segment.span).collect();
                    held.gaps(&pruned)
                        .try_for_each(|gap| transaction.cover(stream, &gap, State::Pruned))?;
                }
                Ok(())
            }),
            _ => Ok(()),
        }
    }
}

/// What the archive held when the fill began.
struct Ours<'a> {
    messages: Interleave<'a>,
    loaded_until: Time,
}

impl Ours<'_> {
    fn load(&mut self, fill: &StreamFill, until: Time, splicer: &mut Splicer) -> Result<()> {
        let held = splicer.held();
        while let Some(walk) = self.messages.next_before(until)? {
            let entry = walk.entry();
            if let Some(stamp) = entry.stamp.filter(|_| !is_misfiled(&walk.segment, entry.received))
            {
                held.load(stamp, Mark::new(entry.received, entry.message.to_shared()));
            } else if let Some(stamp) = entry.stamp {
                held.reserve(stamp);
            }
        }
        let timeline = fill.job.into.timeline(fill.stream, &(self.loaded_until..until), until)?;
        held.covered.extend(timeline.covered().map(|(span, _)| span));
        self.loaded_until = until;
        Ok(())
    }
}
