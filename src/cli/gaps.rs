//! `boardd gaps`

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use console::style;
use serde::Serialize;

use super::setup::{Setup, find_product};
use super::terminal::{describe_gap, say};
use super::times::Range;
use crate::archive::Archive;
use crate::config::Period;
use crate::health::{StreamGaps, remedy, reported_streams, stream_gaps};
use crate::market::{Reason, Stream, Time, brief_duration, count};

const BAR_CELLS: u32 = 60;
const GAPS_LISTED: usize = 20;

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
struct Listed<'a> {
    dataset: &'a str,
    product: &'a str,
    from: Time,
    to: Time,
    reason: Reason,
}

fn length(text: &str) -> Result<Duration, String> {
    if text == "0" { Ok(Duration::ZERO) } else { text.parse().map(|Period(length)| length) }
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    let archive = Archive::read(&setup.directory)?;
    let (now, range) = (archive.true_now()?, arguments.range.ends());
    let mut streams = reported_streams(&archive, &setup.config, range)?;
    if let Some(typed) = &arguments.product {
        let is_exact = streams.iter().any(|stream| stream.product() == Some(typed));
        let product =
            if is_exact { typed.clone() } else { find_product(&archive, typed, "data", |_| true)? };
        streams.retain(|stream| stream.product() == Some(&product));
    }
    let (mut listed, mut remedies) = (Vec::new(), BTreeSet::new());
    for stream in &streams {
        let Some(found) =
            stream_gaps(&archive, &setup.config, stream, range, arguments.min_duration, now)?
        else {
            continue;
        };
        if !arguments.json {
            print(stream, &found)?;
        }
        let (dataset, product) = stream.names();
        for (gap, reason) in found.gaps {
            remedies.insert(remedy(&stream.dataset, reason));
            listed.push(Listed { dataset, product, from: gap.start, to: gap.end, reason });
        }
    }
    match (arguments.json, streams.is_empty()) {
        (true, _) => say(serde_json::to_string(&listed)?),
        (false, true) => say("Nothing has been recorded yet."),
        (false, false) => remedies.into_iter().flatten().try_for_each(say),
    }
}

fn print(stream: &Stream, StreamGaps { span, timeline, gaps }: &StreamGaps) -> Result<()> {
    let length = span.end.since(span.start);
    // Rounded down, so that 100% means no gap.
    let percent = |part: Duration| (part.div_duration_f64(length) * 10_000.0).floor() / 100.0;
    let unconfirmed = timeline.gaps().filter(|(_, reason)| *reason == Reason::Unconfirmed);
    let unconfirmed: Duration = unconfirmed.map(|(gap, _)| gap.end.since(gap.start)).sum();
    let shares = match (timeline.summary(span).0, unconfirmed) {
        (covered, Duration::ZERO) => format!("{:.2}% covered", percent(covered)),
        (Duration::ZERO, _) => format!("{:.2}% held but unconfirmed", percent(unconfirmed)),
        (covered, _) => {
            format!(
                "{:.2}% covered, {:.2}% held but unconfirmed",
                percent(covered),
                percent(unconfirmed)
            )
        }
    };
    let (from, to) = (span.start.local(), span.end.local());
    say(format_args!("{}  {from} to {to}", style(stream).bold()))?;
    let cell = |index: u32| {
        let edge = |index: u32| span.start + length * index / BAR_CELLS;
        match timeline.summary(&(edge(index)..edge(index + 1))) {
            (_, None) => style("█").green().to_string(),
            (_, Some(Reason::Unconfirmed)) => style("▒").green().to_string(),
            (Duration::ZERO, _) => style("·").red().to_string(),
            _ => style("▄").yellow().to_string(),
        }
    };
    let bar: String = (0..BAR_CELLS).map(cell).collect();
    let missing = gaps.iter().filter(|(_, reason)| *reason != Reason::Unconfirmed).count();
    say(format_args!("  {bar} {shares}, {}", count(missing as u64, "gap")))?;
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
