//! A library for `LD_PRELOAD` that makes the disk under an archive misbehave, as the file that
//! `FAULTY_DISK` names says at that moment:
//!
//! - `fail-read N`: the process's Nth read fails with EIO
//! - `fail-reads-after N`: every read after its Nth does
//! - `kill-at-write N`: it dies before its Nth write

use std::ffi::{c_int, c_long, c_void};
use std::sync::atomic::{AtomicU64, Ordering};

const EIO: c_int = 5;
const SIGKILL: c_int = 9;
/// `pread64` and `pwrite64`.
const CALLS: [c_long; 2] = if cfg!(target_arch = "aarch64") { [67, 68] } else { [17, 18] };

static COUNTS: [AtomicU64; 2] = [AtomicU64::new(0), AtomicU64::new(0)];

unsafe extern "C" {
    fn syscall(number: c_long, ...) -> c_long;
    safe fn __errno_location() -> *mut c_int;
    safe fn raise(signal: c_int) -> c_int;
}

/// The fault with its number, and the number of this call, if the file is an archive's.
fn fault(file: c_int, call: usize) -> Option<(String, u64, u64)> {
    let path = std::fs::read_link(format!("/proc/self/fd/{file}")).ok()?;
    if !path.file_name()?.to_str()?.starts_with("archive.sqlite") {
        return None;
    }
    let count = COUNTS[call].fetch_add(1, Ordering::Relaxed) + 1;
    let text = std::fs::read_to_string(std::env::var_os("FAULTY_DISK")?).ok()?;
    let (name, number) = text.split_once(' ')?;
    Some((name.into(), number.parse().ok()?, count))
}

/// # Safety
/// As for the C library's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pread64(file: c_int, buffer: *mut c_void, bytes: usize, at: i64) -> isize {
    let fails = fault(file, 0).is_some_and(|(name, number, count)| {
        (name == "fail-read" && count == number) || (name == "fail-reads-after" && count > number)
    });
    // SAFETY: the arguments are the caller's, and errno is this thread's own.
    unsafe {
        if fails {
            *__errno_location() = EIO;
            return -1;
        }
        syscall(CALLS[0], file, buffer, bytes, at) as isize
    }
}

/// # Safety
/// As for the C library's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pwrite64(
    file: c_int,
    buffer: *const c_void,
    bytes: usize,
    at: i64,
) -> isize {
    if fault(file, 1)
        .is_some_and(|(name, number, count)| name == "kill-at-write" && count == number)
    {
        raise(SIGKILL);
    }
    // SAFETY: the arguments are the caller's.
    unsafe { syscall(CALLS[1], file, buffer, bytes, at) as isize }
}
