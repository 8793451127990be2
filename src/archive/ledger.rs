//! What is known of an InfluxDB database beside its cursor: lists of spans, for each stream.
//!
//! A message counts at its receive time, and a reply at the last instant that it is about.

use anyhow::Result;
use rangemap::{RangeMap, RangeSet};
use rusqlite::params;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::columns::stream_at;
use super::connection::{Archive, Transaction};
use super::schema::Format;
use crate::market::{Offset, Span, Stream, Time, overlap};

/// Takes the place of a destination for what holds of any.
pub const ANY_DESTINATION: &str = "";

/// What one list says of a span.
pub trait Mark: Clone + Eq + Serialize + DeserializeOwned {
    const LIST: &'static str;
}

/// The database lacks these points, though its cursor is past them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owed {
    /// Why it did not take them, if it was sent them.
    pub refusal: Option<String>,
    /// They are sent at once. Others wait for the refusals to end.
    pub is_due: bool,
}

/// Another recorder may have shipped this time. It has no end while that one is shipping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Foreign;

/// An earlier recorder wrote this time's levels to InfluxDB, from where they were imported. Any
/// destination may be that database under another URL, or a copy of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub database: String,
    /// What takes the times of its points to ours.
    pub offset: Offset,
}

/// Whether a destination was found to have the levels of a `History`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EarlierLevels {
    Present,
    Absent,
}

/// A board's levels that are older than `levels_retention`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OldLevels {
    /// Those that may be deleted have been.
    Expired,
    KeptUntil(Time),
}

/// The database has more points than the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Surplus {
    pub points: u64,
    /// Keeps two hours with the same count apart.
    pub from: Time,
}

impl Mark for Owed {
    const LIST: &'static str = "owed";
}

impl Mark for Foreign {
    const LIST: &'static str = "foreign";
}

impl Mark for History {
    const LIST: &'static str = "history";
}

impl Mark for EarlierLevels {
    const LIST: &'static str = "earlier levels";
}

impl Mark for OldLevels {
    const LIST: &'static str = "old levels";
}

impl Mark for Surplus {
    const LIST: &'static str = "surplus";
}

impl Archive {
    /// One list, by stream and time.
    pub fn all_marks<M: Mark>(&self, destination: &str) -> Result<Vec<(Stream, Span, M)>> {
        self.marks_where("", params![destination, M::LIST])
    }

    pub fn marks<M: Mark>(&self, destination: &str, stream: &Stream) -> Result<RangeMap<Time, M>> {
        let (dataset, product) = stream.names();
        let values = params![destination, M::LIST, dataset, product];
        let rows = self.marks_where("AND dataset = ? AND product = ?", values)?;
        Ok(rows.into_iter().map(|(_, span, mark)| (span, mark)).collect())
    }

