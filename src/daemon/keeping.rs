//! The archive's thread: commits each batch, whatever has happened to the disk or the file.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use log::{error, info, warn};

use super::pulse::{Pulse, Trouble};
use crate::archive::health::Heartbeat;
use crate::archive::{Archive, Directory, is_damage, is_disk_full};
use crate::feed::{Batch, Scribe};
use crate::market::Time;

const HEARTBEAT_EVERY: Duration = Duration::from_secs(5);
const CHORES_EVERY: Duration = Duration::from_secs(600);
/// Keeps a transaction short while a backlog is written.
const TRANSACTION_BYTES: usize = 2 << 20;

pub struct Keeping {
    directory: Directory,
    archive: Option<Archive>,
    scribe: Scribe,
    pulse: Arc<Pulse>,
    waiting: VecDeque<Batch>,
    trouble: Trouble,
    last_heartbeat: (Time, Vec<bool>),
    next_chores: Time,
}

impl Keeping {
    /// Fails on what waiting cannot cure, such as a newer format or missing rights.
    pub fn open(directory: &Directory, link_names: Vec<String>, pulse: Arc<Pulse>) -> Result<Self> {
        let mut keeping = Self {
            directory: directory.clone(),
            archive: None,
            scribe: Scribe::new(link_names),
            pulse,
            waiting: VecDeque::new(),
            trouble: Trouble::default(),
            last_heartbeat: (Time::MIN, Vec::new()),
            next_chores: Time::MIN,
        };
        match keeping.commit_past_damage() {
            Err(error) if !keeping.is_out_of_room(&error) => Err(error),
            _ => Ok(keeping),
        }
    }

    /// Returns once the feed has gone and all is committed, or cannot be.
    pub fn run(mut self, queue: &Receiver<Batch>, shipper: &Sender<()>) -> Result<()> {
        let feeds_the_watchdog = sd_notify::watchdog_enabled().is_some();
        for batch in queue {
            let batches = std::iter::once(batch).chain(queue.try_iter());
            self.waiting.extend(
                batches.filter(|batch| batch.bytes > 0 || batch.maintenance_since.is_some()),
            );
            let outcome = self.commit_past_damage();
            shipper.try_send(()).ok();
            self.report(outcome);
            self.tidy(queue);
            // A batch comes only from a live feed, so this vouches for both loops.
            if feeds_the_watchdog {
                sd_notify::notify(&[sd_notify::NotifyState::Watchdog]).ok();
            }
        }
        self.commit_past_damage()
    }

    fn commit_past_damage(&mut self) -> Result<()> {
        let damage = match self.commit() {
            Err(error) if is_damage(&error) => error,
            outcome => return outcome,
        };
        self.archive = None;
        let aside = self.directory.set_aside(Time::now())?;
        error!(
            "the archive is damaged ({damage:#}): it is kept as {}, and a new one is started. Run `boardd recover`",
            aside.display()
        );
        self.commit()
    }

    fn commit(&mut self) -> Result<()> {
        let archive = match self.archive.take().filter(Archive::is_current) {
            Some(archive) => archive,
            None => {
                let archive = Archive::open(&self.directory)?;
                self.scribe.adopt(&archive, self.pulse.now())?;
                archive
            }
        };
        let archive = &*self.archive.insert(archive);
        let (now, states) = (Time::monotonic(), states(&self.pulse.vitals().heartbeat));
        let mut beat_is_due =
            self.last_heartbeat.0 + HEARTBEAT_EVERY <= now || self.last_heartbeat.1 != states;
        while beat_is_due || !self.waiting.is_empty() {
            let (mut count, mut bytes) = (0, 0);
            while count < self.waiting.len() && bytes < TRANSACTION_BYTES {
                bytes += self.waiting[count].bytes;
                count += 1;
            }
            let beat = || {
                if beat_is_due { archive.put_heartbeat(&self.pulse.heartbeat()) } else { Ok(()) }
            };
            self.scribe.commit(archive, &self.waiting.make_contiguous()[..count], beat)?;
            self.waiting.drain(..count);
            self.pulse.vitals().queued_bytes -= bytes;
            if std::mem::take(&mut beat_is_due) {
                self.last_heartbeat = (now, states.clone());
            }
        }
        Ok(())
    }

    /// SQLite reports some writes to a full disk as plain I/O errors.
    fn is_out_of_room(&self, error: &anyhow::Error) -> bool {
        is_disk_full(error) || self.directory.disk().is_ok_and(|disk| disk.free_bytes < 1 << 20)
    }

    fn report(&mut self, outcome: Result<()>) {
        let disk_is_full = outcome.as_ref().is_err_and(|error| self.is_out_of_room(error));
        self.pulse.vitals().disk_is_full = disk_is_full;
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
    fn tidy(&mut self, queue: &Receiver<Batch>) {
        let Some(archive) = self.archive.as_ref().filter(|_| self.waiting.is_empty()) else {
            return;
        };
        let mut tidy = || -> Result<()> {
            while self.scribe.merge_one(archive)? && queue.len() < 2 {}
            if self.next_chores <= Time::monotonic() {
                self.next_chores = Time::monotonic() + CHORES_EVERY;
                archive.write(|| archive.sample_free_space(self.pulse.now()))?;
                self.directory.keep_ballast()?;
            }
            Ok(())
        };
        if let Err(error) = tidy() {
            warn!("the archive could not be tidied: {error:#}");
        }
    }
}

/// What `status` should hear about at once.
fn states(heartbeat: &Heartbeat) -> Vec<bool> {
    let Heartbeat { feed, influx, unlisted, .. } = heartbeat;
    let links = feed.links.iter().map(|link| link.connected);
    let products = feed
        .products
        .iter()
        .flat_map(|product| [product.link.is_some(), product.silent.is_empty()]);
    let influx =
        influx.iter().flat_map(|influx| [influx.error.is_some(), influx.version.is_some()]);
    links
        .chain(products)
        .chain(influx)
        .chain([feed.maintenance, feed.overflowing, unlisted.is_empty()])
        .collect()
}
