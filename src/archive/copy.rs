//! Copies of the archive: how one is made page by page, and how it is known for one.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};

use super::connection::{Archive, Transaction};
use super::directory::Directory;

const IDENTITY: &str = "identity";

impl Archive {
    /// A number that an archive shares with its copies. Format 1 has none.
    pub fn identity(&self) -> Result<Option<u64>> {
        self.note(IDENTITY)
    }

    /// Copies the file as it is at one instant into a directory that has no archive.
    pub fn copy_pages(&self, into: &Directory, mut progress: impl FnMut(u64, u64)) -> Result<()> {
        let unfinished = tempfile::Builder::new()
            .prefix(".backup-")
            .permissions(Permissions::from_mode(0o640))
            .tempfile_in(into.path())?;
        let mut copy = Connection::open(unfinished.path())?;
        copy.execute_batch("PRAGMA journal_mode = OFF")?;
        // Without a snapshot held open, every commit of the recorder would restart the copy.
        self.explained(self.at_one_instant(|| {
            self.last_record_id()?;
            let backup = Backup::new(&self.sql, &mut copy)?;
            while backup.step(8192)? != StepResult::Done {
                let pages = backup.progress();
                progress((pages.pagecount - pages.remaining) as u64, pages.pagecount as u64);
            }
            Ok(())
        }))?;
        drop(copy);
        unfinished.as_file().sync_all()?;
        unfinished.persist_noclobber(into.archive()).context("cannot finish the copy")?;
        Ok(())
    }

    /// Moves what the WAL holds into the file. Returns false if a reader was in the way.
    pub fn checkpoint(&self) -> Result<bool> {
        Ok(self.value::<bool>("PRAGMA wal_checkpoint(TRUNCATE)", [])? == Some(false))
    }
}

impl Transaction<'_> {
    pub fn set_identity(&self, identity: u64) -> Result<()> {
        self.put_note(IDENTITY, &identity)
    }
}
