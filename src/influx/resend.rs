//! Sends what the ledger says is owed, and keeps the ledger up to date with each batch.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use rangemap::{RangeMap, RangeSet};

use super::batch::Batch;
use super::client::Client;
use super::compare::Comparison;
use super::coverage_points::CoveragePoints;
use super::earlier_levels;
use super::query::if_answered;
use super::range_reader::RangeReader;
use super::selection::{Selection, levels_from};
use super::sender::Refusal;
use crate::archive::{Archive, Foreign, JITTER, OldLevels, Owed};
use crate::config;
use crate::market::{Dataset, Span, Stream, Time, overlap, round_out, widen};

/// How long old levels stay that were brought back.
const KEPT_FOR: Duration = Duration::from_hours(24);
/// A stream's refused points are tried again once it has had no refusal for this long.
const REST: Duration = Duration::from_secs(30);
/// What is owed is noted in whole ones, so that a lasting trouble seldom writes to the archive.
const MINUTE: Duration = Duration::from_mins(1);
const SECOND: Duration = Duration::from_secs(1);
/// Keeps live points from waiting long for the answer.
const ASKED_AT_ONCE: Duration = Duration::from_mins(10);

#[derive(Default)]
pub struct Resend {
    /// The next last.
    queue: Vec<(Stream, Span, Owed)>,
    current: Option<Current>,
    last_refused: HashMap<Stream, Time>,
}

struct Current {
    reader: RangeReader,
    is_due: bool,
    /// What has come to be owed meanwhile, which the reader's progress must not strike off.
    noted: RangeMap<Time, Owed>,
}

/// Has the shipper send a span again, with its expired levels. Whoever ships next will do it.
pub fn ask_to_resend(
    archive: &Archive,
    config: &config::Influx,
    span: &Span,
    now: Time,
) -> Result<()> {
    let destination = &config.destination();
    archive.write(|transaction| {
        for stream in &archive.streams()? {
            let Some(last) = archive.last_instant_before(stream, Time::MAX)? else { continue };
            let first = archive.extent(stream)?.map_or(Time::MIN, |extent| extent.start);
            let start = if stream.dataset.is_spliced() { first } else { Time::MIN };
            let replies = archive.replies(stream, span)?.into_iter();
            let ends = replies.map(|reply| reply.about.end.just_before().instant());
            let held = overlap(span, &(start..last.just_after()));
            // A refusal's whole minutes reach past the messages.
            let owed = archive.marks::<Owed>(destination, stream)?.into_iter();
            let owed = owed.filter(|(owed, _)| overlap(owed, span).is_some());
            let owed = owed.filter_map(|(owed, _)| overlap(&owed, &round_out(span, MINUTE)));
            let due: RangeSet<Time> = held.clone().into_iter().chain(ends).chain(owed).collect();
            due.iter().try_for_each(|span| transaction.make_due(destination, stream, span))?;
            let old = held.and_then(|held| overlap(&held, &(Time::MIN..levels_from(config, now))));
            if let Some(old) = old.filter(|_| stream.dataset == Dataset::Board) {
                let kept = OldLevels::KeptUntil(now + KEPT_FOR);
                transaction.change_marks(destination, stream, |marks| marks.insert(old, kept))?;
            }
        }
        Ok(())
    })
}

impl Resend {
    /// Adds the lines of one span. Returns whether there was one.
    pub fn fill(
        &mut self,
        client: &mut Client,
        selection: &mut Selection,
        coverage: &mut CoveragePoints,
        batch: &mut Batch,
        now: Time,
    ) -> Result<bool> {
        let (archive, destination) = (selection.archive, selection.destination);
        if self.current.is_none() {
            let Some((stream, span, owed)) = self.next(archive, destination, now)? else {
                return Ok(false);
            };
            let span = earlier_levels::look_for(client, archive, &stream, span)?;
            let span = ask_about_copies(client, archive, &stream, span, selection.oldest, now)?;
            coverage.say_again(archive, &stream, &span)?;
            let reader = RangeReader::new(archive, &stream, &span)?;
            self.current = Some(Current { reader, is_due: owed.is_due, noted: RangeMap::new() });
            selection.forget();
        }
        let (reader, held_back) = (
            &mut self.current.as_mut().expect("it was just set").reader,
            std::mem::take(&mut batch.held_back),
        );
        let outcome = reader.fill(selection, batch);
        // InfluxDB has been asked about what the reader holds back.
        batch.held_back = held_back;
        outcome.map(|()| true)
    }

