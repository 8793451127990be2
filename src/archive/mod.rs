//! The archive: one SQLite file, and the only source of truth. All SQL is in this module.
//!
//! - A *stream* is one dataset of one product. A *segment* is an unbroken run of its messages.
//! - A *record* holds consecutive messages of a segment, or one REST reply. Record ids only grow,
//!   and a merged record takes the id of its last part, so a cursor never skips a message.
//! - Coverage commits with the records that it describes.
//! - Transactions are short. Readers go by key, one record at a time, and hold no snapshot open.

mod budget;
mod coverage;
mod cursors;
mod directory;
mod executions;
pub mod health;
mod merge;
mod prune;
mod reason;
mod record;
mod recover;
mod rows;
mod salvage;
mod schema;
mod segment;
mod store;
mod timeline;
mod verify;
mod walk;
mod writer;

use std::cell::RefCell;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, Transaction, TransactionBehavior};

pub use coverage::State;
pub use cursors::Refused;
pub use directory::{Directory, Disk, Lock, Role};
pub use reason::Reason;
pub use record::{Entry, Header, Record, TICK};
pub use recover::Recovered;
pub use rows::{Row, Rows};
pub use segment::Segment;
pub use store::Found;
pub use timeline::Timeline;
pub use walk::{Step, Walk};
pub use writer::SegmentWriter;

use crate::bitflyer::Feed;
use crate::market::Time;

pub const FUNDING_RATE: &str = "funding_rate";
pub const FULL_BOARD: &str = "full_board";
pub const UNREADABLE: &str = "unreadable";
/// The source of a segment that came from a capture.
pub const IMPORT: &str = "import";
/// The product of a record that is about several, or none.
pub const ANY_PRODUCT: &str = "*";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stream {
    pub dataset: String,
    pub product: String,
}

impl Stream {
    pub fn new(dataset: &str, product: impl fmt::Display) -> Self {
        Self { dataset: dataset.to_owned(), product: product.to_string() }
    }

    pub fn of(feed: Feed, product: impl fmt::Display) -> Self {
        Self::new(feed.name(), product)
    }

    pub fn feed(&self) -> Option<Feed> {
        Feed::ALL.into_iter().find(|feed| feed.name() == self.dataset)
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.product, self.dataset)
    }
}

/// One connection to the archive.
pub struct Archive {
    sql: Connection,
    directory: Directory,
    inode: u64,
    codec: RefCell<record::Codec>,
}

impl Archive {
    /// Opens for writing, and creates what is missing.
    pub fn open(directory: &Directory) -> Result<Self> {
        directory.create()?;
        Self::connect(directory, OpenFlags::SQLITE_OPEN_READ_WRITE, schema::prepare_writer)
    }

    /// Opens for reading, which needs no right to write anywhere.
    pub fn read(directory: &Directory) -> Result<Self> {
        if !directory.has_archive()? {
            bail!(
                "there is no archive in {}: start `boardd run`, or name another --data-dir",
                directory.path().display()
            );
        }
        Self::connect(directory, OpenFlags::SQLITE_OPEN_READ_ONLY, schema::prepare_reader)
    }

    fn connect(
        directory: &Directory,
        access: OpenFlags,
        prepare: fn(&Connection) -> Result<()>,
    ) -> Result<Self> {
        let path = directory.archive();
        let connect = || -> Result<Self> {
            let inode = path.metadata()?.ino();
            let sql = Connection::open_with_flags(&path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
            sql.busy_timeout(Duration::from_secs(20))?;
            sql.set_prepared_statement_cache_capacity(32);
            prepare(&sql)?;
            Ok(Self { sql, directory: directory.clone(), inode, codec: RefCell::default() })
        };
        connect().with_context(|| format!("cannot open {}", path.display()))
    }

    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// False once the file has been set aside and another has taken its name.
    pub fn is_current(&self) -> bool {
        self.directory.archive().metadata().is_ok_and(|file| file.ino() == self.inode)
    }

    /// Runs `work` as one transaction, which is on disk when this returns.
    pub fn write<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = Transaction::new_unchecked(&self.sql, TransactionBehavior::Immediate)?;
        let outcome = work()?;
        transaction.commit()?;
        Ok(outcome)
    }

    /// Skips the flush to disk on each commit, for a connection whose writes can be redone.
    pub fn skip_flushes(&self) -> Result<()> {
        Ok(self.sql.pragma_update(None, "synchronous", "NORMAL")?)
    }

    fn execute(&self, statement: &str, values: impl rusqlite::Params) -> Result<usize> {
        Ok(self.sql.prepare_cached(statement)?.execute(values)?)
    }

    fn all<T>(
        &self,
        query: &str,
        values: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.sql.prepare_cached(query)?.query_map(values, read)?.collect::<Result<_, _>>()?)
    }

    fn first<T>(
        &self,
        query: &str,
        values: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.sql.prepare_cached(query)?.query_map(values, read)?.next().transpose()?)
    }

    /// The first column of the first row, unless there is none or it is null.
    fn value<T: FromSql>(&self, query: &str, values: impl rusqlite::Params) -> Result<Option<T>> {
        Ok(self.first(query, values, |row| row.get::<_, Option<T>>(0))?.flatten())
    }
}

/// The file's contents are wrong, as opposed to the disk being full or the file being busy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Damage(String);

pub fn is_damage(error: &anyhow::Error) -> bool {
    use rusqlite::Error::*;
    match error.downcast_ref() {
        Some(SqliteFailure(failure, _)) => {
            matches!(failure.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
                || failure.extended_code.get() == rusqlite::ffi::SQLITE_IOERR_SHORT_READ
        }
        Some(
            InvalidColumnType(..) | FromSqlConversionFailure(..) | IntegralValueOutOfRange(..),
        ) => true,
        Some(Utf8Error(..)) => true,
        _ => error.is::<Damage>(),
    }
}

pub fn is_disk_full(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) == Some(ErrorCode::DiskFull)
}

/// Turns damage into `None`, and leaves other errors as they are.
fn unless_damaged<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if is_damage(&error) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl ToSql for Time {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(place)
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        value.as_i64().map(Self)
    }
}

/// Stores an enum under its serde name.
macro_rules! stored_by_name {
    ($enum:ty) => {
        impl std::fmt::Display for $enum {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                serde::Serialize::serialize(self, formatter)
            }
        }

        impl rusqlite::ToSql for $enum {
            fn to_sql(&self, place: rusqlite::types::Assign) -> rusqlite::Result<()> {
                self.to_string().to_sql(place)
            }
        }

        impl rusqlite::types::FromSql for $enum {
            fn column_result(
                value: rusqlite::types::ValueRef,
            ) -> rusqlite::types::FromSqlResult<Self> {
                let name = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(
                    value.as_str()?,
                );
                serde::Deserialize::deserialize(name).map_err(rusqlite::types::FromSqlError::other)
            }
        }
    };
}
use stored_by_name;
