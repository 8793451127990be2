//! The tables, the format version, and how a connection is set up.

use anyhow::{Result, bail};
use rusqlite::{Connection, Transaction, TransactionBehavior, ffi};

use super::Damage;

const FORMAT: u32 = 1;
/// "brdd"
const APPLICATION_ID: i32 = 0x6272_6464;
/// A commit each second rewrites about ten pages, so small pages save most of the disk writes.
pub(super) const PAGE_BYTES: u32 = 1024;

const TABLES: &str = "
CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    dataset TEXT NOT NULL, product TEXT NOT NULL, segment INTEGER NOT NULL,
    position INTEGER NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL, basis INTEGER,
    body BLOB NOT NULL);
CREATE INDEX records_by_end ON records (dataset, product, segment, end);
CREATE TABLE segments (
    id INTEGER PRIMARY KEY,
    dataset TEXT NOT NULL, product TEXT NOT NULL, source TEXT NOT NULL,
    estimated INTEGER NOT NULL, layer INTEGER NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL,
    covered_from INTEGER, covered_to INTEGER, first_stamp INTEGER, last_stamp INTEGER,
    messages INTEGER NOT NULL, ended TEXT, checksum INTEGER NOT NULL,
    merged INTEGER NOT NULL DEFAULT 0);
CREATE INDEX segments_by_start ON segments (dataset, product, start);
CREATE TABLE execution_ids (
    product TEXT, id INTEGER, millis INTEGER NOT NULL,
    PRIMARY KEY (product, id)) WITHOUT ROWID;
CREATE TABLE coverage (
    dataset TEXT, product TEXT, low INTEGER, high INTEGER NOT NULL, state TEXT NOT NULL,
    PRIMARY KEY (dataset, product, low)) WITHOUT ROWID;
CREATE TABLE cursors (destination TEXT PRIMARY KEY, record INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE refusals (
    destination TEXT NOT NULL, start INTEGER NOT NULL, end INTEGER NOT NULL, cause TEXT NOT NULL);
CREATE TABLE requests (budget TEXT NOT NULL, at INTEGER NOT NULL);
CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL) WITHOUT ROWID;
";

pub(super) fn prepare_reader(sql: &Connection) -> Result<()> {
    if is_blank(sql)? {
        bail!("nothing has been recorded in it yet");
    }
    Ok(sql.execute_batch("PRAGMA cache_size = -512")?)
}

pub(super) fn prepare_writer(sql: &Connection) -> Result<()> {
    keep_wal_files(sql)?;
    if is_blank(sql)? {
        create(sql)?;
    }
    if sql.is_readonly(rusqlite::MAIN_DB)? {
        bail!("it is read-only for this user: run the command with sudo");
    }
    Ok(sql.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA cache_size = -256; PRAGMA cell_size_check = ON;
         PRAGMA journal_size_limit = 4194304",
    )?)
}

fn create(sql: &Connection) -> Result<()> {
    sql.execute_batch(&format!(
        "PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL"
    ))?;
    let transaction = Transaction::new_unchecked(sql, TransactionBehavior::Immediate)?;
    if is_blank(sql)? {
        sql.execute_batch(TABLES)?;
        sql.pragma_update(None, "application_id", APPLICATION_ID)?;
        sql.pragma_update(None, "user_version", format_word(FORMAT))?;
    }
    Ok(transaction.commit()?)
}

/// The version stands twice, once inverted, so that damage cannot pass for a newer format.
fn format_word(format: u32) -> i32 {
    (format | (!format & 0x7FFF) << 16) as i32
}

/// Whether the file is new. Fails on anything but that and this format.
fn is_blank(sql: &Connection) -> Result<bool> {
    let header = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                  FROM pragma_application_id, pragma_user_version";
    let read = |row: &rusqlite::Row| row.try_into();
    let (application, word, tables): (i32, i32, i64) =
        sql.query_row(header, [], read).map_err(|error| {
            // SQLite gives no code of its own for "unsupported file format".
            match error.sqlite_error_code() {
                Some(rusqlite::ErrorCode::Unknown) => anyhow::Error::new(Damage(error.to_string())),
                _ => error.into(),
            }
        })?;
    let format = word as u32 & 0xFFFF;
    match (application, tables) {
        (0, 0) => Ok(true),
        (APPLICATION_ID, _) if word == format_word(FORMAT) => check_tables(sql).map(|()| false),
        (APPLICATION_ID, _) if word == format_word(format) && format > FORMAT => bail!(
            "it has format {format}, and this boardd reads up to format {FORMAT}: install a newer boardd"
        ),
        _ => Err(Damage("its header is not that of a boardd archive".into()).into()),
    }
}

/// A flipped letter in a column's name leaves valid SQL, on which every write would fail.
fn check_tables(sql: &Connection) -> Result<()> {
    let mut stored = sql.prepare("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL")?;
    let stored: Vec<String> = stored.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    let mut expected = TABLES.split_terminator(";\n").map(str::trim);
    if expected.all(|table| stored.iter().any(|text| text == table)) {
        return Ok(());
    }
    Err(Damage("its table definitions are damaged".into()).into())
}

/// A reader that may not create files can open the archive only while these exist.
#[allow(unsafe_code)]
fn keep_wal_files(sql: &Connection) -> Result<()> {
    let mut keep: std::ffi::c_int = 1;
    // SAFETY: the handle is open, and this control takes a pointer to one int.
    let code = unsafe {
        let control = ffi::SQLITE_FCNTL_PERSIST_WAL;
        ffi::sqlite3_file_control(sql.handle(), c"main".as_ptr(), control, (&raw mut keep).cast())
    };
    if code != ffi::SQLITE_OK {
        bail!("SQLite will not keep its WAL files (code {code})");
    }
    Ok(())
}
