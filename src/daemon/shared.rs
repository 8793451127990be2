//! What the daemon's threads tell each other, and `status` through the heartbeat.

use std::sync::{Mutex, MutexGuard};

use super::logging;
use crate::archive::heartbeat::Heartbeat;
use crate::feed::QueueState;
use crate::market::{Time, Uptime};

pub struct SharedState {
    started: Uptime,
    state: Mutex<DaemonState>,
}

#[derive(Default)]
pub struct DaemonState {
    pub heartbeat: Heartbeat,
    /// When the oldest live message that InfluxDB lacks was received.
    pub oldest_unsent: Option<Time>,
    /// The shipper is not failing, and its cursor is at the last record.
    pub influx_is_up_to_date: bool,
    pub queue: QueueState,
    pub clock_wants_replies: bool,
    pub is_stopping: bool,
    pub last_commit: Option<Uptime>,
}

impl SharedState {
    pub fn new() -> Self {
        Self { started: Uptime::now(), state: Mutex::default() }
    }

    pub fn state(&self) -> MutexGuard<'_, DaemonState> {
        self.state.lock().expect("a panic aborts")
    }

    /// The true time, as far as it is known.
    pub fn now(&self) -> Time {
        self.state().heartbeat.feed.now()
    }

    /// The present state, with the time of the last commit, as a reader of the archive would judge it.
    pub fn heartbeat_as_committed(&self) -> Heartbeat {
        let age = self.state().last_commit.unwrap_or(self.started).elapsed();
        Heartbeat { written: Time::now() - age, ..self.heartbeat() }
    }

    pub fn heartbeat(&self) -> Heartbeat {
        let (now, state) = (self.now(), self.state());
        let mut heartbeat = state.heartbeat.clone();
        if let Some(influx) = &mut heartbeat.influx {
            influx.lag_ms =
                state.oldest_unsent.map_or(0, |oldest| now.since(oldest).as_millis() as u64);
        }
        heartbeat.is_running = !state.is_stopping;
        drop(state);
        Heartbeat {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            written: Time::now(),
            uptime_secs: self.started.elapsed().as_secs(),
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
