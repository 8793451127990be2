//! Fills a product's executions: those from the stream, those from REST, and what REST confirmed.

use anyhow::Result;
use rangemap::RangeSet;
use serde::de::IgnoredAny;

use super::clock::Clocks;
use super::job::{Job, Outcome};
use super::mending::our_losses;
use super::plain::copy_segments;
use super::replies::{copy_states, new_replies};
use super::segment_reader::our_messages;
use crate::archive::{Entry, Found, Loss, State};
use crate::market::{EXECUTION_LATENCY, Span, Stream, Time, overlap, widen};

const REPLIES_A_TRANSACTION: usize = 16;

pub fn fill(job: &Job, clocks: &Clocks, stream: &Stream, outcome: &mut Outcome) -> Result<()> {
    let (Some(product), Some(extent)) = (stream.product(), job.from.extent(stream)?) else {
        return Ok(());
    };
    let Some(extent) = overlap(&extent, &job.span) else { return Ok(()) };
    // Read first, so that they confirm nothing that is stored only later.
    let (states, ids) = (job.from.coverage(stream, &extent)?, job.from.id_coverage(product)?);

    let losses = our_losses(job, stream, &widen(&extent, EXECUTION_LATENCY))?;
    let mut pruned = job.into.times_in_state(stream, &extent, State::Pruned)?;
    if !job.refills_pruned_time() {
        pruned.clear();
    }
    let damaged = job.into.times_in_state(stream, &extent, State::Damaged)?;
    let restores = pruned.overlaps(&extent) || !damaged.is_empty();
    if restores {
        list_lost(job, stream, product)?;
    }
    let added_before = outcome.added;
    let copied = copy(job, clocks, stream, product, outcome);
    job.into.end_restoring_executions();
    let mut their_losses: RangeSet<Time> = copied?.into_iter().collect();
    let is_lost = |state: &State| matches!(state, State::Damaged | State::Pruned);
    their_losses
        .extend(states.iter().filter(|(_, state)| is_lost(state)).map(|(span, _)| span.clone()));

    if restores {
        let pruned =
            RangeSet::from_iter(their_losses.gaps(&extent)).intersection(&pruned).collect();
        lift_marks(
            job,
            stream,
            &pruned,
            &damaged,
            if outcome.added > added_before { &losses } else { &[] },
        )?;
    }
    job.into.write(|transaction| {
        copy_states(job, transaction, stream, &states, &their_losses)?;
        // Ids say nothing of time, so they are taken only with all of their executions.
        let has_all = job.span == Time::ALWAYS && their_losses.is_empty();
        for (ids, state) in ids.into_iter().filter(|_| has_all) {
            transaction.cover_ids(product, ids, state)?;
        }
        Ok(())
    })
}

fn count(entry: &Entry) -> Result<u64> {
    Ok(serde_json::from_slice::<Vec<IgnoredAny>>(&entry.message.body)?.len() as u64)
}

/// Returns the times that are damaged in the other archive.
fn copy(
    job: &Job,
    clocks: &Clocks,
    stream: &Stream,
    product: &str,
    outcome: &mut Outcome,
) -> Result<Vec<Span>> {
    let mut damaged = copy_segments(job, clocks, stream, outcome, |entry, outcome| {
        outcome.seen += count(entry)?;
        Ok(true)
    })?;
    let mut lost = Vec::new();
    for replies in new_replies(job, stream)?.chunks(REPLIES_A_TRANSACTION) {
        let mut records = Vec::new();
        for reply in replies {
            records.extend(job.from.read_reply(reply, &mut lost)?);
        }
        outcome.added += job.into.write(|transaction| {
            let mut added = 0;
            for record in &records {
                outcome.seen += count(&record.entry(0))?;
                added += transaction.add_executions(product, record.entry(0))? as u64;
            }
            Ok(added)
        })?;
    }
    damaged.extend(lost.into_iter().map(|(span, _)| span));
    Ok(damaged)
}

/// The ids that are claimed, and that no readable record has.
fn list_lost(job: &Job, stream: &Stream, product: &str) -> Result<()> {
    job.into.begin_restoring_executions(product)?;
    let mut messages = our_messages(job.into, stream, &Time::ALWAYS)?;
    while let Some(walk) = messages.next()? {
        job.into.found_executions(&walk.entry().message)?;
    }
    for reply in job.into.replies(stream, &Time::ALWAYS)? {
        if let Some(Found::Record(record)) = job.into.record(reply.record)? {
            job.into.found_executions(&record.entry(0).message)?;
        }
    }
    Ok(())
}

/// A mark goes where no execution is lost any more.
fn lift_marks(
    job: &Job,
    stream: &Stream,
    pruned: &RangeSet<Time>,
    damaged: &RangeSet<Time>,
    replaced: &[Loss],
) -> Result<()> {
    job.into.write(|transaction| {
        replaced.iter().try_for_each(|loss| transaction.replace_loss(loss))?;
        for mark in damaged.iter() {
            if transaction.lost_executions(&widen(mark, EXECUTION_LATENCY))?.is_none() {
                transaction.uncover(stream, mark, State::Damaged)?;
            }
        }
        for mark in pruned.iter() {
            let still_lost = RangeSet::from_iter(transaction.lost_executions(mark)?);
            still_lost
                .gaps(mark)
                .try_for_each(|whole| transaction.uncover(stream, &whole, State::Pruned))?;
        }
        Ok(())
    })
}
