//! The times in which a database has the points of messages that the archive has lost. Another
//! recorder's copies of them have other times, so sending those would double each level.

use std::time::Duration;

use anyhow::Result;
use rangemap::RangeSet;
use rusqlite::params;

use super::connection::{Archive, Transaction};
use super::schema::Format;
use crate::market::{Span, Stream, Time, widen};

/// Another recorder has the first and last of those messages a little earlier or later.
const JITTER: Duration = Duration::from_secs(2);

impl Archive {
    /// Each such time of a stream, with its destination.
    pub fn deliveries(&self, stream: &Stream) -> Result<Vec<(String, Span)>> {
        if self.format == Format::FIRST {
            return Ok(Vec::new());
        }
        let query =
            "SELECT destination, start, end FROM delivered WHERE dataset = ? AND product = ?";
        self.all(query, stream.names(), |row| Ok((row.get(0)?, row.get(1)?..row.get(2)?)))
    }

    /// Those of one destination, or of any.
    pub fn delivered(&self, stream: &Stream, destination: Option<&str>) -> Result<RangeSet<Time>> {
        let rows = self.deliveries(stream)?.into_iter();
        let rows = rows
            .filter(|(to, span)| destination.is_none_or(|wanted| to == wanted) && !span.is_empty());
        Ok(rows.map(|(_, span)| widen(&span, JITTER)).collect())
    }

    /// Whether the destination's cursor went by a record because it was damaged.
    pub(super) fn was_passed_over(&self, destination: &str, record: i64) -> Result<bool> {
        let query = "SELECT 1 FROM passed_over WHERE destination = ? AND record = ?";
        Ok(self.value::<bool>(query, params![destination, record])?.is_some())
    }
}

impl Transaction<'_> {
    pub fn add_delivery(&self, stream: &Stream, destination: &str, span: &Span) -> Result<()> {
        let insert = "INSERT OR IGNORE INTO delivered (dataset, product, destination, start, end) VALUES (?, ?, ?, ?, ?)";
        let (dataset, product) = stream.names();
        self.execute(insert, params![dataset, product, destination, span.start, span.end]).map(drop)
    }

    pub fn pass_over(&self, destination: &str, record: i64) -> Result<()> {
        let insert = "INSERT OR IGNORE INTO passed_over (destination, record) VALUES (?, ?)";
        self.execute(insert, params![destination, record]).map(drop)
    }
}
