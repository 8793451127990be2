//! `boardd backup`

use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::HumanBytes;

use super::filling::{self, FillProgress};
use super::setup::Setup;
use super::terminal::{progress_bar, say};
use super::times::Range;
use crate::archive::{Archive, Directory};
use crate::fill::{BackedUp, back_up};
use crate::market::Time;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where the copy is, or is to be; it then works as a --data-dir
    #[arg(value_name = "DIR")]
    into: PathBuf,
    #[command(flatten)]
    range: Range,
}

pub fn run(Arguments { into, range }: &Arguments, setup: &Setup) -> Result<()> {
    let (archive, copy) = (Archive::read(&setup.directory)?, Directory::new(into));
    let (progress, bar) =
        (FillProgress::new("copying", &archive)?, progress_bar("copying", Some(0)));
    let outcome = back_up(&archive, &copy, range.or(&Time::ALWAYS)?, &progress, |done, pages| {
        bar.set_length(pages);
        bar.set_position(done);
    });
    drop((progress, bar));
    let outcome = outcome.with_context(|| format!("cannot back up into {}", into.display()))?;
    let (size, file) = (HumanBytes(copy.archive_bytes()), copy.archive());
    match outcome {
        BackedUp::Whole => say(format_args!("copied {size} to {}", file.display())),
        BackedUp::Filled(report) => {
            filling::print(&report, false)?;
            if report.added() > 0 {
                filling::sum_trades(&Archive::open(&copy)?);
            }
            filling::check(&report)?;
            say(format_args!("{} is up to date, and holds {size}", file.display()))
        }
    }
}
