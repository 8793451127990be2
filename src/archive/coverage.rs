//! The ranges that need no fetching again, kept coalesced. A range is of times, or of execution ids.

use std::ops::Range;

use anyhow::Result;
use rangemap::RangeMap;
use rusqlite::params;

use super::{Archive, Stream, stored_by_name};
use crate::market::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Have,
    /// The source said that there is nothing.
    Empty,
    /// The source no longer has it.
    Expired,
    Pruned,
    /// It was stored, and cannot be read.
    Damaged,
}
stored_by_name!(State);

impl Archive {
    /// The stored ranges that overlap or touch `within`, whole.
    pub fn coverage(&self, stream: &Stream, within: Range<i64>) -> Result<RangeMap<i64, State>> {
        let rows = self.all(
            "SELECT low, high, state FROM coverage
             WHERE dataset = ?1 AND product = ?2 AND low <= ?4 AND high >= ?3 AND low >= coalesce(
                 (SELECT max(low) FROM coverage WHERE dataset = ?1 AND product = ?2 AND low < ?3), ?3)",
            params![stream.dataset, stream.product, within.start, within.end],
            |row| Ok((row.get::<_, i64>(0)?..row.get(1)?, row.get(2)?)),
        )?;
        Ok(rows.into_iter().filter(|(range, _)| !range.is_empty()).collect())
    }

    /// Gives `range` the state, except where that would hide something worse or undo `Have`.
    pub fn cover(&self, stream: &Stream, range: Range<i64>, state: State) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let before = self.coverage(stream, range.clone())?;
        let mut after = before.clone();
        after.insert(range, state);
        let firmness = |state| match state {
            State::Empty | State::Expired => 0,
            State::Have => 1,
            State::Damaged => 2,
            State::Pruned => 3,
        };
        for (range, &old) in before.iter().filter(|(_, old)| firmness(**old) > firmness(state)) {
            after.insert(range.clone(), old);
        }
        for (range, _) in before.iter() {
            let delete = "DELETE FROM coverage WHERE dataset = ? AND product = ? AND low = ?";
            self.execute(delete, params![stream.dataset, stream.product, range.start])?;
        }
        for (range, state) in after.iter() {
            let values = params![stream.dataset, stream.product, range.start, range.end, state];
            self.execute("INSERT OR REPLACE INTO coverage VALUES (?, ?, ?, ?, ?)", values)?;
        }
        Ok(())
    }

    pub fn cover_time(&self, stream: &Stream, span: &Span, state: State) -> Result<()> {
        self.cover(stream, span.start.0..span.end.0, state)
    }
}
