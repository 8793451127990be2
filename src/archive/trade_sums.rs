//! What was traded in each hour, so that a wide chart need not read every execution. An hour has a
//! row only while that row is right: whatever adds or deletes executions takes it away.

use std::time::Duration;

use anyhow::Result;
use rangemap::RangeSet;
use rusqlite::params;

use super::columns::span_at;
use super::connection::{Archive, Transaction};
use super::schema::Format;
use super::sealed::{seal, unseal};
use crate::market::{Dataset, Span, Stream, Time, hull};

pub const SUMMED_HOUR: Duration = Duration::from_hours(1);

/// Each hour is stored twice: as one sum, and as the sums of its slices.
#[derive(Clone, Copy)]
pub enum SumDetail {
    Whole,
    Slices,
}

/// Hours that are being summed. One whose executions change meanwhile drops out of it.
#[derive(Clone, Copy)]
pub struct Reservation(i64);

impl Archive {
    /// Calls `each` with the hours that begin in `span` and have a sound sum. Returns their time.
    pub fn trade_sums(
        &self,
        product: &str,
        span: &Span,
        detail: SumDetail,
        each: &mut dyn FnMut(Time, &[u8]),
    ) -> Result<RangeSet<Time>> {
        let column = match detail {
            SumDetail::Whole => "whole",
            SumDetail::Slices => "slices",
        };
        let query = format!(
            "SELECT hour, {column} FROM trade_sums
             WHERE product = ? AND hour >= ? AND hour < ? AND {column} IS NOT NULL"
        );
        let mut summed = RangeSet::new();
        if self.format == Format::FIRST {
            return Ok(summed);
        }
        let values = params![product, span.start, span.end];
        let read = |archive: &Self| archive.all(&query, values, |row| row.try_into());
        let rows: Vec<(Time, Vec<u8>)> = self.unless_damaged(read)?.unwrap_or_default();
        for (hour, sealed) in rows {
            if let Some(bytes) = unseal(hour, &sealed) {
                each(hour, bytes);
                summed.insert(hour..hour + SUMMED_HOUR);
            }
        }
        Ok(summed)
    }

    /// About the time of a stream's records. Its coverage may reach far beyond them.
    pub fn recorded_extent(&self, stream: &Stream) -> Result<Option<Span>> {
        let mut extent = self.segment_extent(stream)?;
        for order in ["ASC", "DESC"] {
            let query = format!(
                "SELECT start, end FROM records WHERE dataset = ? AND product = ? AND segment = 0
                 ORDER BY end {order} LIMIT 1"
            );
            if let Some(reply) = self.first(&query, stream.names(), |row| span_at(row, 0))? {
                extent = Some(hull(extent, reply));
            }
        }
        Ok(extent)
    }
}

impl Transaction<'_> {
    pub fn reserve_hours(&self, product: &str, hours: &[Time]) -> Result<Reservation> {
        let reservation = fastrand::i64(..);
        let insert =
            "INSERT OR REPLACE INTO trade_sums (product, hour, reservation) VALUES (?, ?, ?)";
        for hour in hours {
            self.execute(insert, params![product, hour, reservation])?;
        }
        Ok(Reservation(reservation))
    }

    /// `sums` are the whole and the slices. Does nothing if the hour is no longer reserved.
    pub fn put_trade_sums(
        &self,
        product: &str,
        hour: Time,
        Reservation(reservation): Reservation,
        sums: [&[u8]; 2],
    ) -> Result<()> {
        let [whole, slices] = sums.map(|bytes| seal(hour, bytes));
        let update = "UPDATE trade_sums SET whole = ?, slices = ?
                      WHERE product = ? AND hour = ? AND reservation = ?";
        self.execute(update, params![whole, slices, product, hour, reservation]).map(drop)
    }

    /// The stream's records in `span` have changed.
    pub(super) fn forget_trade_sums(&self, stream: &Stream, span: &Span) -> Result<()> {
        if stream.dataset == Dataset::Executions {
            let delete = "DELETE FROM trade_sums WHERE product = ? AND hour > ? AND hour < ?";
            self.execute(delete, params![stream.names().1, span.start - SUMMED_HOUR, span.end])?;
        }
        Ok(())
    }
}
