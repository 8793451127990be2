//! Tells damage from a failed read. SQLite reports both as corruption.

use std::ffi::c_int;

use rusqlite::{Connection, ErrorCode, ffi};
use rustix::io::Errno;

/// The file's contents are wrong, as opposed to the disk being full or the file being busy.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Damage(pub String);

#[derive(Debug, thiserror::Error)]
#[error("the disk failed to read the archive: {0}")]
pub struct ReadFailure(std::io::Error);

pub fn is_damage(error: &anyhow::Error) -> bool {
    use rusqlite::Error::*;
    match error.downcast_ref() {
        Some(SqliteFailure(failure, _)) => {
            matches!(failure.code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
                || failure.extended_code.get() == ffi::SQLITE_IOERR_SHORT_READ
        }
        Some(
            InvalidColumnType(..) | FromSqlConversionFailure(..) | IntegralValueOutOfRange(..),
        ) => true,
        Some(Utf8Error(..)) => true,
        _ => error.is::<Damage>(),
    }
}

pub fn is_read_failure(error: &anyhow::Error) -> bool {
    let code = error
        .downcast_ref()
        .and_then(rusqlite::Error::sqlite_error)
        .map(|failure| failure.extended_code.get());
    error.is::<ReadFailure>()
        || matches!(code, Some(ffi::SQLITE_IOERR_READ | ffi::SQLITE_IOERR_CORRUPTFS))
}

pub fn is_disk_full(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) == Some(ErrorCode::DiskFull)
}

/// Puts an error of SQLite's down to the disk, if a read has failed on this connection. SQLite
/// never forgets that, so only a fresh connection can show that the bytes themselves are bad.
pub fn explain(sql: &Connection, error: anyhow::Error) -> anyhow::Error {
    let is_sqlites = error.is::<rusqlite::Error>() || error.is::<Damage>();
    read_failure(sql).filter(|_| is_sqlites).map_or_else(|| explain_code(error), Into::into)
}

/// Like `explain`, from the error's code alone.
pub fn explain_code(error: anyhow::Error) -> anyhow::Error {
    if is_read_failure(&error) && !error.is::<ReadFailure>() {
        return ReadFailure(Errno::IO.into()).into();
    }
    error
}

pub fn read_failure(sql: &Connection) -> Option<ReadFailure> {
    // These are the ones that SQLite calls corruption.
    let is_read_error = |code: &c_int| {
        [Errno::IO, Errno::NXIO, Errno::RANGE].iter().any(|errno| errno.raw_os_error() == *code)
    };
    let code = last_errors(sql).into_iter().find(is_read_error)?;
    Some(ReadFailure(std::io::Error::from_raw_os_error(code)))
}

/// The last `errno` of the database file, and of its WAL.
#[allow(unsafe_code)]
fn last_errors(sql: &Connection) -> [c_int; 2] {
    let (mut of_file, mut of_wal): (c_int, c_int) = (0, 0);
    let mut wal: *mut ffi::sqlite3_file = std::ptr::null_mut();
    // SAFETY: the handle is open, and no other thread uses it. The first control takes a pointer to
    // an int, and the second a pointer to a file pointer. That file lives as long as the
    // connection's WAL, and has methods only while it is open.
    unsafe {
        let (handle, main) = (sql.handle(), c"main".as_ptr());
        ffi::sqlite3_file_control(
            handle,
            main,
            ffi::SQLITE_FCNTL_LAST_ERRNO,
            (&raw mut of_file).cast(),
        );
        ffi::sqlite3_file_control(
            handle,
            main,
            ffi::SQLITE_FCNTL_JOURNAL_POINTER,
            (&raw mut wal).cast(),
        );
        let methods = wal.as_ref().and_then(|wal| wal.pMethods.as_ref());
        if let Some(control) = methods.and_then(|methods| methods.xFileControl) {
            control(wal, ffi::SQLITE_FCNTL_LAST_ERRNO, (&raw mut of_wal).cast());
        }
    }
    [of_file, of_wal]
}
