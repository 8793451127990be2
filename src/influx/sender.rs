//! Gets a batch stored, as far as InfluxDB takes it. A batch that is refused is halved until the
//! trouble is pinned on one measurement, or on its oldest points, so that the rest goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, ensure};
use log::{info, warn};

use super::batch::{Batch, Lane, Part};
use super::client::Client;
use super::database::Database;
use super::executions::without_doubles;
use super::line::{self, measurement_of, time_of};
use super::prices::Prices;
use super::reply::Meaning;
use crate::config;
use crate::market::{Span, Stream, Time};

/// No version has a shorter one.
const SHORTEST_RETENTION: Duration = Duration::from_hours(1);
/// A measurement that refuses prices may have been dropped since.
const ASK_FOR_PRICES_AFTER: Duration = Duration::from_secs(30);
const TYPE_REMEDY: &str =
    "name a new `database`, or drop that measurement if the archive has all of its history";

pub struct Sender {
    pub client: Client,
    pub database: Database,
    pub points_sent: u64,
    prices: Prices,
    prices_asked: Time,
    body_limit: usize,
    /// InfluxDB has said that a point of this time is too old.
    too_old: Time,
    /// The measurements that refuse points, and why. Each is sent by itself.
    troubled: BTreeMap<Vec<u8>, String>,
    refusals: Vec<Refusal>,
}

pub struct Refusal {
    pub stream: Stream,
    pub span: Span,
    pub cause: String,
}

impl Sender {
    pub fn new(config: &config::Influx) -> Self {
        Self {
            client: Client::new(config),
            database: Database::default(),
            points_sent: 0,
            prices: Prices::default(),
            prices_asked: Time::MIN,
            body_limit: usize::MAX,
            too_old: Time::MIN,
            troubled: BTreeMap::new(),
            refusals: Vec::new(),
        }
    }

    /// Forgets what it has learnt about the database, which may be another by now.
    pub fn start_afresh(&mut self) -> Result<()> {
        (self.prices, self.too_old) = (Prices::default(), Time::MIN);
        self.database = Database::ask(&mut self.client)?;
        Ok(())
    }

    /// InfluxDB would drop points before this time.
    pub fn oldest(&self, now: Time) -> Time {
        match self.too_old {
            Time::MIN => self.database.oldest(now),
            too_old => self.database.oldest(now).max(too_old.just_after()),
        }
    }

    /// After an error the whole batch must be sent again.
    pub fn send(&mut self, batch: &Batch, now: Time) -> Result<Vec<Refusal>> {
        self.refusals.clear();
        if !self.troubled.is_empty() && self.prices_asked.distance(now) >= ASK_FOR_PRICES_AFTER {
            (self.prices, self.prices_asked) = (Prices::default(), now);
        }
        self.prices.learn(&mut self.client, batch)?;
        let single = without_doubles(&mut self.client, batch)?;
        let batch = single.as_ref().unwrap_or(batch);
        if self.troubled.is_empty() {
            self.deliver(batch, now)?;
        } else {
            let troubled = self.troubled.clone();
            self.deliver(
                &batch.filtered(|_, line| !troubled.contains_key(measurement_of(line))),
                now,
            )?;
            for measurement in troubled.keys() {
                self.deliver(&batch.filtered(|_, line| measurement_of(line) == measurement), now)?;
            }
        }
        Ok(std::mem::take(&mut self.refusals))
    }

    fn deliver(&mut self, batch: &Batch, now: Time) -> Result<()> {
        let oldest = self.oldest(now);
        let may_be_too_old = |part: &Part| oldest > Time::MIN && part.lane != Lane::Own;
        let recent = batch.parts().iter().any(may_be_too_old);
        let recent = recent.then(|| batch.filtered(|_, line| time_of(line) >= oldest));
        let batch = recent.as_ref().unwrap_or(batch);
        let (meaning, answer) = self.write_retyped(batch)?;
        if meaning == Meaning::Stored {
            return Ok(());
        }
        if meaning == Meaning::TooOld && self.deliver_by_age(batch, now)? {
            return Ok(());
        }
        let measurements = BTreeSet::from_iter(line::split(&batch.lines).map(measurement_of));
        let middle = *measurements.iter().nth(measurements.len() / 2).expect("lines were refused");
        if measurements.len() > 1 {
            self.deliver(&batch.filtered(|_, line| measurement_of(line) < middle), now)?;
            return self.deliver(&batch.filtered(|_, line| measurement_of(line) >= middle), now);
        }
        self.deliver_one_measurement(batch, middle, (meaning, answer))
    }

