//! `boardd run`: four threads, wired so that none can hold up the one before it.
//!
//! `listening` → `keeping` → `shipping`, with `sweeping` beside them.

mod keeping;
mod listening;
pub mod logging;
mod pulse;
mod shipping;
mod sweeping;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use crossbeam_channel::Receiver;
use log::info;

use crate::archive::{Directory, Role};
use crate::config::Config;

/// After a signal. Together they keep the stop under 5 s.
const TIME_TO_COMMIT: Duration = Duration::from_millis(4500);
const TIME_TO_SHIP: Duration = Duration::from_secs(3);

pub fn run(config: &Config, directory: &Directory) -> Result<()> {
    let place = directory.path().display();
    let _lock = directory
        .lock(Role::Recorder)?
        .with_context(|| format!("another boardd is already recording into {place}"))?;
    let pulse = Arc::new(pulse::Pulse::default());
    let shipping =
        config.influx.enabled.then(|| shipping::Shipping::new(config, directory, pulse.clone()));
    let keeping = keeping::Keeping::open(directory, config.bitflyer.link_names(), pulse.clone())?;
    let products: Vec<_> = config.products.iter().map(|product| product.as_str()).collect();
    info!("boardd {} is recording {} into {place}", env!("CARGO_PKG_VERSION"), products.join(", "));

    let (queue, batches) = crossbeam_channel::unbounded();
    let (committed, commits) = crossbeam_channel::bounded(1);
    let (dated, dates) = tokio::sync::mpsc::channel(4);
    let sweeping = sweeping::Sweeping {
        config: config.clone(),
        directory: directory.clone(),
        pulse: pulse.clone(),
        dates: dated,
    };
    let kept = spawn("archive", move || keeping.run(&batches, &committed))?;
    let shipped =
        shipping.map(|shipping| spawn("shipper", move || shipping.run(&commits))).transpose()?;
    spawn("backfill", move || sweeping.run())?;

    listening::Listening { config, pulse: &pulse, queue, dates }.run()?;
    let signalled = Instant::now();
    sd_notify::notify(&[sd_notify::NotifyState::Stopping]).ok();
    pulse.vitals().is_stopping = true;
    let outcome =
        kept.recv_deadline(signalled + TIME_TO_COMMIT).context("the archive is busy").flatten();
    outcome.context("the last messages could not be saved, and will show as a gap")?;
    shipped.map(|shipped| shipped.recv_deadline(signalled + TIME_TO_SHIP));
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
