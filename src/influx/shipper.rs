//! Serves one InfluxDB database from the archive. Live data, catching up, backfill, imports and
//! resending all take this path. The caller holds the shipper's lock.

use std::time::Duration;

use anyhow::{Result, ensure};
use log::info;

use super::batch::{Batch, Lane, USUAL_BYTES};
use super::claims::Claims;
use super::client::{Edition, Missing, SLOW_RETRY, Wait};
use super::coverage_points::{self, CoveragePoints};
use super::estimate::{self, Rate};
use super::lanes::Lanes;
use super::points;
use super::resend::Resend;
use super::selection::Selection;
use super::sender::Sender;
use crate::archive::heartbeat::Heartbeat;
use crate::archive::{Archive, Directory, is_damage, is_read_failure};
use crate::backoff::Backoff;
use crate::config;
use crate::market::{Stream, Time, Uptime};

const RETRY: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(5));
/// A catching up that is cut short sends this many points again at most.
const SAVE_EVERY_POINTS: u64 = 200_000;
/// The version and the retention are asked for this often, and after each failure.
const GREET_EVERY: Duration = Duration::from_hours(1);
/// Version 3 takes 10 MB, and answers once a second however little it is sent.
const LARGEST_BATCH_BYTES: usize = 8 << 20;
/// A batch that takes longer has missed version 3's next flush, and keeps live points waiting.
const SLOW_BATCH: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Recorder,
    Command,
    /// A command that sends only what is owed, and leaves the cursor where it is.
    Resender,
}

pub struct Shipper {
    archive: Archive,
    /// A read has failed, which SQLite never forgets.
    must_reopen: bool,
    config: config::Influx,
    destination: String,
    role: Role,
    /// It stays through any failure.
    batch: Batch,
    lanes: Lanes,
    resend: Resend,
    coverage: CoveragePoints,
    claims: Claims,
    sender: Sender,
    /// The last record that InfluxDB has confirmed, and the last of those that the archive knows of.
    confirmed: i64,
    saved: i64,
    saved_at_points: u64,
    has_records_left: bool,
    greeted: Time,
    retention_remarks: Vec<String>,
    has_just_created: bool,
    known_connections: u64,
    rate: Rate,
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
    // A power cut sets the cursor and the ledger back together, which only causes a resend.
    archive.skip_flushes().map(|()| archive)
}

impl Shipper {
    pub fn open(directory: &Directory, config: &config::Influx, role: Role) -> Result<Self> {
        let (archive, destination) = (connect(directory)?, config.destination());
        let cursor = archive.shipped(&destination)?;
        Ok(Self {
            must_reopen: false,
            config: config.clone(),
            role,
            batch: Batch::default(),
            lanes: Lanes::after(cursor, role == Role::Recorder),
            resend: Resend::default(),
            coverage: CoveragePoints::load(&archive, &destination)?,
            claims: Claims::new(&archive, &destination, role == Role::Recorder)?,
            sender: Sender::new(config),
            confirmed: cursor,
            saved: cursor,
            saved_at_points: 0,
            has_records_left: true,
            greeted: Time::MIN,
            retention_remarks: Vec::new(),
            has_just_created: false,
            known_connections: 0,
            rate: Rate::default(),
            backoff: RETRY,
            archive,
            destination,
        })
    }

    pub fn archive(&self) -> &Archive {
        &self.archive
    }

    pub fn version(&self) -> Option<&str> {
        self.sender.client.version.as_deref()
    }

    pub fn points_sent(&self) -> u64 {
        self.sender.points_sent
    }

    /// What a user should know, though nothing has failed.
    pub fn remarks(&self) -> Vec<String> {
        self.retention_remarks.iter().cloned().chain(self.claims.remarks()).collect()
    }

    /// Whether the last batch had no room for all records.
    pub fn has_records_left(&self) -> bool {
        self.has_records_left
    }

    /// About how many points are unsent, and how long they will take.
    pub fn backlog(&self) -> Result<(u64, Option<Duration>)> {
        let cursor = (self.role != Role::Resender).then_some(self.confirmed);
        let points = estimate::points_left(&self.archive, &self.destination, cursor)?;
        Ok((points, self.rate.time_for(points)))
    }