    /// Returns false if age cannot be the real cause.
    fn deliver_by_age(&mut self, batch: &Batch, now: Time) -> Result<bool> {
        let mut times = Vec::from_iter(line::split(&batch.lines).map(time_of));
        times.sort_unstable();
        self.database = Database::ask(&mut self.client)?;
        // A point can have aged on its way.
        let too_old_before = match self.database.stated {
            Some(_) => self.database.oldest(now + Duration::from_mins(1)),
            None => now - SHORTEST_RETENTION,
        };
        if times[0] >= too_old_before {
            return Ok(false);
        }
        self.too_old = self.too_old.max(times[0]);
        let middle = times[times.len() / 2];
        self.deliver(&batch.filtered(|_, line| time_of(line) >= middle), now)?;
        self.deliver(&batch.filtered(|_, line| time_of(line) < middle), now)?;
        Ok(true)
    }

    fn deliver_one_measurement(
        &mut self,
        batch: &Batch,
        measurement: &[u8],
        (mut meaning, mut answer): (Meaning, String),
    ) -> Result<()> {
        if let Meaning::PricesAre(price) = meaning
            && self.prices.correct(measurement, price)
        {
            (meaning, answer) = self.write_retyped(batch)?;
            // Each of its shards has now taken one of the two writes.
            let has_both_types = matches!(meaning, Meaning::PricesAre(other) if other != price);
            if meaning == Meaning::Stored || has_both_types {
                return Ok(());
            }
        }
        let remedy =
            if answer.contains(" type") { TYPE_REMEDY } else { "correct that in InfluxDB" };
        // The count differs each time.
        let answer = answer.split(" dropped=").next().unwrap_or_default();
        self.refuse(batch, &format!("refuses points ({answer}): {remedy}"));
        Ok(())
    }

    fn write_retyped(&mut self, batch: &Batch) -> Result<(Meaning, String)> {
        let retyped = self.prices.retype(batch);
        let outcome =
            self.write(&retyped.as_ref().map_or(batch, |retyped| &retyped.batch).lines)?;
        if outcome.0 != Meaning::Stored {
            return Ok(outcome);
        }
        match retyped.filter(|retyped| !retyped.unfit.lines.is_empty()) {
            Some(retyped) => self.refuse(
                &retyped.unfit,
                &format!(
                    "takes integer prices, and some have a fraction: with `price = \"float\"`, {TYPE_REMEDY}"
                ),
            ),
            None => self.note_relief(batch),
        }
        Ok(outcome)
    }

    /// Stops at the first answer that is not `Stored`.
    fn write(&mut self, mut lines: &[u8]) -> Result<(Meaning, String)> {
        while let Some(first_line) = line::split(lines).next().map(<[u8]>::len) {
            let allowed = &lines[..lines.len().min(self.body_limit)];
            let length = memchr::memrchr(b'\n', allowed).map_or(first_line, |end| end + 1);
            match self.client.write(&lines[..length])? {
                (Meaning::Stored, _) => {
                    self.points_sent += memchr::memchr_iter(b'\n', &lines[..length]).count() as u64;
                    lines = &lines[length..];
                }
                (Meaning::TooLarge, _) => {
                    ensure!(length > first_line, "InfluxDB finds even one line too large");
                    self.body_limit = length / 2;
                }
                outcome => return Ok(outcome),
            }
        }
        Ok((Meaning::Stored, String::new()))
    }

    /// Each part must be of one measurement.
    fn refuse(&mut self, batch: &Batch, complaint: &str) {
        for (part, mut lines) in batch.lines_by_part() {
            let measurement = measurement_of(lines.next().expect("a part has lines"));
            let cause = self.troubled.entry(measurement.into()).or_insert_with(|| {
                let cause = format!("`{}` {complaint}", measurement.escape_ascii());
                warn!("{cause}. Its points stay in the archive, and the others go on");
                cause
            });
            if let Some(stream) = part.stream.clone() {
                self.refusals.push(Refusal {
                    stream,
                    span: part.span.clone(),
                    cause: cause.clone(),
                });
            }
        }
    }

    fn note_relief(&mut self, batch: &Batch) {
        let measurement = measurement_of(&batch.lines);
        if self.troubled.remove(measurement).is_some() {
            info!("`{}` has taken points again", measurement.escape_ascii());
        }
    }
}
