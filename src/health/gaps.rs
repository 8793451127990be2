//! The gap report: which streams and times it is about, and what fills each kind of gap.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::archive::{Archive, Timeline};
use crate::config::Config;
use crate::market::{Dataset, Gap, Reason, Span, Stream, Time};
use crate::splice::Way;

/// A stream that is being recorded or swept may be this far behind without a fault.
const BOARD_TAIL: Duration = Duration::from_mins(1);
const EXECUTIONS_TAIL: Duration = Duration::from_mins(3);

/// A span of which either end may be left to whatever is usual.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeRange {
    pub from: Option<Time>,
    pub to: Option<Time>,
}

pub struct StreamGaps {
    pub span: Span,
    pub timeline: Timeline,
    pub gaps: Vec<Gap>,
}

impl TimeRange {
    pub fn or(&self, usual: &Span) -> Result<Span> {
        if let (Some(from), Some(to)) = (self.from, self.to) {
            ensure!(from < to, "--from ({}) is not before --to ({})", from.local(), to.local());
        }
        let (from, to) = (self.from.unwrap_or(usual.start), self.to.unwrap_or(usual.end));
        Ok(if self.from.is_some() { from..to.max(from) } else { from.min(to)..to })
    }
}

/// By product. Over a range that was asked for, a stream with nothing at all is one long gap.
pub fn reported_streams(
    archive: &Archive,
    config: &Config,
    range: TimeRange,
) -> Result<Vec<Stream>> {
    let mut streams = archive.streams()?;
    if range.from.is_some() {
        streams.extend(config.recorded());
    }
    let mut streams: Vec<_> =
        streams.into_iter().filter(|stream| stream.product().is_some()).collect();
    streams.sort_by(|one, other| {
        (one.product(), one.dataset.name()).cmp(&(other.product(), other.dataset.name()))
    });
    Ok(streams)
}

/// The gaps that last `shortest` at least. `None` if there is no time to report on.
pub fn stream_gaps(
    archive: &Archive,
    config: &Config,
    stream: &Stream,
    range: TimeRange,
    shortest: Duration,
    now: Time,
) -> Result<Option<StreamGaps>> {
    let extent = archive.extent(stream)?;
    let latest = extent.as_ref().map_or(now, |extent| extent.end.max(now));
    let is_configured = config.recorded().any(|recorded| recorded == *stream);
    let span = range.or(&usual_span(archive, stream, extent, is_configured, now)?)?;
    let span = span.start..span.end.min(latest);
    if span.is_empty() {
        return Ok(None);
    }
    let timeline = archive.timeline(stream, &span, now)?;
    let gaps = timeline.gaps().filter(|(gap, _)| gap.end.since(gap.start) >= shortest).collect();
    Ok(Some(StreamGaps { span, timeline, gaps }))
}

/// From a stream's first data to its last, or to the present if it should be going on.
fn usual_span(
    archive: &Archive,
    stream: &Stream,
    extent: Option<Span>,
    is_configured: bool,
    now: Time,
) -> Result<Span> {
    let Some(extent) = extent else { return Ok(now..now) };
    let tail = if stream.dataset == Dataset::Executions { EXECUTIONS_TAIL } else { BOARD_TAIL };
    let last = archive.segments(stream, &(extent.end.just_before()..Time::MAX))?.pop();
    let goes_on = is_configured && last.is_none_or(|last| last.origin.way == Way::Link);
    Ok(extent.start..if goes_on && extent.end + tail < now { now } else { extent.end })
}

pub fn remedy(dataset: &Dataset, reason: Reason) -> Option<&'static str> {
    Some(match (dataset, reason) {
        (_, Reason::Maintenance | Reason::Pruned) => return None,
        (_, Reason::Damaged) => {
            "Damaged: `boardd import` of a backup, or of another recording, fills these."
        }
        (Dataset::Board | Dataset::Ticker, _) => {
            "Board and ticker: bitFlyer keeps no history, so only `boardd import` of another recording fills these."
        }
        (_, Reason::Expired) => {
            "Expired: bitFlyer keeps executions for 31 days. Only `boardd import` can add older ones."
        }
        (_, Reason::Unconfirmed) => {
            "Unconfirmed: these executions can be exported and queried. `boardd backfill` confirms those of the last 31 days."
        }
        (_, Reason::Unreadable) => {
            "Unreadable: `boardd export unreadable all` has the rows, and `boardd backfill --retry-empty` asks again."
        }
        (Dataset::FullBoard, _) => "Full board: only the present can be fetched.",
        _ => "Not fetched: run `boardd backfill`.",
    })
}
