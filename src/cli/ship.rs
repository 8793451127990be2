//! `boardd ship`, and the shipping that follows `backfill` and `import`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;

use super::setup::Setup;
use super::terminal::{note, progress_bar, say};
use super::times::Range;
use crate::archive::{Archive, Duty};
use crate::influx::{Client, Driver, Shipper};
use crate::market::{Time, Uptime, count};

const ATTEMPTS: u32 = 4;
/// A longer wait than this that InfluxDB asks for is left to the user.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);
/// How long the daemon's shipper may go without progress, and without an error to show for it.
const PATIENCE: Duration = Duration::from_secs(45);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    range: Range,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    ensure!(
        setup.config.influx.enabled,
        "InfluxDB is disabled: set `enabled = true` under [influx]"
    );
    let archive = Archive::read(&setup.directory)?;
    if arguments.range.from.is_none() && arguments.range.to.is_none() {
        return say(send_pending(&archive, setup)?);
    }
    let span = arguments.range.or(&Time::ALWAYS)?;
    let mut shipper = Shipper::open(&setup.directory, &setup.config.influx)?;
    shipper.resend(&span, Time::now())?;
    drain(&mut shipper, Progress { bar: &progress_bar("shipping", None), first: None })?;
    say(format_args!("sent {} again", count(shipper.points_sent(), "point")))
}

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

fn send_pending(archive: &Archive, setup: &Setup) -> Result<String> {
    let (destination, last) = (setup.config.influx.destination(), archive.last_record_id()?);
    let first = archive.shipped(&destination)?;
    let bar = progress_bar("shipping", Some((last - first).max(0) as u64));
    let (mut waiter, mut progress) = (None, (first, Uptime::now()));
    loop {
        if let Some(_lock) = setup.directory.lock(Duty::Shipper)? {
            return send(setup, first, &bar);
        }
        waiter =
            waiter.map_or_else(|| setup.directory.lock(Duty::Waiter), |held| Ok(Some(held)))?;
        let shipped = archive.shipped(&destination)?;
        if shipped >= last {
            return Ok("InfluxDB is up to date".into());
        }
        if shipped != progress.0 {
            progress = (shipped, Uptime::now());
            bar.set_position((shipped - first).max(0) as u64);
        }
        let stalled = progress.1.elapsed();
        let error = archive.heartbeat()?.and_then(|heartbeat| heartbeat.influx?.error);
        match error {
            Some(error) if stalled > PATIENCE / 6 => bail!("{error}"),
            _ if stalled > PATIENCE => {
                bail!("another boardd is shipping, and not to this database: see `boardd status`")
            }
            _ => std::thread::sleep(POLL),
        }
    }
}

fn send(setup: &Setup, first: i64, bar: &ProgressBar) -> Result<String> {
    let mut shipper = Shipper::open(&setup.directory, &setup.config.influx)?;
    drain(&mut shipper, Progress { bar, first: Some(first) }).and(shipper.save())?;
    Ok(format!("InfluxDB is up to date: sent {}", count(shipper.points_sent(), "point")))
}

/// Gives up after a few failures in a row.
fn drain(shipper: &mut Shipper, mut progress: Progress) -> Result<()> {
    while let Err(error) = shipper.drain(&mut progress) {
        match shipper.pause_after(&error) {
            (..ATTEMPTS, pause) if pause <= LONGEST_WAIT => std::thread::sleep(pause),
            _ => return Err(error),
        }
    }
    Ok(())
}

struct Progress<'a> {
    bar: &'a ProgressBar,
    /// Where the cursor stood, unless a range is sent again.
    first: Option<i64>,
}

impl Driver for Progress<'_> {
    fn prepare(&mut self, _: &mut Shipper) -> Result<Time> {
        Ok(Time::now())
    }

    fn sent(&mut self, shipper: &mut Shipper, has_more: bool) -> Result<bool> {
        match self.first {
            Some(first) => self.bar.set_position((shipper.confirmed() - first).max(0) as u64),
            None => self.bar.set_message(count(shipper.points_sent(), "point")),
        }
        if !has_more {
            shipper.compare_coverage(&[], true, Time::now())?;
        }
        Ok(shipper.has_coverage_due())
    }
}
