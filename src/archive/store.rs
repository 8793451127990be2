//! Putting records in, and finding them by id.

use std::collections::BTreeSet;

use anyhow::Result;
use rusqlite::params;

use super::columns::{first_and_last, span_at, stream_at};
use super::connection::{Archive, Transaction};
use super::fault::Damage;
use super::record::{Effort, Header, Record};
use super::schema::Format;
use super::segment::SegmentId;
use crate::market::{Stream, Time};

/// In the table's own order, which `read_header` relies on when a damaged file's pages are searched.
pub(super) const COLUMNS: &str = "id, dataset, product, segment, position, start, end, basis, body";

/// What is stored under a record id.
pub enum Found {
    Record(Record),
    /// Its header, if that much can be read.
    Damaged(Option<Header>),
    /// It was damaged, and another recording has filled its time. It stays, and is never read again.
    Replaced,
}

pub(super) fn read_header(row: &rusqlite::Row) -> rusqlite::Result<Header> {
    Ok(Header {
        stream: stream_at(row, 1)?,
        segment: Some(SegmentId(row.get(3)?)).filter(|id| id.0 != 0),
        position: row.get(4)?,
        span: span_at(row, 5)?,
        basis: row.get(7)?,
    })
}

impl Archive {
    pub(super) fn encode(&self, record: &Record, effort: Effort) -> Result<Vec<u8>> {
        self.codec.borrow_mut().encode(record, effort)
    }

    /// Fails with `Damage` on a row that is not a whole record.
    pub(super) fn decode(&self, row: &rusqlite::Row) -> Result<Record> {
        let body = row.get_ref(8)?.as_blob().unwrap_or_default();
        self.codec.borrow_mut().decode(&read_header(row)?, body)
    }

    pub fn last_record_id(&self) -> Result<i64> {
        let query = "SELECT seq FROM sqlite_sequence WHERE name = 'records'";
        Ok(self.value(query, [])?.unwrap_or(0))
    }

    /// The record with the lowest id above `id`. A damaged page is crossed one id at a time.
    pub fn record_after(&self, id: i64) -> Result<Option<(i64, Found)>> {
        let next_id = |archive: &Self| {
            let query = "SELECT id FROM records WHERE id > ? ORDER BY id LIMIT 1";
            match archive.value::<i64>(query, [id])? {
                // A damaged key could otherwise move a cursor past records yet to come.
                Some(next)
                    if next <= id || (next > id + 1 && next > archive.last_record_id()?) =>
                {
                    Err(Damage("a record's id is damaged".into()).into())
                }
                next => Ok(next),
            }
        };
        let mut vanished = None;
        loop {
            match self.unless_damaged(next_id)? {
                Some(None) => return Ok(None),
                Some(Some(next)) if vanished == Some(next) => {
                    return Ok(Some((next, Found::Damaged(None))));
                }
                Some(Some(next)) => match self.record(next)? {
                    Some(found) => return Ok(Some((next, found))),
                    // It has just been merged into a later one.
                    None => vanished = Some(next),
                },
                None => {
                    return Ok(
                        (id < self.last_record_id()?).then_some((id + 1, Found::Damaged(None)))
                    );
                }
            }
        }
    }

    /// The id and the last instant of that record, without reading it. `None` also if they are damaged.
    pub fn end_after(&self, id: i64) -> Result<Option<(i64, Time)>> {
        let query = "SELECT id, end FROM records WHERE id > ?1 ORDER BY id LIMIT 1";
        let read = |archive: &Self| archive.first(query, [id], |row| row.try_into());
        Ok(self.unless_damaged(read)?.flatten().filter(|&(next, _)| next > id))
    }

    /// The latest instant before `time` at which a stream has a segment, or the end of a reply.
    pub fn last_instant_before(&self, stream: &Stream, time: Time) -> Result<Option<Time>> {
        let ((dataset, product), last) = (stream.names(), time.just_before());
        let queries = [
            "SELECT min(max(end), ?3) FROM segments WHERE dataset = ?1 AND product = ?2 AND start <= ?3",
            "SELECT max(end) FROM records WHERE dataset = ?1 AND product = ?2 AND segment = 0 AND end <= ?3",
        ];
        let [segment, reply] =
            queries.map(|query| self.value(query, params![dataset, product, last]));
        Ok(segment?.max(reply?))
    }

    /// `None` if it has been merged or pruned since its id was read.
    pub fn record(&self, id: i64) -> Result<Option<Found>> {
        let is_replaced = "SELECT 1 FROM replaced WHERE record = ?";
        if self.format > Format::FIRST
            && self
                .unless_damaged(|archive| archive.value::<bool>(is_replaced, [id]))?
                .flatten()
                .is_some()
        {
            return Ok(Some(Found::Replaced));
        }
        let query = format!("SELECT {COLUMNS} FROM records WHERE id = ?");
        let read = |archive: &Self| {
            archive.first(&query, [id], |row| Ok(archive.decode(row)))?.transpose()
        };
        if let Some(record) = self.unless_damaged(read)? {
            return Ok(record.map(Found::Record));
        }
        let header = self.unless_damaged(|archive| archive.first(&query, [id], read_header))?;
        Ok(Some(Found::Damaged(header.flatten())))
    }

    /// Every stream that has records or coverage.
    pub fn streams(&self) -> Result<BTreeSet<Stream>> {
        let mut streams = BTreeSet::new();
        for table in ["records", "coverage"] {
            // Stepping from key to key costs the same however large the table is.
            let select = format!("SELECT dataset, product FROM {table} WHERE");
            let order = "ORDER BY dataset, product LIMIT 1";
            let next_product = format!("{select} dataset = ? AND product > ? {order}");
            let next_dataset = format!("{select} dataset > ? {order}");
            let read = |row: &rusqlite::Row| stream_at(row, 0);
            let mut next = self.first(&next_dataset, [""], read)?;
            while let Some(stream) = next {
                next = match self.first(&next_product, stream.names(), read)? {
                    None => self.first(&next_dataset, [stream.dataset.name()], read)?,
                    same_dataset => same_dataset,
                };
                // A name with a point in it keeps another kind of range.
                if !stream.dataset.name().contains('.') {
                    streams.insert(stream);
                }
            }
        }
        Ok(streams)
    }
}

impl Transaction<'_> {
    /// Stores a record under a new id, or under `id`.
    pub(super) fn insert(&self, id: Option<i64>, header: &Header, body: &[u8]) -> Result<()> {
        let Header { stream, segment, position, span, basis } = header;
        // A record that keeps an id holds nothing new.
        if id.is_none() {
            self.forget_trade_sums(stream, span)?;
        }
        let ((dataset, product), [start, end]) = (stream.names(), first_and_last(span));
        let segment = segment.map_or(0, |id| id.0);
        let insert = format!("INSERT INTO records ({COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)");
        self.execute(
            &insert,
            params![id, dataset, product, segment, position, start, end, basis, body],
        )?;
        Ok(())
    }
}
