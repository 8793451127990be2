//! Putting records in, and finding them by id.

use std::collections::BTreeSet;

use anyhow::Result;
use rusqlite::params;

use super::record::Effort;
use super::{Archive, Entry, Header, Record, Stream, unless_damaged};
use crate::bitflyer::{Kind, Message};
use crate::market::{Span, Time};

/// What is stored under a record id.
pub enum Found {
    Record(Record),
    /// Its header, if that much can be read.
    Damaged(Option<Header>),
}

impl Archive {
    /// Stores a record under a new id, or under `id`.
    pub(super) fn insert(&self, id: Option<i64>, header: &Header, body: &[u8]) -> Result<()> {
        let Header { stream, segment, position, span, basis } = header;
        self.execute(
            "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                id,
                stream.dataset,
                stream.product,
                segment,
                position,
                span.start,
                span.end,
                basis,
                body
            ],
        )?;
        Ok(())
    }

    pub(super) fn encode(&self, record: &Record, effort: Effort) -> Result<Vec<u8>> {
        self.codec.borrow_mut().encode(record, effort)
    }

    /// Stores a REST reply whose rows are about the times in `about`.
    pub fn add_reply(
        &self,
        stream: &Stream,
        about: Span,
        received: Time,
        json: &[u8],
    ) -> Result<()> {
        let header =
            Header { stream: stream.clone(), segment: 0, position: 0, span: about, basis: None };
        let mut record = Record::new(header);
        record.push(&Entry {
            received,
            stamp: Some(received),
            message: Message::text(Kind::Reply, json),
        });
        self.insert(None, &record.header, &self.encode(&record, Effort::Lasting)?)
    }

    pub fn last_record_id(&self) -> Result<i64> {
        let query = "SELECT seq FROM sqlite_sequence WHERE name = 'records'";
        Ok(self.value(query, [])?.unwrap_or(0))
    }

    /// The record with the lowest id above `id`. A damaged page is crossed one id at a time.
    pub fn record_after(&self, id: i64) -> Result<Option<(i64, Found)>> {
        let query = "SELECT * FROM records WHERE id > ? ORDER BY id LIMIT 1";
        match unless_damaged(self.first(query, [id], |row| Ok((row.get(0)?, self.found(row)))))? {
            Some(None) => Ok(None),
            // A damaged key could otherwise move a cursor past records yet to come.
            Some(Some((next, found)))
                if next > id && (next == id + 1 || next <= self.last_record_id()?) =>
            {
                Ok(Some((next, found?)))
            }
            _ => Ok((id < self.last_record_id()?).then_some((id + 1, Found::Damaged(None)))),
        }
    }

    /// `None` if it has been merged or pruned since its id was read.
    pub fn record(&self, id: i64) -> Result<Option<Found>> {
        let found =
            self.first("SELECT * FROM records WHERE id = ?", [id], |row| Ok(self.found(row)));
        unless_damaged(found)?.unwrap_or(Some(Ok(Found::Damaged(None)))).transpose()
    }

    pub(super) fn found(&self, row: &rusqlite::Row) -> Result<Found> {
        let header = || -> Result<Header> {
            Ok(Header {
                stream: Stream { dataset: row.get(1)?, product: row.get(2)? },
                segment: row.get(3)?,
                position: row.get(4)?,
                span: row.get(5)?..row.get(6)?,
                basis: row.get(7)?,
            })
        };
        let Some(header) = unless_damaged(header())? else {
            return Ok(Found::Damaged(None));
        };
        let body = row.get_ref(8)?.as_blob().unwrap_or_default();
        let record = unless_damaged(self.codec.borrow_mut().decode(&header, body))?;
        Ok(record.map_or(Found::Damaged(Some(header)), Found::Record))
    }

    /// The ids and time spans of a stream's REST replies that reach into `span`, earliest first.
    pub fn replies(&self, stream: &Stream, span: &Span) -> Result<Vec<(i64, Span)>> {
        self.all(
            "SELECT id, start, end FROM records
             WHERE dataset = ? AND product = ? AND segment = 0 AND end >= ? AND start < ?
             ORDER BY start, id",
            params![stream.dataset, stream.product, span.start, span.end],
            |row| Ok((row.get(0)?, row.get(1)?..row.get(2)?)),
        )
    }

    /// Every stream that has segments or coverage.
    pub fn streams(&self) -> Result<BTreeSet<Stream>> {
        let mut streams = BTreeSet::new();
        for table in ["records", "coverage"] {
            // Stepping from key to key costs the same however large the table is.
            let select = format!("SELECT dataset, product FROM {table} WHERE");
            let order = "ORDER BY dataset, product LIMIT 1";
            let next_product = format!("{select} dataset = ? AND product > ? {order}");
            let next_dataset = format!("{select} dataset > ? {order}");
            let read =
                |row: &rusqlite::Row| Ok(Stream { dataset: row.get(0)?, product: row.get(1)? });
            let mut next = self.first(&next_dataset, [""], read)?;
            while let Some(stream) = next {
                next = match self.first(&next_product, [&stream.dataset, &stream.product], read)? {
                    None => self.first(&next_dataset, [&stream.dataset], read)?,
                    same_dataset => same_dataset,
                };
                streams.insert(stream);
            }
        }
        streams.retain(|stream| stream.dataset != super::executions::ID_COVERAGE);
        Ok(streams)
    }
}
