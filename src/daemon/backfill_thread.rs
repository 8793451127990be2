//! The backfill thread: gives each source its turn.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use log::{error, info, warn};

use super::shared::SharedState;
use super::trouble::Trouble;
use crate::archive::{Archive, Directory, Duty};
use crate::backfill::{self, AnySource, Tally, Wanted};
use crate::bitflyer::maintenance;
use crate::config::Config;
use crate::market::Uptime;

/// The stream gets its executions in first, since only those have a latency.
const BEHIND_LIVE: Duration = Duration::from_mins(1);
/// A long backfill pauses this often for the other sources. Coverage remembers its place.
const TURN: Duration = Duration::from_mins(1);
const RETRY_AFTER: Duration = Duration::from_mins(1);

pub struct BackfillThread {
    pub config: Config,
    pub directory: Directory,
    pub shared: Arc<SharedState>,
}

struct Turn {
    job: Box<dyn AnySource>,
    due: Uptime,
    trouble: Trouble,
}

impl BackfillThread {
    pub fn run(self) {
        let (mut turns, unusable) = self.turns();
        loop {
            for turn in turns.iter_mut().filter(|turn| turn.due <= Uptime::now()) {
                self.take(turn);
            }
            let trouble = turns.iter().find_map(|turn| turn.trouble.cause());
            self.shared.state().heartbeat.backfill_error = unusable.clone().or(trouble);
            let Some(next) = turns.iter().map(|turn| turn.due).min() else { return };
            std::thread::sleep(next.since(Uptime::now()));
        }
    }

    /// Also returns why a source is left out.
    fn turns(&self) -> (Vec<Turn>, Option<String>) {
        let datasets = backfill::datasets(&self.config).into_iter();
        let wanted =
            datasets.filter(|(_, is_called_for)| *is_called_for && self.config.backfill.enabled);
        let (mut turns, mut unusable) = (Vec::new(), None);
        for job in backfill::jobs(&self.config, wanted.map(|(dataset, _)| dataset)) {
            match job {
                Ok(job) => turns.push(Turn { job, due: Uptime::BOOT, trouble: Trouble::default() }),
                Err(error) => {
                    error!("{}", unusable.insert(format!("a source is left out: {error:#}")))
                }
            }
        }
        (turns, unusable)
    }

    fn take(&self, turn: &mut Turn) {
        let started = Uptime::now();
        let outcome = self.backfill(&mut *turn.job, started + TURN);
        let dataset = turn.job.dataset();
        let dataset = dataset.name();
        let (pause, cause) = match outcome {
            Ok(None) => return turn.due = Uptime::now() + Duration::from_secs(5),
            Ok(Some(Tally { error: Some(cause), .. })) => {
                (RETRY_AFTER.max(turn.job.sweep_every() / 4), Some(cause))
            }
            Ok(Some(tally)) if tally.expected_more > 0 => (tally.waiting.min(TURN), None),
            Ok(Some(_)) => (turn.job.sweep_every().saturating_sub(started.elapsed()), None),
            Err(error) => (RETRY_AFTER, Some(format!("{error:#}"))),
        };
        turn.due = Uptime::now() + pause;
        let is_expected = self.shared.state().heartbeat.feed.maintenance
            || maintenance::is_scheduled(self.shared.now());
        match cause {
            Some(_) if is_expected => {}
            Some(cause) => {
                let news = turn.trouble.begin(format!(
                    "backfill of {dataset} has failed, and will be retried: {cause}"
                ));
                if let Some(news) = news {
                    warn!(dataset; "{news}");
                }
            }
            None if turn.trouble.end() => info!(dataset; "backfill of {dataset} works again"),
            None => {}
        }
    }

    /// `None` if `boardd backfill` is running, which goes first.
    fn backfill(&self, job: &mut dyn AnySource, deadline: Uptime) -> Result<Option<Tally>> {
        let may_run = || !self.directory.is_locked(Duty::BackfillCommand);
        let lock = if may_run() { self.directory.lock(Duty::Backfiller)? } else { None };
        let Some(_lock) = lock else { return Ok(None) };
        anyhow::ensure!(
            !self.directory.disk()?.is_low(),
            "the disk is nearly full, and what is left is kept for the board"
        );
        let archive = Archive::open(&self.directory)?;
        let wanted = Wanted { behind_live: BEHIND_LIVE, ..Wanted::default() };
        let mut go_on = |tally: &Tally| {
            may_run() && archive.is_current() && Uptime::now() + tally.waiting < deadline
        };
        job.run(&archive, &wanted, &mut go_on).map(Some)
    }
}
