//! Writes the feed's batches into the archive: stamps each message, and merges small records.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::desk::Batch;
use super::op::{Coverage, Op, Role, Shared};
use crate::archive::{Archive, Reason, Segment, SegmentWriter, Stream};
use crate::bitflyer::{Kind, Message};
use crate::market::{Stamper, Time};

/// A quiet stream's records are merged after this long, however small they are.
const MERGE_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct Scribe {
    link_names: Arc<[String]>,
    lanes: HashMap<Arc<Stream>, Lane>,
    /// The segments that are due for merging.
    due: Vec<Segment>,
}

#[derive(Clone, Default)]
struct Lane {
    writer: Option<SegmentWriter>,
    /// Carried from one segment to the next, so that stamps keep rising across a seam.
    stamper: Option<(u32, Stamper)>,
    is_changed: bool,
    unmerged_bytes: usize,
    merged_at: Time,
}

impl Scribe {
    pub fn new(link_names: Vec<String>) -> Self {
        Self { link_names: link_names.into(), lanes: HashMap::new(), due: Vec::new() }
    }

    /// Takes over an archive: ends what a dead recorder left open, and finds what it left unmerged.
    /// Segments that are being recorded go on in this archive as new ones.
    pub fn adopt(&mut self, archive: &Archive, now: Time) -> Result<()> {
        for lane in self.lanes.values_mut() {
            lane.writer = lane.writer.take().map(|old| {
                let fresh = Segment::new(
                    old.segment.stream.clone(),
                    &old.segment.source,
                    now.min(old.segment.span.end),
                );
                let mut writer = SegmentWriter::new(Segment {
                    layer: old.segment.layer,
                    estimated: old.segment.estimated,
                    ..fresh
                });
                writer.trusts_snapshots = old.trusts_snapshots;
                writer
            });
        }
        archive.write(|| archive.end_open_segments())?;
        self.due = archive.unmerged_segments()?;
        Ok(())
    }

    /// Commits the batches and whatever `also` writes, or leaves everything as it was.
    pub fn commit(
        &mut self,
        archive: &Archive,
        batches: &[Batch],
        also: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let mut next = self.clone();
        archive.write(|| {
            for batch in batches {
                for (stream, op) in &batch.ops {
                    next.apply(archive, stream, op, batch.estimated)?;
                }
                batch
                    .maintenance_since
                    .map(|since| archive.blame_maintenance(since))
                    .transpose()?;
            }
            for lane in next.lanes.values_mut().filter(|lane| lane.is_changed) {
                next.due.extend(lane.save(archive)?);
            }
            also()
        })?;
        *self = next;
        Ok(())
    }

    /// Merges one segment that is due. Returns whether there was one.
    pub fn merge_one(&mut self, archive: &Archive) -> Result<bool> {
        let Some(segment) = self.due.pop() else { return Ok(false) };
        archive.merge(&segment).map(|()| true)
    }

    fn apply(
        &mut self,
        archive: &Archive,
        stream: &Arc<Stream>,
        op: &Op,
        estimated: bool,
    ) -> Result<()> {
        let lane = self.lanes.entry(stream.clone()).or_default();
        lane.is_changed = true;
        match *op {
            Op::Begin { link, start, coverage } => {
                let (layer, stamper) =
                    lane.stamper.take().map_or_else(|| archive.free_layer(stream, start), Ok)?;
                let source = link.map_or("all links", |link| &self.link_names[link]);
                let mut writer = SegmentWriter::new(Segment {
                    layer,
                    estimated,
                    ..Segment::new(Stream::clone(stream), source, start)
                });
                writer.trusts_snapshots = coverage != Coverage::Withheld;
                if coverage == Coverage::FromStart {
                    writer.cover_from_start();
                }
                (lane.writer, lane.stamper, lane.merged_at) =
                    (Some(writer), Some((layer, stamper)), start);
            }
            Op::Message { received, role, ref message } => {
                lane.push(archive, received, role, message)?
            }
            Op::Trust => lane.writer.iter_mut().for_each(|writer| writer.trusts_snapshots = true),
            Op::End { reason, trusted_until } => {
                lane.writer.iter_mut().for_each(|writer| writer.end(reason, trusted_until));
                lane.save(archive)?;
                self.due.extend(lane.writer.take().map(|writer| writer.segment));
                lane.unmerged_bytes = 0;
                // The daily pause is a chance to return to layer 0, whose stamps compress best.
                lane.stamper.take_if(|_| matches!(reason, Reason::ClockStep | Reason::Maintenance));
            }
        }
        Ok(())
    }
}

impl Lane {
    fn push(
        &mut self,
        archive: &Archive,
        received: Time,
        role: Role,
        message: &Shared,
    ) -> Result<()> {
        let (Some(writer), Some((_, stamper))) = (&mut self.writer, &mut self.stamper) else {
            unreachable!("a segment begins before its messages");
        };
        if message.kind == Kind::Executions {
            let new = archive
                .claim_executions(&writer.segment.stream.product, Message::borrowed(message))?;
            new.message.into_iter().for_each(|new| writer.push(received, Some(received), new));
            return Ok(());
        }
        let stamp = match role {
            Role::Fresh => Some(stamper.next(received)),
            Role::Late { room } => Some(stamper.late(received, received + room)),
            Role::Repeat => None,
        };
        writer.push(received, stamp, Message::borrowed(message));
        Ok(())
    }

    /// Returns the segment if it is due for merging.
    fn save(&mut self, archive: &Archive) -> Result<Option<Segment>> {
        self.is_changed = false;
        let Some(writer) = &mut self.writer else { return Ok(None) };
        self.unmerged_bytes += writer.save(archive)?;
        let end = writer.segment.span.end;
        if !Archive::fills_a_record(self.unmerged_bytes) && end < self.merged_at + MERGE_AFTER {
            return Ok(None);
        }
        (self.unmerged_bytes, self.merged_at) = (0, end);
        Ok(Some(writer.segment.clone()))
    }
}
