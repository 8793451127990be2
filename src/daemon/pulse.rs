//! What the daemon's threads tell each other, and `status` through the heartbeat.

use std::sync::{Mutex, MutexGuard};

use super::logging;
use crate::archive::health::Heartbeat;
use crate::market::Time;

#[derive(Default)]
pub struct Pulse(Mutex<Vitals>);

#[derive(Default)]
pub struct Vitals {
    pub heartbeat: Heartbeat,
    /// When the oldest message that InfluxDB lacks was received.
    pub oldest_unsent: Option<Time>,
    /// What the archive has yet to commit.
    pub queued_bytes: usize,
    pub disk_is_full: bool,
    pub is_stopping: bool,
}

impl Pulse {
    pub fn vitals(&self) -> MutexGuard<'_, Vitals> {
        self.0.lock().expect("a panic aborts")
    }

    /// The true time, as far as it is known.
    pub fn now(&self) -> Time {
        self.vitals().heartbeat.feed.now()
    }

    pub fn heartbeat(&self) -> Heartbeat {
        let (now, vitals) = (self.now(), self.vitals());
        let mut heartbeat = vitals.heartbeat.clone();
        if let Some(influx) = &mut heartbeat.influx {
            influx.lag_ms =
                vitals.oldest_unsent.map_or(0, |oldest| now.since(oldest).as_millis() as u64);
        }
        drop(vitals);
        Heartbeat {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            written: Time::now(),
            uptime_secs: Time::monotonic().timestamp().as_second() as u64 - 1,
            memory_bytes: resident_bytes().unwrap_or(0),
            last_error: logging::last_error(),
            ..heartbeat
        }
    }
}

fn resident_bytes() -> Option<u64> {
    let pages: u64 =
        std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    Some(pages * rustix::param::page_size() as u64)
}

/// Logs a trouble when it begins and when it ends, not each time that it is met.
#[derive(Default)]
pub struct Trouble(Option<String>);

impl Trouble {
    /// Returns the cause if it is news. Causes that begin alike count as one.
    pub fn begin(&mut self, cause: String) -> Option<&str> {
        let start = |text: &str| text.chars().take(40).collect::<String>();
        let is_news = self.0.as_deref().is_none_or(|old| start(old) != start(&cause));
        Some(&**self.0.insert(cause)).filter(|_| is_news)
    }

    /// Returns whether there was one.
    pub fn end(&mut self) -> bool {
        self.0.take().is_some()
    }

    pub fn cause(&self) -> Option<String> {
        self.0.clone()
    }
}
