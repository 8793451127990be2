//! What lies around an instant: the board messages next to it, and the trades before it.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;

use super::trades::{Trade, trades};
use crate::archive::{Archive, Next, Segment, Walk};
use crate::market::{Dataset, Span, Stream, Time};

/// How far to look, one after the other. All of history would be slow to read.
pub(super) fn reaches() -> impl Iterator<Item = Duration> {
    (0..10).map(|step| Duration::from_secs(2 << (3 * step)))
}

/// When the first covered board message after `time` was received, across any gap.
pub fn message_after(archive: &Archive, product: &str, time: Time) -> Result<Option<Time>> {
    let stream = Stream::new(Dataset::Board, product);
    for reach in reaches() {
        let timeline = archive.timeline(&stream, &(time.just_after()..time + reach), time)?;
        for (part, segment) in timeline.covered() {
            if let Some(first) = messages(archive, segment, &part, 1)?.first() {
                return Ok(Some(*first));
            }
        }
    }
    Ok(None)
}

/// Like `message_after`, for the last one before `time`.
pub fn message_before(archive: &Archive, product: &str, time: Time) -> Result<Option<Time>> {
    let stream = Stream::new(Dataset::Board, product);
    for reach in reaches() {
        for (part, segment) in
            archive.timeline(&stream, &(time - reach..time), time)?.covered().rev()
        {
            for reach in reaches() {
                let tail = (part.end - reach).max(part.start)..part.end;
                if let Some(last) = messages(archive, segment, &tail, usize::MAX)?.pop() {
                    return Ok(Some(last));
                } else if tail == part {
                    break;
                }
            }
        }
    }
    Ok(None)
}

/// The receive times of a segment's first `most` messages in `span`.
fn messages(
    archive: &Archive,
    segment: Option<&Segment>,
    span: &Span,
    most: usize,
) -> Result<Vec<Time>> {
    let mut times = Vec::new();
    let Some(segment) = segment else { return Ok(times) };
    let mut walk = Walk::new(segment.clone(), span.start);
    while times.len() < most {
        match walk.advance(archive)? {
            Next::Entry if walk.entry().received < span.end => times.push(walk.entry().received),
            Next::Absent(_) => {}
            _ => break,
        }
    }
    Ok(times)
}

/// The last `most` trades up to and at `time`, the latest first. It looks two hours back.
pub fn trades_until(
    archive: &Archive,
    product: &str,
    time: Time,
    most: usize,
) -> Result<Vec<Trade>> {
    let mut latest = VecDeque::new();
    for reach in reaches().skip(1).take(4) {
        latest.clear();
        trades(archive, product, &(time - reach..time.just_after()), &mut |trade| {
            latest.push_front(trade);
            latest.truncate(most);
            Ok(())
        })?;
        if latest.len() == most {
            break;
        }
    }
    Ok(latest.into())
}
