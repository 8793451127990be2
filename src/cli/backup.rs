//! `boardd backup`

use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::HumanBytes;

use super::setup::Setup;
use super::terminal::{progress_bar, say};
use crate::archive::Archive;

#[derive(clap::Args)]
pub struct Arguments {
    /// A directory without an archive; it then works as a --data-dir
    #[arg(value_name = "DIR")]
    into: PathBuf,
}

pub fn run(Arguments { into }: &Arguments, setup: &Setup) -> Result<()> {
    let bar = progress_bar("copying", Some(0));
    let copy = Archive::read(&setup.directory)?.back_up(into, |done, pages| {
        bar.set_length(pages);
        bar.set_position(done);
    });
    drop(bar);
    let copy = copy.with_context(|| format!("cannot back up into {}", into.display()))?;
    say(format_args!("copied {} to {}", HumanBytes(copy.metadata()?.len()), copy.display()))
}
