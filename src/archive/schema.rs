//! The tables, and the migrations that bring each format to the next.
//!
//! A new archive runs them all, so it cannot differ from a migrated one. They run in one
//! transaction, and never touch `records`, whose size would make them slow.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail};
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use super::fault::Damage;

/// The number of migrations that a file has had. 0 is a blank one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Format(pub u32);

/// "brdd"
const APPLICATION_ID: i32 = 0x6272_6464;
/// A commit each second rewrites about ten pages, so small pages save most of the disk writes.
pub const PAGE_BYTES: u32 = 1024;

/// A released one never changes.
const MIGRATIONS: [&str; 2] = [include_str!("format_1.sql"), include_str!("format_2.sql")];

impl Format {
    pub const BLANK: Self = Self(0);
    pub const FIRST: Self = Self(1);
    pub const LATEST: Self = Self(MIGRATIONS.len() as u32);

    /// The number stands twice, once inverted, so that damage cannot pass for a newer format.
    fn word(self) -> i32 {
        (self.0 | (!self.0 & 0x7FFF) << 16) as i32
    }
}

/// Fails on a newer format, and on what is not an archive.
pub fn format_of(sql: &Connection) -> Result<Format> {
    let header = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                  FROM pragma_application_id, pragma_user_version";
    let (application, word, tables): (i32, i32, i64) =
        sql.query_row(header, [], |row| row.try_into()).map_err(as_damage)?;
    let format = Format(word as u32 & 0xFFFF);
    match (application, tables) {
        (0, 0) => Ok(Format::BLANK),
        (APPLICATION_ID, _) if word == format.word() && format > Format::LATEST => bail!(
            "it has format {}, and this boardd reads up to format {}: install a newer boardd",
            format.0,
            Format::LATEST.0
        ),
        (APPLICATION_ID, _) if word == format.word() && format >= Format::FIRST => Ok(format),
        _ => Err(Damage("its header is not that of a boardd archive".into()).into()),
    }
}

/// Whether the file is a sound SQLite database, and not boardd's.
pub fn is_foreign_database(path: &Path) -> bool {
    let application = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)
        .and_then(|sql| sql.query_row("PRAGMA application_id", [], |row| row.get::<_, i32>(0)));
    application.is_ok_and(|application| application != APPLICATION_ID)
}

/// SQLite gives no code of its own for "unsupported file format" and the like.
fn as_damage(error: rusqlite::Error) -> anyhow::Error {
    match error.sqlite_error_code() {
        Some(rusqlite::ErrorCode::Unknown) => Damage(error.to_string()).into(),
        _ => error.into(),
    }
}

/// A flipped letter in a column's name leaves valid SQL, on which every write would fail. Tables,
/// indexes and columns that someone has added do no harm.
pub fn check_tables(sql: &Connection, format: Format) -> Result<()> {
    let reference = Connection::open_in_memory()?;
    reference.execute_batch(&MIGRATIONS[..format.0 as usize].concat())?;
    if columns(&reference)?.is_subset(&columns(sql).map_err(as_damage)?) {
        return Ok(());
    }
    Err(Damage("its table definitions are damaged".into()).into())
}

fn columns(sql: &Connection) -> rusqlite::Result<HashSet<Vec<u8>>> {
    let mut query = sql.prepare(
        "SELECT CAST(concat_ws(' ', s.name, c.name, c.type, c.pk, c.dflt_value) AS BLOB)
         FROM sqlite_schema AS s, pragma_table_info(s.name) AS c WHERE s.type = 'table'
         UNION ALL SELECT CAST(concat_ws(' ', s.name, c.seqno, c.name) AS BLOB)
         FROM sqlite_schema AS s, pragma_index_info(s.name) AS c WHERE s.type = 'index'",
    )?;
    query.query_map([], |row| row.get(0))?.collect()
}

/// Brings a file to the latest format, or after a kill leaves it as it was.
pub fn migrate(sql: &Connection, found: Format) -> Result<()> {
    if found == Format::BLANK {
        sql.execute_batch(&format!(
            "PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"
        ))?;
    }
    let transaction = Transaction::new_unchecked(sql, TransactionBehavior::Immediate)?;
    // Another process may have been quicker.
    sql.execute_batch(&MIGRATIONS[format_of(sql)?.0 as usize..].concat())?;
    sql.pragma_update(None, "application_id", APPLICATION_ID)?;
    sql.pragma_update(None, "user_version", Format::LATEST.word())?;
    Ok(transaction.commit()?)
}
