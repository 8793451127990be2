//! What the feed takes over from the run before it.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;

use crate::archive::heartbeat::Boot;
use crate::archive::{Archive, Interleave};
use crate::market::{Stream, TICK, Time, Uptime};
use crate::splice::{Held, Mark, REACH};

/// A burst moves stamps less far past their receive times.
pub const STAMP_SLACK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Previous {
    /// When the machine booted, by a run since then.
    pub(super) boot: Option<Boot>,
    /// The latest messages, which a late link may bring again.
    pub(super) held: HashMap<Stream, Held>,
}

impl Previous {
    pub(super) fn read(
        archive: &Archive,
        streams: impl Iterator<Item = Stream>,
        boot: Option<Boot>,
        system: Time,
        now: Uptime,
    ) -> Result<Self> {
        let (now, mut held) =
            (boot.as_ref().map_or(system, |boot| now.after(boot.time)), HashMap::new());
        for stream in streams.filter(|stream| stream.dataset.is_spliced()) {
            let latest = match boot {
                Some(_) => latest_messages(archive, &stream, now)?,
                // The clock may be wrong, so a late link must keep out of the earlier run's time.
                None => archive.extent(&stream)?.map(|_| closed_before(now)),
            };
            held.extend(latest.map(|latest| (stream, latest)));
        }
        Ok(Self { boot, held })
    }
}

fn closed_before(now: Time) -> Held {
    let mut held = Held::default();
    held.settle(now.floor(TICK));
    held
}

fn latest_messages(archive: &Archive, stream: &Stream, now: Time) -> Result<Option<Held>> {
    let span = now - REACH..now + STAMP_SLACK;
    let segments = archive.segments(stream, &span)?;
    if segments.is_empty() {
        return Ok(None);
    }
    let (mut held, mut messages) =
        (Held::default(), Interleave::new(archive, segments, span.clone()));
    while let Some(walk) = messages.next()? {
        let entry = walk.entry();
        // Without its layer, which the feed knows nothing of.
        let stamp = entry.stamp.unwrap_or(entry.received).floor(Duration::from_micros(1));
        if entry.received < now {
            held.load(stamp, Mark::new(entry.received, entry.message.to_shared()));
        } else {
            held.reserve(stamp);
        }
    }
    // A link could not tell that it brings again what cannot be read.
    if let Some(end) = messages.gaps.iter().map(|(gap, _)| gap.end).max() {
        held.settle(end.min(now));
    }
    held.covered
        .extend(archive.timeline(stream, &(span.start..now), now)?.covered().map(|(span, _)| span));
    Ok(Some(held))
}
