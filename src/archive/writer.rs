//! Appending messages to a segment.

use anyhow::Result;

use super::record::{Effort, FULL_RECORD_BYTES, TICK};
use super::{Archive, Entry, Header, Reason, Record, Segment};
use crate::bitflyer::{Kind, Message};
use crate::market::Time;

/// A segment and its unsaved messages. A copy taken before a transaction undoes a failed one.
#[derive(Clone)]
pub struct SegmentWriter {
    pub segment: Segment,
    /// Whether a snapshot may start the coverage.
    pub trusts_snapshots: bool,
    pending: Record,
    last_received: Time,
    last_snapshot: Option<Time>,
}

impl SegmentWriter {
    pub fn new(mut segment: Segment) -> Self {
        segment.span = segment.span.start.floor(TICK)..segment.span.end.floor(TICK);
        let pending = empty_record(&segment, None);
        Self {
            segment,
            trusts_snapshots: true,
            pending,
            last_received: Time::MIN,
            last_snapshot: None,
        }
    }

    /// Starts the coverage at the segment's start, for one whose lead-in gives the book there.
    pub fn cover_from_start(&mut self) {
        self.segment.covered = Some(self.segment.span.clone());
    }

    pub fn is_full(&self) -> bool {
        self.pending.raw_bytes() >= FULL_RECORD_BYTES
    }

    /// `stamp` is `None` for a repeat. Executions go through `Archive::claim_executions` first.
    pub fn push(&mut self, received: Time, stamp: Option<Time>, message: Message) {
        // Seeking relies on this order.
        let received = received.floor(TICK).max(self.last_received);
        self.last_received = received;
        let segment = &mut self.segment;
        segment.messages += 1;
        segment.span.end = segment.span.end.max(received);
        if let Some(stamp) = stamp {
            let stamps = segment.stamps.get_or_insert(stamp..stamp);
            *stamps = stamps.start.min(stamp)..stamps.end.max(stamp);
        }
        let stands_alone = matches!(message.kind, Kind::Snapshot | Kind::Ticker);
        match &mut segment.covered {
            Some(covered) => covered.end = segment.span.end,
            None if stands_alone && self.trusts_snapshots => {
                segment.covered = Some(segment.span.end..segment.span.end);
            }
            None => {}
        }
        if message.kind == Kind::Snapshot {
            self.last_snapshot = Some(received);
        }
        self.pending.push(&Entry { received, stamp, message });
    }

    /// `trusted_until` takes back the coverage after it. At a change of links it is where the next
    /// segment starts, which the clock's slewing may have put just after the last message.
    pub fn end(&mut self, reason: Reason, trusted_until: Time) {
        let trusted_until = trusted_until.floor(TICK);
        self.segment.ended = Some(reason);
        if let (Reason::LinkChanged, Some(covered)) = (reason, &mut self.segment.covered) {
            covered.end = trusted_until;
            self.segment.span.end = self.segment.span.end.max(trusted_until);
        }
        let covered = self.segment.covered.take().filter(|covered| covered.start <= trusted_until);
        self.segment.covered = covered.map(|covered| covered.start..covered.end.min(trusted_until));
    }

    /// Saves the messages as a small record, to be merged later. Returns their size.
    pub fn save(&mut self, archive: &Archive) -> Result<usize> {
        self.save_with(archive, Effort::Quick)
    }

    /// Saves the messages as a record that stays as it is.
    pub fn save_merged(&mut self, archive: &Archive) -> Result<()> {
        self.save_with(archive, Effort::Lasting)?;
        archive.mark_merged(self.segment.id, self.segment.messages)
    }

    fn save_with(&mut self, archive: &Archive, effort: Effort) -> Result<usize> {
        let record =
            std::mem::replace(&mut self.pending, empty_record(&self.segment, self.last_snapshot));
        if !record.is_empty() {
            archive.insert(None, &record.header, &archive.encode(&record, effort)?)?;
        }
        if self.segment.messages > 0 {
            archive.put_segment(&self.segment)?;
        }
        Ok(record.raw_bytes())
    }
}

fn empty_record(segment: &Segment, basis: Option<Time>) -> Record {
    Record::new(Header {
        stream: segment.stream.clone(),
        segment: segment.id,
        position: segment.messages,
        span: segment.span.clone(),
        basis,
    })
}
