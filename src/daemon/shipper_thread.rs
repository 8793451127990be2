//! The shipper's thread: sends what is committed, and waits out whatever is wrong with InfluxDB.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender};
use log::{info, warn};

use super::shared::SharedState;
use super::trouble::Trouble;
use crate::archive::heartbeat::InfluxHealth;
use crate::archive::{Directory, Duty, Lock};
use crate::config::Config;
use crate::influx::{COVERAGE_STEP, Driver, Role, Shipper};
use crate::market::{Stream, Time, Uptime};

/// Finds what imports, backfill and `check` have changed in the past.
const COMPARE_ALL_EVERY: Duration = Duration::from_mins(5);
const SAVE_ALL_EVERY: Duration = Duration::from_hours(1);
const ESTIMATE_EVERY: Duration = Duration::from_secs(2);

pub struct ShipperThread {
    config: Config,
    directory: Directory,
    shared: Arc<SharedState>,
    /// Wakes the checker.
    suspect: Sender<()>,
    recorded: Vec<Stream>,
    open: Option<(Shipper, Lock)>,
    next_report: Uptime,
    next_comparison: Uptime,
    next_full_save: Uptime,
    next_estimate: Uptime,
}

impl ShipperThread {
    pub fn new(
        config: &Config,
        directory: &Directory,
        shared: Arc<SharedState>,
        suspect: Sender<()>,
    ) -> Self {
        shared.state().heartbeat.influx = Some(InfluxHealth::default());
        Self {
            recorded: config.recorded().collect(),
            config: config.clone(),
            directory: directory.clone(),
            shared,
            suspect,
            next_estimate: Uptime::BOOT,
            open: None,
            next_report: Uptime::now() + Duration::from_secs(2),
            next_comparison: Uptime::BOOT,
            next_full_save: Uptime::now() + SAVE_ALL_EVERY,
        }
    }

    /// `commits` gets a message after each commit, and is closed after the last.
    pub fn run(mut self, commits: &Receiver<()>) {
        let (mut trouble, mut not_before) = (Trouble::default(), Uptime::BOOT);
        while commits.recv().is_ok() {
            if Uptime::now() < not_before {
                continue;
            }
            match self.ship() {
                Ok(()) if trouble.end() => info!("InfluxDB has caught up"),
                Ok(()) => {}
                Err(error) => {
                    if let Some((mut shipper, lock)) = self.open.take() {
                        not_before = Uptime::now() + shipper.pause_after(&error).1;
                        self.estimate(&shipper);
                        self.open = Some((shipper, lock));
                    }
                    let now = self.shared.now();
                    let mut state = self.shared.state();
                    state.oldest_unsent.get_or_insert(now);
                    state.influx_is_up_to_date = false;
                    drop(state);
                    if let Some(news) = trouble.begin(format!("{error:#}")) {
                        warn!("{news}. Recording goes on, and nothing is lost");
                    }
                    self.update(|influx| influx.error = trouble.cause());
                }
            }
        }
        // What is left now is sent after the next start.
        self.ship().ok();
        if let Some((shipper, _lock)) = self.open {
            shipper.close(self.shared.now()).ok();
        }
    }

    fn update(&self, change: impl FnOnce(&mut InfluxHealth)) {
        change(self.shared.state().heartbeat.influx.get_or_insert_default());
    }

    fn ship(&mut self) -> Result<()> {
        let (mut shipper, lock) =
            match self.open.take().filter(|(shipper, _)| shipper.archive().is_current()) {
                Some(open) => open,
                None => {
                    let lock = self
                        .directory
                        .lock(Duty::shipper(&self.config.influx.destination()))?
                        .context("another boardd command is shipping")?;
                    (Shipper::open(&self.directory, &self.config.influx, Role::Recorder)?, lock)
                }
            };
        let outcome = shipper.drain(self);
        self.open = Some((shipper, lock));
        outcome
    }

    fn estimate(&mut self, shipper: &Shipper) {
        if self.next_estimate <= Uptime::now()
            && let Ok((points, time)) = shipper.backlog()
        {
            self.next_estimate = Uptime::now() + ESTIMATE_EVERY;
            self.update(|influx| {
                (influx.backlog_points, influx.backlog_secs) =
                    (points, time.map(|time| time.as_secs()));
            });
        }
    }

    fn report(&mut self, shipper: &mut Shipper, now: Time, uptime: Uptime) -> Result<()> {
        // On a full disk the cursor stays behind, which only causes a resend.
        if self.next_full_save <= uptime {
            self.next_full_save = uptime + SAVE_ALL_EVERY;
            shipper.save().ok();
        }
        shipper.save_cursor().ok();
        let is_thorough = self.next_comparison <= uptime;
        if is_thorough {
            self.next_comparison = uptime + COMPARE_ALL_EVERY;
        }
        let days_left = shipper.archive().disk_days_left(self.config.expected_bytes_a_day())?;
        shipper.add_health(&self.shared.heartbeat(), days_left, now);
        shipper.compare_coverage(&self.recorded, is_thorough, now)
    }
}

impl Driver for ShipperThread {
    fn prepare(&mut self, shipper: &mut Shipper) -> Result<Time> {
        let (now, uptime) = (self.shared.now(), Uptime::now());
        let may_report = {
            let heartbeat = &self.shared.state().heartbeat;
            !heartbeat.feed.awaits_clock
                && heartbeat.influx.as_ref().is_some_and(|influx| influx.error.is_none())
        };
        if may_report && self.next_report <= uptime {
            self.next_report = uptime + (now.floor(COVERAGE_STEP) + COVERAGE_STEP).since(now);
            self.report(shipper, now, uptime)?;
        }
        Ok(now)
    }

    fn sending(&mut self, oldest: Option<Time>) {
        let unsent = &mut self.shared.state().oldest_unsent;
        *unsent = unsent.iter().copied().chain(oldest).min();
    }

    fn sent(&mut self, shipper: &mut Shipper, has_more: bool) -> Result<bool> {
        let mut state = self.shared.state();
        (state.oldest_unsent, state.influx_is_up_to_date) = (None, !shipper.has_records_left());
        drop(state);
        if shipper.take_suspicion() {
            self.suspect.try_send(()).ok();
        }
        if has_more {
            self.estimate(shipper);
        }
        self.update(|influx| {
            influx.error = None;
            if !has_more {
                (influx.backlog_points, influx.backlog_secs) = (0, None);
            }
            let remarks = shipper.remarks();
            for news in remarks.iter().filter(|remark| !influx.remarks.contains(remark)) {
                warn!("{news}");
            }
            influx.remarks = remarks;
            if influx.version.as_deref() != shipper.version() {
                influx.version = shipper.version().map(str::to_owned);
                info!(
                    "shipping to InfluxDB {} at {}",
                    shipper.version().unwrap_or("?"),
                    self.config.influx.url
                );
            }
        });
        if self.shared.state().is_stopping || self.directory.is_locked(Duty::Waiter) {
            shipper.save_cursor()?;
        }
        Ok(false)
    }
}