    /// The marks that reach into `span`, whole. The index finds them, however long the list is.
    pub fn marks_during<M: Mark>(
        &self,
        destination: &str,
        stream: &Stream,
        span: &Span,
    ) -> Result<RangeMap<Time, M>> {
        let (dataset, product) = stream.names();
        let rows = self.marks_where(
            "AND dataset = ?3 AND product = ?4 AND end > ?5 AND start < ?6 AND start >= coalesce(
                (SELECT max(start) FROM ledger WHERE destination = ?1 AND list = ?2
                 AND dataset = ?3 AND product = ?4 AND start < ?5), ?5)",
            params![destination, M::LIST, dataset, product, span.start, span.end],
        )?;
        Ok(rows.into_iter().map(|(_, span, mark)| (span, mark)).collect())
    }

    /// The imported history in `span`, with what is known of the destination's having its levels.
    pub fn earlier_levels(
        &self,
        destination: &str,
        stream: &Stream,
        span: &Span,
    ) -> Result<RangeMap<Time, Option<EarlierLevels>>> {
        let mut known = RangeMap::new();
        for (imported, _) in self.marks_during::<History>(ANY_DESTINATION, stream, span)? {
            known.insert(imported.clone(), None);
            for (part, found) in self.marks_during(destination, stream, &imported)? {
                known.extend(overlap(&part, &imported).map(|part| (part, Some(found))));
            }
        }
        Ok(known)
    }

    /// Where the destination has, or may have, an earlier recorder's levels.
    pub fn times_of_earlier_levels(
        &self,
        destination: &str,
        stream: &Stream,
        span: &Span,
    ) -> Result<RangeSet<Time>> {
        let known = self.earlier_levels(destination, stream, span)?.into_iter();
        let taken = known.filter(|(_, found)| *found != Some(EarlierLevels::Absent));
        Ok(taken.map(|(span, _)| span).collect())
    }

    fn marks_where<M: Mark>(
        &self,
        condition: &str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<(Stream, Span, M)>> {
        if self.format == Format::FIRST {
            return Ok(Vec::new());
        }
        let query = format!(
            "SELECT dataset, product, start, end, mark FROM ledger WHERE destination = ? AND list = ?
             {condition} ORDER BY dataset, product, start"
        );
        let rows = self.all(&query, values, |row| {
            let (stream, span): (_, Span) = (stream_at(row, 0)?, row.get(2)?..row.get(3)?);
            let mark = serde_json::from_str(&row.get::<_, String>(4)?).ok();
            Ok(mark.filter(|_| !span.is_empty()).map(|mark| (stream, span, mark)))
        })?;
        Ok(rows.into_iter().flatten().collect())
    }

    pub fn foreign_times(&self, destination: &str, stream: &Stream) -> Result<RangeSet<Time>> {
        Ok(self.marks::<Foreign>(destination, stream)?.into_iter().map(|(span, _)| span).collect())
    }

    /// Where the database may have another recorder's copies of our messages.
    pub fn copied_times(&self, destination: &str, stream: &Stream) -> Result<RangeSet<Time>> {
        Ok(&self.foreign_times(destination, stream)?
            | &self.delivered(stream, Some(destination))?)
    }

    /// Whether another recorder is shipping the stream.
    pub fn is_left_to_another(&self, destination: &str, stream: &Stream) -> Result<bool> {
        Ok(self.foreign_times(destination, stream)?.contains(&Time::MAX.just_before()))
    }

    /// What is owed, but for the streams that another recorder is shipping.
    pub fn owed(&self, destination: &str) -> Result<Vec<(Stream, Span, Owed)>> {
        let mut owed = Vec::new();
        for row in self.all_marks::<Owed>(destination)? {
            if !(row.0.dataset.is_spliced() && self.is_left_to_another(destination, &row.0)?) {
                owed.push(row);
            }
        }
        Ok(owed)
    }
}

impl Transaction<'_> {
    /// Writes only the rows that differ.
    pub fn change_marks<M: Mark>(
        &self,
        destination: &str,
        stream: &Stream,
        change: impl FnOnce(&mut RangeMap<Time, M>),
    ) -> Result<()> {
        let ((dataset, product), before) = (stream.names(), self.marks(destination, stream)?);
        let mut after = before.clone();
        change(&mut after);
        let is_in = |marks: &RangeMap<Time, M>, row: (&Span, &M)| {
            marks.get_key_value(&row.0.start) == Some(row)
        };
        for (span, _) in before.iter().filter(|&row| !is_in(&after, row)) {
            self.execute(
                "DELETE FROM ledger WHERE destination = ? AND list = ? AND dataset = ? AND product = ? AND start = ?",
                params![destination, M::LIST, dataset, product, span.start],
            )?;
        }
        for (span, mark) in after.iter().filter(|&row| !is_in(&before, row)) {
            let mark = serde_json::to_string(mark)?;
            self.execute(
                "INSERT OR REPLACE INTO ledger VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![destination, M::LIST, dataset, product, span.start, span.end, mark],
            )?;
        }
        Ok(())
    }

    /// Has a span sent at once. A refusal in it is remembered until that has worked.
    pub fn make_due(&self, destination: &str, stream: &Stream, span: &Span) -> Result<()> {
        self.change_marks(destination, stream, |owed| Owed::make_due(owed, span))
    }
}

impl Owed {
    pub fn make_due(owed: &mut RangeMap<Time, Self>, span: &Span) {
        if span.is_empty() {
            return;
        }
        let known = Vec::from_iter(owed.overlapping(span).map(|(old, owed)| {
            (
                old.start.max(span.start)..old.end.min(span.end),
                Self { is_due: true, ..owed.clone() },
            )
        }));
        owed.insert(span.clone(), Self { refusal: None, is_due: true });
        owed.extend(known);
    }
}
