//! When the daemon compares what with InfluxDB, and expires levels.
//!
//! Each finished hour is compared. Older ones, and the latest after a restart of InfluxDB, each get
//! a fixed share of the time, so that checking costs little however large the archive is.

use std::time::Duration;

use anyhow::Result;
use log::{info, warn};
use serde::{Deserialize, Serialize};

use super::client::Client;
use super::expiry::{self, expire_levels};
use super::selection::levels_from;
use super::verifier::{Finding, HOUR, Verifier};
use crate::archive::{Archive, Directory};
use crate::config;
use crate::market::{Time, Uptime, count};

/// By then an hour's late messages and executions are shipped.
const SETTLES_AFTER: Duration = Duration::from_mins(5);
/// What is later may be on its way.
const SHIPPED_AFTER: Duration = Duration::from_secs(3);
/// Each second of checking is paid for by this many of rest.
const REST_FACTOR: u32 = 10_000;
/// How long it goes back after a restart without finding anything missing.
const RECHECK_FOR: Duration = Duration::from_secs(5);
/// Even a small archive has an old hour compared no more often.
const SHORTEST_REST: Duration = Duration::from_mins(10);

pub struct Checker {
    directory: Directory,
    config: config::Influx,
    /// With the time that it may still spend.
    recheck: Option<(Verifier, Duration)>,
    is_suspicious: bool,
    /// When the rest for all rechecks so far is over.
    recheck_rested: Time,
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

impl Checker {
    pub fn new(directory: &Directory, config: &config::Influx) -> Self {
        Self {
            directory: directory.clone(),
            config: config.clone(),
            recheck: None,
            is_suspicious: false,
            recheck_rested: Time::MIN,
            sweep_rested: None,
            finished: Time::MIN,
            expired: Time::MIN,
        }
    }

    /// InfluxDB has restarted, or has lost points.
    pub fn suspect(&mut self) {
        self.is_suspicious = true;
    }

    /// Nothing stays open between two jobs, to save memory.
    fn connect(&self) -> Result<(Archive, Client)> {
        let (archive, mut client) =
            (Archive::open(&self.directory)?, Client::patient(&self.config));
        archive.skip_flushes()?;
        client.ping().map(|()| (archive, client))
    }

    /// Does the comparing that is due. `now` is asked between hours, and its error ends the work.
    pub fn verify(&mut self, now: &mut dyn FnMut() -> Result<Time>) -> Result<()> {
        let (began, note) = (now()?, format!("checked {}", self.config.destination()));
        let finished = (began - SETTLES_AFTER).floor(HOUR);
        let must_sweep = *self.sweep_rested.get_or_insert(began + SHORTEST_REST) <= began;
        if !(self.is_suspicious
            || self.recheck.is_some()
            || must_sweep
            || self.finished != finished)
        {
            return Ok(());
        }
        let (archive, mut client) = self.connect()?;
        self.recheck(&archive, &mut client, now)?;
        let mut progress: Progress = archive.note(&note)?.unwrap_or_default();
        let start = progress.finished_until.unwrap_or(finished - HOUR).max(finished - 24 * HOUR);
        let mut verifier = Verifier::new(&archive, &mut client, &(start..finished), began)?;
        while let Some(finding) = verifier.verify_next(&archive, &mut client, now()?)? {
            report(&finding);
        }
        (progress.finished_until, self.finished) = (Some(finished), finished);
        if must_sweep {
            let started = Uptime::now();
            let end = progress.swept_back_to.unwrap_or(finished);
            let mut verifier = Verifier::new(&archive, &mut client, &(Time::MIN..end), began)?;
            let hour = verifier.next_hour();
            while hour.is_some() && verifier.next_hour() == hour {
                verifier.verify_next(&archive, &mut client, now()?)?.inspect(report);
            }
            progress.swept_back_to = hour.map(|hour| hour.start);
            self.sweep_rested =
                Some(began + (started.elapsed() * REST_FACTOR).clamp(SHORTEST_REST, 24 * HOUR));
        }
        archive.write(|transaction| transaction.put_note(&note, &progress))
    }

    /// Goes back from the present. Hours in which points are missing cost it nothing.
    fn recheck(
        &mut self,
        archive: &Archive,
        client: &mut Client,
        now: &mut dyn FnMut() -> Result<Time>,
    ) -> Result<()> {
        let began = now()?;
        if self.is_suspicious {
            let allowance =
                RECHECK_FOR.saturating_sub(self.recheck_rested.since(began) / REST_FACTOR);
            let verifier =
                Verifier::new(archive, client, &(Time::MIN..began - SHIPPED_AFTER), began)?;
            (self.recheck, self.is_suspicious) = (Some((verifier, allowance)), false);
        }
        while let Some((verifier, allowance)) = &mut self.recheck {
            let started = Uptime::now();
            let hour = verifier.next_hour();
            let mut has_missing = false;
            while hour.is_some() && verifier.next_hour() == hour {
                let finding = verifier.verify_next(archive, client, now()?)?.inspect(report);
                has_missing |= finding.is_some_and(|finding| finding.missing > 0);
            }
            if has_missing {
                *allowance = RECHECK_FOR;
            } else {
                *allowance = allowance.saturating_sub(started.elapsed());
                self.recheck_rested =
                    self.recheck_rested.max(began) + started.elapsed() * REST_FACTOR;
            }
            if hour.is_none() || allowance.is_zero() {
                self.recheck = None;
            }
        }
        Ok(())
    }

    /// Expires the levels that are due: once a day, or more often where the retention is short.
    pub fn expire(&mut self, now: &mut dyn FnMut() -> Result<Time>) -> Result<()> {
        let (Some(retention), began) = (self.config.levels_retention, now()?) else {
            return Ok(());
        };
        let step = (retention.0 / 8).clamp(Duration::from_secs(10), expiry::AT_ONCE);
        let until = levels_from(&self.config, began).floor(step);
        if self.expired != until {
            let (archive, mut client) = self.connect()?;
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

fn report(finding: &Finding) {
    let (stream, from) = (&finding.stream, finding.span.start.local());
    if finding.missing > 0 {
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
