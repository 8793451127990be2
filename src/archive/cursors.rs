//! How far each InfluxDB database has been served, and what it refused.

use anyhow::Result;
use rusqlite::params;
use serde::de::DeserializeOwned;

use super::connection::{Archive, Transaction};
use crate::market::{Span, Time};

/// A time range in which InfluxDB stored only some of the points.
#[derive(Debug, serde::Serialize)]
pub struct Refused {
    pub from: Time,
    pub to: Time,
    pub cause: String,
}

fn coverage_note(destination: &str) -> String {
    format!("told {destination}")
}

impl Archive {
    /// The id of the last record that the destination has.
    pub fn shipped(&self, destination: &str) -> Result<i64> {
        let query = "SELECT record FROM cursors WHERE destination = ?";
        Ok(self.value(query, [destination])?.unwrap_or(0))
    }

    /// Each destination with what `shipped` says.
    pub(super) fn cursors(&self) -> Result<Vec<(String, i64)>> {
        self.all("SELECT destination, record FROM cursors", [], |row| row.try_into())
    }

    /// The start of the earliest record before `time` that the destination does not have yet.
    pub fn unshipped_before(&self, destination: &str, time: Time) -> Result<Option<Time>> {
        let query = "SELECT min(start) FROM records WHERE id > ? AND start < ?";
        self.value(query, params![self.shipped(destination)?, time])
    }

    /// What the destination's `coverage` points say.
    pub fn shipped_coverage<T: DeserializeOwned + Default>(&self, destination: &str) -> Result<T> {
        Ok(self.note(&coverage_note(destination))?.unwrap_or_default())
    }

    pub fn refusals(&self, destination: &str) -> Result<Vec<Refused>> {
        let query = "SELECT start, end, cause FROM refusals WHERE destination = ? ORDER BY start";
        self.all(query, [destination], |row| {
            Ok(Refused { from: row.get(0)?, to: row.get(1)?, cause: row.get(2)? })
        })
    }
}

impl Transaction<'_> {
    pub fn set_shipped(&self, destination: &str, id: i64) -> Result<()> {
        let insert = "INSERT OR REPLACE INTO cursors (destination, record) VALUES (?, ?)";
        self.execute(insert, params![destination, id]).map(drop)
    }

    pub fn set_shipped_coverage(
        &self,
        destination: &str,
        coverage: &impl serde::Serialize,
    ) -> Result<()> {
        self.put_note(&coverage_note(destination), coverage)
    }

    /// For a database that turns out to be gone: everything is pending again.
    pub fn forget_destination(&self, destination: &str) -> Result<()> {
        for table in ["cursors", "refusals", "passed_over", "delivered"] {
            self.execute(&format!("DELETE FROM {table} WHERE destination = ?"), [destination])?;
        }
        self.set_shipped_coverage(destination, &())
    }

    /// Refusals with one cause are kept as one range.
    pub fn add_refusal(&self, destination: &str, span: &Span, cause: &str) -> Result<()> {
        let values = params![destination, span.start, span.end, cause];
        let widen = "UPDATE refusals SET start = min(start, ?2), end = max(end, ?3)
                     WHERE destination = ?1 AND substr(cause, 1, 40) = substr(?4, 1, 40)";
        if self.execute(widen, values)? == 0 {
            self.execute(
                "INSERT INTO refusals (destination, start, end, cause) VALUES (?, ?, ?, ?)",
                values,
            )?;
        }
        Ok(())
    }

    pub fn clear_refusals(&self, destination: &str, span: &Span) -> Result<()> {
        let delete = "DELETE FROM refusals WHERE destination = ? AND start >= ? AND end <= ?";
        self.execute(delete, params![destination, span.start, span.end]).map(drop)
    }
}
