//! Fills the datasets that come from REST alone: full boards, funding rates and declared sources.

use std::collections::HashSet;

use anyhow::Result;
use rangemap::{RangeMap, RangeSet};

use super::job::{Job, Outcome, Purpose, Report};
use super::mending::{our_losses, take_losses_in};
use crate::archive::{Entry, Found, Record, Rows, State, StoredReply, Transaction};
use crate::market::{Dataset, Span, Stream, Time, hull, overlap};

const STREAMS_A_TRANSACTION: usize = 200;

/// `streams` are all of one dataset. A reply of one can hold the rows of the others.
pub fn fill(job: &Job, streams: &[Stream], report: &mut Report) -> Result<()> {
    // Read first, so that they confirm nothing that is stored only later.
    let states = streams.iter().map(|stream| job.from.coverage(stream, &job.span));
    let states = states.collect::<Result<Vec<_>>>()?;
    let (mut their_losses, all) =
        (RangeSet::new(), Stream::without_product(streams[0].dataset.clone()));
    for stream in streams {
        let outcome = report.of(if streams.len() == 1 { stream } else { &all });
        their_losses.extend(copy(job, stream, outcome)?);
    }
    for (streams, states) in
        streams.chunks(STREAMS_A_TRANSACTION).zip(states.chunks(STREAMS_A_TRANSACTION))
    {
        job.into.write(|transaction| {
            for (stream, states) in streams.iter().zip(states) {
                for (span, _) in
                    states.iter().filter(|(_, state)| matches!(state, State::Have | State::Empty))
                {
                    if job.refills_pruned_time() && !their_losses.overlaps(span) {
                        transaction.uncover(stream, span, State::Pruned)?;
                    }
                }
                copy_states(job, transaction, stream, states, &their_losses)?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Their replies, less those that a backup has copied already, or that lie in time that is to stay pruned.
pub fn new_replies(job: &Job, stream: &Stream) -> Result<Vec<StoredReply>> {
    let mut replies = job.from.replies(stream, &job.span)?;
    if job.purpose == Purpose::Backup {
        let damaged = job.into.times_in_state(stream, &job.span, State::Damaged)?;
        let ours = job.into.replies(stream, &job.span)?.into_iter();
        let ours: HashSet<_> = ours.map(|reply| (reply.about, reply.stored_bytes)).collect();
        replies.retain(|reply| {
            damaged.overlaps(&reply.about)
                || !ours.contains(&(reply.about.clone(), reply.stored_bytes))
        });
    }
    if !job.refills_pruned_time() {
        let pruned = job.into.times_in_state(stream, &job.span, State::Pruned)?;
        replies.retain(|reply| pruned.gaps(&reply.about).next().is_some());
    }
    Ok(replies)
}

/// Takes over what they have fetched, but for the times whose records they have lost.
pub fn copy_states(
    job: &Job,
    transaction: &Transaction,
    stream: &Stream,
    states: &RangeMap<Time, State>,
    lost: &RangeSet<Time>,
) -> Result<()> {
    for (span, &state) in states.iter() {
        let Some(span) = overlap(span, &job.span) else { continue };
        match state {
            State::Damaged => {}
            State::Pruned if job.purpose != Purpose::Recover => {}
            State::Pruned | State::Unreadable => {
                let known = transaction.coverage(stream, &span)?;
                known.gaps(&span).try_for_each(|gap| transaction.cover(stream, &gap, state))?;
            }
            _ => {
                for whole in lost.gaps(&span) {
                    if state == State::Have && job.purpose == Purpose::Import {
                        transaction.uncover(stream, &whole, State::Unreadable)?;
                    }
                    transaction.cover(stream, &whole, state)?;
                }
            }
        }
    }
    Ok(())
}

/// Returns the times that are damaged in the other archive.
fn copy(job: &Job, stream: &Stream, outcome: &mut Outcome) -> Result<Vec<Span>> {
    let (mut losses, mut damaged) = (our_losses(job, stream, &job.span)?, Vec::new());
    for reply in new_replies(job, stream)? {
        let Some(record) = job.from.read_reply(&reply, &mut damaged)? else { continue };
        let is_held = is_held(job, stream, &record)?;
        job.into.write(|transaction| {
            let replaced =
                if is_held { Vec::new() } else { take_losses_in(&mut losses, &reply.about) };
            let is_wanted = |stream: &Stream, time: Time| -> Result<bool> {
                let is_lost = replaced.iter().any(|loss| loss.gap.contains(&time));
                Ok(!is_held && job.span.contains(&time) && (is_lost || lacks(job, stream, time)?))
            };
            match stream.dataset {
                Dataset::FullBoard => copy_sample(transaction, &record, &is_wanted, outcome)?,
                _ => copy_rows(transaction, &record, &is_wanted, outcome)?,
            }
            for loss in &replaced {
                transaction.replace_loss(loss)?;
            }
            if is_held { Ok(()) } else { transaction.uncover(stream, &reply.about, State::Damaged) }
        })?;
    }
    Ok(damaged.into_iter().map(|(span, _)| span).collect())
}

/// Whether we have the very same reply. One that reaches past a prune is there under its mark.
fn is_held(job: &Job, stream: &Stream, theirs: &Record) -> Result<bool> {
    let about = &theirs.header.span;
    for reply in job.into.replies_about(stream, about)? {
        if matches!(job.into.record(reply)?, Some(Found::Record(ours)) if ours.bytes() == theirs.bytes())
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn lacks(job: &Job, stream: &Stream, time: Time) -> Result<bool> {
    Ok(match job.into.coverage(stream, &time.instant())?.get(&time) {
        Some(State::Have) => false,
        Some(State::Pruned) => job.refills_pruned_time(),
        _ => true,
    })
}

type IsWanted<'a> = &'a dyn Fn(&Stream, Time) -> Result<bool>;

/// A row's own instant is covered with it, so that a fill that is cut short stores none twice.
fn note_row(transaction: &Transaction, stream: &Stream, time: Time) -> Result<()> {
    transaction.uncover(stream, &time.instant(), State::Pruned)?;
    transaction.cover(stream, &time.instant(), State::Have)
}

fn copy_sample(
    transaction: &Transaction,
    record: &Record,
    is_wanted: IsWanted,
    outcome: &mut Outcome,
) -> Result<()> {
    let (stream, about) = (&record.header.stream, &record.header.span);
    outcome.seen += 1;
    if is_wanted(stream, about.start)? {
        transaction.add_reply(stream, about.clone(), &record.entry(0))?;
        note_row(transaction, stream, about.start)?;
        outcome.added += 1;
    }
    Ok(())
}

fn copy_rows(
    transaction: &Transaction,
    record: &Record,
    is_wanted: IsWanted,
    outcome: &mut Outcome,
) -> Result<()> {
    let (stream, entry) = (&record.header.stream, record.entry(0));
    let Rows { keys, rows } = serde_json::from_slice(&entry.message.body)?;
    let (mut new, mut about) = (Vec::new(), None);
    for row in rows {
        let own = Stream::new(stream.dataset.clone(), &row.symbol);
        outcome.seen += 1;
        if is_wanted(&own, row.time)? {
            note_row(transaction, &own, row.time)?;
            about = Some(hull(about, row.time.instant()));
            new.push(row);
        }
    }
    let Some(about) = about else { return Ok(()) };
    outcome.added += new.len() as u64;
    let json = serde_json::to_vec(&Rows { keys, rows: new })?;
    transaction.add_reply(stream, about, &Entry::reply(entry.received, &json))
}
