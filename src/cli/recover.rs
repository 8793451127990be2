//! `boardd recover`

use anyhow::Result;

use super::setup::Setup;
use super::ship;
use super::terminal::{count, say};
use crate::archive::{Archive, is_damage};
use crate::market::Time;

pub fn run(setup: &Setup) -> Result<()> {
    let lock = setup.lock_for_editing()?;
    // A running recorder notices the new file, and goes on in it.
    if setup.directory.has_archive()? && is_unsound(setup)? {
        let aside = setup.directory.set_aside(Time::now())?;
        say(format_args!("the archive is damaged, and is set aside as {}", aside.display()))?;
    }
    let files = setup.directory.set_aside_files();
    if files.is_empty() {
        return say("there is no damaged archive to recover");
    }
    let archive = Archive::open(&setup.directory)?;
    for file in files {
        let recovered = archive.recover(&file)?;
        let lost = if recovered.lost_some {
            "; whatever could not be read is in `boardd gaps`"
        } else {
            ""
        };
        say(format_args!(
            "brought back {} from {}{lost}",
            count(recovered.messages, "message"),
            file.display()
        ))?;
        say(format_args!(
            "the file is kept as {}, and is yours to delete",
            recovered.kept_as.display()
        ))?;
    }
    drop(lock);
    ship::after_adding(setup);
    Ok(())
}

fn is_unsound(setup: &Setup) -> Result<bool> {
    match Archive::open(&setup.directory) {
        Ok(archive) => Ok(archive.structure_fault()?.is_some()),
        Err(error) if is_damage(&error) => Ok(true),
        Err(error) => Err(error),
    }
}
