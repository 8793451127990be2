//! Which of a message's points the database should have. Shipping and checking both go by this.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use rangemap::{RangeMap, RangeSet};

use super::batch::{Batch, Lane};
use super::points;
use crate::archive::{Archive, EarlierLevels, Entry, OldLevels};
use crate::config;
use crate::market::{Dataset, EXECUTION_LATENCY, Execution, Kind, Span, Stream, Time, widen};
use crate::replay::Follower;

/// Imported history is looked up for this much time at once.
const HISTORY_WINDOW: Duration = Duration::from_hours(1);

/// It reads the ledger once, and so is made anew for each batch.
pub struct Selection<'a> {
    pub archive: &'a Archive,
    pub destination: &'a str,
    /// The database would drop anything older.
    pub oldest: Time,
    /// Older levels have expired, unless they were brought back.
    pub levels_from: Time,
    now: Time,
    foreign: HashMap<Stream, RangeSet<Time>>,
    delivered: HashMap<Stream, RangeSet<Time>>,
    kept: HashMap<Stream, RangeSet<Time>>,
    history: HashMap<Stream, (Span, RangeMap<Time, Option<EarlierLevels>>)>,
}

pub fn levels_from(config: &config::Influx, now: Time) -> Time {
    config.levels_retention.map_or(Time::MIN, |retention| now - retention.0)
}

/// The times whose levels were brought back, and may still stay.
pub fn kept_levels(
    archive: &Archive,
    destination: &str,
    stream: &Stream,
    now: Time,
) -> Result<RangeSet<Time>> {
    let marks = archive.marks::<OldLevels>(destination, stream)?.into_iter();
    let kept =
        marks.filter(|(_, mark)| matches!(mark, OldLevels::KeptUntil(until) if now < *until));
    Ok(kept.map(|(span, _)| span).collect())
}

fn cached<'a>(
    cache: &'a mut HashMap<Stream, RangeSet<Time>>,
    stream: &Stream,
    read: impl FnOnce() -> Result<RangeSet<Time>>,
) -> Result<&'a RangeSet<Time>> {
    if !cache.contains_key(stream) {
        cache.insert(stream.clone(), read()?);
    }
    Ok(&cache[stream])
}

impl<'a> Selection<'a> {
    /// Of everything, however old.
    pub fn new(archive: &'a Archive, destination: &'a str, now: Time) -> Self {
        Self {
            archive,
            destination,
            oldest: Time::MIN,
            levels_from: Time::MIN,
            now,
            foreign: HashMap::new(),
            delivered: HashMap::new(),
            kept: HashMap::new(),
            history: HashMap::new(),
        }
    }

    pub fn limited(self, oldest: Time, config: &config::Influx) -> Self {
        Self { oldest, levels_from: levels_from(config, self.now), ..self }
    }

    /// The ledger has changed.
    pub fn forget(&mut self) {
        self.foreign.clear();
        self.delivered.clear();
        self.kept.clear();
        self.forget_history();
    }

    /// An import notes its history before it adds the records, so this must follow reading one.
    pub fn forget_history(&mut self) {
        self.history.clear();
    }

    /// Adds an entry's points. `time` is the entry's, as the ledger counts it.
    pub fn write(
        &mut self,
        stream: &Stream,
        (time, mut entry): (Time, Entry),
        lane: Lane,
        follower: &mut Follower,
        batch: &mut Batch,
    ) -> Result<()> {
        let lane = match entry.message.kind {
            Kind::Executions | Kind::Reply if self.was_delivered(stream, &entry)? => Lane::Restored,
            Kind::Reply => Lane::Old,
            _ => lane,
        };
        let earlier_levels = self.earlier_levels(stream, time)?;
        if stream.dataset.is_spliced()
            && entry.stamp.is_some()
            && (earlier_levels.is_none() || self.may_have_a_copy(stream, &entry)?)
        {
            batch.hold_back(stream, time.instant());
            entry.stamp = None;
        }
        let (archive, destination, now) = (self.archive, self.destination, self.now);
        let kept = || kept_levels(archive, destination, stream, now);
        let has_levels = earlier_levels == Some(EarlierLevels::Absent)
            && (time >= self.levels_from || cached(&mut self.kept, stream, kept)?.contains(&time));
        points::write(stream, &entry, has_levels, follower, &mut batch.lines)?;
        batch.note(Some(stream), time.instant(), lane);
        Ok(())
    }

    /// `None` in imported history about which the database has yet to be asked.
    fn earlier_levels(&mut self, stream: &Stream, time: Time) -> Result<Option<EarlierLevels>> {
        if stream.dataset != Dataset::Board {
            return Ok(Some(EarlierLevels::Absent));
        }
        let at = |known: &RangeMap<_, _>| *known.get(&time).unwrap_or(&Some(EarlierLevels::Absent));
        if let Some((_, known)) = self.history.get(stream).filter(|(span, _)| span.contains(&time))
        {
            return Ok(at(known));
        }
        let window = time..time + HISTORY_WINDOW;
        let known = self.archive.earlier_levels(self.destination, stream, &window)?;
        let found = at(&known);
        self.history.insert(stream.clone(), (window, known));
        Ok(found)
    }

    /// Another recorder's copy has another time, so each level would be there twice.
    fn may_have_a_copy(&mut self, stream: &Stream, entry: &Entry) -> Result<bool> {
        let foreign = || self.archive.foreign_times(self.destination, stream);
        Ok(cached(&mut self.foreign, stream, foreign)?.contains(&entry.received)
            || self.was_delivered(stream, entry)?)
    }

    fn was_delivered(&mut self, stream: &Stream, entry: &Entry) -> Result<bool> {
        if !entry.is_restored {
            return Ok(false);
        }
        let read = || self.archive.delivered(stream, Some(self.destination));
        let delivered = cached(&mut self.delivered, stream, read)?;
        if stream.dataset != Dataset::Executions {
            return Ok(delivered.contains(&entry.received));
        }
        // A reply can come at any time after its executions.
        let executions = Execution::parse_all(&entry.message.body)?;
        let near = |row: &Execution| widen(&row.exec_date.instant(), EXECUTION_LATENCY);
        Ok(executions.iter().any(|row| delivered.overlaps(&near(row))))
    }
}
