//! `boardd import`

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::setup::Setup;
use super::ship;
use super::terminal::{count, note, progress_bar, say};
use crate::archive::{Archive, Stream};
use crate::bitflyer::Feed;
use crate::import::{Import, Notice, Outcome};
use crate::market::{Product, brief_duration};

const BAD_LINES_LISTED: u64 = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Captures: plain, gzip or zstd; `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Only this product; may be repeated [default: all in the captures]
    #[arg(long, value_delimiter = ',')]
    product: Vec<Product>,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    // A mistyped name is found before anything is written.
    for path in arguments.files.iter().filter(|path| path.as_os_str() != "-") {
        path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
    }
    let lock = setup.lock_for_editing()?;
    let archive = Archive::open(&setup.directory)?;
    let mut import = Import::new(&archive, &arguments.product);
    let outcome = arguments.files.iter().try_for_each(|path| read(&mut import, path));
    let outcomes = import.outcomes();
    drop(lock);
    outcomes.iter().try_for_each(|(stream, outcome)| say(describe(stream, outcome)))?;
    outcome?;
    if outcomes.is_empty() {
        return say("there was no message to import");
    }
    ship::after_adding(setup);
    Ok(())
}

fn read(import: &mut Import, path: &Path) -> Result<()> {
    let (name, length, source): (_, _, Box<dyn Read>) = if path.as_os_str() == "-" {
        ("standard input".into(), None, Box::new(std::io::stdin()))
    } else {
        let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
        (
            path.display().to_string(),
            Some(file.metadata()?.len()).filter(|&length| length > 0),
            Box::new(file),
        )
    };
    let (bar, mut bad_lines) = (progress_bar(&name, length), 0);
    let outcome = import.read(bar.wrap_read(source), &mut |notice| {
        let text = match notice {
            Notice::BadLine { number, cause } => {
                bad_lines += 1;
                format!("{name}, line {number}: {cause}; it is skipped, and counts as a break")
            }
            Notice::CutOff { number } => {
                format!("{name} is cut off in line {number}, and is imported up to there")
            }
        };
        if bad_lines <= BAD_LINES_LISTED {
            bar.suspend(|| note(text));
        }
    });
    drop(bar);
    if bad_lines > BAD_LINES_LISTED {
        note(format_args!("{name} has {} in all", count(bad_lines, "bad line")));
    }
    outcome.context(name)
}

fn describe(stream: &Stream, outcome: &Outcome) -> String {
    let noun = if stream.feed() == Some(Feed::Executions) { "execution" } else { "message" };
    let (added, skipped) =
        (count(outcome.added, noun), indicatif::HumanCount(outcome.seen - outcome.added));
    let length = brief_duration(outcome.filled.iter().map(|span| span.end.since(span.start)).sum());
    let filled = match &outcome.filled[..] {
        [] => String::new(),
        [only] => format!("filled {length} from {}; ", only.start.local()),
        several => format!("filled {length} in {} places; ", several.len()),
    };
    format!("{stream}: {filled}added {added}, skipped {skipped} already held")
}
