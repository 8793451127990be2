//! The REST thread: checks the product codes, and gives each source its turn at backfilling.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use log::{error, info, warn};
use tokio::sync::mpsc::Sender;

use super::pulse::{Pulse, Trouble};
use crate::archive::{Archive, Directory, Role};
use crate::backfill::listing::{self, Listing};
use crate::backfill::{self, Job, Tally, Wanted};
use crate::bitflyer::maintenance;
use crate::config::Config;
use crate::market::{Span, Time};

/// The stream gets its executions in first, since only those have a latency.
const BEHIND_LIVE: Duration = Duration::from_secs(60);
/// A long backfill pauses this often for the other sources. Coverage remembers its place.
const TURN: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(60);

pub struct Sweeping {
    pub config: Config,
    pub directory: Directory,
    pub pulse: Arc<Pulse>,
    pub dates: Sender<(Time, Span)>,
}

struct Turn {
    job: Box<dyn Job>,
    due: Time,
    trouble: Trouble,
}

impl Sweeping {
    pub fn run(self) {
        let (mut turns, unusable) = self.turns();
        let (listing, mut listing_due) = (Listing::new(&self.config), Time::MIN);
        loop {
            if listing_due <= Time::monotonic() {
                let is_checked =
                    self.config.products.is_empty() || self.check_products(&listing).is_ok();
                listing_due =
                    Time::monotonic() + if is_checked { listing::EVERY } else { RETRY_AFTER };
            }
            for turn in turns.iter_mut().filter(|turn| turn.due <= Time::monotonic()) {
                self.take(turn);
            }
            let trouble = turns.iter().find_map(|turn| turn.trouble.cause());
            self.pulse.vitals().heartbeat.backfill_error = unusable.clone().or(trouble);
            let next = turns.iter().map(|turn| turn.due).fold(listing_due, Time::min);
            std::thread::sleep(next.since(Time::monotonic()));
        }
    }

    /// Also returns why a source is left out.
    fn turns(&self) -> (Vec<Turn>, Option<String>) {
        let datasets = backfill::datasets(&self.config).into_iter();
        let wanted =
            datasets.filter(|&(_, is_called_for)| is_called_for && self.config.backfill.enabled);
        let (mut turns, mut unusable) = (Vec::new(), None);
        for job in backfill::jobs(&self.config, wanted.map(|(dataset, _)| dataset)) {
            match job {
                Ok(job) => turns.push(Turn { job, due: Time::MIN, trouble: Trouble::default() }),
                Err(error) => {
                    error!("{}", unusable.insert(format!("a source is left out: {error:#}")))
                }
            }
        }
        (turns, unusable)
    }

    fn check_products(&self, listing: &Listing) -> Result<()> {
        let archive = Archive::open(&self.directory)?;
        let (unlisted, listed) = listing
            .unlisted(Some(&archive), |date, during| drop(self.dates.try_send((date, during))))?;
        let known =
            std::mem::replace(&mut self.pulse.vitals().heartbeat.unlisted, unlisted.clone());
        if !unlisted.is_empty() && unlisted != known {
            error!(
                "bitFlyer does not list {}: correct `products`. It has {}",
                unlisted.join(", "),
                listed.join(", ")
            );
        }
        Ok(())
    }

    fn take(&self, turn: &mut Turn) {
        let started = Time::monotonic();
        let outcome = self.backfill(&mut *turn.job, started + TURN);
        let dataset = turn.job.dataset();
        let (pause, cause) = match outcome {
            Ok(None) => return turn.due = Time::monotonic() + Duration::from_secs(5),
            Ok(Some(Tally { error: Some(cause), .. })) => {
                (RETRY_AFTER.max(turn.job.sweep_every() / 4), Some(cause))
            }
            Ok(Some(tally)) if tally.expected_more > 0 => (tally.waiting.min(TURN), None),
            Ok(Some(_)) => {
                (turn.job.sweep_every().saturating_sub(Time::monotonic().since(started)), None)
            }
            Err(error) => (RETRY_AFTER, Some(format!("{error:#}"))),
        };
        turn.due = Time::monotonic() + pause;
        let is_expected = self.pulse.vitals().heartbeat.feed.maintenance
            || maintenance::is_scheduled(self.pulse.now());
        match cause {
            Some(_) if is_expected => {}
            Some(cause) => {
                let news = turn.trouble.begin(format!(
                    "backfill of {dataset} has failed, and will be retried: {cause}"
                ));
                news.into_iter().for_each(|news| warn!(dataset; "{news}"));
            }
            None if turn.trouble.end() => info!(dataset; "backfill of {dataset} works again"),
            None => {}
        }
    }

    /// `None` if `boardd backfill` is running, which goes first.
    fn backfill(&self, job: &mut dyn Job, deadline: Time) -> Result<Option<Tally>> {
        let may_run = || !self.directory.is_locked(Role::BackfillCommand);
        let Some(_lock) =
            may_run().then(|| self.directory.lock(Role::Backfiller)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        anyhow::ensure!(
            !self.directory.disk()?.is_low(),
            "the disk is nearly full, and what is left is kept for the board"
        );
        let archive = Archive::open(&self.directory)?;
        let wanted = Wanted { behind_live: BEHIND_LIVE, ..Wanted::default() };
        let mut go_on = |tally: &Tally| {
            may_run() && archive.is_current() && Time::monotonic() + tally.waiting < deadline
        };
        job.run(&archive, &wanted, &mut go_on).map(Some)
    }
}
