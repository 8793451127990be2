//! The ranges that need no fetching again, and those that are pruned or damaged, kept coalesced.

use std::fmt;
use std::ops::Range;

use anyhow::Result;
use rangemap::{RangeMap, RangeSet};
use rusqlite::types::{Assign, FromSql, FromSqlResult, ValueRef};
use rusqlite::{ToSql, params};

use super::columns::by_name;
use super::connection::{Archive, Transaction};
use crate::market::{Span, Stream, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Have,
    /// The source said that there is nothing.
    Empty,
    /// The source no longer has it.
    Expired,
    /// An import has brought executions, and cannot tell whether they are all.
    Unconfirmed,
    /// The source sent a row that cannot be understood.
    Unreadable,
    Pruned,
    /// It was stored, and cannot be read.
    Damaged,
}

impl State {
    /// A state never hides a firmer one.
    fn firmness(self) -> u8 {
        match self {
            Self::Empty | Self::Expired => 0,
            Self::Unconfirmed => 1,
            Self::Have => 2,
            Self::Unreadable => 3,
            Self::Damaged => 4,
            Self::Pruned => 5,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        serde::Serialize::serialize(self, formatter)
    }
}

impl ToSql for State {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        self.to_string().to_sql(place)
    }
}

impl FromSql for State {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        by_name(value)
    }
}

/// One list of ranges in the table, by its `dataset` and `product`.
struct List<'a>(String, &'a str);

impl<'a> List<'a> {
    fn times(stream: &'a Stream) -> Self {
        Self(stream.dataset.to_string(), stream.names().1)
    }

    /// Kept apart, so that what lies under a mark is still there when it is lifted.
    fn damage(stream: &'a Stream) -> Self {
        Self(format!("{}.damaged", stream.dataset), stream.names().1)
    }

    fn execution_ids(product: &'a str) -> Self {
        Self("executions.ids".into(), product)
    }
}

fn nanos(span: &Span) -> Range<i64> {
    span.start.0..span.end.0
}

impl Archive {
    /// The stored ranges that overlap or touch `within`, whole.
    fn ranges(
        &self,
        List(dataset, product): &List,
        within: Range<i64>,
    ) -> Result<RangeMap<i64, State>> {
        let rows = self.all(
            "SELECT low, high, state FROM coverage
             WHERE dataset = ?1 AND product = ?2 AND low <= ?4 AND high >= ?3 AND low >= coalesce(
                 (SELECT max(low) FROM coverage WHERE dataset = ?1 AND product = ?2 AND low < ?3), ?3)",
            params![dataset, product, within.start, within.end],
            |row| Ok((row.get::<_, i64>(0)?..row.get(1)?, row.get(2)?)),
        )?;
        Ok(rows.into_iter().filter(|(range, _)| !range.is_empty()).collect())
    }

    fn spans(&self, list: &List, within: &Span) -> Result<RangeMap<Time, State>> {
        let ranges = self.ranges(list, nanos(within))?.into_iter();
        Ok(ranges.map(|(range, state)| (Time(range.start)..Time(range.end), state)).collect())
    }

    /// The states of a stream's times that overlap or touch `within`, whole.
    pub fn coverage(&self, stream: &Stream, within: &Span) -> Result<RangeMap<Time, State>> {
        let fetched = self.spans(&List::times(stream), within)?;
        let mut states = fetched.clone();
        states.extend(self.spans(&List::damage(stream), within)?);
        states.extend(fetched.into_iter().filter(|(_, state)| *state == State::Pruned));
        Ok(states)
    }

    /// The times around `within` that have one state.
    pub fn times_in_state(
        &self,
        stream: &Stream,
        within: &Span,
        state: State,
    ) -> Result<RangeSet<Time>> {
        let spans = self.coverage(stream, within)?.into_iter();
        Ok(spans.filter(|(_, other)| *other == state).map(|(span, _)| span).collect())
    }

    pub fn id_coverage(&self, product: &str) -> Result<RangeMap<i64, State>> {
        self.ranges(&List::execution_ids(product), 0..i64::MAX)
    }

    /// From the first to the last time of a stream that has a state.
    pub(super) fn coverage_extent(&self, stream: &Stream) -> Result<Option<Span>> {
        let end = |column: &str, order: &str| {
            let query = format!(
                "SELECT {column} FROM coverage WHERE dataset = ? AND product = ? ORDER BY low {order} LIMIT 1"
            );
            self.value::<Time>(&query, stream.names())
        };
        Ok(end("low", "ASC")?.zip(end("high", "DESC")?).map(|(start, end)| start..end))
    }
}

impl Transaction<'_> {
    /// Gives `span` the state, except where it has a firmer one.
    pub fn cover(&self, stream: &Stream, span: &Span, state: State) -> Result<()> {
        let list = if state == State::Damaged { List::damage(stream) } else { List::times(stream) };
        self.cover_range(&list, nanos(span), state)
    }

    pub fn cover_ids(&self, product: &str, ids: Range<i64>, state: State) -> Result<()> {
        self.cover_range(&List::execution_ids(product), ids, state)
    }

    /// Takes a state from the parts of `span` that have it.
    pub fn uncover(&self, stream: &Stream, span: &Span, state: State) -> Result<()> {
        let list = if state == State::Damaged { List::damage(stream) } else { List::times(stream) };
        self.change(&list, nanos(span), |before, after| {
            after.remove(nanos(span));
            after.extend(before.clone().into_iter().filter(|(_, old)| *old != state));
        })
    }

    fn cover_range(&self, list: &List, range: Range<i64>, state: State) -> Result<()> {
        self.change(list, range.clone(), |before, after| {
            after.insert(range, state);
            after.extend(
                before.clone().into_iter().filter(|(_, old)| old.firmness() > state.firmness()),
            );
        })
    }

    fn change(
        &self,
        list: &List,
        range: Range<i64>,
        change: impl FnOnce(&RangeMap<i64, State>, &mut RangeMap<i64, State>),
    ) -> Result<()> {
        if range.is_empty() {
            return Ok(());
        }
        let (List(dataset, product), before) = (list, self.ranges(list, range)?);
        let mut after = before.clone();
        change(&before, &mut after);
        if after == before {
            return Ok(());
        }
        for (range, _) in before.iter() {
            let delete = "DELETE FROM coverage WHERE dataset = ? AND product = ? AND low = ?";
            self.execute(delete, params![dataset, product, range.start])?;
        }
        for (range, state) in after.iter() {
            let insert = "INSERT OR REPLACE INTO coverage (dataset, product, low, high, state) VALUES (?, ?, ?, ?, ?)";
            self.execute(insert, params![dataset, product, range.start, range.end, state])?;
        }
        Ok(())
    }
}
