//! Serves one InfluxDB database from the archive. Live data, catching up, backfill and imports
//! all take this path. The caller holds the shipper's lock.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::backlog::Backlog;
use super::client::Wait;
use super::coverage_points::{self, CoveragePoints};
use super::outbox::{Outbox, Sent};
use super::points;
use super::resend::Resend;
use crate::archive::heartbeat::Heartbeat;
use crate::archive::{Archive, Directory, is_damage, is_read_failure};
use crate::backoff::Backoff;
use crate::config;
use crate::market::{Span, Stream, Time};
use crate::splice::Way;

const RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
/// A catching up that is cut short sends this many points again at most.
const SAVE_EVERY_POINTS: u64 = 200_000;
/// An older message may be part of an import.
const LIVE: Duration = Duration::from_secs(10);

pub struct Shipper {
    archive: Archive,
    /// A read has failed, which SQLite never forgets.
    must_reopen: bool,
    config: config::Influx,
    outbox: Outbox,
    backlog: Backlog,
    /// Takes the place of the backlog.
    resend: Option<Resend>,
    coverage: CoveragePoints,
    /// The last record that InfluxDB has confirmed, and the last of those that the archive knows of.
    confirmed: i64,
    saved: i64,
    saved_at_points: u64,
    has_greeted: bool,
    has_just_created: bool,
    backoff: Backoff,
}

/// Whoever drives a shipper: the daemon, or a command.
pub trait Driver {
    /// Comes before each batch, and may add to it. Returns the present.
    fn prepare(&mut self, shipper: &mut Shipper) -> Result<Time>;

    /// A batch is about to be sent, whose oldest live message was received at this time.
    fn sending(&mut self, _oldest: Option<Time>) {}

    /// Comes after each batch. Returns whether it has made more points due.
    fn sent(&mut self, shipper: &mut Shipper, has_more: bool) -> Result<bool>;
}

fn connect(directory: &Directory) -> Result<Archive> {
    let archive = Archive::open(directory)?;
    // A cursor that a power cut sets back only causes a harmless resend.
    archive.skip_flushes().map(|()| archive)
}

impl Shipper {
    pub fn open(directory: &Directory, config: &config::Influx) -> Result<Self> {
        let (archive, outbox) = (connect(directory)?, Outbox::new(config));
        let cursor = archive.shipped(&outbox.destination)?;
        Ok(Self {
            backlog: Backlog::after(cursor, config.price),
            resend: None,
            coverage: CoveragePoints::load(&archive, &outbox.destination)?,
            config: config.clone(),
            confirmed: cursor,
            saved: cursor,
            saved_at_points: 0,
            has_greeted: false,
            has_just_created: false,
            backoff: RETRY,
            must_reopen: false,
            archive,
            outbox,
        })
    }

    /// Has `drain` send this span again, instead of what is pending.
    pub fn resend(&mut self, span: &Span, now: Time) -> Result<()> {
        self.resend = Some(Resend::new(&self.archive, span, self.config.price)?);
        self.archive
            .write(|transaction| transaction.clear_refusals(&self.outbox.destination, span))?;
        self.coverage.forget(span);
        self.compare_coverage(&[], true, now)
    }

    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    pub fn version(&self) -> Option<&str> {
        self.outbox.client.version.as_deref()
    }

    pub fn points_sent(&self) -> u64 {
        self.outbox.points_sent
    }

    pub fn confirmed(&self) -> i64 {
        self.confirmed
    }

    /// Sends until nothing is left. After an error it goes on where it was.
    pub fn drain(&mut self, driver: &mut dyn Driver) -> Result<()> {
        let mut drain = || loop {
            if self.must_reopen && self.archive.is_current() {
                (self.archive, self.must_reopen) = (connect(self.archive.directory())?, false);
            }
            let now = driver.prepare(self)?;
            driver.sending(self.read_batch(now)?);
            let has_more = self.send_batch()?;
            self.backoff.reset();
            if !(driver.sent(self, has_more)? || has_more) {
                return Ok(());
            }
        };
        drain().inspect_err(|error| self.must_reopen |= is_read_failure(error) || is_damage(error))
    }

