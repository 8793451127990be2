//! One connection to an archive, and its transactions.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::types::FromSql;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row, TransactionBehavior, ffi};

use super::directory::{Directory, Duty, Lock, Scratch, with_suffix};
use super::fault::{self, is_damage, is_read_failure};
use super::record::Codec;
use super::schema::{self, Format};

pub struct Archive {
    pub(super) sql: Connection,
    pub(super) format: Format,
    pub(super) codec: RefCell<Codec>,
    /// Executions whose records are lost are being taken in again.
    pub(super) restores_executions: Cell<bool>,
    undoes_writes: bool,
    directory: Directory,
    path: PathBuf,
    access: Access,
    inode: u64,
}

/// The right to write. It reads as the archive does.
pub struct Transaction<'a>(&'a Archive);

#[derive(Debug, thiserror::Error)]
#[error("nothing has been recorded in it yet")]
struct Blank;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Write,
    Read,
    /// For a file without a WAL, in a place where none can be made.
    ReadUnchanging,
}

impl Archive {
    /// Opens for writing. It creates what is missing, and migrates an older format.
    pub fn open(directory: &Directory) -> Result<Self> {
        Self::open_unless(directory, || directory.is_locked(Duty::Recorder))
    }

    /// Like `open`, for the process that holds the recorder's lock.
    pub fn open_as_recorder(directory: &Directory, _lock: &Lock) -> Result<Self> {
        Self::open_unless(directory, || false)
    }

    fn open_unless(directory: &Directory, another_records: impl Fn() -> bool) -> Result<Self> {
        directory.create()?;
        Self::prepared(directory, &directory.archive(), Access::Write, |archive| {
            let (sql, format) = (&archive.sql, archive.format);
            ensure!(
                !sql.is_readonly(rusqlite::MAIN_DB)?,
                "it is read-only for this user: run the command with sudo"
            );
            sql.execute_batch(
                "PRAGMA synchronous = FULL; PRAGMA cache_size = -256; PRAGMA journal_size_limit = 4194304",
            )?;
            if format < Format::LATEST {
                // It could not go on writing to the new format.
                ensure!(
                    format == Format::BLANK || !another_records(),
                    "an older boardd is recording into it: restart that first, with `sudo systemctl restart boardd`"
                );
                schema::migrate(sql, format)?;
                archive.format = Format::LATEST;
            }
            Ok(())
        })
    }

    /// Opens an archive that is thrown away afterwards, and so needs no flush at all.
    pub fn open_scratch(scratch: &Scratch) -> Result<Self> {
        scratch.directory.create()?;
        Self::prepared(&scratch.directory, &scratch.directory.archive(), Access::Write, |archive| {
            archive.sql.execute_batch("PRAGMA synchronous = OFF; PRAGMA cache_size = -256")?;
            schema::migrate(&archive.sql, archive.format)?;
            archive.format = Format::LATEST;
            Ok(())
        })
    }

    /// Opens for reading, in any format, which needs no right to write anywhere.
    pub fn read(directory: &Directory) -> Result<Self> {
        if !directory.has_archive()? {
            bail!(
                "there is no archive in {}: start `boardd run`, or name another --data-dir",
                directory.path().display()
            );
        }
        Self::read_file(&directory.archive())
    }

    /// Like `read`, but `None` until a recorder or an import has made the archive.
    pub fn read_if_any(directory: &Directory) -> Result<Option<Self>> {
        match directory.has_archive()?.then(|| Self::read(directory)) {
            Some(Err(error)) if error.is::<Blank>() => Ok(None),
            archive => archive.transpose(),
        }
    }

