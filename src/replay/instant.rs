//! The book at one instant, or the reason why there is none.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::neighbours::reaches;
use super::playback::{Event, play};
use crate::archive::Archive;
use crate::market::{Book, Dataset, Reason, Span, Stream, TICK, Time, Uptime, brief_duration};
use crate::splice::{LONGEST_BEAT, REACH};

/// A working recorder has had a snapshot by then, or has ended its segment.
const STALE_AFTER: Duration = Duration::from_secs(17);

/// By then the recorder has committed what it received.
const COMMITTED_AFTER: Duration = Duration::from_millis(1500);
const POLL: Duration = Duration::from_millis(100);

/// There is no book at an instant.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Uncovered {
    /// That of its gap. `None` if the recorder has not got that far.
    pub reason: Option<Reason>,
    message: String,
}

fn not_yet(message: String) -> Uncovered {
    Uncovered { reason: None, message }
}

/// The book at an instant, or else the latest, and its time.
pub fn shown_book(archive: &Archive, product: &str, at: Option<Time>) -> Result<(Time, Book)> {
    match at {
        Some(time) => Ok((time, book_at(archive, product, time)?)),
        None => latest_book(archive, product, archive.true_now()?),
    }
}

/// After every message that was received up to and at `time`. If the recorder has not got that far,
/// it waits for as long as messages keep coming.
pub fn book_at(archive: &Archive, product: &str, time: Time) -> Result<Book> {
    let mut until = recorded_until(archive, product, time)?;
    if until < time {
        let now = archive.true_now()?;
        ensure!(
            time <= now + COMMITTED_AFTER,
            not_yet(format!("{} is in the future", time.local()))
        );
        let mut patient_until = Uptime::now() + time.since(now) + COMMITTED_AFTER;
        while until < time && Uptime::now() < patient_until {
            std::thread::sleep(POLL);
            let earlier = std::mem::replace(&mut until, recorded_until(archive, product, time)?);
            if earlier < until {
                patient_until = patient_until.max(Uptime::now() + COMMITTED_AFTER);
            }
        }
    }
    // A quiet market may have nothing to send until its next snapshot.
    ensure!(
        time.since(until) < LONGEST_BEAT,
        not_yet(format!(
            "the book of {product} is recorded only until {} so far: see `boardd status`",
            until.local()
        ))
    );
    recorded_book(archive, product, until)
}

/// The last book that the recorder has committed, and its time.
pub fn latest_book(archive: &Archive, product: &str, now: Time) -> Result<(Time, Book)> {
    let time = recorded_until(archive, product, now)?;
    if now.since(time) >= STALE_AFTER {
        // Unless the link that is being recorded is late.
        let heartbeat = archive.live_heartbeat()?;
        let is_working =
            heartbeat.is_some_and(|heartbeat| Time::now().since(heartbeat.written) < STALE_AFTER);
        ensure!(
            is_working && now.since(time) < REACH,
            not_yet(format!(
                "the recorder has saved nothing of {product} for {} or more: see `boardd status`",
                brief_duration(now.since(time))
            ))
        );
    }
    Ok((time, recorded_book(archive, product, time)?))
}

fn recorded_until(archive: &Archive, product: &str, time: Time) -> Result<Time> {
    let recent = archive.timeline(
        &Stream::new(Dataset::Board, product),
        &(time - 2 * REACH..time.just_after()),
        time,
    )?;
    Ok(recent.arriving_at(time).map_or(time, Time::just_before))
}

fn recorded_book(archive: &Archive, product: &str, time: Time) -> Result<Book> {
    let (mut found, mut reason) = (None, Reason::NotRecorded);
    play(archive, product, &time.instant(), &mut |event| {
        match event {
            Event::Book { book, .. } => found = Some(book.clone()),
            Event::Gap((_, cause)) => reason = cause,
        }
        Ok(())
    })?;
    match found {
        Some(book) => Ok(book),
        None => {
            Err(uncovered(archive, &Stream::new(Dataset::Board, product), time, reason)?.into())
        }
    }
}

fn uncovered(archive: &Archive, stream: &Stream, time: Time, reason: Reason) -> Result<Uncovered> {
    let before = nearest_covered(archive, stream, |reach| time - reach..time)?
        .pop()
        .filter(|span| span.end <= time);
    let after = nearest_covered(archive, stream, |reach| time.just_after()..time + reach)?
        .into_iter()
        .next();
    let product = stream.names().1;
    let before = before.map(|span| span.end.just_before().floor(TICK).local_exact());
    let nearest = match (before, after.map(|span| span.start.local_exact())) {
        (Some(before), Some(after)) => {
            format!("It is covered until {before}, and again from {after}")
        }
        (Some(before), None) => format!("It is covered until {before}"),
        (None, Some(after)) => format!("It is covered from {after}"),
        (None, None) => "`boardd gaps` shows what is covered".into(),
    };
    let message = format!(
        "the book of {product} is not known at {}, which is in a gap ({reason}: {}). {nearest}",
        time.local_exact(),
        reason.cause()
    );
    Ok(Uncovered { reason: Some(reason), message })
}

/// The covered spans in the narrowest `window` that has any.
fn nearest_covered(
    archive: &Archive,
    stream: &Stream,
    window: impl Fn(Duration) -> Span,
) -> Result<Vec<Span>> {
    for reach in reaches() {
        let window = window(reach);
        let covered: Vec<_> = archive
            .timeline(stream, &window, window.end)?
            .covered()
            .map(|(span, _)| span)
            .collect();
        if !covered.is_empty() {
            return Ok(covered);
        }
    }
    Ok(Vec::new())
}
