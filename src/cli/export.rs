//! `boardd export`

use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::Result;

use super::setup::Setup;
use super::terminal::{describe_gap, note, time_bar};
use super::times::Range;
use crate::archive::Archive;
use crate::market::{Gap, count};
use crate::replay::export::{
    self, FileType, MOST_DEPTH, Request, Selection, Subject, Target, USUAL_DEPTH,
};

const GAPS_LISTED: usize = 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// book (every change), snapshots (the best levels), trades, raw (a capture), funding_rate,
    /// full_board, unreadable, or a declared source
    kind: String,
    /// A product, or a declared source's symbol; `all` for every symbol of a source
    product: String,
    #[command(flatten)]
    range: Range,
    /// Its extension picks the format: .csv, .gz, .zst or .parquet [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write a file for each unbroken stretch, with its first time in the name
    #[arg(long, requires = "output")]
    split: bool,
    /// Levels a side in `snapshots`
    #[arg(long, value_name = "N", default_value_t = USUAL_DEPTH, value_parser = clap::value_parser!(u16).range(1..=i64::from(MOST_DEPTH)))]
    depth: u16,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    let archive = Archive::read(&setup.directory)?;
    let selection =
        Selection::find(&archive, &arguments.kind, &arguments.product, arguments.depth)?;
    let extent = &selection.extent;
    let span = selection.up_to_now(arguments.range.or(extent)?);
    let target = match arguments.output.clone().filter(|path| path.as_os_str() != "-") {
        Some(path) if arguments.split => Target::Stretches(path),
        Some(path) => Target::File(path),
        None => Target::Open(std::io::stdout().as_fd().try_clone_to_owned()?, FileType::Plain),
    };
    let shows_progress = !matches!(target, Target::Open(..)) || !console::user_attended();
    let bar = shows_progress
        .then(|| time_bar("exporting", &(span.start.max(extent.start)..span.end.min(extent.end))));
    let progress = |time| {
        if let Some(bar) = &bar {
            bar(time);
        }
    };
    let request = Request { archive: &archive, span, target, progress: &progress };
    let (written, gaps) = export::export(&selection, &request)?;
    drop(bar);
    mention(&gaps, &selection.subject, arguments.split);
    match &written.files[..] {
        [] if written.rows > 0 => {}
        _ if written.rows == 0 && !extent.is_empty() => {
            note(format_args!(
                "nothing to export: the data runs from {} to {}",
                extent.start.local(),
                extent.end.local()
            ));
        }
        [file] => note(format_args!("wrote {} to {}", count(written.rows, "row"), file.display())),
        files => note(format_args!(
            "wrote {} to {}",
            count(written.rows, "row"),
            count(files.len() as u64, "file")
        )),
    }
    Ok(())
}

fn mention(gaps: &[Gap], subject: &Subject, is_split: bool) {
    if gaps.is_empty() {
        return;
    }
    let advice = match subject {
        Subject::Trades => {
            " (the stream drops some executions, and `boardd backfill` fetches them)"
        }
        _ if is_split => "",
        _ => " (--split writes a file for each unbroken stretch)",
    };
    note(format_args!("the export crosses {}{advice}:", count(gaps.len() as u64, "gap")));
    gaps.iter().take(GAPS_LISTED).for_each(|gap| note(format_args!("  {}", describe_gap(gap))));
    if gaps.len() > GAPS_LISTED {
        note("  and more, which `boardd gaps` lists");
    }
}
