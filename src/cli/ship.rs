//! `boardd ship`, and the shipping that follows `backfill` and `import`.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use indicatif::ProgressBar;

use super::setup::Setup;
use super::terminal::{count, note, progress_bar, say};
use super::times::Range;
use crate::archive::{Archive, Role};
use crate::influx::{Client, Shipper, Wait, leave_room};
use crate::market::Time;

const PAUSES: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_millis(800), Duration::from_secs(2)];
/// A longer wait than this that InfluxDB asks for is left to the user.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);
/// How long the daemon's shipper may go without progress, and without an error to show for it.
const PATIENCE: Duration = Duration::from_secs(45);
const SAVE_EVERY_POINTS: u64 = 200_000;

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
    let bar = progress_bar("shipping", None);
    shipper.resend(&span, &mut |attempt| {
        leave_room(&setup.config.influx, &setup.directory)?;
        retry(attempt).map(|points| bar.set_message(count(points, "point")))
    })?;
    drop(bar);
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
    let (mut waiter, mut progress) = (None, (first, Time::monotonic()));
    loop {
        if let Some(_lock) = setup.directory.lock(Role::Shipper)? {
            return send(setup, first, &bar);
        }
        waiter =
            waiter.map_or_else(|| setup.directory.lock(Role::Waiter), |held| Ok(Some(held)))?;
        let shipped = archive.shipped(&destination)?;
        if shipped >= last {
            return Ok("InfluxDB is up to date".into());
        }
        if shipped != progress.0 {
            progress = (shipped, Time::monotonic());
            bar.set_position((shipped - first).max(0) as u64);
        }
        let stalled = Time::monotonic().since(progress.1);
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
    let mut drain = || -> Result<()> {
        let mut saved_at = 0;
        loop {
            leave_room(&setup.config.influx, &setup.directory)?;
            let has_more =
                retry(&mut || shipper.prepare(Time::now()).and_then(|_| shipper.send()))?;
            if !has_more {
                shipper.compare_coverage(&[], true, Time::now())?;
                if !shipper.has_coverage_due() {
                    return Ok(());
                }
            }
            bar.set_position((shipper.confirmed() - first).max(0) as u64);
            if shipper.points_sent() >= saved_at + SAVE_EVERY_POINTS {
                saved_at = shipper.points_sent();
                shipper.save_cursor()?;
            }
        }
    };
    drain().and(shipper.save())?;
    Ok(format!("InfluxDB is up to date: sent {}", count(shipper.points_sent(), "point")))
}

/// Gives up after a few failures in a row.
fn retry<T>(attempt: &mut dyn FnMut() -> Result<T>) -> Result<T> {
    let mut pauses = PAUSES.into_iter();
    loop {
        let error = match attempt() {
            Err(error) => error,
            done => return done,
        };
        let asked = error.downcast_ref().map_or(Duration::ZERO, |wait: &Wait| wait.at_least);
        match pauses.next().filter(|_| asked <= LONGEST_WAIT) {
            Some(pause) => std::thread::sleep(pause.max(asked)),
            None => return Err(error),
        }
    }
}
