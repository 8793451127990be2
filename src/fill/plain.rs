//! Copies the segments that need no lining up: executions have ids, and unreadable frames cover nothing.

use std::collections::HashSet;

use anyhow::Result;

use super::clock::Clocks;
use super::commit::Commit;
use super::job::{Job, Outcome};
use super::segment_reader::our_messages;
use super::wanted::{Shifted, our_copies, wanted};
use crate::archive::{Entry, Next, Walk};
use crate::market::{Reason, Span, Stream, Time, overlap};
use crate::splice::{RecordingId, Step};

/// Offers each message that `is_wanted` picks. Returns the times that were found damaged.
pub fn copy_segments(
    job: &Job,
    clocks: &Clocks,
    stream: &Stream,
    outcome: &mut Outcome,
    mut is_wanted: impl FnMut(&Entry, &mut Outcome) -> Result<bool>,
) -> Result<Vec<Span>> {
    let shifted = |segment| Shifted { offset: clocks.offset_of(job, &segment), segment };
    let theirs: Vec<_> = job.from.segments(stream, &job.span)?.into_iter().map(shifted).collect();
    let spans = wanted(job, stream, theirs.iter(), &our_copies(job, stream, theirs.iter())?)?;
    let mut commit = Commit::new(job, stream, clocks.is_copy, Vec::new(), &job.span)?;
    let (recording, mut damaged) = (RecordingId::default(), Vec::new());
    for their in &theirs {
        for span in spans.overlapping(their.span()).filter_map(|span| overlap(span, &their.span()))
        {
            let origin = job.origin_of(&their.segment, clocks.is_copy);
            commit
                .add([Step::Begin { recording, origin, start: span.start }].into_iter(), outcome)?;
            let mut walk = Walk::new(their.segment.clone(), span.start + -their.offset);
            loop {
                match walk.advance(job.from)? {
                    Next::Entry if walk.entry().received + their.offset < span.end => {}
                    Next::Absent(absence) => {
                        damaged.extend(
                            (absence.reason == Some(Reason::Damaged)).then_some(absence.span),
                        );
                        continue;
                    }
                    _ => break,
                }
                let entry = walk.entry();
                if is_wanted(&entry, outcome)? {
                    let (received, is_restored) =
                        (entry.received + their.offset, entry.is_restored);
                    let message = entry.message.to_shared();
                    let step = Step::Message {
                        recording,
                        received,
                        stamp: Some(received),
                        is_restored,
                        message,
                    };
                    commit.add([step].into_iter(), outcome)?;
                }
            }
            let reason =
                their.segment.ended.filter(|_| clocks.is_copy).unwrap_or(Reason::CaptureBreak);
            commit.add([Step::End { recording, reason }].into_iter(), outcome)?;
        }
    }
    commit.finish(outcome).map(|()| damaged)
}

/// A frame that is held already, at whatever time, tells nothing new.
pub fn fill_unreadable(
    job: &Job,
    clocks: &Clocks,
    stream: &Stream,
    outcome: &mut Outcome,
) -> Result<()> {
    let (mut ours, mut held) = (our_messages(job.into, stream, &Time::ALWAYS)?, HashSet::new());
    while let Some(walk) = ours.next()? {
        let entry = walk.entry();
        held.insert((entry.message.value(), clocks.is_copy.then_some(entry.received)));
    }
    let is_new = |entry: &Entry, outcome: &mut Outcome| {
        outcome.seen += 1;
        Ok(!held.contains(&(entry.message.value(), clocks.is_copy.then_some(entry.received))))
    };
    copy_segments(job, clocks, stream, outcome, is_new).map(drop)
}
