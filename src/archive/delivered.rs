//! The times in which a database may have the points of messages that the archive has lost. Another
//! recorder's copies of them have other times, so sending those would double each level.

use std::time::Duration;

use anyhow::Result;
use rangemap::RangeSet;
use rusqlite::params;

use super::connection::{Archive, Transaction};
use super::schema::Format;
use crate::market::{Span, Stream, Time, widen};

/// Another recorder has the first and last of those messages a little earlier or later.
pub const JITTER: Duration = Duration::from_secs(2);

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
}

impl Transaction<'_> {
    pub fn add_delivery(&self, stream: &Stream, destination: &str, span: &Span) -> Result<()> {
        let insert = "INSERT OR IGNORE INTO delivered (dataset, product, destination, start, end) VALUES (?, ?, ?, ?, ?)";
        let (dataset, product) = stream.names();
        self.execute(insert, params![dataset, product, destination, span.start, span.end]).map(drop)
    }

    /// Notes that any database may have the points of these lost messages. Its shipper asks it.
    pub(super) fn add_deliveries(&self, stream: &Stream, span: &Span) -> Result<()> {
        let destinations = self.destinations()?;
        destinations.iter().try_for_each(|destination| self.add_delivery(stream, destination, span))
    }

    /// The database has no such points in `empty`.
    pub fn remove_deliveries(
        &self,
        stream: &Stream,
        destination: &str,
        empty: &RangeSet<Time>,
    ) -> Result<()> {
        let rows = self.deliveries(stream)?.into_iter().filter(|(to, _)| to == destination);
        let rows = Vec::from_iter(rows.map(|(_, span)| span).filter(|span| !span.is_empty()));
        let (dataset, product) = stream.names();
        let delete = "DELETE FROM delivered WHERE dataset = ? AND product = ? AND destination = ?";
        self.execute(delete, [dataset, product, destination])?;
        let mut left = rows.iter().flat_map(|span| empty.gaps(span));
        left.try_for_each(|span| self.add_delivery(stream, destination, &span))
    }
}
