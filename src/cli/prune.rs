//! `boardd prune`

use anyhow::{Result, bail};
use indicatif::HumanBytes;

use super::setup::Setup;
use super::terminal::{progress_bar, say};
use super::times;
use crate::archive::Archive;
use crate::config::parse_time;
use crate::market::Time;

#[derive(clap::Args)]
#[command(after_help = times::HELP)]
pub struct Arguments {
    /// Delete what is older, for good; InfluxDB keeps its points
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    before: Time,
}

pub fn run(&Arguments { before }: &Arguments, setup: &Setup) -> Result<()> {
    if before > Time::now() {
        bail!("{} is in the future: for a time ago, write it like -30d", before.local());
    }
    Archive::read(&setup.directory)?;
    let _lock = setup.lock_for_editing()?;
    // On a full disk even a migration needs room.
    setup.directory.release_ballast()?;
    let archive = Archive::open(&setup.directory)?;
    let influx = &setup.config.influx;
    if influx.enabled
        && let Some(unshipped) = archive.unshipped_before(&influx.destination(), before)?
    {
        setup.directory.keep_ballast()?;
        bail!(
            "nothing is deleted, because data from {} on is not shipped to InfluxDB yet, or was refused \
             there: run `boardd ship` first, or set `enabled = false` under [influx]",
            unshipped.local()
        );
    }
    let size = setup.directory.archive_bytes();
    let bar = progress_bar("pruning", None);
    bar.enable_steady_tick(std::time::Duration::from_millis(200));
    archive.prune(before)?;
    drop(bar);
    let left = setup.directory.archive_bytes();
    let (freed, left) = (HumanBytes(size.saturating_sub(left)), HumanBytes(left));
    say(format_args!("pruned before {}: freed {freed}, and {left} is left", before.local()))
}
