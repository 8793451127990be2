//! The data directory: the archive's file, locks, the ballast, and files that were set aside.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::fs::{FallocateFlags, OFlags};

use super::record::checksum;
use crate::market::Time;

const ARCHIVE: &str = "archive.sqlite";
const SET_ASIDE: &str = "damaged-";
const UNTIMED: &str = "untimed-";
const SCRATCH: &str = ".scratch-";
/// On a full disk even deleting needs room.
const BALLAST_BYTES: u64 = 8 << 20;

#[derive(Clone, Debug)]
pub struct Directory(PathBuf);

/// A job that one process at a time may do.
#[derive(Clone, Copy, Debug)]
pub enum Duty {
    Recorder,
    /// For one database, which `Duty::shipper` numbers.
    Shipper(u32),
    Backfiller,
    /// Held by `boardd backfill`, to ask the daemon to step aside.
    BackfillCommand,
    Importer,
    /// Held by a command that waits for the daemon's shipper, to have the cursor saved at once.
    Waiter,
}

impl Duty {
    pub fn shipper(destination: &str) -> Self {
        Self::Shipper(checksum(&[destination], []))
    }
}

/// Released when dropped, or when the process dies.
pub struct Lock(#[expect(dead_code, reason = "held open")] File);

/// A directory for an archive that is thrown away when this is dropped.
pub struct Scratch {
    pub directory: Directory,
    _removal: tempfile::TempDir,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Disk {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

impl Disk {
    /// Below this, what is left is kept for the archive: 1 GiB, or a tenth of a small disk.
    pub fn is_low(&self) -> bool {
        self.free_bytes < (self.total_bytes / 10).min(1 << 30)
    }
}

impl Directory {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn archive(&self) -> PathBuf {
        self.0.join(ARCHIVE)
    }

    pub fn has_archive(&self) -> Result<bool> {
        match File::open(&self.0) {
            Ok(_) => Ok(self.archive().exists()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error).with_context(|| {
                format!(
                    "cannot read {}: join its group (`sudo adduser $USER boardd`) and log in again",
                    self.0.display()
                )
            }),
        }
    }

    pub(super) fn create(&self) -> Result<()> {
        // Closing any descriptor of an open database would drop SQLite's locks on it.
        if !self.archive().exists() {
            self.file(ARCHIVE)?;
        }
        Ok(())
    }

    /// Opens or creates a file that the directory's owner can use, even when root makes it.
    fn file(&self, name: &str) -> Result<File> {
        let open = || -> io::Result<File> {
            DirBuilder::new().recursive(true).mode(0o750).create(&self.0)?;
            let file = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(0o640)
                .custom_flags(OFlags::NOFOLLOW.bits() as i32)
                .open(self.0.join(name))?;
            let (owner, own) = (self.0.metadata()?, file.metadata()?);
            if own.uid() == 0 && owner.uid() != 0 {
                fchown(&file, Some(owner.uid()), Some(owner.gid()))?;
                file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o640))?;
            }
            Ok(file)
        };
        open().map_err(|error| {
            let denied = error.kind() == ErrorKind::PermissionDenied;
            let advice =
                if denied { ": run the command with sudo, or name another --data-dir" } else { "" };
            anyhow!("cannot write in {}: {error}{advice}", self.0.display())
        })
    }

    /// `None` if another process has the duty.
    pub fn lock(&self, duty: Duty) -> Result<Option<Lock>> {
        let file = self.file(&lock_name(duty))?;
        // `is_locked` holds the lock for an instant.
        for _ in 0..10 {
            match file.try_lock() {
                Ok(()) => return Ok(Some(Lock(file))),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(error).context("cannot take a lock"),
            }
        }
        Ok(None)
    }

    pub fn is_locked(&self, duty: Duty) -> bool {
        let file = File::open(self.0.join(lock_name(duty)));
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn disk(&self) -> Result<Disk> {
        let existing = self.0.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
        let disk = rustix::fs::statvfs(existing)?;
        Ok(Disk {
            free_bytes: disk.f_bavail * disk.f_frsize,
            total_bytes: disk.f_blocks * disk.f_frsize,
        })
    }

    pub fn archive_bytes(&self) -> u64 {
        let size =
            |suffix| with_suffix(&self.archive(), suffix).metadata().map_or(0, |file| file.len());
        size("") + size("-wal")
    }

    /// Reserves the ballast, unless that would take room that recording is about to need.
    pub fn keep_ballast(&self) -> Result<()> {
        let is_whole =
            self.0.join("ballast").metadata().is_ok_and(|file| file.len() == BALLAST_BYTES);
        if !is_whole && self.disk()?.free_bytes > 2 * BALLAST_BYTES {
            rustix::fs::fallocate(
                self.file("ballast")?,
                FallocateFlags::empty(),
                0,
                BALLAST_BYTES,
            )?;
        }
        Ok(())
    }

    pub fn release_ballast(&self) -> Result<()> {
        Ok(self.file("ballast")?.set_len(0)?)
    }

    /// Renames the archive, so that the next `Archive::open` starts a new one.
    pub fn set_aside(&self, now: Time) -> Result<PathBuf> {
        let time = now.timestamp().strftime("%Y%m%dT%H%M%S%.3fZ");
        let aside = self.0.join(format!("{SET_ASIDE}{time}.sqlite"));
        rename_database(&self.archive(), &aside)?;
        Ok(aside)
    }

    /// The files that `boardd recover` has yet to read, oldest first.
    pub fn set_aside_files(&self) -> Vec<PathBuf> {
        self.entries(|name| name.starts_with(SET_ASIDE) && name.ends_with(".sqlite"))
    }

    /// Marks a file that was set aside as read. Returns its new name.
    pub fn keep_as_recovered(&self, file: &Path) -> Result<PathBuf> {
        let kept = with_suffix(file, ".recovered");
        rename_database(file, &kept).map(|()| kept)
    }

    /// A new place for messages whose times are not known yet.
    pub fn new_untimed(&self) -> Self {
        Self(self.0.join(format!("{UNTIMED}{:08x}", fastrand::u32(..))))
    }

    pub fn untimed(&self) -> Vec<Self> {
        self.entries(|name| name.starts_with(UNTIMED)).into_iter().map(Self).collect()
    }

    pub fn scratch(&self) -> Result<Scratch> {
        let made = tempfile::Builder::new().prefix(SCRATCH).tempdir_in(&self.0);
        let removal = made.with_context(|| format!("cannot write in {}", self.0.display()))?;
        Ok(Scratch { directory: Self::new(removal.path()), _removal: removal })
    }

    /// Removes what a killed process has left. The caller holds the importer's lock.
    pub fn remove_scratch(&self) -> Result<()> {
        self.entries(|name| name.starts_with(SCRATCH)).iter().try_for_each(fs::remove_dir_all)?;
        Ok(())
    }

    /// Fails if writing to `path` would destroy an archive, here or in any other directory.
    pub fn refuse_as_output(&self, path: &Path) -> Result<()> {
        ensure!(
            !self.holds_an_archive_at(path),
            "{} is an archive's own file: name another output",
            path.display()
        );
        Ok(())
    }

    fn holds_an_archive_at(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize().or_else(|_| std::path::absolute(path)) else {
            return false;
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(ARCHIVE)
            || (name.starts_with(SET_ASIDE) && name.contains(".sqlite"))
            || self.has_its_archive_at(&path)
    }

    /// Whether `path` is one of the files that this directory's archive consists of.
    pub fn has_its_archive_at(&self, path: &Path) -> bool {
        let Ok(own) = self.archive().canonicalize() else { return false };
        let path = path.canonicalize().unwrap_or(path.into());
        ["", "-wal", "-shm"].iter().any(|suffix| with_suffix(&own, suffix) == path)
    }

    fn entries(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let wanted = entries.filter(|entry| entry.file_name().to_str().is_some_and(&is_wanted));
        let mut paths: Vec<_> = wanted.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }
}

fn lock_name(duty: Duty) -> String {
    let name = match duty {
        Duty::Recorder => "recorder.lock",
        Duty::Shipper(number) => return format!("shipper-{number:08x}.lock"),
        Duty::Backfiller => "backfiller.lock",
        Duty::BackfillCommand => "backfill-command.lock",
        Duty::Importer => "importer.lock",
        Duty::Waiter => "waiter.lock",
    };
    name.into()
}

pub(super) fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The WAL moves first, so that a new database never finds an old one beside it.
fn rename_database(from: &Path, to: &Path) -> Result<()> {
    for suffix in ["-wal", "-shm", ""] {
        let part = with_suffix(from, suffix);
        if part.exists() {
            fs::rename(&part, with_suffix(to, suffix))
                .with_context(|| format!("cannot rename {}", part.display()))?;
        }
    }
    Ok(())
}
