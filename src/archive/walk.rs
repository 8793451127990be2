//! Reads a segment's messages in order, while it is being recorded, merged and pruned.

use anyhow::Result;
use rusqlite::params;

use super::connection::Archive;
use super::coverage::State;
use super::record::{Entry, Record};
use super::segment::Segment;
use super::store::Found;
use crate::market::{Kind, Reason, Span, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Next {
    /// `Walk::entry` is the next message.
    Entry,
    Absent(Absence),
    End,
}

/// Messages that the segment had, and that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Absence {
    /// From the last message that was read to the next.
    pub span: Span,
    /// `Damaged` or `Pruned`. `None` if another recording has taken their place.
    pub reason: Option<Reason>,
    /// The damaged records, as far as the index names them.
    pub records: Vec<i64>,
}

/// A record's last instant and its id. Merging keeps both.
type Key = (Time, i64);

pub struct Walk {
    pub segment: Segment,
    record: Option<Record>,
    /// The position of the next message, once one has been read.
    position: Option<i64>,
    /// Of the last record visited, and of the last that was read.
    key: Key,
    read_key: Option<Key>,
    /// What was stepped over since then.
    damaged: Vec<i64>,
    is_index_damaged: bool,
    has_replaced: bool,
}

impl Walk {
    /// Starts at the first message received at or after `time`.
    pub fn new(segment: Segment, time: Time) -> Self {
        Self {
            segment,
            record: None,
            position: None,
            key: (time, 0),
            read_key: None,
            damaged: Vec::new(),
            is_index_damaged: false,
            has_replaced: false,
        }
    }

    /// Starts at the last snapshot or ticker received at or before `time`, or else at the beginning.
    pub fn from_state(archive: &Archive, segment: Segment, time: Time) -> Result<Self> {
        let mut walk = Self::new(segment, time);
        let key = (time.min(walk.segment.span.end.just_before()), 0);
        let found = match walk.fetch(archive, |walk| walk.key_after(archive, key))? {
            None => walk.fetch(archive, |walk| walk.key_before(archive, (Time::MAX, i64::MAX)))?,
            found => found,
        };
        let Some((key, Found::Record(record))) = found else {
            return Ok(Self::new(walk.segment, key.0));
        };
        if let Some(index) = record.last_state(time) {
            walk.position = Some(record.header.position + index as i64);
            (walk.key, walk.read_key, walk.record) = (key, Some(key), Some(record));
            return Ok(walk);
        }
        let start = match record.entry(0).message.kind {
            Kind::Snapshot | Kind::Diff => record.header.basis.unwrap_or(Time::MIN),
            Kind::Ticker => {
                walk.key_before(archive, key)?.flatten().map_or(Time::MIN, |(last, _)| last)
            }
            _ => time,
        };
        Ok(Self::new(walk.segment, start))
    }

    /// Whether the record of `entry` goes on until `time`.
    pub fn record_reaches(&self, time: Time) -> bool {
        self.record.as_ref().is_some_and(|record| time < record.header.span.end)
    }

    /// Moves `entry` on to its record's last snapshot or ticker at or before `time`, if one is to come.
    pub fn skip_to_state(&mut self, time: Time) {
        if let Some(record) = &self.record
            && let Some(index) = record.last_state(time)
        {
            self.position = self.position.max(Some(record.header.position + index as i64 + 1));
        }
    }

    /// The message that the last `Next::Entry` announced.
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

    /// After an error it can be called again.
    pub fn advance(&mut self, archive: &Archive) -> Result<Next> {
        loop {
            if self.position.is_some_and(|position| position >= self.segment.messages) {
                return Ok(Next::End);
            }
            if let (Some(record), Some(position)) = (&self.record, &mut self.position)
                && *position < record.next_position()
            {
                *position += 1;
                return Ok(Next::Entry);
            }
            match self.fetch(archive, |walk| walk.key_after(archive, walk.key))? {
                Some((key, Found::Record(record))) => {
                    if let Some(absence) = self.enter(archive, key, record)? {
                        return Ok(Next::Absent(absence));
                    }
                }
                Some((key, found)) => {
                    if self.read_key.is_none() && !self.has_stepped_over() {
                        self.read_key = self.key_before(archive, key)?.flatten();
                    }
                    match found {
                        Found::Replaced => self.has_replaced = true,
                        _ => self.damaged.push(key.1),
                    }
                    self.key = key;
                }
                None => return self.finish(archive),
            }
        }
    }

    fn has_stepped_over(&self) -> bool {
        !self.damaged.is_empty() || self.has_replaced || self.is_index_damaged
    }