    /// Counts a failure of `drain`. Returns how many there have been in a row, and how long to wait.
    pub fn pause_after(&mut self, error: &anyhow::Error) -> (u32, Duration) {
        let asked = error.downcast_ref().map_or(Duration::ZERO, |wait: &Wait| wait.at_least);
        let pause = self.backoff.fail().max(asked);
        (self.backoff.failures(), pause)
    }

    /// Adds to the batch that waits, if one does. Returns when its oldest live message came.
    fn read_batch(&mut self, now: Time) -> Result<Option<Time>> {
        match &mut self.resend {
            Some(resend) => resend.fill(&self.archive, &mut self.outbox)?,
            None => self.backlog.fill(&self.archive, &mut self.outbox)?,
        }
        self.coverage.fill(&self.archive, &mut self.outbox, now)?;
        let Some((segment, received)) = self.outbox.oldest else { return Ok(None) };
        let is_history = match segment {
            Some(id) if received + LIVE < now => {
                self.archive.segment(id)?.is_some_and(|segment| segment.origin.way == Way::Import)
            }
            _ => false,
        };
        Ok((!is_history).then_some(received))
    }

    /// Returns whether more is waiting.
    fn send_batch(&mut self) -> Result<bool> {
        ensure!(
            !(self.config.url.is_loopback() && self.archive.directory().disk()?.is_low()),
            "the disk is nearly full, so shipping to this machine's InfluxDB has paused to leave room for the archive"
        );
        let was_full = self.outbox.is_full();
        if self.flush()? == Sent::DatabaseIsNew {
            // The backlog starts again, and so has these lines once more.
            if self.resend.is_none() {
                self.outbox.clear();
            }
            return Ok(true);
        }
        self.confirmed = self.backlog.done;
        if was_full && self.points_sent() >= self.saved_at_points + SAVE_EVERY_POINTS {
            self.saved_at_points = self.points_sent();
            // On a full disk the cursor stays behind, which only causes a resend.
            self.save_cursor().ok();
        }
        Ok(was_full)
    }

    fn flush(&mut self) -> Result<Sent> {
        if !self.has_greeted {
            self.outbox.client.ping()?;
            if self.confirmed == 0 && self.outbox.client.creates_by_itself() {
                // A token that may only write is no reason to stop.
                self.outbox.client.create_database().ok();
            }
            self.has_greeted = true;
        }
        let (archive, destination, mut is_lost) = (&self.archive, self.config.destination(), false);
        let sent = self.outbox.send(archive, || {
            let has_just_created = std::mem::take(&mut self.has_just_created);
            ensure!(
                !has_just_created,
                "InfluxDB does not find the database that it has just created"
            );
            is_lost = true;
            archive.write(|transaction| transaction.forget_destination(&destination))
        });
        if is_lost {
            (self.confirmed, self.saved) = (0, 0);
            self.coverage.forget(&Time::ALWAYS);
            self.backlog = Backlog::after(0, self.config.price);
        }
        self.has_just_created = matches!(sent, Ok(Sent::DatabaseIsNew));
        sent
    }

    pub fn add_health(&mut self, heartbeat: &Heartbeat, days_left: f64, now: Time) {
        let disk = (self.archive.directory().archive_bytes(), days_left);
        points::health(heartbeat, disk, now.floor(coverage_points::STEP), &mut self.outbox.lines);
    }

    /// Makes `coverage` points due: for all of history, or for the last minutes of `recorded`.
    pub fn compare_coverage(
        &mut self,
        recorded: &[Stream],
        is_thorough: bool,
        now: Time,
    ) -> Result<()> {
        let compare =
            if is_thorough { CoveragePoints::compare_all } else { CoveragePoints::compare_latest };
        compare(&mut self.coverage, &self.archive, recorded, now)
    }

    pub fn has_coverage_due(&self) -> bool {
        !self.coverage.is_done()
    }

    pub fn save_cursor(&mut self) -> Result<()> {
        if self.saved != self.confirmed {
            self.archive.write(|transaction| {
                transaction.set_shipped(&self.outbox.destination, self.confirmed)
            })?;
            self.saved = self.confirmed;
        }
        Ok(())
    }

    /// Saves the cursor, and what the `coverage` points say.
    pub fn save(&mut self) -> Result<()> {
        self.save_cursor()?;
        if self.coverage.is_done() && self.outbox.lines.is_empty() {
            self.archive
                .write(|transaction| self.coverage.save(transaction, &self.outbox.destination))?;
        }
        Ok(())
    }
}
