//! `boardd backfill`

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::filling::sum_trades;
use super::setup::Setup;
use super::shipping;
use super::terminal::{note, progress_bar, say};
use super::times::Range;
use crate::archive::{Archive, Directory, Duty, Lock};
use crate::backfill::{self, AnySource, Tally, Wanted};
use crate::market::{Dataset, Time, brief_duration, count};

const NO_HISTORY: &str = "cannot be fetched: bitFlyer keeps no history of the board or the ticker. \
`boardd import` fills them from another recording";
const REQUESTS_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// executions, funding_rate, full_board, or a declared source [default: all that have a history]
    dataset: Option<String>,
    /// Only this product or symbol; may be repeated [default: those in the settings]
    #[arg(long, value_delimiter = ',')]
    product: Vec<String>,
    #[command(flatten)]
    range: Range,
    /// Print the plan and its request count, and fetch nothing
    #[arg(long)]
    dry_run: bool,
    /// Ask again about times for which the source had nothing
    #[arg(long)]
    retry_empty: bool,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    let wanted = Wanted {
        products: arguments.product.clone(),
        span: arguments.range.or(&Time::ALWAYS)?,
        retry_empty: arguments.retry_empty,
        ..Wanted::default()
    };
    let jobs = backfill::jobs(&setup.config, datasets(arguments, setup)?);
    let mut jobs = jobs.into_iter().collect::<Result<Vec<_>>>()?;
    for product in &wanted.products {
        ensure!(
            jobs.iter().any(|job| job.knows(product)),
            "no source that was asked has `{product}`"
        );
    }
    if arguments.dry_run {
        return preview(&mut jobs, &wanted, setup);
    }
    let (archive, mut failures) = (Archive::open(&setup.directory)?, Vec::new());
    let locks = take_over(&setup.directory)?;
    for job in &mut jobs {
        let tally = fetch(&mut **job, &archive, &wanted)?;
        let (dataset, rows, requests) =
            (job.dataset(), count(tally.rows, "new row"), count(tally.requests, "request"));
        say(format_args!("{dataset}: {rows} in {requests}"))?;
        failures.extend(tally.error.map(|error| format!("{dataset}: {error}")));
    }
    drop(locks);
    mention_board_gaps(&archive, &wanted, setup)?;
    sum_trades(&archive);
    shipping::after_adding(setup);
    ensure!(
        failures.is_empty(),
        "some is still missing, and the next run will ask again: {}",
        failures.join("; ")
    );
    Ok(())
}

fn datasets(arguments: &Arguments, setup: &Setup) -> Result<Vec<Dataset>> {
    let all = backfill::datasets(&setup.config);
    let Some(named) = arguments.dataset.as_deref() else {
        let usual = all
            .into_iter()
            .filter(|(dataset, is_called_for)| *is_called_for && *dataset != Dataset::FullBoard);
        return Ok(usual.map(|(dataset, _)| dataset).collect());
    };
    let names: Vec<_> = all.iter().map(|(dataset, _)| dataset.name()).collect();
    match named {
        _ if names.contains(&named) => Ok(vec![Dataset::named(named)]),
        "trades" => Ok(vec![Dataset::Executions]),
        "board" | "book" | "ticker" => bail!("its gaps {NO_HISTORY}"),
        _ => bail!(
            "there is no dataset `{named}`, only {}. A product goes after --product",
            names.join(", ")
        ),
    }
}

fn preview(jobs: &mut [Box<dyn AnySource>], wanted: &Wanted, setup: &Setup) -> Result<()> {
    // A dry run leaves no archive behind, and needs no right to write to one.
    let scratch = tempfile::tempdir()?;
    let archive = match setup.directory.has_archive()? {
        true => Archive::read(&setup.directory)?,
        false => Archive::open(&Directory::new(scratch.path()))?,
    };
    for job in jobs {
        let plan = job.preview(&archive, wanted)?;
        let requests: u64 = plan.iter().map(|(_, requests)| requests).sum();
        let about = if requests > plan.len() as u64 { "about " } else { "" };
        say(format_args!("{}: {about}{}", job.dataset(), count(requests, "request")))?;
        plan.iter()
            .take(REQUESTS_LISTED)
            .try_for_each(|(words, _)| say(format_args!("  {words}")))?;
        if plan.len() > REQUESTS_LISTED {
            say(format_args!("  and {} more", plan.len() - REQUESTS_LISTED))?;
        }
    }
    mention_board_gaps(&archive, wanted, setup)
}

/// The daemon sees the first lock, finishes its pages in flight, and gives up the second.
fn take_over(directory: &Directory) -> Result<[Lock; 2]> {
    let asking =
        directory.lock(Duty::BackfillCommand)?.context("another `boardd backfill` is running")?;
    let waiting = progress_bar("waiting for the daemon's requests", None);
    loop {
        if let Some(fetching) = directory.lock(Duty::Backfiller)? {
            return Ok([asking, fetching]);
        }
        waiting.tick();
    }
}

fn fetch(job: &mut dyn AnySource, archive: &Archive, wanted: &Wanted) -> Result<Tally> {
    let (bar, mut has_mentioned) = (progress_bar(job.dataset().name(), Some(0)), false);
    let dataset = job.dataset();
    job.run(archive, wanted, &mut |tally| {
        bar.set_length(tally.requests + tally.expected_more);
        bar.set_position(tally.requests);
        let is_held = tally.waiting > Duration::from_secs(5);
        let pause = format!("waiting {} for the request limit", brief_duration(tally.waiting));
        if is_held && bar.is_hidden() && !std::mem::replace(&mut has_mentioned, true) {
            note(format_args!("{dataset}: {pause}"));
        }
        bar.set_message(if is_held {
            format!("({pause})")
        } else {
            format!("({})", count(tally.rows, "row"))
        });
        true
    })
}

fn mention_board_gaps(archive: &Archive, wanted: &Wanted, setup: &Setup) -> Result<()> {
    let mut gaps = 0;
    for stream in setup.config.recorded().filter(|stream| stream.dataset == Dataset::Board) {
        let Some(extent) = archive.extent(&stream)? else { continue };
        let span = extent.start.max(wanted.span.start)..extent.end.min(wanted.span.end);
        if !span.is_empty() {
            gaps += archive.timeline(&stream, &span, Time::now())?.gaps().count() as u64;
        }
    }
    match gaps {
        0 if !setup.config.records(&Dataset::Board) || setup.config.products.is_empty() => Ok(()),
        0 => say(format_args!("board: gaps {NO_HISTORY}")),
        gaps => say(format_args!("board: {} (see `boardd gaps`) {NO_HISTORY}", count(gaps, "gap"))),
    }
}
