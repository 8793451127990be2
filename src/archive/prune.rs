//! Deletes old records on request, and gives their space back.

use std::time::Duration;

use anyhow::Result;
use rusqlite::params;

use super::record::Effort;
use super::{Archive, Found, Record, Segment, State, Step, Stream, Walk};
use crate::bitflyer::{Feed, Kind};
use crate::market::Time;

/// Small enough to fit the ballast on a full disk, and to keep the recorder waiting only briefly.
const RECORDS_A_STEP: i64 = 16;
const PAGES_A_STEP: u32 = 1024;
const PAUSE: Duration = Duration::from_millis(2);

impl Archive {
    /// The start of the earliest record before `time` that the destination does not have yet.
    pub fn unshipped_before(&self, destination: &str, time: Time) -> Result<Option<Time>> {
        let query = "SELECT min(start) FROM records WHERE id > ? AND start < ?";
        self.value(query, params![self.shipped(destination)?, time])
    }

    /// Deletes what lies before `time`, but for the snapshot and diffs that the book there needs.
    pub fn prune(&self, time: Time) -> Result<()> {
        self.directory.release_ballast()?;
        self.shrink()?;
        for stream in self.streams()? {
            let segments = self.segments(&stream, &(Time::MIN..time))?;
            let mut cut = time;
            for segment in segments.iter().filter(|segment| segment.span.end >= time) {
                cut = cut.min(self.cut_point(segment, time)?);
            }
            self.mark_pruned(&stream, cut)?;
            for segment in segments.iter().filter(|segment| segment.span.start <= cut) {
                self.prune_segment(segment, cut, time)?;
            }
            self.delete_records(&stream, 0, cut)?;
        }
        self.shrink()?;
        self.directory.keep_ballast()
    }

    fn cut_point(&self, segment: &Segment, time: Time) -> Result<Time> {
        if segment.stream.feed() != Some(Feed::Board) {
            return Ok(time);
        }
        let mut walk = Walk::from_snapshot(self, segment.clone(), time)?;
        let at_snapshot =
            walk.advance()? == Step::Entry && walk.entry().message.kind == Kind::Snapshot;
        let start = segment.span.start;
        Ok(if at_snapshot { walk.entry().received.clamp(start, time.max(start)) } else { start })
    }

    /// Comes before the deleting, so that an interrupted prune claims nothing that is gone.
    fn mark_pruned(&self, stream: &Stream, cut: Time) -> Result<()> {
        let Some(extent) = self.extent(stream)? else { return Ok(()) };
        self.write(|| self.cover_time(stream, &(extent.start..cut.min(extent.end)), State::Pruned))
    }

    fn prune_segment(&self, segment: &Segment, cut: Time, time: Time) -> Result<()> {
        if segment.span.end < cut && segment.ended.is_some() {
            self.delete_records(&segment.stream, segment.id, Time::MAX)?;
            return self.execute("DELETE FROM segments WHERE id = ?", [segment.id]).map(drop);
        }
        let keep_from = self.cut_point(segment, time)?.min(cut);
        let mut walk = Walk::from_snapshot(self, segment.clone(), keep_from)?;
        let is_board = segment.stream.feed() == Some(Feed::Board);
        let keep_from = match walk.advance()? {
            Step::Entry if is_board => walk.entry().received.min(keep_from),
            _ => keep_from,
        };
        self.delete_records(&segment.stream, segment.id, keep_from)?;
        self.trim_first_record(segment, keep_from)
    }

    fn delete_records(&self, stream: &Stream, segment: i64, ended_before: Time) -> Result<()> {
        let delete = "DELETE FROM records WHERE id IN (
            SELECT id FROM records WHERE dataset = ? AND product = ? AND segment = ? AND end < ?
            ORDER BY end LIMIT ?)";
        let values = params![stream.dataset, stream.product, segment, ended_before, RECORDS_A_STEP];
        while self.write(|| self.execute(delete, values))? > 0 {
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    fn trim_first_record(&self, segment: &Segment, keep_from: Time) -> Result<()> {
        let first = "SELECT id FROM records WHERE dataset = ? AND product = ? AND segment = ?
                     ORDER BY end, id LIMIT 1";
        self.write(|| {
            let values = params![segment.stream.dataset, segment.stream.product, segment.id];
            let Some(id) = self.value(first, values)? else { return Ok(()) };
            let Some(Found::Record(record)) = self.record(id)? else { return Ok(()) };
            let dropped = record.entries().take_while(|entry| entry.received < keep_from).count();
            let mut rest = Record::new(record.header.clone());
            (rest.header.position, rest.header.basis) =
                (record.header.position + dropped as i64, None);
            record.entries().skip(dropped).for_each(|entry| rest.push(&entry));
            if dropped == 0 || rest.is_empty() {
                return Ok(());
            }
            self.execute("DELETE FROM records WHERE id = ?", [id])?;
            self.insert(Some(id), &rest.header, &self.encode(&rest, Effort::Lasting)?)
        })
    }

    fn shrink(&self) -> Result<()> {
        loop {
            self.first("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
            if self.value("PRAGMA freelist_count", [])?.unwrap_or(0) == 0 {
                return Ok(());
            }
            self.write(|| {
                self.all(&format!("PRAGMA incremental_vacuum({PAGES_A_STEP})"), [], |_| Ok(()))
            })?;
            std::thread::sleep(PAUSE);
        }
    }
}
