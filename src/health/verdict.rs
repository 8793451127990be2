//! Decides what is a problem and what a warning. Each says what to do.

use std::time::Duration;

use anyhow::Result;

use super::finding::{Finding, Topic};
use super::shipping::{Refused, judge_ledger, judge_shipper};
use crate::archive::heartbeat::Heartbeat;
use crate::archive::{Archive, Directory};
use crate::bitflyer::maintenance;
use crate::config::Config;
use crate::market::{Dataset, EXECUTIONS_KEPT, Reason, Stream, Time, brief_duration, count};

const STALE_HEARTBEAT: Duration = Duration::from_secs(20);
const SILENT_PRODUCT_MS: u64 = 20_000;
const DISK_WARNING_DAYS: f64 = 14.0;
const EXPIRY_WARNING: Duration = Duration::from_hours(3 * 24);
/// By then a run has filled in what the one before it left without times.
const UNTIMED_PATIENCE_SECS: u64 = 120;

pub fn is_in_maintenance(heartbeat: &Heartbeat, now: Time) -> bool {
    let mut products = heartbeat.feed.products.iter();
    let is_cut_off = products.any(|product| product.link.is_none() || !product.silent.is_empty());
    heartbeat.feed.maintenance || (maintenance::is_scheduled(now) && is_cut_off)
}

/// What a running daemon's heartbeat shows. It reads nothing.
pub fn judge_daemon(config: &Config, heartbeat: &Heartbeat, now: Time) -> Vec<Finding> {
    let mut findings = Vec::new();
    let age = Time::now().since(heartbeat.written);
    if age > STALE_HEARTBEAT {
        let age = brief_duration(age);
        findings
            .push(Topic::Writing.found(format!(
                "boardd has written nothing for {age}: see `journalctl -u boardd`"
            )));
    }
    if heartbeat.feed.overflowing {
        findings.push(
            Topic::Writing
                .found("the archive cannot keep up, and messages are being lost: check the disk"),
        );
    }
    for product in &heartbeat.unlisted {
        findings.push(
            Topic::Products.found(format!("bitFlyer does not list {product}: correct `products`")),
        );
    }
    if !is_in_maintenance(heartbeat, now) {
        let faults = feed_faults(heartbeat, config.records(&Dataset::Board));
        findings.extend(faults.into_iter().map(|fault| Topic::Feed.found(fault)));
    }
    findings.extend(remarks(heartbeat).into_iter().map(|remark| Topic::Remark.found(remark)));
    if let Some(shipper) = &heartbeat.influx {
        judge_shipper(shipper, &mut findings);
    }
    findings
}

fn remarks(heartbeat: &Heartbeat) -> Vec<String> {
    let mut remarks = Vec::new();
    if heartbeat.feed.awaits_clock {
        remarks.push("messages are saved, but not filed until bitFlyer vouches for the clock: check `rest_url`".into());
    } else if let Some(millis) = heartbeat.feed.clock_correction_ms {
        let off = brief_duration(Duration::from_millis(millis.unsigned_abs()));
        remarks.push(format!(
            "the system clock is off by {off}, so bitFlyer's is used: see `timedatectl`"
        ));
    }
    if heartbeat.feed.unreadable_frames > 0 {
        let frames = count(heartbeat.feed.unreadable_frames, "frame");
        remarks.push(format!("{frames} could not be read: see `boardd export unreadable all`"));
    }
    remarks.extend(heartbeat.backfill_error.iter().chain(&heartbeat.alert_errors).cloned());
    remarks
}

/// Only the board has a beat, so without it a quiet product proves nothing.
fn feed_faults(heartbeat: &Heartbeat, has_board: bool) -> Vec<String> {
    let (feed, mut faults) = (&heartbeat.feed, Vec::new());
    if !feed.products.is_empty() && feed.links.iter().all(|link| !link.connected) {
        return vec!["no link to bitFlyer is up, so nothing is recorded: check the network".into()];
    }
    for product in &feed.products {
        let quiet_ms = product.last_message_ms.unwrap_or(heartbeat.uptime_secs * 1000);
        if !product.silent.is_empty() {
            let channels = product.silent.join(", ");
            faults.push(format!("silent on every link, and being subscribed to again: {channels}"));
        } else if has_board && quiet_ms > SILENT_PRODUCT_MS {
            faults.push(format!("nothing comes for {}", product.product));
        }
    }
    faults
}

pub struct ArchiveVerdict {
    pub findings: Vec<Finding>,
    pub refused: Vec<Refused>,
}

/// What the archive and its disk show. `daemon` is the heartbeat of one that is running.
pub fn judge_archive(
    config: &Config,
    archive: &Archive,
    daemon: Option<&Heartbeat>,
    now: Time,
) -> Result<ArchiveVerdict> {
    let mut findings = judge_files(archive.directory(), daemon);
    let remedy = "free some space, or run `boardd prune`";
    let days_left = archive.disk_days_left(config.expected_bytes_a_day())?;
    if archive.directory().disk()?.is_low() {
        findings.push(Topic::DiskLow.found(format!("the disk is nearly full: {remedy}")));
    } else if days_left < DISK_WARNING_DAYS {
        let days = count(days_left as u64, "day");
        findings.push(
            Topic::DiskFilling.found(format!("the disk will be full in about {days}: {remedy}")),
        );
    }
    let refused = judge_ledger(archive, &config.influx, &mut findings)?;
    for stream in config.recorded().filter(|stream| stream.dataset == Dataset::Executions) {
        let hole = expiring_hole(archive, &stream, now)?;
        findings.extend(hole.map(|text| Topic::ExpiringExecutions.found(text)));
    }
    Ok(ArchiveVerdict { findings, refused })
}

fn judge_files(directory: &Directory, daemon: Option<&Heartbeat>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for file in directory.set_aside_files() {
        findings.push(Topic::Damage.found(format!(
            "a damaged archive was set aside as {}: run `sudo boardd recover`",
            file.display()
        )));
    }
    if daemon.is_some_and(|daemon| {
        daemon.uptime_secs > UNTIMED_PATIENCE_SECS && !daemon.feed.awaits_clock
    }) {
        for untimed in directory.untimed() {
            findings.push(Topic::Remark.found(format!(
                "{} holds messages whose times nothing vouched for: if the clock was right then, \
                 `sudo boardd import` it; then delete it",
                untimed.path().display()
            )));
        }
    }
    findings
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
