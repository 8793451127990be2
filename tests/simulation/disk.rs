//! A disk that fails to read, and bytes that flip.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::path::Path;
use std::sync::Once;

use rusqlite::ffi;

thread_local! {
    /// The chance in percent, and the dice.
    static FAILURES: RefCell<(u8, fastrand::Rng)> = const { RefCell::new((0, fastrand::Rng::with_seed(0))) };
}

unsafe extern "C" {
    fn pread64(file: c_int, buffer: *mut c_void, count: usize, offset: i64) -> isize;
    fn __errno_location() -> *mut c_int;
}

unsafe extern "C" fn failing_read(
    file: c_int,
    buffer: *mut c_void,
    count: usize,
    offset: i64,
) -> isize {
    // SAFETY: SQLite calls this as it would `pread64`.
    unsafe {
        if FAILURES.with_borrow_mut(|(percent, random)| *percent > 0 && random.u8(..100) < *percent)
        {
            *__errno_location() = rustix::io::Errno::IO.raw_os_error();
            return -1;
        }
        pread64(file, buffer, count, offset)
    }
}

/// Makes this thread's reads through SQLite fail with EIO, each with this chance.
pub fn fail_reads(percent: u8, seed: u64) {
    static HOOK: Once = Once::new();
    // SAFETY: the default VFS lives for ever, and the call that is replaced has this signature.
    HOOK.call_once(|| unsafe {
        let vfs = ffi::sqlite3_vfs_find(std::ptr::null());
        let read: unsafe extern "C" fn() = std::mem::transmute(failing_read as *const ());
        for name in [c"pread", c"pread64"] {
            assert_eq!(
                (*vfs).xSetSystemCall.unwrap()(vfs, name.as_ptr(), Some(read)),
                ffi::SQLITE_OK
            );
        }
    });
    FAILURES.set((percent, fastrand::Rng::with_seed(seed)));
}

/// Flips one byte in the body of some record.
pub fn flip_byte(archive: &Path, random: &mut fastrand::Rng) -> rusqlite::Result<()> {
    let sql = rusqlite::Connection::open(archive)?;
    let mut all = sql.prepare("SELECT id, body FROM records ORDER BY id")?;
    let records: Vec<(i64, Vec<u8>)> =
        all.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
    if let Some((id, mut body)) = random.choice(records) {
        let at = random.usize(..body.len());
        body[at] ^= random.u8(1..);
        sql.execute("UPDATE records SET body = ? WHERE id = ?", (body, id))?;
    }
    Ok(())
}
