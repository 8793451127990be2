//! Copies of a few snapshots, so that a wide chart need not unpack a large record for each column.

use std::time::Duration;

use anyhow::Result;
use rusqlite::params;

use super::connection::{Archive, Transaction};
use super::record::Record;
use super::schema::Format;
use super::sealed::{seal, unseal};
use super::segment::SegmentId;
use crate::market::{Board, Dataset, Span, Time, packed};

/// A sample is the last snapshot before a multiple of one of these: the finest that is affordable.
const SPACINGS: [Duration; 3] = [FINEST_SAMPLING, Duration::from_mins(15), Duration::from_hours(1)];
pub const FINEST_SAMPLING: Duration = Duration::from_mins(5);
/// A record's samples take at most this share of its size.
const MOST_SHARE: f64 = 0.04;
/// A smaller record is quick to read as it is.
const SAMPLED_FROM_BYTES: usize = 16 << 10;

impl Archive {
    /// A segment's last sample in `span`, if it has a sound one.
    pub fn book_sample(&self, segment: SegmentId, span: &Span) -> Result<Option<Board>> {
        if self.format == Format::FIRST {
            return Ok(None);
        }
        let query = "SELECT received, snapshot FROM book_samples
                     WHERE segment = ? AND received >= ? AND received < ? ORDER BY received DESC LIMIT 1";
        let values = params![segment.0, span.start, span.end];
        let found: Option<(Time, Vec<u8>)> = self
            .unless_damaged(|archive| archive.first(query, values, |row| row.try_into()))?
            .flatten();
        let mut board = Board::default();
        let read =
            found.and_then(|(time, sealed)| packed::unpack(unseal(time, &sealed)?, &mut board));
        Ok(read.map(|()| board))
    }
}

impl Transaction<'_> {
    pub(super) fn add_book_samples(&self, record: &Record, stored_bytes: usize) -> Result<()> {
        let is_worth_it =
            record.header.stream.dataset == Dataset::Board && stored_bytes >= SAMPLED_FROM_BYTES;
        let Some(segment) = record.header.segment.filter(|_| is_worth_it) else { return Ok(()) };
        let Span { start, end } = record.header.span;
        for spacing in SPACINGS {
            let lines = std::iter::successors(Some(start.floor(spacing) + spacing), |&line| {
                Some(line + spacing)
            });
            let indexes = lines
                .take_while(|&line| line < end)
                .filter_map(|line| record.last_state(line.just_before()));
            let mut indexes: Vec<usize> = indexes.collect();
            indexes.dedup();
            let samples = indexes.into_iter().map(|index| record.entry(index));
            let bytes: usize = samples.clone().map(|sample| sample.message.body.len()).sum();
            if bytes as f64 <= stored_bytes as f64 * MOST_SHARE {
                for sample in samples {
                    let values = params![
                        segment.0,
                        sample.received,
                        seal(sample.received, &sample.message.body)
                    ];
                    self.execute("INSERT OR IGNORE INTO book_samples VALUES (?, ?, ?)", values)?;
                }
                break;
            }
        }
        Ok(())
    }

    /// Deletes `most` of a segment's samples before `time`. Returns how many there were.
    pub(super) fn delete_book_samples(
        &self,
        segment: SegmentId,
        time: Time,
        most: i64,
    ) -> Result<usize> {
        let delete = "DELETE FROM book_samples WHERE segment = ?1 AND received IN (
            SELECT received FROM book_samples WHERE segment = ?1 AND received < ?2 LIMIT ?3)";
        self.execute(delete, params![segment.0, time, most])
    }
}
