//! Merges the records of single seconds into large ones, which compress far better.

use anyhow::Result;
use rusqlite::params;

use super::record::{Effort, FULL_RECORD_BYTES};
use super::{Archive, Found, Record, Segment};

/// Stored records as (id, position), and what is to replace them.
struct Run {
    parts: Vec<(i64, i64)>,
    merged: Record,
}

impl Archive {
    /// Whether this many unmerged bytes make a record.
    pub fn fills_a_record(raw_bytes: usize) -> bool {
        raw_bytes >= FULL_RECORD_BYTES
    }

    pub fn unmerged_segments(&self) -> Result<Vec<Segment>> {
        self.segments_where("merged < messages", [])
    }

    pub(super) fn mark_merged(&self, segment: i64, position: i64) -> Result<()> {
        self.execute("UPDATE segments SET merged = ? WHERE id = ?", [position, segment])?;
        Ok(())
    }

    /// Merges what the segment has gained since its last merge. Damaged records stay as they are.
    pub fn merge(&self, segment: &Segment) -> Result<()> {
        let mut run: Option<Run> = None;
        for id in self.unmerged_ids(segment)? {
            let Some(Found::Record(record)) = self.record(id)? else { continue };
            let is_over = |run: &mut Run| {
                run.merged.next_position() != record.header.position
                    || run.merged.raw_bytes() + record.raw_bytes() > 2 * FULL_RECORD_BYTES
            };
            if let Some(run) = run.take_if(is_over) {
                self.replace(&run)?;
            }
            let start = || Run { parts: Vec::new(), merged: Record::new(record.header.clone()) };
            let run = run.get_or_insert_with(start);
            run.parts.push((id, record.header.position));
            record.entries().for_each(|entry| run.merged.push(&entry));
        }
        match run {
            Some(run) => self.replace(&run),
            None => self.mark_merged(segment.id, segment.messages),
        }
    }

    fn unmerged_ids(&self, segment: &Segment) -> Result<Vec<i64>> {
        let merged: i64 =
            self.value("SELECT merged FROM segments WHERE id = ?", [segment.id])?.unwrap_or(0);
        let mut newest_first = self.sql.prepare_cached(
            "SELECT id, position FROM records WHERE dataset = ? AND product = ? AND segment = ?
             ORDER BY end DESC, id DESC",
        )?;
        let mut rows = newest_first.query(params![
            segment.stream.dataset,
            segment.stream.product,
            segment.id
        ])?;
        let mut ids = Vec::new();
        while let Some(row) = rows.next()?
            && row.get::<_, i64>(1)? >= merged
        {
            ids.push(row.get(0)?);
        }
        ids.reverse();
        Ok(ids)
    }

    fn replace(&self, run: &Run) -> Result<()> {
        let header = &run.merged.header;
        let body = self.encode(&run.merged, Effort::Lasting)?;
        self.write(|| {
            for &part in &run.parts {
                let deleted =
                    self.execute("DELETE FROM records WHERE id = ? AND position = ?", part)?;
                anyhow::ensure!(
                    deleted == 1,
                    "{} was pruned while it was being merged",
                    header.stream
                );
            }
            self.insert(run.parts.last().map(|&(id, _)| id), header, &body)?;
            self.mark_merged(header.segment, run.merged.next_position())
        })
    }
}
