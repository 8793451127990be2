//! When the daemon compares what with InfluxDB, and expires levels.
//!
//! Each finished hour is compared. Older ones, and the latest after a restart of InfluxDB, each get
//! a fixed share of the time, so that checking costs little however large the archive is. A loss
//! is followed back without rest, to the hour in which it began.

use std::time::Duration;

use anyhow::Result;
use log::{info, warn};
use serde::{Deserialize, Serialize};

use super::check_budget::CheckBudget;
use super::client::Client;
use super::expiry::{self, expire_levels};
use super::selection::levels_from;
use super::verifier::{Finding, HOUR, SHIPPED_AFTER, Verifier};
use crate::archive::{Archive, Directory};
use crate::config;
use crate::market::{Span, Time, Uptime, count};

/// By then an hour's late messages and executions are shipped.
const SETTLES_AFTER: Duration = Duration::from_mins(5);
/// How long it goes back after a restart without finding anything missing.
const RECHECK_FOR: Duration = Duration::from_secs(5);
/// Past this a recheck waits. Behind a proxy that closes each connection, each write looks like a restart.
const LARGEST_DEBT: Duration = Duration::from_secs(10);
/// Even a small archive has an old hour compared no more often.
const SHORTEST_REST: Duration = Duration::from_mins(10);

pub struct Checker {
    directory: Directory,
    config: config::Influx,
    /// With the time that it may still spend.
    recheck: Option<(Verifier, Duration)>,
    is_suspicious: bool,
    recheck_budget: CheckBudget,
    sweep_rested: Option<Time>,
    /// The last hour that has been compared, as the archive has it too.
    finished: Time,
    expired: Time,
}

/// Kept over a restart.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    finished_until: Option<Time>,
    swept_back_to: Option<Time>,
}

/// What one round of checking works with. Nothing stays open between two, to save memory.
struct Round<'a> {
    archive: Archive,
    client: Client,
    began: Time,
    now: &'a mut dyn FnMut() -> Result<Time>,
}

impl Checker {
    pub fn new(directory: &Directory, config: &config::Influx) -> Self {
        Self {
            directory: directory.clone(),
            config: config.clone(),
            recheck: None,
            is_suspicious: false,
            recheck_budget: CheckBudget::default(),
            sweep_rested: None,
            finished: Time::MIN,
            expired: Time::MIN,
        }
    }

    /// InfluxDB has restarted, or has lost points.
    pub fn suspect(&mut self) {
        self.is_suspicious = true;
    }

