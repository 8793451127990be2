//! Brings what is still readable in a file that was set aside back into the archive.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::job::{Job, Observer, Purpose, Report};
use super::run::fill;
use super::staging::{Beat, Staging};
use crate::archive::{Archive, Directory, Next, Segment, Walk, is_damage};
use crate::market::{Reason, Time};

#[derive(Debug)]
pub struct Recovered {
    pub report: Report,
    /// Whether the file may have held more.
    pub lost_some: bool,
    /// The damaged file's new name. It is the owner's to delete.
    pub kept_as: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the recorder may still write to the time of its last messages: run `boardd recover` again in two minutes"
)]
pub struct TooEarly;

/// Whether the directory's archive has damage that only a new file gets rid of.
pub fn needs_recovery(directory: &Directory) -> Result<bool> {
    if !directory.has_archive()? {
        return Ok(false);
    }
    match Archive::open(directory) {
        Ok(archive) => Ok(archive.structure_fault()?.is_some()),
        Err(error) if is_damage(&error) => Ok(true),
        Err(error) => Err(error),
    }
}

/// The file itself is only renamed. The caller holds the importer's lock.
pub fn recover(damaged: &Path, into: &Archive, observer: &dyn Observer) -> Result<Recovered> {
    let (directory, mut report) = (into.directory(), Report::default());
    let scratch = directory.scratch()?;
    let salvage = Archive::open_scratch(&scratch)?;
    let salvaged = salvage
        .salvage(damaged)
        .with_context(|| format!("cannot read a copy of {}", damaged.display()))?;
    fill(&Job::new(&salvage, into, Purpose::Recover, observer), &mut report)?;

    // Without their rows nothing says what these cover. They come last, to be held against the rest.
    let mut orphans = salvaged.orphans;
    orphans.sort_by_key(|orphan| orphan.span.start);
    let mut staging = Staging::new(directory, Reason::Damaged, Beat::Unknown)?;
    for orphan in orphans {
        stage(&salvage, orphan, &mut staging)?;
    }
    fill(&Job::new(&staging.archive, into, Purpose::Recover, observer), &mut report)?;
    ensure!(report.0.values().all(|outcome| outcome.left_from.is_none()), TooEarly);
    let kept_as = directory.keep_as_recovered(damaged)?;
    Ok(Recovered { report, lost_some: salvaged.lost_some, kept_as })
}

fn stage(salvage: &Archive, orphan: Segment, staging: &mut Staging) -> Result<()> {
    let (stream, mut walk) = (orphan.stream.clone(), Walk::new(orphan, Time::MIN));
    loop {
        match walk.advance(salvage)? {
            Next::Entry => staging.add(&stream, walk.entry())?,
            Next::Absent(_) => staging.end_run(&stream)?,
            Next::End => return staging.end_run(&stream),
        }
    }
}
