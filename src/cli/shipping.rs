//! Shipping from a command: by itself, or by waiting for the daemon to do it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;

use super::setup::Setup;
use super::terminal::{note, progress_bar, say};
use crate::archive::{Archive, Duty};
use crate::influx::{Client, Driver, Role, Shipper};
use crate::market::{Time, Uptime, brief_duration, count};

const ATTEMPTS: u32 = 4;
/// A longer wait than this that InfluxDB asks for is left to the user.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);
/// How long the daemon's shipper may go without progress, and without an error to show for it.
const PATIENCE: Duration = Duration::from_secs(45);
const ESTIMATE_EVERY: Duration = Duration::from_secs(1);

/// The data is safe in the archive, so a failure here is only remarked on.
pub fn after_adding(setup: &Setup) {
    if setup.config.influx.enabled {
        let send = || {
            // An InfluxDB that is not there at all is not worth the retries.
            Client::new(&setup.config.influx).ping()?;
            send_pending(&Archive::read(&setup.directory)?, setup)
        };
        match send() {
            Ok(outcome) => drop(say(outcome)),
            Err(error) => note(format_args!(
                "not shipped yet ({error:#}): `boardd run` or `boardd ship` will send it"
            )),
        }
    }
}

pub fn send_pending(archive: &Archive, setup: &Setup) -> Result<String> {
    let sent = send(archive, setup, Role::Command)?;
    refuse_if_owed(archive, setup)?;
    let sent = sent.map(|sent| format!(": sent {}", count(sent, "point")));
    Ok(format!("InfluxDB is up to date{}", sent.unwrap_or_default()))
}

pub fn refuse_if_owed(archive: &Archive, setup: &Setup) -> Result<()> {
    let owed = archive.owed(&setup.config.influx.destination())?.into_iter();
    let causes = Vec::from_iter(BTreeSet::from_iter(owed.filter_map(|(.., owed)| owed.refusal)));
    ensure!(causes.is_empty(), "the rest is sent, but {}", causes.join("; and "));
    Ok(())
}

/// Returns how many points it has sent, or `None` if it has waited for another shipper.
pub fn send(archive: &Archive, setup: &Setup, role: Role) -> Result<Option<u64>> {
    let destination = setup.config.influx.destination();
    let last = if role == Role::Resender { 0 } else { archive.last_record_id()? };
    let bar = progress_bar("shipping", None);
    let (mut waiter, mut progress) = (None, (None, Uptime::now()));
    loop {
        if let Some(_lock) = setup.directory.lock(Duty::shipper(&destination))? {
            return send_alone(setup, role, &bar).map(Some);
        }
        waiter =
            waiter.map_or_else(|| setup.directory.lock(Duty::Waiter), |held| Ok(Some(held)))?;
        let (shipped, mut due) =
            (archive.shipped(&destination)?.min(last), archive.owed(&destination)?);
        due.retain(|(.., owed)| owed.is_due);
        let influx =
            archive.live_heartbeat()?.and_then(|heartbeat| heartbeat.influx).unwrap_or_default();
        if shipped == last && due.is_empty() {
            influx.remarks.iter().for_each(|remark| bar.suspend(|| note(remark)));
            return Ok(None);
        }
        let left = Some((shipped, due));
        if progress.0 != left {
            progress = (left, Uptime::now());
            show_backlog(
                &bar,
                (influx.backlog_points, influx.backlog_secs.map(Duration::from_secs)),
            );
        }
        let stalled = progress.1.elapsed();
        match influx.error {
            Some(error) if stalled > PATIENCE / 6 => bail!("{error}"),
            _ if stalled > PATIENCE => {
                bail!("another boardd is shipping, and makes no progress: see `boardd status`")
            }
            _ => std::thread::sleep(POLL),
        }
    }
}

/// Gives up after a few failures in a row.
fn send_alone(setup: &Setup, role: Role, bar: &ProgressBar) -> Result<u64> {
    let mut shipper = Shipper::open(&setup.directory, &setup.config.influx, role)?;
    let mut progress = Progress { bar, next_estimate: Uptime::now() + ESTIMATE_EVERY };
    let outcome = loop {
        let Err(error) = shipper.drain(&mut progress) else { break Ok(shipper.points_sent()) };
        match shipper.pause_after(&error) {
            (..ATTEMPTS, pause) if pause <= LONGEST_WAIT => std::thread::sleep(pause),
            _ => break Err(error),
        }
    };
    shipper.remarks().iter().for_each(|remark| bar.suspend(|| note(remark)));
    let closed = shipper.close(Time::now());
    outcome.and_then(|sent| closed.map(|()| sent))
}

fn show_backlog(bar: &ProgressBar, (points, time): (u64, Option<Duration>)) {
    let time = time.map(|time| format!(", {}", brief_duration(time))).unwrap_or_default();
    bar.set_message(format!("about {}{time} left", count(points, "point")));
}

struct Progress<'a> {
    bar: &'a ProgressBar,
    next_estimate: Uptime,
}

impl Driver for Progress<'_> {
    fn prepare(&mut self, _: &mut Shipper) -> Result<Time> {
        Ok(Time::now())
    }

    fn sent(&mut self, shipper: &mut Shipper, has_more: bool) -> Result<bool> {
        if self.next_estimate <= Uptime::now() && !self.bar.is_hidden() {
            self.next_estimate = Uptime::now() + ESTIMATE_EVERY;
            show_backlog(self.bar, shipper.backlog()?);
        }
        if !has_more {
            shipper.compare_coverage(&[], true, Time::now())?;
        }
        Ok(shipper.has_coverage_due())
    }
}