    fn next(
        &mut self,
        archive: &Archive,
        destination: &str,
        now: Time,
    ) -> Result<Option<(Stream, Span, Owed)>> {
        if self.queue.is_empty() {
            self.queue = archive.owed(destination)?;
            // One span that is always refused must not stand before the others.
            fastrand::shuffle(&mut self.queue);
            self.queue.sort_by_key(|(.., owed)| owed.is_due);
        }
        while let Some((stream, span, _)) = self.queue.pop() {
            let has_rested =
                self.last_refused.get(&stream).is_none_or(|last| last.distance(now) >= REST);
            let marks = archive.marks::<Owed>(destination, &stream)?;
            let owed = marks.overlapping(&span).find(|(_, owed)| owed.is_due || has_rested);
            if let Some((span, owed)) = owed {
                return Ok(Some((stream, span.clone(), owed.clone())));
            }
        }
        Ok(None)
    }

    /// The batch has been answered. Must come before the cursor is saved.
    pub fn confirm(
        &mut self,
        archive: &Archive,
        destination: &str,
        batch: &Batch,
        refusals: &[Refusal],
        now: Time,
    ) -> Result<()> {
        let held_back = batch.held_back.iter().map(|(stream, span)| (stream, span, None));
        let refused =
            refusals.iter().map(|refusal| (&refusal.stream, &refusal.span, Some(&refusal.cause)));
        let mut changes = HashMap::<Stream, RangeMap<Time, Owed>>::new();
        for (stream, span, cause) in held_back.chain(refused) {
            let owed = Owed { refusal: cause.cloned(), is_due: cause.is_none() };
            changes.entry(stream.clone()).or_default().insert(round_out(span, MINUTE), owed);
        }
        self.last_refused.extend(refusals.iter().map(|refusal| (refusal.stream.clone(), now)));
        if let Some(Current { reader, noted, .. }) = &mut self.current {
            noted.extend(changes.remove(&reader.stream).unwrap_or_default());
        }
        if changes.is_empty() && self.current.is_none() {
            return Ok(());
        }
        archive.write(|transaction| {
            if let Some(Current { reader, noted, .. }) = &self.current {
                let sent = reader.span.start..reader.done_until();
                transaction.change_marks(destination, &reader.stream, |owed| {
                    if !sent.is_empty() {
                        owed.remove(sent);
                    }
                    owed.extend(noted.clone());
                })?;
            }
            changes.into_iter().try_for_each(|(stream, new)| {
                transaction.change_marks(destination, &stream, |owed| owed.extend(new))
            })
        })?;
        self.current.take_if(|Current { reader, is_due, .. }| {
            let is_refused = refusals.iter().any(|refusal| refusal.stream == reader.stream);
            reader.is_done() || (is_refused && !*is_due)
        });
        Ok(())
    }

    /// The batch has been thrown away.
    pub fn rewind(&mut self) {
        (self.queue, self.current) = (Vec::new(), None);
    }
}

/// Finds out where InfluxDB really has another recorder's copies, so that the rest is sent.
/// Returns the first part of `span`, for which that is now known.
fn ask_about_copies(
    client: &mut Client,
    archive: &Archive,
    stream: &Stream,
    span: Span,
    oldest: Time,
    now: Time,
) -> Result<Span> {
    let destination = &client.config.destination();
    if !stream.dataset.is_spliced() {
        return Ok(span);
    }
    let doubtful = archive.copied_times(destination, stream)?;
    let segments = archive.segments(stream, &span)?.into_iter();
    let held =
        segments.filter_map(|segment| overlap(&segment.span, &(span.start.max(oldest)..span.end)));
    let first = held
        .filter_map(|held| Some(doubtful.overlapping(&held).next()?.start.max(held.start)))
        .min();
    let Some(first) = first else { return Ok(span) };
    let span = span.start..span.end.min(first + ASKED_AT_ONCE);
    let asked = widen(&(first..span.end), JITTER);
    let mut selection = Selection::new(archive, destination, now);
    let counted = round_out(&widen(&asked, JITTER), SECOND);
    let comparison = Comparison::new(client, &mut selection, stream, &counted, SECOND);
    let Some(comparison) = if_answered(comparison)? else { return Ok(span) };
    let taken = comparison.steps_where(|counts| counts.surplus() > 0);
    let near: RangeSet<Time> = taken.iter().map(|taken| widen(taken, JITTER)).collect();
    archive.write(|transaction| {
        transaction.remove_deliveries(stream, destination, &between(&taken, &asked))?;
        transaction.change_marks::<Foreign>(destination, stream, |foreign| {
            between(&near, &asked).into_iter().for_each(|free| foreign.remove(free));
        })
    })?;
    Ok(span)
}

/// The parts of `span` that are not taken. A lull between two taken ones was only a quiet market.
fn between(taken: &RangeSet<Time>, span: &Span) -> RangeSet<Time> {
    let is_lull = |gap: &Span| {
        gap.end.since(gap.start) < JITTER
            && taken.contains(&gap.start.just_before())
            && taken.contains(&gap.end)
    };
    taken.gaps(span).filter(|gap| !is_lull(gap)).collect()
}
