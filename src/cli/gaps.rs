//! `boardd gaps`

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use console::style;
use serde::Serialize;

use super::setup::{Setup, find_product, true_now};
use super::terminal::{count, describe_gap, say};
use super::times::Range;
use crate::archive::{ANY_PRODUCT, Archive, FULL_BOARD, IMPORT, Reason, Stream, Timeline};
use crate::bitflyer::Feed;
use crate::config::Period;
use crate::market::{Span, Time, brief_duration};
use crate::replay::Gap;

const BAR_CELLS: u32 = 60;
const GAPS_LISTED: usize = 20;
/// A stream that is being recorded or swept may be this far behind without a fault.
const BOARD_TAIL: Duration = Duration::from_secs(60);
const EXECUTIONS_TAIL: Duration = Duration::from_secs(180);

#[derive(clap::Args)]
pub struct Arguments {
    /// A product, or a declared source's symbol [default: all]
    product: Option<String>,
    #[command(flatten)]
    range: Range,
    /// Leave out gaps that are shorter, such as 10s or 5m
    #[arg(long, value_name = "LENGTH", value_parser = length, default_value = "0s", hide_default_value = true)]
    min_duration: Duration,
    /// Print every gap as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listed {
    dataset: String,
    product: String,
    from: Time,
    to: Time,
    reason: Reason,
}

fn length(text: &str) -> Result<Duration, String> {
    if text == "0" { Ok(Duration::ZERO) } else { text.parse().map(|Period(length)| length) }
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    let archive = Archive::read(&setup.directory)?;
    let now = true_now(&archive)?;
    let recorded: Vec<_> =
        setup.config.recorded().map(|(feed, product)| Stream::of(feed, product)).collect();
    let mut streams: Vec<_> =
        archive.streams()?.into_iter().filter(|stream| stream.product != ANY_PRODUCT).collect();
    // Over a range that was asked for, a stream with nothing at all is one long gap.
    let is_absent = |stream: &&Stream| arguments.range.from.is_some() && !streams.contains(stream);
    streams.extend(recorded.iter().filter(is_absent).cloned().collect::<Vec<_>>());
    if let Some(typed) = &arguments.product {
        let known = streams
            .iter()
            .find(|stream| stream.product == *typed)
            .map(|stream| stream.product.clone());
        let product = known.map_or_else(|| find_product(&archive, typed, "data", |_| true), Ok)?;
        streams.retain(|stream| stream.product == product);
    }
    streams
        .sort_by(|one, other| (&one.product, &one.dataset).cmp(&(&other.product, &other.dataset)));

    let (mut listed, mut remedies) = (Vec::new(), BTreeSet::new());
    for stream in &streams {
        let extent = archive.extent(stream)?;
        let latest = extent.as_ref().map_or(now, |extent| extent.end.max(now));
        let usual = usual_span(&archive, stream, extent, recorded.contains(stream), now)?;
        let span = arguments.range.or(&usual)?;
        let span = span.start..span.end.min(latest);
        if span.is_empty() {
            continue;
        }
        let timeline = archive.timeline(stream, &span, now)?;
        let is_long = |(gap, _): &Gap| gap.end.since(gap.start) >= arguments.min_duration;
        let gaps: Vec<Gap> = timeline.gaps().filter(is_long).collect();
        if !arguments.json {
            print(stream, &span, &timeline, &gaps)?;
        }
        for (gap, reason) in gaps {
            remedies.insert(remedy(stream, reason));
            let Stream { dataset, product } = stream.clone();
            listed.push(Listed { dataset, product, from: gap.start, to: gap.end, reason });
        }
    }
    match (arguments.json, streams.is_empty()) {
        (true, _) => say(serde_json::to_string(&listed)?),
        (false, true) => say("Nothing has been recorded yet."),
        (false, false) => remedies.into_iter().flatten().try_for_each(say),
    }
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
    let tail = if stream.feed() == Some(Feed::Executions) { EXECUTIONS_TAIL } else { BOARD_TAIL };
    let last = archive.segments(stream, &(extent.end.just_before()..Time::MAX))?.pop();
    let goes_on = is_configured && last.is_none_or(|last| last.source != IMPORT);
    Ok(extent.start..if goes_on && extent.end + tail < now { now } else { extent.end })
}

fn print(stream: &Stream, span: &Span, timeline: &Timeline, gaps: &[Gap]) -> Result<()> {
    let length = span.end.since(span.start);
    // Rounded down, so that 100% means no gap.
    let share = (timeline.summary(span).0.div_duration_f64(length) * 10_000.0).floor() / 100.0;
    let (from, to) = (span.start.local(), span.end.local());
    say(format_args!("{}  {from} to {to}", style(stream).bold()))?;
    let cell = |index: u32| {
        let edge = |index: u32| span.start + length * index / BAR_CELLS;
        match timeline.summary(&(edge(index)..edge(index + 1))) {
            (_, None) => style("█").green().to_string(),
            (Duration::ZERO, _) => style("·").red().to_string(),
            _ => style("▄").yellow().to_string(),
        }
    };
    let bar: String = (0..BAR_CELLS).map(cell).collect();
    say(format_args!("  {bar} {share:.2}% covered, {}", count(gaps.len() as u64, "gap")))?;
    let earlier = gaps.len().saturating_sub(GAPS_LISTED);
    if earlier > 0 {
        say(format_args!(
            "  ({earlier} earlier: narrow with --to or --min-duration, or use --json)"
        ))?;
    }
    for gap in &gaps[earlier..] {
        say(format_args!("  {}: {}", describe_gap(gap), gap.1.cause()))?;
    }
    for overlap in timeline.overlaps() {
        let length = brief_duration(overlap.end.since(overlap.start));
        say(format_args!(
            "  {}  {length:>8}  recorded twice, as the clock was set back",
            overlap.start.local()
        ))?;
    }
    say("")
}

fn remedy(stream: &Stream, reason: Reason) -> Option<&'static str> {
    Some(match (stream.feed(), reason) {
        (_, Reason::Maintenance | Reason::Pruned) => return None,
        (_, Reason::Damaged) => "Damaged: `boardd check` says what can be brought back.",
        (Some(Feed::Board | Feed::Ticker), _) => {
            "Board and ticker: bitFlyer keeps no history, so only `boardd import` of another recording fills these."
        }
        (_, Reason::Expired) => {
            "Expired: bitFlyer keeps executions for 31 days. Only `boardd import` can add older ones."
        }
        _ if stream.dataset == FULL_BOARD => "Full board: only the present can be fetched.",
        _ => "Not fetched: run `boardd backfill`.",
    })
}
