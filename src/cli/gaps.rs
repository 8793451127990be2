//! `boardd gaps`

use std::collections::BTreeSet;

use anyhow::Result;
use console::style;

use super::setup::Setup;
use super::terminal::{describe_gap, percent, say, say_wrapped, width};
use super::times::Range;
use crate::archive::Archive;
use crate::config::Period;
use crate::health::{GapReport, PartCoverage, StreamGaps, remedy};
use crate::market::{Reason, brief_duration, count};

const BAR_CELLS: usize = 60;
const GAPS_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// A product, or a declared source's symbol [default: all]
    product: Option<String>,
    #[command(flatten)]
    range: Range,
    /// Leave out gaps that are shorter, such as 10s or 5m
    #[arg(long, value_name = "LENGTH", default_value = "0s", hide_default_value = true)]
    min_duration: Period,
    /// Print every gap as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    let (product, range) = (arguments.product.as_deref(), arguments.range.ends());
    let archive = Archive::read(&setup.directory)?;
    let report =
        GapReport::read(&archive, &setup.config, product, range, arguments.min_duration.0)?;
    if arguments.json {
        return say(serde_json::to_string(&report)?);
    }
    if !report.has_streams {
        return say("Nothing has been recorded yet.");
    }
    let mut remedies = BTreeSet::new();
    for found in &report.streams {
        print_coverage(found)?;
        print_gaps(found)?;
        remedies.extend(
            found.gaps.iter().filter_map(|(_, reason)| remedy(&found.stream.dataset, *reason)),
        );
    }
    remedies.into_iter().try_for_each(|remedy| say_wrapped(remedy, 0))
}

fn print_coverage(found: &StreamGaps) -> Result<()> {
    let (from, to) = (found.span.start.local(), found.span.end.local());
    say_wrapped(format_args!("{}  {from} to {to}", style(&found.stream).bold()), 2)?;
    let shares = match found.shares() {
        [covered, 0.0] => format!("{} covered", percent(covered)),
        [0.0, unconfirmed] => format!("{} held but unconfirmed", percent(unconfirmed)),
        [covered, unconfirmed] => {
            format!("{} covered, {} held but unconfirmed", percent(covered), percent(unconfirmed))
        }
    };
    let cell = |part| match part {
        PartCoverage::Covered => style("█").green().to_string(),
        PartCoverage::Unconfirmed => style("▒").green().to_string(),
        PartCoverage::Missing => style("·").red().to_string(),
        PartCoverage::Partly => style("▄").yellow().to_string(),
    };
    let bar: String = found.parts(BAR_CELLS.min(width() - 2) as u32).map(cell).collect();
    let missing = found.gaps.iter().filter(|(_, reason)| *reason != Reason::Unconfirmed).count();
    say_wrapped(format_args!("  {bar} {shares}, {}", count(missing as u64, "gap")), 2)
}

fn print_gaps(StreamGaps { timeline, gaps, .. }: &StreamGaps) -> Result<()> {
    let earlier = gaps.len().saturating_sub(GAPS_LISTED);
    if earlier > 0 {
        let advice = "narrow with --to or --min-duration, or use --json";
        say_wrapped(format_args!("  ({earlier} earlier: {advice})"), 2)?;
    }
    for gap in &gaps[earlier..] {
        say_wrapped(format_args!("  {}: {}", describe_gap(gap), gap.1.cause()), 4)?;
    }
    for overlap in timeline.overlaps() {
        let (from, length) =
            (overlap.start.local(), brief_duration(overlap.end.since(overlap.start)));
        say_wrapped(
            format_args!("  {from}  {length:>8}  recorded twice, as the clock was set back"),
            4,
        )?;
    }
    say("")
}
