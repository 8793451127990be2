//! Serves one InfluxDB database from the archive. Live data, catching up, backfill and imports
//! all take this path. The caller holds the shipper's lock.

use anyhow::{Result, ensure};

use super::backlog::Backlog;
use super::coverage_points::CoveragePoints;
use super::outbox::{Outbox, Sent};
use crate::archive::health::Heartbeat;
use crate::archive::{Archive, Directory, IMPORT, Stream};
use crate::config;
use crate::market::{Span, Time};

pub struct Shipper {
    pub(super) archive: Archive,
    pub(super) config: config::Influx,
    pub(super) outbox: Outbox,
    backlog: Backlog,
    coverage: CoveragePoints,
    /// The last record that InfluxDB has confirmed, and the last of those that the archive knows of.
    confirmed: i64,
    saved: i64,
    has_greeted: bool,
    has_just_created: bool,
}

impl Shipper {
    pub fn open(directory: &Directory, config: &config::Influx) -> Result<Self> {
        let archive = Archive::open(directory)?;
        // A cursor that a power cut sets back only causes a harmless resend.
        archive.skip_flushes()?;
        let outbox = Outbox::new(config);
        let cursor = archive.shipped(&outbox.destination)?;
        Ok(Self {
            backlog: Backlog::after(cursor, config.price),
            coverage: CoveragePoints::load(&archive, &outbox.destination)?,
            config: config.clone(),
            confirmed: cursor,
            saved: cursor,
            has_greeted: false,
            has_just_created: false,
            archive,
            outbox,
        })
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

    /// Reads the next batch, unless the last still waits. Returns when its oldest live message came.
    pub fn prepare(&mut self, now: Time) -> Result<Option<Time>> {
        self.backlog.fill(&self.archive, &mut self.outbox)?;
        self.prepare_coverage(now)?;
        let Some((segment, received)) = self.outbox.oldest else { return Ok(None) };
        let may_be_history = now.since(received).as_secs() > 10;
        let is_history = may_be_history
            && self.archive.segment(segment)?.is_some_and(|segment| segment.source == IMPORT);
        Ok((!is_history).then_some(received))
    }

    pub(super) fn prepare_coverage(&mut self, now: Time) -> Result<()> {
        self.coverage.fill(&self.archive, &mut self.outbox, now)
    }

    /// Sends the prepared batch. Returns whether more is waiting.
    pub fn send(&mut self) -> Result<bool> {
        let was_full = self.outbox.is_full();
        if self.flush()? == Sent::DatabaseIsNew {
            self.outbox.clear();
            return Ok(true);
        }
        self.confirmed = self.backlog.done;
        Ok(was_full)
    }

    pub(super) fn flush(&mut self) -> Result<Sent> {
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
            archive.write(|| archive.forget_destination(&destination))
        });
        if is_lost {
            (self.confirmed, self.saved, self.coverage) = (0, 0, CoveragePoints::default());
            self.backlog = Backlog::after(0, self.config.price);
        }
        self.has_just_created = matches!(sent, Ok(Sent::DatabaseIsNew));
        sent
    }

    pub fn add_health(&mut self, heartbeat: &Heartbeat, days_left: f64, now: Time) {
        let disk = (self.archive.directory().archive_bytes(), days_left);
        super::points::health(
            heartbeat,
            disk,
            now.floor(super::COVERAGE_STEP),
            &mut self.outbox.lines,
        );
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

    pub(super) fn forget_coverage(&mut self, span: &Span) {
        self.coverage.forget(span);
    }

    pub fn save_cursor(&mut self) -> Result<()> {
        if self.saved != self.confirmed {
            self.archive
                .write(|| self.archive.set_shipped(&self.outbox.destination, self.confirmed))?;
            self.saved = self.confirmed;
        }
        Ok(())
    }

    /// Saves the cursor, and what the `coverage` points say.
    pub fn save(&mut self) -> Result<()> {
        self.save_cursor()?;
        if self.coverage.is_done() && self.outbox.lines.is_empty() {
            self.archive.write(|| self.coverage.save(&self.archive, &self.outbox.destination))?;
        }
        Ok(())
    }
}

/// Fails while an InfluxDB on this machine would take the last of the disk from the archive.
pub fn leave_room(config: &config::Influx, directory: &Directory) -> Result<()> {
    ensure!(
        !(config.url.is_loopback() && directory.disk()?.is_low()),
        "the disk is nearly full, so shipping to this machine's InfluxDB has paused to leave room for the archive"
    );
    Ok(())
}