    /// Whether InfluxDB may have restarted, or has lost points, since this was last asked.
    pub fn take_suspicion(&mut self) -> bool {
        let connections = self.sender.client.connections();
        let has_reconnected =
            std::mem::replace(&mut self.known_connections, connections) != connections;
        std::mem::take(&mut self.claims.has_seen_a_loss) || has_reconnected
    }

    /// Sends until nothing is left. After an error it goes on where it was.
    pub fn drain(&mut self, driver: &mut dyn Driver) -> Result<()> {
        let mut drain = || loop {
            if self.must_reopen && self.archive.is_current() {
                (self.archive, self.must_reopen) = (connect(self.archive.directory())?, false);
            }
            let now = driver.prepare(self)?;
            let has_more = match self.send_batch(driver, now) {
                Err(error) => {
                    self.create_database(error.downcast()?)?;
                    continue;
                }
                Ok(has_more) => has_more,
            };
            self.backoff.reset();
            if !(driver.sent(self, has_more)? || has_more) {
                return Ok(());
            }
        };
        drain().inspect_err(|error| {
            self.must_reopen |= is_read_failure(error) || is_damage(error);
            self.greeted = Time::MIN;
            self.claims.doubt();
        })
    }

    /// Counts a failure of `drain`. Returns how many there have been in a row, and how long to wait.
    pub fn pause_after(&mut self, error: &anyhow::Error) -> (u32, Duration) {
        let asked = error.downcast_ref().map_or(Duration::ZERO, |wait: &Wait| wait.at_least);
        let pause = self.backoff.fail().max(asked);
        (self.backoff.failures(), pause)
    }

    /// Returns whether more may be waiting.
    fn send_batch(&mut self, driver: &mut dyn Driver, now: Time) -> Result<bool> {
        ensure!(
            !(self.config.url.is_loopback() && self.archive.directory().disk()?.is_low()),
            "the disk is nearly full, so shipping to this machine's InfluxDB has paused to leave room for the archive"
        );
        self.greet(now)?;
        let (started, points_before) = (Uptime::now(), self.points_sent());
        let has_more = self.fill_batch(now)?;
        let live = self.batch.parts().iter().filter(|part| part.lane == Lane::Live);
        driver.sending(live.map(|part| part.span.start).min());
        if !self.claims.review(&mut self.sender.client, &self.archive, &mut self.batch, now)? {
            return self.rewind().map(|()| true);
        }
        let refusals = self.sender.send(&self.batch, now)?;
        self.resend.confirm(&self.archive, &self.destination, &self.batch, &refusals, now)?;
        self.claims.confirm();
        self.confirmed = self.lanes.done();
        self.has_just_created &= self.batch.lines.is_empty();
        if self.batch.is_full() {
            self.rate.add(self.points_sent() - points_before, started.elapsed());
            self.resize_batch(started.elapsed());
        } else if !has_more {
            self.batch.full_bytes = USUAL_BYTES;
        }
        // What was held back is now owed, and the next batch asks InfluxDB about it.
        let has_more =
            has_more || !(self.batch.held_back.is_empty() || self.claims.is_standing_by());
        self.batch.clear();
        if self.points_sent() >= self.saved_at_points + SAVE_EVERY_POINTS {
            self.saved_at_points = self.points_sent();
            // On a full disk the cursor stays behind, which only causes a resend.
            self.save_cursor().ok();
        }
        Ok(has_more)
    }

    /// Adds to the batch that waits, if one does. Returns whether more may be waiting.
    fn fill_batch(&mut self, now: Time) -> Result<bool> {
        let (archive, destination, batch) = (&self.archive, &self.destination, &mut self.batch);
        let mut selection = Selection::new(archive, destination, now)
            .limited(self.sender.oldest(now), &self.config);
        if self.role != Role::Resender {
            self.lanes.fill(&mut selection, batch, now)?;
        }
        self.has_records_left = batch.is_full();
        let is_resending = !batch.is_full()
            && self.resend.fill(
                &mut self.sender.client,
                &mut selection,
                &mut self.coverage,
                batch,
                now,
            )?;
        self.coverage.fill(archive, destination, batch, now)?;
        Ok(batch.is_full() || is_resending)
    }

    fn resize_batch(&mut self, took: Duration) {
        let bytes = match took < SLOW_BATCH {
            _ if !self.sender.client.has_third_engine() => USUAL_BYTES,
            true => self.batch.full_bytes * 4,
            false => self.batch.full_bytes * 3 / 4,
        };
        self.batch.full_bytes = bytes.clamp(USUAL_BYTES, LARGEST_BATCH_BYTES);
    }

