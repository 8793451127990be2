//! Deletes old records on request, and gives their space back.

use std::time::Duration;

use anyhow::Result;
use rangemap::RangeSet;
use rusqlite::params;

use super::connection::{Archive, Transaction};
use super::coverage::State;
use super::record::{Effort, Record};
use super::segment::{Segment, SegmentId};
use super::store::Found;
use super::walk::{Next, Walk};
use crate::market::{Dataset, Kind, Stream, Time, overlap};

/// Small enough to fit the ballast on a full disk, and to keep the recorder waiting only briefly.
const RECORDS_A_STEP: i64 = 16;
const SAMPLES_A_STEP: i64 = 512;
const PAGES_A_STEP: u32 = 1024;
const PAUSE: Duration = Duration::from_millis(2);

impl Archive {
    /// Deletes what lies before `time`, but for the snapshot and diffs that the book there needs.
    pub fn prune(&self, time: Time) -> Result<()> {
        self.directory().release_ballast()?;
        self.shrink()?;
        for stream in self.streams()? {
            let segments = self.segments(&stream, &(Time::MIN..time.just_after()))?;
            let mut cut = time;
            for segment in segments.iter().filter(|segment| segment.span.end > time) {
                cut = cut.min(self.cut_point(segment, time)?);
            }
            self.mark_pruned(&stream, &segments, cut)?;
            for segment in segments.iter().filter(|segment| segment.span.start <= cut) {
                self.prune_segment(segment, cut)?;
            }
            self.delete_records(&stream, None, cut)?;
            self.write(|transaction| transaction.forget_trade_sums(&stream, &(Time::MIN..cut)))?;
        }
        self.shrink()?;
        self.directory().keep_ballast()
    }

    /// The time of the snapshot that the book at `time` rests on, which may be in the lead-in.
    fn snapshot_for(&self, segment: &Segment, time: Time) -> Result<Option<Time>> {
        let mut walk = Walk::from_state(self, segment.clone(), time)?;
        let is_found =
            walk.advance(self)? == Next::Entry && walk.entry().message.kind == Kind::Snapshot;
        Ok(is_found.then(|| walk.entry().received).filter(|&received| received <= time))
    }

    fn cut_point(&self, segment: &Segment, time: Time) -> Result<Time> {
        if segment.stream.dataset != Dataset::Board {
            return Ok(time);
        }
        Ok(self.snapshot_for(segment, time)?.unwrap_or(Time::MIN).max(segment.span.start))
    }

    /// Comes before the deleting, so that an interrupted prune claims nothing that is gone.
    fn mark_pruned(&self, stream: &Stream, segments: &[Segment], cut: Time) -> Result<()> {
        let Some(extent) = self.extent(stream)? else { return Ok(()) };
        let pruned = extent.start..cut.min(extent.end);
        let recorded: RangeSet<Time> = match stream.dataset.is_spliced() {
            true => segments.iter().map(|segment| segment.span.clone()).collect(),
            false => [extent].into(),
        };
        self.write(|transaction| {
            for span in recorded.iter().filter_map(|span| overlap(span, &(Time::MIN..cut))) {
                transaction.add_deliveries(stream, &span)?;
            }
            transaction.uncover(stream, &pruned, State::Damaged)?;
            transaction.cover(stream, &pruned, State::Pruned)
        })
    }

    fn prune_segment(&self, segment: &Segment, cut: Time) -> Result<()> {
        if segment.stream.dataset == Dataset::Board {
            self.delete_in_steps(SAMPLES_A_STEP, |transaction| {
                transaction.delete_book_samples(segment.id, cut, SAMPLES_A_STEP)
            })?;
        }
        if segment.span.end <= cut && segment.ended.is_some() {
            self.delete_records(&segment.stream, Some(segment.id), Time::MAX)?;
            let delete = "DELETE FROM segments WHERE id = ?";
            return self.write(|transaction| transaction.execute(delete, [segment.id.0])).map(drop);
        }
        let keep_from = match segment.stream.dataset {
            Dataset::Board => self.snapshot_for(segment, cut)?.unwrap_or(Time::MIN),
            _ => cut,
        };
        self.delete_records(&segment.stream, Some(segment.id), keep_from)?;
        self.trim_first_record(segment, keep_from)
    }

    /// Without a segment, these are the stream's replies.
    fn delete_records(
        &self,
        stream: &Stream,
        segment: Option<SegmentId>,
        ended_before: Time,
    ) -> Result<()> {
        let delete = "DELETE FROM records WHERE id IN (
            SELECT id FROM records WHERE dataset = ? AND product = ? AND segment = ? AND end < ?
            ORDER BY end LIMIT ?)";
        let ((dataset, product), segment) = (stream.names(), segment.map_or(0, |id| id.0));
        let values = params![dataset, product, segment, ended_before, RECORDS_A_STEP];
        self.delete_in_steps(RECORDS_A_STEP, |transaction| transaction.execute(delete, values))
    }

    /// Goes on for as long as `delete` finds a full step's rows.
    fn delete_in_steps(
        &self,
        step: i64,
        delete: impl Fn(&Transaction) -> Result<usize>,
    ) -> Result<()> {
        while self.write(&delete)? as i64 == step {
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    fn trim_first_record(&self, segment: &Segment, keep_from: Time) -> Result<()> {
        let first = "SELECT id FROM records WHERE dataset = ? AND product = ? AND segment = ?
                     ORDER BY end, id LIMIT 1";
        let (dataset, product) = segment.stream.names();
        self.write(|transaction| {
            let Some(id) = self.value(first, params![dataset, product, segment.id.0])? else {
                return Ok(());
            };
            let Some(Found::Record(record)) = self.record(id)? else { return Ok(()) };
            let dropped = record.entries().take_while(|entry| entry.received < keep_from).count();
            let mut rest = Record::new(record.header.clone());
            (rest.header.position, rest.header.basis) =
                (record.header.position + dropped as i64, None);
            record.entries().skip(dropped).for_each(|entry| rest.push(&entry));
            if dropped == 0 || rest.is_empty() {
                return Ok(());
            }
            transaction.execute("DELETE FROM records WHERE id = ?", [id])?;
            transaction.insert(Some(id), &rest.header, &self.encode(&rest, Effort::Lasting)?)
        })
    }

    fn shrink(&self) -> Result<()> {
        loop {
            self.checkpoint()?;
            if self.value("PRAGMA freelist_count", [])?.unwrap_or(0) == 0 {
                return Ok(());
            }
            self.write(|_| {
                self.all(&format!("PRAGMA incremental_vacuum({PAGES_A_STEP})"), [], |_| Ok(()))
            })?;
            std::thread::sleep(PAUSE);
        }
    }
}