    /// Returns what is absent before the record.
    fn enter(&mut self, archive: &Archive, key: Key, record: Record) -> Result<Option<Absence>> {
        let header = &record.header;
        let is_cut_off = match self.position {
            Some(position) => position < header.position,
            None if self.has_stepped_over() => true,
            None => header.position > 0 && self.is_pruned_before(archive, header.span.start)?,
        };
        let absence = is_cut_off.then(|| self.absence(archive, header.span.start)).transpose()?;
        let too_early = || record.entries().take_while(|entry| entry.received < self.key.0).count();
        let position = self.position.unwrap_or_else(|| header.position + too_early() as i64);
        self.position = Some(position.max(header.position));
        (self.key, self.read_key, self.record) = (key, Some(key), Some(record));
        (self.damaged, self.has_replaced) = (Vec::new(), false);
        Ok(absence)
    }

    fn finish(&mut self, archive: &Archive) -> Result<Next> {
        let last = self.segment.span.end.just_before();
        let is_cut_off = self.position.is_some()
            || self.has_stepped_over()
            || self.is_pruned_before(archive, last.just_after())?;
        let absence = is_cut_off.then(|| self.absence(archive, last)).transpose()?;
        (self.position, self.record) = (Some(i64::MAX), None);
        Ok(absence.map_or(Next::End, Next::Absent))
    }

    /// Where the time that has not been read begins.
    fn unread_from(&self) -> Time {
        let start = self.segment.span.start;
        let first = if self.has_stepped_over() { start } else { self.key.0.max(start) };
        self.read_key.map_or(first, |(last, _)| last)
    }

    fn is_pruned_before(&self, archive: &Archive, time: Time) -> Result<bool> {
        let unread = self.unread_from()..time;
        Ok(!unread.is_empty()
            && archive
                .times_in_state(&self.segment.stream, &unread, State::Pruned)?
                .overlaps(&unread))
    }

    /// `last` is the latest time that an absent message can have.
    fn absence(&self, archive: &Archive, last: Time) -> Result<Absence> {
        let reason = match self.has_stepped_over() {
            true if self.damaged.is_empty() && !self.is_index_damaged => None,
            false if self.is_pruned_before(archive, last.just_after())? => Some(Reason::Pruned),
            _ => Some(Reason::Damaged),
        };
        Ok(Absence {
            span: self.unread_from().min(last)..last.just_after(),
            reason,
            records: self.damaged.clone(),
        })
    }

    /// Takes the key from the index alone, so that a damaged table page can be stepped over.
    fn fetch(
        &mut self,
        archive: &Archive,
        find_key: impl Fn(&Self) -> Result<Option<Option<Key>>>,
    ) -> Result<Option<(Key, Found)>> {
        let mut vanished = None;
        loop {
            let found = find_key(self)?;
            self.is_index_damaged |= found.is_none();
            let Some(key) = found.flatten() else { return Ok(None) };
            match archive.record(key.1)? {
                Some(Found::Record(record)) if record.header.segment != Some(self.segment.id) => {}
                Some(found) => return Ok(Some((key, found))),
                // It has just been merged into a later one, or pruned.
                None if vanished.replace(key) != Some(key) => continue,
                None => {}
            }
            return Ok(Some((key, Found::Damaged(None))));
        }
    }

    fn key_after(&self, archive: &Archive, key: Key) -> Result<Option<Option<Key>>> {
        let next =
            self.key_where(archive, "end >= ?4 AND (end > ?4 OR id > ?5) ORDER BY end, id", key)?;
        // A damaged index must not lead in a circle.
        Ok(next.filter(|next| next.is_none_or(|next| next > key)))
    }

    fn key_before(&self, archive: &Archive, key: Key) -> Result<Option<Option<Key>>> {
        self.key_where(
            archive,
            "end <= ?4 AND (end < ?4 OR id < ?5) ORDER BY end DESC, id DESC",
            key,
        )
    }

    /// `None` if the index is damaged.
    fn key_where(
        &self,
        archive: &Archive,
        condition: &str,
        key: Key,
    ) -> Result<Option<Option<Key>>> {
        let query = format!(
            "SELECT end, id FROM records WHERE dataset = ?1 AND product = ?2 AND segment = ?3
             AND {condition} LIMIT 1"
        );
        let (dataset, product) = self.segment.stream.names();
        let values = params![dataset, product, self.segment.id.0, key.0, key.1];
        archive.unless_damaged(|archive| archive.first(&query, values, |row| row.try_into()))
    }
}
