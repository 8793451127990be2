//! Reads a segment's messages in order, while it is being recorded and merged.

use anyhow::Result;
use rusqlite::params;

use super::{Archive, Entry, Found, Record, Segment, unless_damaged};
use crate::bitflyer::Kind;
use crate::market::{Span, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// `Walk::entry` is the next message.
    Entry,
    /// Messages in this time cannot be read.
    Damaged(Span),
    End,
}

pub struct Walk<'a> {
    archive: &'a Archive,
    pub segment: Segment,
    record: Option<Record>,
    /// The position of the next message, once one has been read.
    position: Option<i64>,
    /// The end and the id of the last record visited. Merging keeps both.
    key: (Time, i64),
    last_read: Time,
    skipped_damage: bool,
}

impl<'a> Walk<'a> {
    /// Starts at the first message received at or after `time`.
    pub fn new(archive: &'a Archive, segment: Segment, time: Time) -> Self {
        let last_read = time.max(segment.span.start);
        Self {
            archive,
            segment,
            record: None,
            position: None,
            key: (time, 0),
            last_read,
            skipped_damage: false,
        }
    }

    /// Starts at the last snapshot received at or before `time`, or else at the beginning.
    pub fn from_snapshot(archive: &'a Archive, segment: Segment, time: Time) -> Result<Self> {
        let probe = Self::new(archive, segment, time);
        let key = (time.min(probe.segment.span.end), 0);
        let record = match probe.fetch(key)? {
            None => probe.last_record()?,
            Some((_, found)) => Some(found),
        };
        let start = match record {
            Some(Found::Record(record)) => {
                let is_basis =
                    |entry: &Entry| entry.message.kind == Kind::Snapshot && entry.received <= time;
                let within = record.entries().rfind(is_basis).map(|entry| entry.received);
                within.or(record.header.basis).unwrap_or(Time::MIN)
            }
            _ => key.0,
        };
        Ok(Self::new(archive, probe.segment, start))
    }

    /// The message that the last `Step::Entry` announced.
    pub fn entry(&self) -> Entry<'_> {
        let record = self.record.as_ref().expect("an entry was announced");
        record.entry((self.position() - record.header.position) as usize)
    }

    /// The position of `entry` in its segment.
    pub fn position(&self) -> i64 {
        self.position.expect("an entry was announced") - 1
    }

    /// The position of the next message, once that is known.
    pub fn next_position(&self) -> Option<i64> {
        self.position
    }

    pub fn advance(&mut self) -> Result<Step> {
        loop {
            if let (Some(record), Some(position)) = (&self.record, &mut self.position)
                && *position < record.next_position()
            {
                *position += 1;
                return Ok(Step::Entry);
            }
            if self.position.is_some_and(|position| position >= self.segment.messages) {
                return Ok(Step::End);
            }
            match self.fetch(self.key)? {
                Some((key, Found::Record(record))) => {
                    if let Some(lost) = self.enter(key, record) {
                        return Ok(Step::Damaged(lost));
                    }
                }
                Some((key, Found::Damaged(_))) => (self.key, self.skipped_damage) = (key, true),
                None => return Ok(self.finish()),
            }
        }
    }

    /// Returns the time that is missing before the record.
    fn enter(&mut self, key: (Time, i64), record: Record) -> Option<Span> {
        let Span { start, end } = record.header.span;
        let too_early = || record.entries().take_while(|entry| entry.received < self.key.0).count();
        let position = self.position.unwrap_or_else(|| record.header.position + too_early() as i64);
        let is_cut_off =
            position < record.header.position || (self.position.is_none() && self.skipped_damage);
        let lost = is_cut_off.then_some(self.last_read.min(start)..start);
        self.position = Some(position.max(record.header.position));
        (self.key, self.last_read, self.record) = (key, end, Some(record));
        lost
    }

    fn finish(&mut self) -> Step {
        let is_cut_off = self.position.is_some() || self.skipped_damage;
        (self.position, self.record) = (Some(i64::MAX), None);
        let end = self.segment.span.end;
        if is_cut_off { Step::Damaged(self.last_read.min(end)..end) } else { Step::End }
    }

    fn fetch(&self, after: (Time, i64)) -> Result<Option<((Time, i64), Found)>> {
        self.fetch_where("end >= ?4 AND (end > ?4 OR id > ?5) ORDER BY end, id", after)
    }

    fn last_record(&self) -> Result<Option<Found>> {
        let last = self.fetch_where(
            "end <= ?4 AND id < ?5 ORDER BY end DESC, id DESC",
            (Time::MAX, i64::MAX),
        )?;
        Ok(last.map(|(_, found)| found))
    }

    /// Takes the key from the index alone, so that a damaged table page can be stepped over.
    fn fetch_where(
        &self,
        condition: &str,
        key: (Time, i64),
    ) -> Result<Option<((Time, i64), Found)>> {
        let query = format!(
            "SELECT end, id FROM records WHERE dataset = ?1 AND product = ?2 AND segment = ?3
             AND {condition} LIMIT 1"
        );
        let stream = &self.segment.stream;
        let values = params![stream.dataset, stream.product, self.segment.id, key.0, key.1];
        // Both reads must see one state, or a merge between them would look like damage.
        let _snapshot = self
            .archive
            .sql
            .is_autocommit()
            .then(|| self.archive.sql.unchecked_transaction())
            .transpose()?;
        let Some(next) =
            unless_damaged(self.archive.first(&query, values, |row| <(Time, i64)>::try_from(row)))?
        else {
            return Ok((key.0 < Time::MAX).then_some(((Time::MAX, i64::MAX), Found::Damaged(None))));
        };
        let Some(next) = next.filter(|&next| next != key) else { return Ok(None) };
        Ok(Some((
            next,
            match self.archive.record(next.1)? {
                Some(Found::Record(record)) if record.header.segment == self.segment.id => {
                    Found::Record(record)
                }
                _ => Found::Damaged(None),
            },
        )))
    }
}