    /// Throws the batch away, and reads on from what InfluxDB has confirmed.
    fn rewind(&mut self) -> Result<()> {
        for part in self.batch.parts().iter().filter(|part| part.lane == Lane::Coverage) {
            let stream = part.stream.as_ref().expect("coverage is of a stream");
            self.coverage.say_again(&self.archive, stream, &part.span)?;
        }
        self.batch.clear();
        self.resend.rewind();
        self.lanes = Lanes::after(self.confirmed, self.role == Role::Recorder);
        Ok(())
    }

    fn greet(&mut self, now: Time) -> Result<()> {
        if self.greeted.distance(now) < GREET_EVERY {
            return Ok(());
        }
        let client = &mut self.sender.client;
        client.ping()?;
        if client.has_third_engine() {
            // A write would create it without the retention. A token that may only write is no
            // reason to stop, and the remark says what has become of the retention.
            client.create_database(&self.archive).ok();
        }
        self.sender.start_afresh()?;
        let Sender { database, client, .. } = &self.sender;
        self.retention_remarks = Vec::from_iter(database.remark(client, Some(&self.archive))?);
        let oldest = database.oldest(now);
        if self.role != Role::Recorder
            && oldest > Time::MIN
            && self.archive.unshipped_before(&self.destination, oldest)?.is_some()
        {
            let remark = format!(
                "points from before {} are not sent, because InfluxDB's retention would drop them",
                oldest.local()
            );
            self.retention_remarks.push(remark);
        }
        self.greeted = now;
        Ok(())
    }

    /// The cursor goes back only for a database that is really lost.
    fn create_database(&mut self, missing: Missing) -> Result<()> {
        let wait = |cause| anyhow::Error::from(Wait { cause, at_least: SLOW_RETRY });
        let database = self.config.database.clone();
        let unseen = |more: &str| {
            wait(format!(
                "InfluxDB does not find `{database}` for these credentials ({}){more}: check `database`, and that the token is for it",
                missing.answer
            ))
        };
        let is_version_1 = self.sender.client.edition() == Edition::One;
        if std::mem::take(&mut self.has_just_created) || (is_version_1 && !missing.is_certain) {
            return Err(unseen(""));
        }
        if is_version_1 {
            // First, so that a crash cannot leave an empty database behind an old cursor.
            self.forget_database()?;
        }
        match self.sender.client.create_database(&self.archive) {
            Ok(true) => self.forget_database()?,
            Ok(false) => return Err(unseen(", though it exists")),
            Err(error) if is_version_1 => {
                return Err(wait(format!(
                    "the database `{database}` is missing, and cannot be created: {error:#}"
                )));
            }
            Err(error) => return Err(unseen(&format!(", and it cannot be created ({error:#})"))),
        }
        info!("created the database at {}", self.destination);
        (self.has_just_created, self.greeted) = (true, Time::MIN);
        Ok(())
    }

    fn forget_database(&mut self) -> Result<()> {
        self.archive.write(|transaction| transaction.forget_destination(&self.destination))?;
        (self.confirmed, self.saved, self.coverage) = (0, 0, CoveragePoints::default());
        self.claims.forget();
        self.rewind()
    }

    pub fn add_health(&mut self, heartbeat: &Heartbeat, days_left: f64, now: Time) {
        let disk = (self.archive.directory().archive_bytes(), days_left);
        points::health(heartbeat, disk, now.floor(coverage_points::STEP), &mut self.batch.lines);
        self.batch.note(None, now.instant(), Lane::Own);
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
            self.archive
                .write(|transaction| transaction.set_shipped(&self.destination, self.confirmed))?;
            self.saved = self.confirmed;
        }
        Ok(())
    }

    /// Saves the cursor, and what the `coverage` points say.
    pub fn save(&mut self) -> Result<()> {
        self.save_cursor()?;
        if self.coverage.is_done() && self.batch.lines.is_empty() {
            self.archive.write(|transaction| self.coverage.save(transaction, &self.destination))?;
        }
        Ok(())
    }

    /// Saves, and lets another recorder take over at once.
    pub fn close(mut self, now: Time) -> Result<()> {
        self.save()?;
        if self.greeted != Time::MIN {
            // Else the claims lapse by themselves.
            self.claims.leave(&mut self.sender.client, now).ok();
        }
        Ok(())
    }
}
