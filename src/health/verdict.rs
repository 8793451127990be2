//! Decides what is a problem and what a warning. Each says what to do.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::shipping::{Refused, Shipping};
use crate::archive::heartbeat::Heartbeat;
use crate::archive::{Archive, Directory, Duty};
use crate::bitflyer::maintenance;
use crate::config::Config;
use crate::market::{Dataset, EXECUTIONS_KEPT, Reason, Stream, Time, brief_duration, count};

const STALE_HEARTBEAT: Duration = Duration::from_secs(20);
const SILENT_PRODUCT_MS: u64 = 20_000;
const DISK_WARNING_DAYS: f64 = 14.0;
const EXPIRY_WARNING: Duration = Duration::from_hours(3 * 24);
/// By then a run has filled in what the one before it left without times.
const UNTIMED_PATIENCE_SECS: u64 = 120;

#[derive(Default, Serialize)]
pub struct Status {
    pub healthy: bool,
    pub running: bool,
    pub maintenance: bool,
    /// What makes it unhealthy, and what needs attention without doing so.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    pub archive_bytes: u64,
    pub disk_free_bytes: u64,
    pub disk_days_left: Option<f64>,
    pub refused: Vec<Refused>,
    /// The running daemon's last heartbeat.
    pub daemon: Option<Heartbeat>,
}

impl Status {
    pub fn read(config: &Config, directory: &Directory) -> Result<Self> {
        let mut status = Self {
            running: directory.is_locked(Duty::Recorder),
            archive_bytes: directory.archive_bytes(),
            disk_free_bytes: directory.disk()?.free_bytes,
            ..Self::default()
        };
        if !status.running && directory.has_archive().is_ok() {
            status.problems.push(
                "boardd is not running: `sudo systemctl start boardd`, or `boardd run`".into(),
            );
        }
        if let Err(error) =
            Archive::read(directory).and_then(|archive| judge(config, &archive, &mut status))
        {
            status.problems.push(format!("{error:#}"));
        }
        status.healthy = status.problems.is_empty();
        Ok(status)
    }
}

fn judge(config: &Config, archive: &Archive, status: &mut Status) -> Result<()> {
    let now = archive.true_now()?;
    status.disk_days_left = Some(archive.disk_days_left(config.expected_bytes_a_day())?.floor());
    status.daemon = archive.heartbeat()?.filter(|_| status.running);
    if let Some(heartbeat) = status.daemon.clone() {
        let is_cut_off = heartbeat
            .feed
            .products
            .iter()
            .any(|product| product.link.is_none() || !product.silent.is_empty());
        status.maintenance =
            heartbeat.feed.maintenance || (maintenance::is_scheduled(now) && is_cut_off);
        judge_daemon(&heartbeat, status);
        if !status.maintenance {
            judge_feed(&heartbeat, config.records(&Dataset::Board), status);
        }
    }
    judge_directory(archive.directory(), status)?;
    let influx = status.daemon.as_ref().and_then(|daemon| daemon.influx.as_ref());
    let shipping = Shipping::read(archive, &config.influx, influx)?;
    status.refused = shipping.refused;
    status.problems.extend(shipping.problems);
    status.warnings.extend(shipping.warnings);
    for stream in config.recorded().filter(|stream| stream.dataset == Dataset::Executions) {
        status.warnings.extend(expiring_hole(archive, &stream, now)?);
    }
    Ok(())
}

