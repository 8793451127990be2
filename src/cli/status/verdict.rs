//! Decides what is a problem and what a warning. Each says what to do.

use std::time::Duration;

use anyhow::Result;

use super::Status;
use crate::archive::health::{FeedHealth, Heartbeat};
use crate::archive::{Archive, Reason, Stream};
use crate::bitflyer::{Feed, maintenance, rest};
use crate::cli::setup::Setup;
use crate::cli::terminal::count;
use crate::market::{Time, brief_duration};

const STALE_HEARTBEAT: Duration = Duration::from_secs(20);
const SILENT_PRODUCT_MS: u64 = 20_000;
const LONGEST_LAG: Duration = Duration::from_secs(300);
const DISK_WARNING_DAYS: f64 = 14.0;
const EXPIRY_WARNING: Duration = Duration::from_secs(3 * 86_400);

pub fn judge(setup: &Setup, archive: &Archive, now: Time, status: &mut Status) -> Result<()> {
    if let Some(heartbeat) = status.daemon.clone() {
        let is_cut_off = heartbeat.feed.products.iter().any(|product| product.link.is_none());
        status.maintenance =
            heartbeat.feed.maintenance || (maintenance::is_scheduled(now) && is_cut_off);
        judge_daemon(&heartbeat, status);
        if !status.maintenance {
            judge_feed(&heartbeat.feed, setup.config.records(Feed::Board), status);
        }
    }
    for file in setup.directory.set_aside_files() {
        status.problems.push(format!(
            "a damaged archive was set aside as {}: run `sudo boardd recover`",
            file.display()
        ));
    }
    let remedy = "free some space, or run `boardd prune`";
    match status.disk_days_left {
        _ if setup.directory.disk()?.is_low() => {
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
    for refused in &status.refused {
        let (from, to, cause) = (refused.from.local(), refused.to.local(), &refused.cause);
        status.warnings.push(format!(
            "InfluxDB dropped points from {from} to {to}; `boardd ship --from --to` sends them again: {cause}"
        ));
    }
    for (_, product) in setup.config.recorded().filter(|(feed, _)| *feed == Feed::Executions) {
        status.warnings.extend(expiring_hole(
            archive,
            &Stream::of(Feed::Executions, product),
            now,
        )?);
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
    match heartbeat
        .influx
        .as_ref()
        .map(|influx| (&influx.error, Duration::from_millis(influx.lag_ms)))
    {
        Some((Some(error), _)) => {
            status.problems.push(format!("{error}. Nothing is lost: it will catch up"))
        }
        Some((None, lag)) if lag > LONGEST_LAG => {
            status
                .problems
                .push(format!("InfluxDB is {} behind, and is catching up", brief_duration(lag)));
        }
        _ => {}
    }
    if let Some(millis) = heartbeat.feed.clock_correction_ms {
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
fn judge_feed(feed: &FeedHealth, has_board: bool, status: &mut Status) {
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
        } else if has_board && product.last_message_ms.is_some_and(|age| age > SILENT_PRODUCT_MS) {
            status.problems.push(format!("nothing comes for {}", product.product));
        }
    }
}

/// A hole counts only after the first execution that is stored: what came before was never had.
fn expiring_hole(archive: &Archive, stream: &Stream, now: Time) -> Result<Option<String>> {
    let Some(extent) = archive.extent(stream)? else { return Ok(None) };
    let expiry = now - rest::EXECUTIONS_KEPT;
    let soon = expiry.max(extent.start)..expiry + EXPIRY_WARNING;
    if soon.is_empty() {
        return Ok(None);
    }
    let hole = archive
        .timeline(stream, &soon, now)?
        .gaps()
        .find(|(_, reason)| *reason == Reason::NotFetched);
    Ok(hole.map(|(hole, _)| {
        let when = match hole.start.since(expiry) {
            Duration::ZERO => "is dropping them now".into(),
            left => format!("drops them in {}", brief_duration(left)),
        };
        let since = hole.start.local();
        format!("{stream} from {since} are missing, and bitFlyer {when}: run `boardd backfill`")
    }))
}
