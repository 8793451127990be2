//! The gap report: which streams and times it is about, and what fills each kind of gap.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::history::DAY;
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
    pub stream: Stream,
    pub span: Span,
    pub timeline: Timeline,
    pub gaps: Vec<Gap>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PartCoverage {
    Covered,
    /// Its longest gap is of executions that are held but unconfirmed.
    Unconfirmed,
    Partly,
    Missing,
}

/// As JSON, it is the list of every gap.
pub struct GapReport {
    pub streams: Vec<StreamGaps>,
    /// The archive has something of a product, if not in the time that was asked for.
    pub has_streams: bool,
}

/// The recorded boards over the last 24 hours, or since they were first covered.
#[derive(Serialize)]
pub struct LastDay {
    /// From 0 to 1.
    pub covered: f64,
    pub gaps: usize,
    pub restarts: usize,
}

impl GapReport {
    /// `product` is as it was typed. Gaps under `shortest` are left out.
    pub fn read(
        archive: &Archive,
        config: &Config,
        product: Option<&str>,
        range: TimeRange,
        shortest: Duration,
    ) -> Result<Self> {
        let (now, mut streams) = (archive.true_now()?, reported_streams(archive, config, range)?);
        if let Some(typed) = product {
            let is_exact = streams.iter().any(|stream| stream.product() == Some(typed));
            let product = if is_exact {
                typed.into()
            } else {
                archive.find_product(typed, "data", |_| true)?
            };
            streams.retain(|stream| stream.product() == Some(&product));
        }
        let found =
            streams.iter().map(|stream| stream_gaps(archive, config, stream, range, shortest, now));
        Ok(Self {
            streams: found.filter_map(Result::transpose).collect::<Result<_>>()?,
            has_streams: !streams.is_empty(),
        })
    }
}

impl Serialize for GapReport {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Listed<'a> {
            dataset: &'a str,
            product: &'a str,
            from: Time,
            to: Time,
            reason: Reason,
        }
        out.collect_seq(self.streams.iter().flat_map(|found| {
            let (dataset, product) = found.stream.names();
            let listed = move |(gap, reason): &Gap| Listed {
                dataset,
                product,
                from: gap.start,
                to: gap.end,
                reason: *reason,
            };
            found.gaps.iter().map(listed)
        }))
    }
}

impl StreamGaps {
    /// The span in equal parts, for a bar.
    pub fn parts(&self, count: u32) -> impl Iterator<Item = PartCoverage> {
        let length = self.span.end.since(self.span.start);
        let edge = move |index: u32| self.span.start + length * index / count;
        (0..count).map(move |index| match self.timeline.summary(&(edge(index)..edge(index + 1))) {
            (_, None) => PartCoverage::Covered,
            (_, Some(Reason::Unconfirmed)) => PartCoverage::Unconfirmed,
            (Duration::ZERO, _) => PartCoverage::Missing,
            _ => PartCoverage::Partly,
        })
    }

    /// The shares of the span that are covered, and that are held but unconfirmed.
    pub fn shares(&self) -> [f64; 2] {
        let unconfirmed = self.timeline.gaps().filter(|(_, reason)| *reason == Reason::Unconfirmed);
        let unconfirmed = unconfirmed.map(|(gap, _)| gap.end.since(gap.start)).sum();
        let length = self.span.end.since(self.span.start);
        [self.timeline.summary(&self.span).0, unconfirmed].map(|part| part.div_duration_f64(length))
    }
}

/// `None` if no board has been covered yet.
pub(super) fn last_day(
    archive: &Archive,
    config: &Config,
    restarts: usize,
    now: Time,
) -> Result<Option<LastDay>> {
    let (mut all, mut missing, mut gaps) = (Duration::ZERO, Duration::ZERO, 0);
    for stream in config.recorded().filter(|stream| stream.dataset == Dataset::Board) {
        all += DAY;
        for (gap, reason) in archive.timeline(&stream, &(now - DAY..now), now)?.gaps() {
            match reason {
                Reason::NotRecorded => all -= gap.end.since(gap.start),
                _ => (missing, gaps) = (missing + gap.end.since(gap.start), gaps + 1),
            }
        }
    }
    Ok((!all.is_zero()).then(|| LastDay {
        covered: (all - missing).div_duration_f64(all),
        gaps,
        restarts,
    }))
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
fn reported_streams(archive: &Archive, config: &Config, range: TimeRange) -> Result<Vec<Stream>> {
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
fn stream_gaps(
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
    Ok(Some(StreamGaps { stream: stream.clone(), span, timeline, gaps }))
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
