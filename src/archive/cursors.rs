//! How far each InfluxDB database has been served, and what it refused.

use anyhow::Result;
use rusqlite::params;
use serde::de::DeserializeOwned;

use super::Archive;
use crate::market::{Span, Time};

/// A time range in which InfluxDB stored only some of the points.
#[derive(Debug, serde::Serialize)]
pub struct Refused {
    pub from: Time,
    pub to: Time,
    pub cause: String,
}

impl Archive {
    /// The id of the last record that the destination has.
    pub fn shipped(&self, destination: &str) -> Result<i64> {
        Ok(self
            .value("SELECT record FROM cursors WHERE destination = ?", [destination])?
            .unwrap_or(0))
    }

    pub fn set_shipped(&self, destination: &str, id: i64) -> Result<()> {
        self.execute("INSERT OR REPLACE INTO cursors VALUES (?, ?)", params![destination, id])
            .map(drop)
    }

    /// What the destination's `coverage` points say.
    pub fn told<T: DeserializeOwned + Default>(&self, destination: &str) -> Result<T> {
        Ok(self.note(&format!("told {destination}"))?.unwrap_or_default())
    }

    pub fn set_told(&self, destination: &str, told: &impl serde::Serialize) -> Result<()> {
        self.put_note(&format!("told {destination}"), told)
    }

    /// For a database that turns out to be gone: everything is pending again.
    pub fn forget_destination(&self, destination: &str) -> Result<()> {
        self.execute("DELETE FROM cursors WHERE destination = ?", [destination])?;
        self.set_told(destination, &())?;
        self.clear_refusals(destination, &Time::ALWAYS)
    }

    /// Refusals with one cause are kept as one range.
    pub fn add_refusal(&self, destination: &str, span: &Span, cause: &str) -> Result<()> {
        let values = params![destination, span.start, span.end, cause];
        let widen = "UPDATE refusals SET start = min(start, ?2), end = max(end, ?3)
                     WHERE destination = ?1 AND substr(cause, 1, 40) = substr(?4, 1, 40)";
        if self.execute(widen, values)? == 0 {
            self.execute("INSERT INTO refusals VALUES (?, ?, ?, ?)", values)?;
        }
        Ok(())
    }

    pub fn clear_refusals(&self, destination: &str, span: &Span) -> Result<()> {
        let delete = "DELETE FROM refusals WHERE destination = ? AND start >= ? AND end <= ?";
        self.execute(delete, params![destination, span.start, span.end])?;
        Ok(())
    }

    pub fn refusals(&self, destination: &str) -> Result<Vec<Refused>> {
        let query = "SELECT start, end, cause FROM refusals WHERE destination = ? ORDER BY start";
        self.all(query, [destination], |row| {
            Ok(Refused { from: row.get(0)?, to: row.get(1)?, cause: row.get(2)? })
        })
    }
}
