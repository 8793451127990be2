//! Merges the records of single seconds into large ones, which compress far better.

use anyhow::{Result, ensure};
use rusqlite::params;

use super::connection::{Archive, Transaction};
use super::record::{Effort, FULL_RECORD_BYTES, Record};
use super::segment::{Segment, SegmentId};
use super::store::Found;

/// Stored records as (id, position), and what is to replace them.
struct Merger {
    parts: Vec<(i64, i64)>,
    merged: Record,
}

impl Archive {
    /// Whether this many unmerged bytes make a record.
    pub fn fills_a_record(raw_bytes: usize) -> bool {
        raw_bytes >= FULL_RECORD_BYTES
    }

    pub fn unmerged_segments(&self) -> Result<Vec<Segment>> {
        self.segments_where("merged < messages", params![])
    }

    /// Merges what the segment has gained since its last merge. Damaged records stay as they are.
    pub fn merge(&self, segment: &Segment) -> Result<()> {
        let mut merger: Option<Merger> = None;
        for id in self.unmerged_ids(segment)? {
            let Some(Found::Record(record)) = self.record(id)? else { continue };
            let is_over = |merger: &mut Merger| {
                merger.merged.next_position() != record.header.position
                    || merger.merged.raw_bytes() + record.raw_bytes() > 2 * FULL_RECORD_BYTES
            };
            if let Some(merger) = merger.take_if(is_over) {
                self.replace(segment.id, &merger)?;
            }
            let start = || Merger { parts: Vec::new(), merged: Record::new(record.header.clone()) };
            let merger = merger.get_or_insert_with(start);
            merger.parts.push((id, record.header.position));
            record.entries().for_each(|entry| merger.merged.push(&entry));
        }
        match merger {
            Some(merger) => self.replace(segment.id, &merger),
            None => self.write(|transaction| transaction.mark_merged(segment.id, segment.messages)),
        }
    }

    fn unmerged_ids(&self, segment: &Segment) -> Result<Vec<i64>> {
        let merged: i64 =
            self.value("SELECT merged FROM segments WHERE id = ?", [segment.id.0])?.unwrap_or(0);
        let (dataset, product) = segment.stream.names();
        let list = || {
            let mut newest_first = self.sql.prepare_cached(
                "SELECT id, position FROM records WHERE dataset = ? AND product = ? AND segment = ?
                 ORDER BY end DESC, id DESC",
            )?;
            let (mut rows, mut ids) =
                (newest_first.query(params![dataset, product, segment.id.0])?, Vec::new());
            while let Some(row) = rows.next()?
                && row.get::<_, i64>(1)? >= merged
            {
                ids.push(row.get(0)?);
            }
            ids.reverse();
            Ok(ids)
        };
        self.explained(list())
    }

    fn replace(&self, segment: SegmentId, merger: &Merger) -> Result<()> {
        let header = &merger.merged.header;
        let body = self.encode(&merger.merged, Effort::Lasting)?;
        self.write(|transaction| {
            for &part in &merger.parts {
                let deleted = transaction
                    .execute("DELETE FROM records WHERE id = ? AND position = ?", part)?;
                ensure!(deleted == 1, "{} was pruned while it was being merged", header.stream);
            }
            transaction.insert(merger.parts.iter().map(|&(id, _)| id).max(), header, &body)?;
            transaction.add_book_samples(&merger.merged, body.len())?;
            transaction.mark_merged(segment, merger.merged.next_position())
        })
    }
}

impl Transaction<'_> {
    pub(super) fn mark_merged(&self, segment: SegmentId, position: i64) -> Result<()> {
        self.execute("UPDATE segments SET merged = ? WHERE id = ?", [position, segment.0]).map(drop)
    }
}
