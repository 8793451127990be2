//! The book at one instant, or the reason why there is none.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::{Event, play};
use crate::archive::{Archive, Reason, Stream};
use crate::bitflyer::Feed;
use crate::market::{Book, Time, brief_duration};

/// A working recorder has had a snapshot by then, or has ended its segment.
const STALE_AFTER: Duration = Duration::from_secs(17);

/// After every message that was received up to and at `time`.
pub fn book_at(archive: &Archive, product: &str, time: Time) -> Result<Book> {
    Ok(latest_book(archive, product, time)?.1)
}

/// Like `book_at`, and says how far the archive had got: the recorder commits once a second.
pub fn latest_book(archive: &Archive, product: &str, now: Time) -> Result<(Time, Book)> {
    let stream = Stream::of(Feed::Board, product);
    let recent = archive.timeline(&stream, &(now - 2 * STALE_AFTER..now.just_after()), now)?;
    let time = recent.arriving_at(now).map_or(now, |arriving| arriving.just_before());
    ensure!(
        now.since(time) < STALE_AFTER,
        "the recorder has saved nothing of {product} for {} or more: see `boardd status`",
        brief_duration(now.since(time))
    );
    let (mut found, mut reason) = (None, Reason::NotRecorded);
    play(archive, product, &(time..time.just_after()), &mut |event| {
        match event {
            Event::Book { book, .. } => found = Some(book.clone()),
            Event::Gap((_, cause)) => reason = cause,
        }
        Ok(())
    })?;
    match found {
        Some(book) => Ok((time, book)),
        None => Err(uncovered(archive, &stream, time, reason)?),
    }
}

fn uncovered(
    archive: &Archive,
    stream: &Stream,
    time: Time,
    reason: Reason,
) -> Result<anyhow::Error> {
    let timeline = archive.timeline(stream, &Time::ALWAYS, time)?;
    let before = timeline.covered().rfind(|(span, _)| span.end <= time);
    let after = timeline.covered().find(|(span, _)| span.start > time);
    let product = &stream.product;
    let nearest =
        match (before.map(|(span, _)| span.end.just_before()), after.map(|(span, _)| span.start)) {
            (Some(before), Some(after)) => {
                format!("It is covered until {before}, and again from {after}")
            }
            (Some(before), None) => format!("It is covered until {before}"),
            (None, Some(after)) => format!("It is covered from {after}"),
            (None, None) => "`boardd gaps` shows what is covered".into(),
        };
    Ok(anyhow!(
        "the book of {product} is not known at {time}, which is in a gap ({reason}: {}). {nearest}",
        reason.cause()
    ))
}
