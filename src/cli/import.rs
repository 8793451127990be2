//! `boardd import`

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::filling::{self, FillProgress};
use super::setup::Setup;
use super::terminal::{note, progress_bar, say};
use super::{recover, shipping};
use crate::archive::Archive;
use crate::fill::Report;
use crate::import::{Import, Notice, archive_at};
use crate::market::{Product, count};

const BAD_LINES_LISTED: u64 = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Captures (plain, gzip or zstd; `-` is standard input), and archives or their directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only this product; may be repeated [default: all that they have]
    #[arg(long, value_delimiter = ',')]
    product: Vec<Product>,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    // A mistyped name is found before anything is written.
    let mut archives = Vec::new();
    for path in &arguments.paths {
        let found =
            if path.as_os_str() == "-" { Ok(None) } else { archive_at(path, &setup.directory) };
        archives.push(found.with_context(|| format!("cannot read {}", path.display()))?);
    }
    let lock = setup.lock_for_editing()?;
    let archive = Archive::open(&setup.directory)?;
    // InfluxDB has the points of what was set aside, and would get them again from another recording.
    let recovered = recover::set_aside_files(&archive)?;
    let progress = FillProgress::new("filling", &archive)?;
    let mut import = Import {
        into: &archive,
        products: &arguments.product,
        observer: &progress,
        report: Report::default(),
    };
    let outcome = arguments.paths.iter().zip(archives).try_for_each(|(path, file)| match file {
        Some(file)
            if recovered.iter().any(|recovered| recovered.file_name() == file.file_name())
                && !file.exists() =>
        {
            Ok(())
        }
        Some(file) => import
            .archive(&path.display().to_string(), &file)
            .with_context(|| path.display().to_string()),
        None => read_capture(&mut import, path),
    });
    progress.finish();
    drop(lock);
    filling::print(&import.report)?;
    outcome?;
    if import.report.0.is_empty() && recovered.is_empty() {
        return say("there was no message to import");
    }
    shipping::after_adding(setup);
    filling::check(&import.report)
}

fn read_capture(import: &mut Import, path: &Path) -> Result<()> {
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
    let outcome = import.capture(&name, bar.wrap_read(source), &mut |notice| {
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
