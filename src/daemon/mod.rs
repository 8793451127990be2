//! `boardd run`: threads that are wired so that none can hold up the one before it.
//!
//! The feed's hands batches to the archive's, which wakes the shipper's. Two more ask REST,
//! one checks InfluxDB, and one sends alerts.

mod alert_thread;
mod archive_thread;
mod backfill_thread;
mod checker_thread;
mod feed_thread;
mod listing_thread;
pub mod logging;
mod shared;
mod shipper_thread;
mod trouble;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::Receiver;
use log::info;

use self::alert_thread::AlertThread;
use self::archive_thread::ArchiveThread;
use self::backfill_thread::BackfillThread;
use self::feed_thread::FeedThread;
use self::listing_thread::ListingThread;
use self::shared::SharedState;
use self::shipper_thread::ShipperThread;
use crate::archive::{Archive, Directory};
use crate::backfill::listing::Listing;
use crate::config::Config;
use crate::feed::Feed;
use crate::influx::Checker;
use crate::market::{Time, Uptime};

/// After a signal. Together they keep the stop under 5 s.
const TIME_TO_COMMIT: Duration = Duration::from_millis(4500);
const TIME_TO_SHIP: Duration = Duration::from_secs(3);

pub fn run(config: &Config, directory: &Directory) -> Result<()> {
    let shared = Arc::new(SharedState::new());
    let (suspect, suspicions) = crossbeam_channel::bounded(1);
    let shipper = config
        .influx
        .enabled
        .then(|| ShipperThread::new(config, directory, shared.clone(), suspect));
    let last_heartbeat =
        Archive::read(directory).and_then(|archive| archive.heartbeat()).ok().flatten();
    let (archive, previous) = ArchiveThread::open(config, directory, shared.clone())?;
    let feed = Feed::new(config, previous, Time::now(), Uptime::now());
    let products: Vec<_> = config.products.iter().map(|product| product.as_str()).collect();
    let (version, place) = (env!("CARGO_PKG_VERSION"), directory.path().display());
    info!("boardd {version} is recording {} into {place}", products.join(", "));

    let (queue, batches) = crossbeam_channel::unbounded();
    let (committed, commits) = crossbeam_channel::bounded(1);
    let (replied, replies) = tokio::sync::mpsc::channel(4);
    let kept = spawn("archive", move || archive.run(&batches, &committed))?;
    let shipped =
        shipper.map(|shipper| spawn("shipper", move || shipper.run(&commits))).transpose()?;
    if config.influx.enabled {
        let (checker, shared) = (Checker::new(directory, &config.influx), shared.clone());
        spawn("checker", move || checker_thread::run(checker, &shared, &suspicions))?;
    }
    if !products.is_empty() {
        let (listing, directory, shared) =
            (Listing::new(config), directory.clone(), shared.clone());
        spawn("listing", move || {
            ListingThread { listing, directory, shared, replies: replied }.run()
        })?;
    }
    let backfill = BackfillThread {
        config: config.clone(),
        directory: directory.clone(),
        shared: shared.clone(),
    };
    spawn("backfill", move || backfill.run())?;
    {
        // It reads the archive and the certificates as it begins, which the feed must not wait for.
        let (config, directory, shared) = (config.clone(), directory.clone(), shared.clone());
        spawn("alerts", move || {
            AlertThread::new(config, directory, shared, last_heartbeat.as_ref()).run()
        })?;
    }

    FeedThread { config, shared: &shared, queue, replies }.run(feed)?;
    let signalled = Instant::now();
    sd_notify::notify(&[sd_notify::NotifyState::Stopping]).ok();
    let outcome =
        kept.recv_deadline(signalled + TIME_TO_COMMIT).context("the archive is busy").flatten();
    outcome.context("the last messages could not be saved, and will show as a gap")?;
    if let Some(shipped) = shipped {
        shipped.recv_deadline(signalled + TIME_TO_SHIP).ok();
    }
    info!("stopped");
    Ok(())
}

/// The result comes by a channel, because a join cannot time out.
fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<Receiver<T>> {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    std::thread::Builder::new().name(name.into()).spawn(move || sender.send(work()).ok())?;
    Ok(receiver)
}
