//! The archive's thread: has each batch committed, with a heartbeat every few seconds.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use log::{error, info, warn};

use super::shared::SharedState;
use super::trouble::Trouble;
use crate::archive::heartbeat::Heartbeat;
use crate::archive::{Directory, is_disk_full, is_read_failure};
use crate::config::Config;
use crate::feed::{Batch, Previous, Writer};
use crate::market::{Time, Uptime};
use crate::replay::chart::Summing;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(5);
const CHORES_EVERY: Duration = Duration::from_mins(10);

pub struct ArchiveThread {
    directory: Directory,
    writer: Writer,
    shared: Arc<SharedState>,
    trouble: Trouble,
    next_heartbeat: Uptime,
    /// As the last heartbeat had them.
    states: Vec<bool>,
    next_chores: Uptime,
    summing: Summing,
}

impl ArchiveThread {
    /// Fails on what waiting cannot cure, such as a newer format or missing rights.
    pub fn open(
        config: &Config,
        directory: &Directory,
        shared: Arc<SharedState>,
    ) -> Result<(Self, Previous)> {
        let mut thread = Self {
            directory: directory.clone(),
            writer: Writer::new(directory, &boot_id())?,
            shared,
            trouble: Trouble::default(),
            next_heartbeat: Uptime::BOOT,
            states: Vec::new(),
            next_chores: Uptime::BOOT,
            summing: Summing::default(),
        };
        let previous = thread.writer.begin(config, Time::now(), Uptime::now());
        match previous.and_then(|previous| thread.commit().map(|()| previous)) {
            Ok(previous) => Ok((thread, previous)),
            Err(error) if thread.is_out_of_room(&error) || is_read_failure(&error) => {
                Ok((thread, Previous::default()))
            }
            Err(error) => Err(error),
        }
    }

    /// Returns once the feed has gone and all is committed, or cannot be.
    pub fn run(mut self, queue: &Receiver<Batch>, shipper: &Sender<()>) -> Result<()> {
        let feeds_the_watchdog = sd_notify::watchdog_enabled().is_some();
        for batch in queue {
            let mut bytes = self.writer.waiting_bytes();
            for batch in std::iter::once(batch).chain(queue.try_iter()) {
                bytes += batch.bytes();
                self.writer.push(batch);
            }
            let outcome = self.commit();
            self.shared.state().queue.bytes -= bytes - self.writer.waiting_bytes();
            shipper.try_send(()).ok();
            self.report(outcome);
            if let Err(error) = self.tidy(queue) {
                warn!("the archive could not be tidied: {error:#}");
            }
            // A batch comes only from a live feed, so this vouches for both loops.
            if feeds_the_watchdog {
                sd_notify::notify(&[sd_notify::NotifyState::Watchdog]).ok();
            }
        }
        // The next run goes on from the clock in the last heartbeat.
        self.next_heartbeat = Uptime::BOOT;
        self.commit()?;
        if let Some(untimed) = self.writer.untimed_directory() {
            warn!(
                "nothing has vouched for the clock yet: the messages wait in {} for the next run",
                untimed.path().display()
            );
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let (now, states) = (Uptime::now(), states(&self.shared.state().heartbeat));
        let is_due = self.next_heartbeat <= now || self.states != states;
        self.writer.commit(is_due.then(|| self.shared.heartbeat()).as_ref(), self.shared.now())?;
        self.shared.state().last_commit = Some(now);
        if is_due {
            (self.next_heartbeat, self.states) = (now + HEARTBEAT_EVERY, states);
        }
        Ok(())
    }

    /// SQLite reports some writes to a full disk as plain I/O errors.
    fn is_out_of_room(&self, error: &anyhow::Error) -> bool {
        is_disk_full(error) || self.directory.disk().is_ok_and(|disk| disk.free_bytes < 1 << 20)
    }

    fn report(&mut self, outcome: Result<()>) {
        let disk_is_full = outcome.as_ref().is_err_and(|error| self.is_out_of_room(error));
        self.shared.state().queue.disk_is_full = disk_is_full;
        let cause = match outcome {
            Ok(()) if self.trouble.end() => return info!("the archive is being written again"),
            Ok(()) => return,
            Err(_) if disk_is_full => {
                "the disk is full: free some space, or run `boardd prune`".into()
            }
            Err(error) => format!("the archive cannot be written: {error:#}"),
        };
        if let Some(news) = self.trouble.begin(cause) {
            error!("{news}. Messages are held in memory meanwhile");
        }
    }

    /// Work that can wait for new messages, and whose failure loses nothing.
    fn tidy(&mut self, queue: &Receiver<Batch>) -> Result<()> {
        while self.writer.tidy(self.shared.now())? && queue.len() < 2 {}
        let Some(archive) = self.writer.idle_archive() else { return Ok(()) };
        if self.next_chores <= Uptime::now() {
            self.next_chores = Uptime::now() + CHORES_EVERY;
            archive.write(|transaction| transaction.sample_free_space(self.shared.now()))?;
            self.directory.keep_ballast()?;
            self.summing = Summing::plan(archive, self.shared.now())?;
        }
        self.summing.step(archive).map(drop).inspect_err(|_| self.summing = Summing::default())
    }
}

/// Where the kernel's is hidden, each run counts as a boot of its own.
fn boot_id() -> String {
    let id = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
    id.map_or_else(|_| fastrand::u64(..).to_string(), |id| id.trim().into())
}

/// What `status` should hear about at once.
fn states(heartbeat: &Heartbeat) -> Vec<bool> {
    let Heartbeat { feed, influx, unlisted, alert_errors, .. } = heartbeat;
    let links = feed.links.iter().map(|link| link.connected);
    let products = feed
        .products
        .iter()
        .flat_map(|product| [product.link.is_some(), product.silent.is_empty()]);
    let influx = influx.iter().flat_map(|influx| {
        [
            influx.error.is_some(),
            influx.version.is_some(),
            influx.backlog_points > 0,
            influx.remarks.is_empty(),
        ]
    });
    let clock = [feed.awaits_clock, feed.clock_correction_ms.is_some()];
    links
        .chain(products)
        .chain(influx)
        .chain(clock)
        .chain([feed.maintenance, feed.overflowing, unlisted.is_empty(), alert_errors.is_empty()])
        .collect()
}