    /// Like `read`, for a file of any name.
    pub fn read_file(path: &Path) -> Result<Self> {
        let directory = Directory::new(path.with_file_name(""));
        let read = |access| {
            Self::prepared(&directory, path, access, |archive| {
                ensure!(archive.format != Format::BLANK, Blank);
                Ok(archive.sql.execute_batch("PRAGMA cache_size = -512")?)
            })
        };
        let cannot_make_a_wal = |error: &anyhow::Error| {
            let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
            let wal_bytes = with_suffix(path, "-wal").metadata().map_or(0, |wal| wal.len());
            matches!(code, Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly)) && wal_bytes == 0
        };
        match read(Access::Read) {
            Err(error) if cannot_make_a_wal(&error) => read(Access::ReadUnchanging),
            outcome => outcome,
        }
    }

    fn prepared(
        directory: &Directory,
        path: &Path,
        access: Access,
        prepare: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<Self> {
        let attempt = || -> Result<Self> {
            let mut archive = Self::connect(directory, path, access)?;
            let mut inspect = || {
                archive.format = schema::format_of(&archive.sql)?;
                schema::check_tables(&archive.sql, archive.format)?;
                archive.sql.execute_batch("PRAGMA cell_size_check = ON")?;
                prepare(&mut archive)
            };
            inspect().map_err(|error| fault::explain(&archive.sql, error))?;
            Ok(archive)
        };
        let outcome = match attempt() {
            Err(error) if is_damage(&error) || is_read_failure(&error) => attempt(),
            outcome => outcome,
        };
        outcome.with_context(|| format!("cannot open {}", path.display()))
    }

    fn connect(directory: &Directory, path: &Path, access: Access) -> Result<Self> {
        let inode = path.metadata()?.ino();
        let (flags, options) = match access {
            Access::Write => (OpenFlags::SQLITE_OPEN_READ_WRITE, ""),
            Access::Read => (OpenFlags::SQLITE_OPEN_READ_ONLY, ""),
            Access::ReadUnchanging => (OpenFlags::SQLITE_OPEN_READ_ONLY, "?immutable=1"),
        };
        let name = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
        let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_URI;
        let sql = Connection::open_with_flags(format!("file:{name}{options}"), flags)
            .map_err(|error| fault::explain_code(error.into()))?;
        sql.busy_timeout(Duration::from_secs(20))?;
        sql.set_prepared_statement_cache_capacity(48);
        keep_wal_files(&sql)?;
        Ok(Self {
            sql,
            format: Format::BLANK,
            codec: RefCell::default(),
            restores_executions: Cell::new(false),
            undoes_writes: false,
            directory: directory.clone(),
            path: path.into(),
            access,
            inode,
        })
    }

    /// Whether opening it for writing would leave its format as it is.
    pub fn has_latest_format(&self) -> bool {
        self.format == Format::LATEST
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// False once the file has been set aside and another has taken its name.
    pub fn is_current(&self) -> bool {
        self.is_at(&self.path)
    }

    pub fn is_at(&self, path: &Path) -> bool {
        let device = |path: &Path| path.metadata().ok().map(|file| file.dev());
        path.metadata().is_ok_and(|file| file.ino() == self.inode)
            && device(path) == device(&self.path)
    }

    /// Runs `work` as one transaction, which is on disk when this returns.
    pub fn write<T>(&self, work: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let write = || {
            let open =
                rusqlite::Transaction::new_unchecked(&self.sql, TransactionBehavior::Immediate)?;
            let outcome = work(&Transaction(self))?;
            if self.undoes_writes { open.rollback() } else { open.commit() }?;
            Ok(outcome)
        };
        self.explained(write())
    }

    /// For a dry run: each transaction is carried out, and then undone.
    pub fn undoing_writes(self) -> Self {
        Self { undoes_writes: true, ..self }
    }

    /// Skips the flush to disk on each commit, for a connection whose writes can be redone.
    pub fn skip_flushes(&self) -> Result<()> {
        Ok(self.sql.pragma_update(None, "synchronous", "NORMAL")?)
    }

    /// Runs several queries on one state of the file.
    pub(super) fn at_one_instant<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _snapshot =
            self.sql.is_autocommit().then(|| self.sql.unchecked_transaction()).transpose()?;
        read()
    }

    /// `None` if what `read` needs is damaged, which a fresh connection must confirm.
    pub(super) fn unless_damaged<T>(&self, read: impl Fn(&Self) -> Result<T>) -> Result<Option<T>> {
        match read(self) {
            Err(error) if is_damage(&error) || is_read_failure(&error) => {}
            outcome => return outcome.map(Some),
        }
        let fresh = self.fresh()?;
        match fresh.explained(read(&fresh)) {
            Err(error) if is_damage(&error) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Another connection for reading, with nothing cached and no failure remembered.
    pub fn fresh(&self) -> Result<Self> {
        ensure!(self.is_current(), "{} has been replaced meanwhile", self.path.display());
        let access = if self.access == Access::Write { Access::Read } else { self.access };
        Ok(Self { format: self.format, ..Self::connect(&self.directory, &self.path, access)? })
    }

    pub(super) fn explained<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| fault::explain(&self.sql, error))
    }

    pub(super) fn all<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = || {
            Ok(self
                .sql
                .prepare_cached(query)?
                .query_map(values, read)?
                .collect::<Result<_, _>>()?)
        };
        self.explained(rows())
    }

    pub(super) fn first<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        let row =
            || Ok(self.sql.prepare_cached(query)?.query_map(values, read)?.next().transpose()?);
        self.explained(row())
    }

    /// The first column of the first row, unless there is none or it is null.
    pub(super) fn value<T: FromSql>(&self, query: &str, values: impl Params) -> Result<Option<T>> {
        Ok(self.first(query, values, |row| row.get::<_, Option<T>>(0))?.flatten())
    }
}

impl Transaction<'_> {
    /// Returns how many rows it changed.
    pub(super) fn execute(&self, statement: &str, values: impl Params) -> Result<usize> {
        Ok(self.sql.prepare_cached(statement)?.execute(values)?)
    }
}

impl Deref for Transaction<'_> {
    type Target = Archive;

    fn deref(&self) -> &Archive {
        self.0
    }
}

/// A reader that may not create files can follow a writer only while these exist.
#[allow(unsafe_code)]
fn keep_wal_files(sql: &Connection) -> Result<()> {
    let mut keep: std::ffi::c_int = 1;
    // SAFETY: the handle is open, and this control takes a pointer to one int.
    let code = unsafe {
        let control = ffi::SQLITE_FCNTL_PERSIST_WAL;
        ffi::sqlite3_file_control(sql.handle(), c"main".as_ptr(), control, (&raw mut keep).cast())
    };
    ensure!(code == ffi::SQLITE_OK, "SQLite will not keep its WAL files (code {code})");
    Ok(())
}