    fn begin<'a>(&self, now: &'a mut dyn FnMut() -> Result<Time>) -> Result<Round<'a>> {
        let (archive, mut client) =
            (Archive::open(&self.directory)?, Client::patient(&self.config));
        archive.skip_flushes()?;
        client.ping()?;
        Ok(Round { archive, client, began: now()?, now })
    }

    /// Does the comparing that is due. `now` is asked between hours, and its error ends the work.
    pub fn verify(&mut self, now: &mut dyn FnMut() -> Result<Time>) -> Result<()> {
        let began = now()?;
        let finished = (began - SETTLES_AFTER).floor(HOUR);
        let debt = self.recheck_budget.debt(began);
        let must_recheck = self.is_suspicious && debt < LARGEST_DEBT;
        let must_sweep = *self.sweep_rested.get_or_insert(began + SHORTEST_REST) <= began;
        if !(must_recheck || must_sweep || self.recheck.is_some() || self.finished != finished) {
            return Ok(());
        }
        let (round, note) =
            (&mut self.begin(now)?, format!("checked {}", self.config.destination()));
        let mut progress: Progress = round.archive.note(&note)?.unwrap_or_default();
        let start = progress.finished_until.unwrap_or(finished - HOUR).max(finished - 24 * HOUR);
        if must_recheck {
            let verifier = round.verifier(&(Time::MIN..began - SHIPPED_AFTER))?;
            self.recheck = Some((verifier, RECHECK_FOR.saturating_sub(debt)));
            self.is_suspicious = false;
        }
        let mut verifier = round.verifier(&(start..finished))?;
        while verifier.next_hour().is_some() {
            if round.finds_a_loss(&mut verifier)? && self.recheck.is_none() {
                self.recheck = Some((round.verifier(&(Time::MIN..start))?, RECHECK_FOR));
            }
        }
        (progress.finished_until, self.finished) = (Some(finished), finished);
        self.recheck(round)?;
        if must_sweep {
            progress.swept_back_to =
                self.sweep(round, progress.swept_back_to.unwrap_or(finished))?;
        }
        round.archive.write(|transaction| transaction.put_note(&note, &progress))
    }

    /// Goes back until its time is spent. Hours in which points are lost cost it nothing. Returns
    /// the hour that would have come next.
    fn recheck(&mut self, round: &mut Round) -> Result<Option<Span>> {
        let mut next_hour = None;
        while let Some((verifier, allowance)) = &mut self.recheck {
            let started = Uptime::now();
            if round.finds_a_loss(verifier)? {
                *allowance = RECHECK_FOR;
            } else {
                *allowance = allowance.saturating_sub(started.elapsed());
                self.recheck_budget.spend(started.elapsed(), round.began);
            }
            next_hour = verifier.next_hour();
            if next_hour.is_none() || allowance.is_zero() {
                self.recheck = None;
            }
        }
        Ok(next_hour)
    }

    /// Compares the last hour before `end`. Returns where to go on, unless that is at the present.
    fn sweep(&mut self, round: &mut Round, end: Time) -> Result<Option<Time>> {
        let (started, mut verifier) = (Uptime::now(), round.verifier(&(Time::MIN..end))?);
        let has_a_loss = round.finds_a_loss(&mut verifier)?;
        let rest = CheckBudget::rest_after(started.elapsed());
        self.sweep_rested = Some(round.began + rest.clamp(SHORTEST_REST, 24 * HOUR));
        let next_hour = if has_a_loss {
            self.recheck = Some((verifier, RECHECK_FOR));
            self.recheck(round)?
        } else {
            verifier.next_hour()
        };
        Ok(next_hour.map(|hour| hour.end))
    }

    /// Expires the levels that are due: once a day, or more often where the retention is short.
    pub fn expire(&mut self, now: &mut dyn FnMut() -> Result<Time>) -> Result<()> {
        let (Some(retention), began) = (self.config.levels_retention, now()?) else {
            return Ok(());
        };
        let step = (retention.0 / 8).clamp(Duration::from_secs(10), expiry::AT_ONCE);
        let until = levels_from(&self.config, began).floor(step);
        if self.expired != until {
            let Round { archive, mut client, now, .. } = self.begin(now)?;
            let levels =
                expire_levels(&archive, &mut client, until, began, &mut |_| now().map(drop))?;
            if levels > 0 {
                info!("expired {} from before {}", count(levels, "level"), until.local());
            }
            self.expired = until;
        }
        Ok(())
    }
}

impl Round<'_> {
    fn verifier(&mut self, span: &Span) -> Result<Verifier> {
        Verifier::new(&self.archive, &mut self.client, span, self.began)
    }

    /// Compares the next hour of every stream.
    fn finds_a_loss(&mut self, verifier: &mut Verifier) -> Result<bool> {
        let (hour, mut has_a_loss) = (verifier.next_hour(), false);
        while verifier.next_hour() == hour
            && let Some(finding) =
                verifier.verify_next(&self.archive, &mut self.client, (self.now)()?)?
        {
            report(&finding);
            has_a_loss |= finding.is_a_loss();
        }
        Ok(has_a_loss)
    }
}

fn report(finding: &Finding) {
    let (stream, from) = (&finding.stream, finding.span.start.local());
    if finding.is_a_loss() {
        warn!(
            "InfluxDB lacks {} of {stream} in the hour from {from}: sending them again",
            count(finding.missing, "point")
        );
    }
    if finding.surplus > 0 {
        warn!(
            "InfluxDB has a surplus of {} of {stream} in the hour from {from}",
            count(finding.surplus, "point")
        );
    }
}
