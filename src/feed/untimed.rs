//! Messages that await the clock are saved at once, in an archive of their own. It is deleted when
//! they have their times. After a kill, the next run fills them in from there.

use std::fs;

use anyhow::Result;
use log::info;

use super::batch::{Batch, Reading};
use super::filing::Filings;
use crate::archive::heartbeat::Boot;
use crate::archive::{Archive, Directory, Duty};
use crate::fill::{Job, Purpose, Report, Unobserved, fill};
use crate::market::Time;

/// The note that says by which boot time they are filed.
const BOOT: &str = "assumed boot";

pub struct Untimed {
    pub directory: Directory,
    filings: Filings,
    guess: Reading,
    boot_id: String,
    /// How many of the waiting batches it has.
    saved: usize,
}

impl Untimed {
    pub fn new(beside: &Directory, filings: &Filings, guess: Reading, boot_id: &str) -> Self {
        let (directory, filings) = (beside.new_untimed(), filings.for_another_archive());
        Self { directory, filings, guess, boot_id: boot_id.into(), saved: 0 }
    }

    /// `waiting` begins with the batches that it was given before.
    pub fn save(&mut self, waiting: &[Batch]) -> Result<()> {
        if self.saved < waiting.len() {
            let boot = Boot { id: self.boot_id.clone(), time: self.guess.boot, is_vouched: false };
            let (archive, new) = (Archive::open(&self.directory)?, &waiting[self.saved..]);
            self.filings.commit(&archive, new, Some(&self.guess), |transaction| {
                transaction.put_note(BOOT, &boot)
            })?;
            self.saved = waiting.len();
        }
        Ok(())
    }
}

/// Fills in what an earlier run has left, and deletes it. Returns false if it is too early for that.
/// What is left from before this boot has no known time, and stays.
pub fn take_in(
    left: &Directory,
    into: &Archive,
    boot: &Boot,
    settled: Time,
    now: Time,
) -> Result<bool> {
    let from = Archive::open(left)?;
    let streams = from.streams()?;
    if !streams.is_empty() {
        let Some(assumed) = from.note::<Boot>(BOOT)?.filter(|assumed| assumed.id == boot.id) else {
            return Ok(true);
        };
        let offset = boot.time.offset_from(assumed.time);
        for stream in &streams {
            if from.extent(stream)?.is_some_and(|extent| extent.end + offset > settled) {
                return Ok(false);
            }
        }
        let Some(_lock) = into.directory().lock(Duty::Importer)? else { return Ok(false) };
        let (observer, mut report) = (Unobserved(now), Report::default());
        fill(
            &Job { name: "untimed", offset, ..Job::new(&from, into, Purpose::Import, &observer) },
            &mut report,
        )?;
        if report.0.values().any(|outcome| !outcome.contradicted.is_empty()) {
            return Ok(true);
        }
        info!(
            "filed {} messages that an earlier run had saved without their times",
            report.added()
        );
    }
    drop(from);
    fs::remove_dir_all(left.path())?;
    Ok(true)
}
