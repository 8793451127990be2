//! How far each InfluxDB database has been served.

use anyhow::Result;
use rusqlite::params;
use serde::de::DeserializeOwned;

use super::connection::{Archive, Transaction};
use super::ledger::{Mark, OldLevels};
use crate::market::Time;

/// More records than this are not looked at to say how large a backlog is.
const RECORDS_MEASURED: i64 = 1000;

fn coverage_note(destination: &str) -> String {
    format!("told {destination}")
}

impl Archive {
    /// The id of the last record that the destination has.
    pub fn shipped(&self, destination: &str) -> Result<i64> {
        let query = "SELECT record FROM cursors WHERE destination = ?";
        Ok(self.value(query, [destination])?.unwrap_or(0))
    }

    /// Those that have been shipped to.
    pub(super) fn destinations(&self) -> Result<Vec<String>> {
        self.all("SELECT destination FROM cursors", [], |row| row.get(0))
    }

    /// The earliest time before `time` of which the destination lacks points.
    pub fn unshipped_before(&self, destination: &str, time: Time) -> Result<Option<Time>> {
        let query = "SELECT min(start) FROM records WHERE id > ? AND start < ?";
        let pending = self.value(query, params![self.shipped(destination)?, time])?;
        let owed = self.owed(destination)?.into_iter().map(|(_, span, _)| span.start);
        Ok(owed.filter(|&start| start < time).chain(pending).min())
    }

    /// About how many bytes the records after this one take.
    pub fn bytes_after(&self, id: i64) -> Result<f64> {
        let query = "SELECT count(*), coalesce(max(id), ?1), total(bytes) FROM (
            SELECT id, length(body) AS bytes FROM records WHERE id > ?1 ORDER BY id LIMIT ?2)";
        let (records, last, bytes): (i64, i64, f64) =
            self.first(query, [id, RECORDS_MEASURED], |row| row.try_into())?.unwrap_or_default();
        Ok(match records {
            RECORDS_MEASURED => bytes * (self.last_record_id()? - id) as f64 / (last - id) as f64,
            _ => bytes,
        })
    }

    /// What the destination's `coverage` points say.
    pub fn shipped_coverage<T: DeserializeOwned + Default>(&self, destination: &str) -> Result<T> {
        Ok(self.note(&coverage_note(destination))?.unwrap_or_default())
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

    /// For a database that turns out to be gone: everything is pending again. What a command has
    /// asked for stays.
    pub fn forget_destination(&self, destination: &str) -> Result<()> {
        for table in ["cursors", "delivered"] {
            self.execute(&format!("DELETE FROM {table} WHERE destination = ?"), [destination])?;
        }
        self.execute(
            "DELETE FROM ledger WHERE destination = ? AND list != ? AND mark NOT LIKE '%\"is_due\":true}'",
            [destination, OldLevels::LIST],
        )?;
        self.set_shipped_coverage(destination, &())
    }
}
