//! Keeps each execution once. The stream and REST give it different times, so InfluxDB cannot.
//!
//! An id stays claimed when its record is damaged or pruned. Only a fill takes it in again.

use std::ops::Range;

use anyhow::Result;
use rusqlite::params;
use serde_json::value::RawValue;

use super::connection::{Archive, Transaction};
use super::record::Entry;
use crate::market::{Execution, Message, Span, Stream, Time, hull};

/// Executions that the archive did not hold.
pub(super) struct Claimed<'a> {
    pub entry: Entry<'a>,
    pub count: usize,
    /// The times of their `exec_date`.
    pub about: Span,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    Held,
    New,
    /// It was lost, and comes back with another time than its point has.
    Restored,
}

impl Transaction<'_> {
    /// Notes the ids in an array of executions. The caller stores what is returned.
    pub(super) fn claim_executions<'a>(
        &self,
        stream: &Stream,
        entry: Entry<'a>,
    ) -> Result<Vec<Claimed<'a>>> {
        let mut claims = Vec::new();
        for Execution { id, exec_date, .. } in Execution::parse_all(&entry.message.body)? {
            claims.push((self.claim(stream, id, exec_date)?, exec_date));
        }
        let mut parts = Vec::new();
        for wanted in [Claim::New, Claim::Restored] {
            let times = claims.iter().filter(|(claim, _)| *claim == wanted).map(|(_, time)| time);
            let count = times.clone().count();
            let Some(about) = times.fold(None, |about, time| Some(hull(about, time.instant())))
            else {
                continue;
            };
            let is_restored = entry.is_restored || wanted == Claim::Restored;
            if count == claims.len() {
                return Ok(vec![Claimed { entry: Entry { is_restored, ..entry }, count, about }]);
            }
            let rows: Vec<&RawValue> = serde_json::from_slice(&entry.message.body)?;
            let rows = rows.into_iter().zip(&claims).filter(|(_, (claim, _))| *claim == wanted);
            let json = serde_json::to_vec(&rows.map(|(row, _)| row).collect::<Vec<_>>())?;
            let message = Message::plain(entry.message.kind, json);
            let part = Entry { received: entry.received, stamp: entry.stamp, is_restored, message };
            parts.push(Claimed { entry: part, count, about });
        }
        Ok(parts)
    }

    fn claim(&self, stream: &Stream, id: i64, time: Time) -> Result<Claim> {
        let (product, millis) = (stream.names().1, time.millis());
        let insert = "INSERT OR IGNORE INTO execution_ids (product, id, millis) VALUES (?, ?, ?)";
        if self.execute(insert, params![product, id, millis])? == 1 {
            return Ok(Claim::New);
        }
        if !self.restores_executions.get() {
            return Ok(Claim::Held);
        }
        let take = "DELETE FROM temp.lost_executions WHERE id = ? RETURNING millis";
        Ok(match self.value::<i64>(take, [id])? {
            None => Claim::Held,
            Some(first) if first == millis => Claim::New,
            Some(_) => Claim::Restored,
        })
    }
}

impl Archive {
    pub fn knows_execution(&self, product: &str, id: i64) -> Result<bool> {
        let query = "SELECT 1 FROM execution_ids WHERE product = ? AND id = ?";
        Ok(self.value::<bool>(query, params![product, id])?.is_some())
    }

    /// The time of the stored execution with the highest id below `id`.
    pub fn execution_time_below(&self, product: &str, id: i64) -> Result<Option<Time>> {
        let query = "SELECT millis FROM execution_ids WHERE product = ? AND id < ? ORDER BY id DESC LIMIT 1";
        Ok(self.value(query, params![product, id])?.map(Time::from_millis))
    }

    /// The time of the stored execution with the lowest id from `id` on.
    pub fn execution_time_from(&self, product: &str, id: i64) -> Result<Option<Time>> {
        let query =
            "SELECT millis FROM execution_ids WHERE product = ? AND id >= ? ORDER BY id LIMIT 1";
        Ok(self.value(query, params![product, id])?.map(Time::from_millis))
    }

    /// The id and time of the last stored execution among `ids` that happened before `time`.
    pub fn last_execution_among(
        &self,
        product: &str,
        ids: Range<i64>,
        time: Time,
    ) -> Result<Option<(i64, Time)>> {
        let query = "SELECT id, millis FROM execution_ids
                     WHERE product = ? AND id >= ? AND id < ? AND millis < ? ORDER BY id DESC LIMIT 1";
        let values = params![product, ids.start, ids.end, time.millis()];
        self.first(query, values, |row| Ok((row.get(0)?, Time::from_millis(row.get(1)?))))
    }

    /// Starts to take in a product's lost executions again. All count as lost until they are
    /// `found`. The list is this connection's own, and can be far too long for memory.
    pub fn begin_restoring_executions(&self, product: &str) -> Result<()> {
        self.sql.execute_batch(
            "CREATE TEMP TABLE IF NOT EXISTS lost_executions (id INTEGER PRIMARY KEY, millis INTEGER);
             DELETE FROM temp.lost_executions",
        )?;
        let list = "INSERT INTO temp.lost_executions SELECT id, millis FROM execution_ids WHERE product = ?";
        self.explained(self.sql.execute(list, [product]).map_err(Into::into))?;
        self.restores_executions.set(true);
        Ok(())
    }

    /// These executions can be read.
    pub fn found_executions(&self, message: &Message) -> Result<()> {
        let mut delete =
            self.sql.prepare_cached("DELETE FROM temp.lost_executions WHERE id = ?")?;
        for execution in Execution::parse_all(&message.body)? {
            delete.execute([execution.id])?;
        }
        Ok(())
    }

    /// From the first to the last execution in `span` that is still lost.
    pub fn lost_executions(&self, span: &Span) -> Result<Option<Span>> {
        let query = "SELECT min(millis), max(millis) FROM temp.lost_executions WHERE millis BETWEEN ? AND ?";
        let read = |row: &rusqlite::Row| <(Option<i64>, Option<i64>)>::try_from(row);
        let ends = self.first(query, [span.start.millis(), span.end.millis()], read)?;
        let ends = ends.and_then(|(first, last)| first.zip(last));
        Ok(ends.map(|(first, last)| Time::from_millis(first)..Time::from_millis(last + 1)))
    }

    pub fn end_restoring_executions(&self) {
        self.restores_executions.set(false);
    }
}
