//! `boardd export`

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::setup::{Setup, find_product};
use super::terminal::{describe_gap, note, time_bar};
use super::times::Range;
use crate::archive::Archive;
use crate::market::{Gap, Span, Stream, Time, count};
use crate::replay::export::{self, Request, Subject, Target};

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
    #[arg(long, value_name = "N", default_value_t = 25, value_parser = clap::value_parser!(u16).range(1..=1000))]
    depth: u16,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    let archive = Archive::read(&setup.directory)?;
    let subject = Subject::named(&arguments.kind, arguments.depth.into());
    let mut streams: Vec<Stream> =
        archive.streams()?.into_iter().filter(|stream| subject.reads(stream)).collect();
    if matches!(subject, Subject::Rows(_)) {
        ensure!(
            !streams.is_empty(),
            "the archive has no `{}`: export book, snapshots, trades, raw, or a dataset that `boardd gaps` lists",
            arguments.kind
        );
    }
    let product = match (&subject, &*arguments.product) {
        (Subject::Unreadable, _) | (Subject::Rows(_), "all") => None,
        // A product may be recorded, and not have traded.
        (Subject::Trades, typed) => {
            Some(find_product(&archive, typed, "trades", |stream| stream.dataset.is_live())?)
        }
        (_, typed) => {
            Some(find_product(&archive, typed, &arguments.kind, |stream| subject.reads(stream))?)
        }
    };
    streams.retain(|stream| product.is_none() || stream.product() == product.as_deref());
    let extent = extent(&archive, &streams)?;
    let span = arguments.range.or(&extent)?;
    let span = span.start..span.end.min(Time::now().max(extent.end)).max(span.start);
    let target = match arguments.output.clone().filter(|path| path.as_os_str() != "-") {
        Some(path) if arguments.split => Target::Stretches(path),
        Some(path) => Target::File(path),
        None => Target::StandardOutput,
    };
    let shows_progress = !matches!(target, Target::StandardOutput) || !console::user_attended();
    let bar = shows_progress
        .then(|| time_bar("exporting", &(span.start.max(extent.start)..span.end.min(extent.end))));
    let progress = |time| {
        if let Some(bar) = &bar {
            bar(time);
        }
    };
    let request = Request { archive: &archive, span, target, progress: &progress };
    let (written, gaps) = export::export(&subject, product.as_deref(), &request)?;
    drop(bar);
    mention(&gaps, &subject, arguments.split);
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

fn extent(archive: &Archive, streams: &[Stream]) -> Result<Span> {
    let extents = streams.iter().filter_map(|stream| archive.extent(stream).transpose());
    let extents = extents.collect::<Result<Vec<_>>>()?.into_iter();
    Ok(extents
        .reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
        .unwrap_or_default())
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
