//! The shipper's thread: sends what is committed, and waits out whatever is wrong with InfluxDB.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::Receiver;
use log::{info, warn};

use super::pulse::{Pulse, Trouble};
use crate::archive::health::InfluxHealth;
use crate::archive::{Directory, Lock, Role, Stream};
use crate::config::Config;
use crate::influx::{COVERAGE_STEP, Shipper, Wait, leave_room};
use crate::market::Time;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Finds what imports, backfill and `check` have changed in the past.
const COMPARE_ALL_EVERY: Duration = Duration::from_secs(300);
const SAVE_ALL_EVERY: Duration = Duration::from_secs(3600);

pub struct Shipping {
    config: Config,
    directory: Directory,
    pulse: Arc<Pulse>,
    recorded: Vec<Stream>,
    open: Option<(Shipper, Lock)>,
    next_report: Time,
    next_comparison: Time,
    next_full_save: Time,
}

impl Shipping {
    pub fn new(config: &Config, directory: &Directory, pulse: Arc<Pulse>) -> Self {
        pulse.vitals().heartbeat.influx = Some(InfluxHealth::default());
        Self {
            recorded: config.recorded().map(|(feed, product)| Stream::of(feed, product)).collect(),
            config: config.clone(),
            directory: directory.clone(),
            pulse,
            open: None,
            next_report: Time::monotonic() + Duration::from_secs(2),
            next_comparison: Time::MIN,
            next_full_save: Time::monotonic() + SAVE_ALL_EVERY,
        }
    }

    /// `commits` gets a message after each commit, and is closed after the last.
    pub fn run(mut self, commits: &Receiver<()>) {
        let (mut trouble, mut pause, mut not_before) = (Trouble::default(), FIRST_PAUSE, Time::MIN);
        while commits.recv().is_ok() {
            if Time::monotonic() < not_before {
                continue;
            }
            match self.ship() {
                Ok(()) if trouble.end() => {
                    info!("InfluxDB has caught up");
                    pause = FIRST_PAUSE;
                }
                Ok(()) => {}
                Err(error) => {
                    let asked =
                        error.downcast_ref().map_or(Duration::ZERO, |wait: &Wait| wait.at_least);
                    not_before = Time::monotonic() + pause.max(asked);
                    pause = (pause * 2).min(LONGEST_PAUSE);
                    if let Some(news) = trouble.begin(format!("{error:#}")) {
                        warn!("{news}. Recording goes on, and InfluxDB will catch up");
                    }
                    self.update(|influx| influx.error = trouble.cause());
                }
            }
        }
        // What is left now is sent after the next start.
        self.ship().ok();
        self.open.map(|(mut shipper, _lock)| shipper.save());
    }

    fn update(&self, change: impl FnOnce(&mut InfluxHealth)) {
        change(self.pulse.vitals().heartbeat.influx.get_or_insert_default());
    }

    fn ship(&mut self) -> Result<()> {
        let (mut shipper, lock) =
            match self.open.take().filter(|(shipper, _)| shipper.archive().is_current()) {
                Some(open) => open,
                None => {
                    let lock = self
                        .directory
                        .lock(Role::Shipper)?
                        .context("another boardd command is shipping")?;
                    (Shipper::open(&self.directory, &self.config.influx)?, lock)
                }
            };
        let mut outcome = Ok(true);
        while let Ok(true) = outcome {
            outcome = self.step(&mut shipper);
        }
        self.open = Some((shipper, lock));
        outcome.map(drop)
    }

    /// Returns whether more is waiting.
    fn step(&mut self, shipper: &mut Shipper) -> Result<bool> {
        let (now, beat) = (self.pulse.now(), Time::monotonic());
        let is_working = self
            .pulse
            .vitals()
            .heartbeat
            .influx
            .as_ref()
            .is_some_and(|influx| influx.error.is_none());
        if is_working && self.next_report <= beat {
            self.next_report = beat + (now.floor(COVERAGE_STEP) + COVERAGE_STEP).since(now);
            self.report(shipper, now, beat)?;
        }
        let oldest_unsent = shipper.prepare(now)?;
        self.pulse.vitals().oldest_unsent = oldest_unsent;
        leave_room(&self.config.influx, &self.directory)?;
        let has_more = shipper.send()?;
        self.pulse.vitals().oldest_unsent.take_if(|_| !has_more);
        self.update(|influx| {
            influx.error = None;
            if influx.version.as_deref() != shipper.version() {
                influx.version = shipper.version().map(str::to_owned);
                info!(
                    "shipping to InfluxDB {} at {}",
                    shipper.version().unwrap_or("?"),
                    self.config.influx.url
                );
            }
        });
        if self.pulse.vitals().is_stopping || self.directory.is_locked(Role::Waiter) {
            shipper.save_cursor()?;
        }
        Ok(has_more)
    }

    fn report(&mut self, shipper: &mut Shipper, now: Time, beat: Time) -> Result<()> {
        // On a full disk the cursor stays behind, which only causes a resend.
        if self.next_full_save <= beat {
            self.next_full_save = beat + SAVE_ALL_EVERY;
            shipper.save().ok();
        }
        shipper.save_cursor().ok();
        let is_thorough = self.next_comparison <= beat;
        if is_thorough {
            self.next_comparison = beat + COMPARE_ALL_EVERY;
        }
        let days_left = shipper.archive().disk_days_left(self.config.expected_bytes_a_day())?;
        shipper.add_health(&self.pulse.heartbeat(), days_left, now);
        shipper.compare_coverage(&self.recorded, is_thorough, now)
    }
}
