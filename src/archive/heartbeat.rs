//! The daemon's heartbeat. The daemon opens no port, so this is how `status` hears from it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::connection::{Archive, Transaction};
use super::directory::Duty;
use crate::market::{Offset, Stream, Time};

const HEARTBEAT: &str = "heartbeat";
const FREE_SPACE: &str = "free space";
const SAMPLE_EVERY: Duration = Duration::from_hours(1);
const SAMPLES_KEPT: usize = 7 * 24;
/// InfluxDB's compactions make anything shorter meaningless.
const SAMPLES_NEEDED: Duration = Duration::from_hours(6);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Heartbeat {
    pub version: String,
    pub pid: u32,
    /// By the system clock, which is what a reader compares it with.
    pub written: Time,
    /// False in the last one of a run that was stopped.
    pub is_running: bool,
    pub uptime_secs: u64,
    pub memory_bytes: u64,
    pub feed: FeedHealth,
    pub influx: Option<InfluxHealth>,
    pub backfill_error: Option<String>,
    pub alert_errors: Vec<String>,
    /// Products that the exchange does not list.
    pub unlisted: Vec<String>,
    pub last_error: Option<(Time, String)>,
    pub progress: Progress,
}

/// What another process needs in order to write beside the recorder, or after it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// For each stream, the time before which the recorder will add nothing more.
    settled: BTreeMap<String, Time>,
    /// Once messages have been filed.
    pub boot: Option<Boot>,
}

/// When the machine booted, which turns its uptime into the time of day.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Boot {
    /// The kernel's name for this boot.
    pub id: String,
    pub time: Time,
    pub is_vouched: bool,
}

impl Heartbeat {
    /// When it was written, by the recorder's clock.
    pub fn true_time(&self) -> Time {
        self.written + self.feed.clock_correction()
    }
}

impl Progress {
    pub fn settled(&self, stream: &Stream) -> Option<Time> {
        self.settled.get(&stream.to_string()).copied()
    }

    pub fn all_settled(&self) -> Option<Time> {
        self.settled.values().min().copied()
    }

    pub fn settle(&mut self, stream: &Stream, time: Time) {
        self.settled.insert(stream.to_string(), time);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FeedHealth {
    pub links: Vec<LinkHealth>,
    pub products: Vec<ProductHealth>,
    /// The exchange announced maintenance, and is not back yet.
    pub maintenance: bool,
    pub overflowing: bool,
    pub unreadable_frames: u64,
    /// What is added to the system clock, while that is wrong.
    pub clock_correction_ms: Option<i64>,
    /// Nothing has vouched for the clock yet, so messages are saved without their times.
    pub awaits_clock: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkHealth {
    pub name: String,
    pub connected: bool,
    pub last_message_ms: Option<u64>,
    pub connections: u64,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProductHealth {
    pub product: String,
    /// The link that it is recorded from.
    pub link: Option<String>,
    pub last_message_ms: Option<u64>,
    /// Channels that are silent on every connected link, though they should not be.
    pub silent: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InfluxHealth {
    pub version: Option<String>,
    /// How long the oldest unsent live message has waited.
    pub lag_ms: u64,
    /// Estimates of what else is unsent, and of how long that will take once the rate is known.
    pub backlog_points: u64,
    pub backlog_secs: Option<u64>,
    pub error: Option<String>,
    /// What the shipper has to point out, and why the checks or the expiry do not run.
    pub remarks: Vec<String>,
    pub check_errors: Vec<String>,
}

impl FeedHealth {
    /// The present by the recorder's clock, which corrects a wrong system clock.
    pub fn now(&self) -> Time {
        Time::now() + self.clock_correction()
    }

    pub fn clock_correction(&self) -> Offset {
        Offset::from_millis(self.clock_correction_ms.unwrap_or(0))
    }
}

impl Archive {
    pub fn heartbeat(&self) -> Result<Option<Heartbeat>> {
        self.note(HEARTBEAT)
    }

    /// The present by the running recorder's clock, or else by the system's.
    pub fn true_now(&self) -> Result<Time> {
        Ok(self.live_heartbeat()?.map_or_else(Time::now, |heartbeat| heartbeat.feed.now()))
    }

    /// The last heartbeat, while a recorder is running.
    pub fn live_heartbeat(&self) -> Result<Option<Heartbeat>> {
        Ok(self.heartbeat()?.filter(|_| self.directory().is_locked(Duty::Recorder)))
    }

    /// Days until the disk is full: at the rate of the last week, whoever wrote, but never
    /// slower than `expected_bytes_a_day`. A prune frees space without slowing the filling.
    pub fn disk_days_left(&self, expected_bytes_a_day: u64) -> Result<f64> {
        let samples: Vec<(Time, u64)> = self.note(FREE_SPACE)?.unwrap_or_default();
        let mut bytes_a_day = expected_bytes_a_day as f64;
        if let [(first, was_free), .., (last, free)] = samples[..]
            && last.since(first) >= SAMPLES_NEEDED
        {
            let days = last.since(first).as_secs_f64() / 86_400.0;
            bytes_a_day = bytes_a_day.max(was_free.saturating_sub(free) as f64 / days);
        }
        Ok(self.directory().disk()?.free_bytes as f64 / bytes_a_day)
    }
}

impl Transaction<'_> {
    pub fn put_heartbeat(&self, heartbeat: &Heartbeat) -> Result<()> {
        self.put_note(HEARTBEAT, heartbeat)
    }

    /// Notes the disk's free space, at most once an hour.
    pub fn sample_free_space(&self, now: Time) -> Result<()> {
        let mut samples: Vec<(Time, u64)> = self.note(FREE_SPACE)?.unwrap_or_default();
        samples.retain(|&(time, _)| time <= now);
        if samples.last().is_some_and(|&(time, _)| now.since(time) < SAMPLE_EVERY) {
            return Ok(());
        }
        samples.push((now, self.directory().disk()?.free_bytes));
        self.put_note(FREE_SPACE, &&samples[samples.len().saturating_sub(SAMPLES_KEPT)..])
    }
}
