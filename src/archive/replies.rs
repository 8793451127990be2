//! REST replies. Each is a record of its own, outside any segment.

use anyhow::Result;
use rusqlite::params;

use super::columns::{first_and_last, span_at};
use super::connection::{Archive, Transaction};
use super::record::{Effort, Entry, Header, Record};
use super::store::Found;
use crate::market::{Dataset, Gap, Kind, Message, Reason, Span, Stream, Time};

#[derive(Clone, Debug)]
pub struct StoredReply {
    pub record: i64,
    /// The times that its rows are about.
    pub about: Span,
    pub stored_bytes: i64,
}

impl Entry<'_> {
    pub fn reply(received: Time, json: &[u8]) -> Entry<'_> {
        Entry::new(received, Some(received), Message::plain(Kind::Reply, json))
    }
}

impl Archive {
    /// A stream's replies that reach into `span`, earliest first.
    pub fn replies(&self, stream: &Stream, span: &Span) -> Result<Vec<StoredReply>> {
        self.replies_where("start < ? ORDER BY start, id", stream, span)
    }

    /// Those whose last instant lies in `span`, by that instant. The index alone finds them.
    pub fn replies_ending_in(&self, stream: &Stream, span: &Span) -> Result<Vec<StoredReply>> {
        self.replies_where("end < ? ORDER BY end, id", stream, span)
    }

    fn replies_where(&self, rest: &str, stream: &Stream, span: &Span) -> Result<Vec<StoredReply>> {
        let (dataset, product) = stream.names();
        self.all(
            &format!(
                "SELECT id, start, end, length(body) FROM records
                 WHERE dataset = ? AND product = ? AND segment = 0 AND end >= ? AND {rest}"
            ),
            params![dataset, product, span.start, span.end],
            |row| {
                Ok(StoredReply {
                    record: row.get(0)?,
                    about: span_at(row, 1)?,
                    stored_bytes: row.get(3)?,
                })
            },
        )
    }

    /// If it cannot be read and nothing has taken its place, its time is added to `gaps`.
    pub fn read_reply(&self, reply: &StoredReply, gaps: &mut Vec<Gap>) -> Result<Option<Record>> {
        match self.record(reply.record)? {
            Some(Found::Record(record)) => return Ok(Some(record)),
            Some(Found::Replaced) => {}
            Some(Found::Damaged(_)) => gaps.push((reply.about.clone(), Reason::Damaged)),
            None => gaps.push((reply.about.clone(), Reason::Pruned)),
        }
        Ok(None)
    }

    /// The records of the replies that are about exactly these times.
    pub fn replies_about(&self, stream: &Stream, about: &Span) -> Result<Vec<i64>> {
        let ((dataset, product), [first, last]) = (stream.names(), first_and_last(about));
        let query = "SELECT id FROM records WHERE dataset = ? AND product = ? AND segment = 0 AND end = ? AND start = ?";
        self.all(query, params![dataset, product, last, first], |row| row.get(0))
    }
}

impl Transaction<'_> {
    /// Stores a reply whose rows are about the times in `about`.
    pub fn add_reply(&self, stream: &Stream, about: Span, entry: &Entry) -> Result<()> {
        let header =
            Header { stream: stream.clone(), segment: None, position: 0, span: about, basis: None };
        let mut record = Record::new(header);
        record.push(entry);
        self.insert(None, &record.header, &self.encode(&record, Effort::Lasting)?)
    }

    /// Stores the executions of a reply that are new. Returns how many they were.
    pub fn add_executions(&self, product: &str, entry: Entry) -> Result<usize> {
        let (stream, mut added) = (Stream::new(Dataset::Executions, product), 0);
        for new in self.claim_executions(&stream, entry)? {
            self.add_reply(&stream, new.about, &new.entry)?;
            added += new.count;
        }
        Ok(added)
    }
}
