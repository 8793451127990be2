//! The world around boardd, on loopback: a simulated bitFlyer, other REST servers, a real InfluxDB
//! and the boardd process itself. It shares no code with boardd, so it can serve as its oracle.
//!
//! It is for tests, so whatever goes wrong in it is a panic.

mod disk;
mod exchange;
pub mod forms;
mod frame;
mod gateway;
pub mod http;
mod influx;
mod market;
pub mod oracle;
mod process;
mod recorder;
mod rest;
mod site;
mod socket;
mod store;
mod tls;
mod tushare;

use std::time::{Duration, Instant};

pub use disk::SmallDisk;
pub use exchange::{Exchange, Transport};
pub use frame::{Frame, Kind, broken_capture, capture_text, read_capture, real_captures};
pub use gateway::{Gateway, Mode, forward};
pub use influx::{Influx, Row};
pub use market::{Market, Profile, interleave, products};
pub use process::{Process, Usage, cpu_of_ended_children};
pub use recorder::Recorder;
pub use rest::{Execution, Fault, Rest};
pub use rustix::process::Signal;
pub use site::Site;
pub use store::Store;
pub use tls::Authority;
pub use tushare::Tushare;

/// Times here are nanoseconds since 1970.
pub const SECOND: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * SECOND;

pub fn now() -> i64 {
    jiff::Timestamp::now().as_nanosecond() as i64
}

pub fn timestamp(nanos: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(nanos.into()).unwrap()
}

pub fn nanos(rfc3339: &str) -> i64 {
    rfc3339.parse::<jiff::Timestamp>().unwrap().as_nanosecond() as i64
}

pub fn sleep_ms(millis: u64) {
    std::thread::sleep(Duration::from_millis(millis));
}

/// The limit is far above any expected time: it ends a test that has failed, and measures nothing.
#[track_caller]
pub fn wait_for(what: &str, mut is_done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_done() {
        assert!(started.elapsed() < Duration::from_secs(100), "gave up waiting for {what}");
        std::thread::sleep(
            (started.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(300)),
        );
    }
}
