//! `boardd recover`

use std::path::PathBuf;

use anyhow::Result;

use super::filling::{FillProgress, sum_trades};
use super::setup::Setup;
use super::shipping;
use super::terminal::say;
use crate::archive::Archive;
use crate::fill::{needs_recovery, recover};
use crate::market::{Time, count};

pub fn run(setup: &Setup) -> Result<()> {
    let lock = setup.lock_for_editing()?;
    // A running recorder notices the new file, and goes on in it.
    if needs_recovery(&setup.directory)? {
        let aside = setup.directory.set_aside(Time::now())?;
        say(format_args!("the archive is damaged, and is set aside as {}", aside.display()))?;
    }
    if setup.directory.set_aside_files().is_empty() {
        return say("there is no damaged archive to recover");
    }
    let archive = Archive::open(&setup.directory)?;
    set_aside_files(&archive)?;
    drop(lock);
    sum_trades(&archive);
    shipping::after_adding(setup);
    Ok(())
}

/// Recovers each, and returns the names that they had. The caller holds the importer's lock.
pub fn set_aside_files(archive: &Archive) -> Result<Vec<PathBuf>> {
    let files = archive.directory().set_aside_files();
    for file in &files {
        let recovered = recover(file, archive, &FillProgress::new("recovering", archive)?)?;
        let lost = if recovered.lost_some {
            "; whatever could not be read is in `boardd gaps`"
        } else {
            ""
        };
        say(format_args!(
            "brought back {} from {}{lost}",
            count(recovered.report.added(), "message"),
            file.display()
        ))?;
        say(format_args!(
            "the file is kept as {}, and is yours to delete",
            recovered.kept_as.display()
        ))?;
    }
    Ok(files)
}