fn judge_directory(directory: &Directory, status: &mut Status) -> Result<()> {
    for file in directory.set_aside_files() {
        status.problems.push(format!(
            "a damaged archive was set aside as {}: run `sudo boardd recover`",
            file.display()
        ));
    }
    let is_past_them = |daemon: &Heartbeat| {
        daemon.uptime_secs > UNTIMED_PATIENCE_SECS && !daemon.feed.awaits_clock
    };
    if status.daemon.as_ref().is_some_and(is_past_them) {
        for untimed in directory.untimed() {
            status.warnings.push(format!(
                "{} holds messages whose times nothing vouched for: if the clock was right then, \
                 `sudo boardd import` it; then delete it",
                untimed.path().display()
            ));
        }
    }
    let remedy = "free some space, or run `boardd prune`";
    match status.disk_days_left {
        _ if directory.disk()?.is_low() => {
            status.problems.push(format!("the disk is nearly full: {remedy}"))
        }
        Some(days) if days < DISK_WARNING_DAYS => {
            status.warnings.push(format!(
                "the disk will be full in about {}: {remedy}",
                count(days as u64, "day")
            ));
        }
        _ => {}
    }
    Ok(())
}

fn judge_daemon(heartbeat: &Heartbeat, status: &mut Status) {
    let age = Time::now().since(heartbeat.written);
    if age > STALE_HEARTBEAT {
        let age = brief_duration(age);
        status
            .problems
            .push(format!("boardd has written nothing for {age}: see `journalctl -u boardd`"));
    }
    if heartbeat.feed.overflowing {
        status
            .problems
            .push("the archive cannot keep up, and messages are being lost: check the disk".into());
    }
    for product in &heartbeat.unlisted {
        status.problems.push(format!("bitFlyer does not list {product}: correct `products`"));
    }
    if heartbeat.feed.awaits_clock {
        status.warnings.push("messages are saved, but not filed until bitFlyer vouches for the clock: check `rest_url`".into());
    } else if let Some(millis) = heartbeat.feed.clock_correction_ms {
        let off = brief_duration(Duration::from_millis(millis.unsigned_abs()));
        status.warnings.push(format!(
            "the system clock is off by {off}, so bitFlyer's is used: see `timedatectl`"
        ));
    }
    if heartbeat.feed.unreadable_frames > 0 {
        let frames = count(heartbeat.feed.unreadable_frames, "frame");
        status
            .warnings
            .push(format!("{frames} could not be read: see `boardd export unreadable all`"));
    }
    status.warnings.extend(heartbeat.backfill_error.clone());
}

/// Only the board has a beat, so without it a quiet product proves nothing.
fn judge_feed(heartbeat: &Heartbeat, has_board: bool, status: &mut Status) {
    let feed = &heartbeat.feed;
    if !feed.products.is_empty() && feed.links.iter().all(|link| !link.connected) {
        return status
            .problems
            .push("no link to bitFlyer is up, so nothing is recorded: check the network".into());
    }
    for product in &feed.products {
        if !product.silent.is_empty() {
            let channels = product.silent.join(", ");
            status
                .problems
                .push(format!("silent on every link, and being subscribed to again: {channels}"));
        } else if has_board
            && product.last_message_ms.unwrap_or(heartbeat.uptime_secs * 1000) > SILENT_PRODUCT_MS
        {
            status.problems.push(format!("nothing comes for {}", product.product));
        }
    }
}

/// A hole counts only after the first execution that is stored: what came before was never had.
fn expiring_hole(archive: &Archive, stream: &Stream, now: Time) -> Result<Option<String>> {
    let Some(extent) = archive.extent(stream)? else { return Ok(None) };
    let expiry = now - EXECUTIONS_KEPT;
    let soon = expiry.max(extent.start)..expiry + EXPIRY_WARNING;
    if soon.is_empty() {
        return Ok(None);
    }
    let hole = archive
        .timeline(stream, &soon, now)?
        .gaps()
        .find(|(_, reason)| matches!(reason, Reason::NotFetched | Reason::Unconfirmed));
    Ok(hole.map(|(hole, _)| {
        let when = match hole.start.since(expiry) {
            Duration::ZERO => "is dropping them now".into(),
            left => format!("drops them in {}", brief_duration(left)),
        };
        let since = hole.start.local();
        format!("{stream} from {since} are missing, and bitFlyer {when}: run `boardd backfill`")
    }))
}
