//! Keeps each execution once. The stream and REST give it different times, so InfluxDB cannot.

use std::borrow::Cow;

use anyhow::Result;
use rusqlite::params;
use serde_json::value::RawValue;

use super::{Archive, Stream};
use crate::bitflyer::{Execution, Message};
use crate::market::{Span, Time};

/// The dataset under which the coverage of ids is kept, beside that of times.
pub(super) const ID_COVERAGE: &str = "executions.ids";

/// The executions of a message that were not stored before.
pub struct Claimed<'a> {
    /// `None` if there are none.
    pub message: Option<Message<'a>>,
    pub count: usize,
    /// How many the message held.
    pub seen: usize,
    /// The earliest and the latest `exec_date`.
    pub about: Span,
}

impl Stream {
    pub fn execution_ids(product: &str) -> Self {
        Self::new(ID_COVERAGE, product)
    }
}

impl Archive {
    /// Notes the ids in an array of executions. The caller stores what is returned, in the same
    /// transaction.
    pub fn claim_executions<'a>(&self, product: &str, message: Message<'a>) -> Result<Claimed<'a>> {
        let (mut is_new, mut about) = (Vec::new(), Time::MAX..Time::MIN);
        for Execution { id, exec_date, .. } in Execution::parse_all(&message.body)? {
            let insert = "INSERT OR IGNORE INTO execution_ids VALUES (?, ?, ?)";
            let added = self.execute(insert, params![product, id, exec_date.millis()])? == 1;
            if added {
                about = about.start.min(exec_date)..about.end.max(exec_date);
            }
            is_new.push(added);
        }
        let count = is_new.iter().filter(|&&added| added).count();
        let seen = is_new.len();
        if count == 0 || count == seen {
            return Ok(Claimed { message: (count > 0).then_some(message), count, seen, about });
        }
        let rows: Vec<&RawValue> = serde_json::from_slice(&message.body)?;
        let rows: Vec<_> =
            rows.into_iter().zip(is_new).filter_map(|(row, added)| added.then_some(row)).collect();
        let message = Message::text(message.kind, Cow::Owned(serde_json::to_vec(&rows)?));
        Ok(Claimed { message: Some(message), count, seen, about })
    }

    /// The time of the stored execution with the highest id below `id`.
    pub fn execution_time_below(&self, product: &str, id: i64) -> Result<Option<Time>> {
        let query = "SELECT millis FROM execution_ids WHERE product = ? AND id < ? ORDER BY id DESC LIMIT 1";
        Ok(self.value(query, params![product, id])?.map(Time::from_millis))
    }

    /// The id and time of the stored execution with the lowest id from `id` on.
    pub fn execution_from(&self, product: &str, id: i64) -> Result<Option<(i64, Time)>> {
        let query = "SELECT id, millis FROM execution_ids WHERE product = ? AND id >= ? ORDER BY id LIMIT 1";
        self.first(query, params![product, id], |row| {
            Ok((row.get(0)?, Time::from_millis(row.get(1)?)))
        })
    }
}
