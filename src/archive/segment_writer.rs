//! Appending messages to a segment.

use anyhow::Result;

use super::connection::Transaction;
use super::record::{Effort, Entry, Header, Record};
use super::segment::Segment;
use crate::market::{Kind, Span, TICK, Time, hull, overlap};

/// A segment and what is not saved of it. A copy taken before a transaction undoes a failed one.
#[derive(Clone)]
pub struct SegmentWriter {
    pub segment: Segment,
    effort: Effort,
    pending: Record,
    pending_coverage: Vec<Span>,
    is_stored: bool,
    last_received: Time,
    first_state: Option<Time>,
    last_snapshot: Option<Time>,
    /// The size of its records since they were last merged.
    pub unmerged_bytes: usize,
}

impl SegmentWriter {
    pub fn new(segment: Segment, effort: Effort) -> Self {
        Self {
            pending: empty_record(&segment, None),
            segment,
            effort,
            pending_coverage: Vec::new(),
            is_stored: false,
            last_received: Time::MIN,
            first_state: None,
            last_snapshot: None,
            unmerged_bytes: 0,
        }
    }

    /// Returns how many messages or executions it has added. Each execution is stored only once.
    pub fn push(&mut self, transaction: &Transaction, entry: Entry) -> Result<usize> {
        let mut added = usize::from(entry.stamp.is_some());
        if entry.message.kind == Kind::Executions {
            added = 0;
            for new in transaction.claim_executions(&self.segment.stream, entry)? {
                added += new.count;
                self.append(new.entry);
            }
        } else {
            self.append(entry);
        }
        if self.pending.is_full() && self.effort != Effort::Quick {
            self.save_record(transaction)?;
        }
        Ok(added)
    }

    /// Like `push`, for a scratch archive, in which nothing needs to be unique.
    pub fn append(&mut self, entry: Entry) {
        // Seeking relies on this order.
        let received = entry.received.floor(TICK).max(self.last_received);
        self.last_received = received;
        let segment = &mut self.segment;
        segment.messages += 1;
        segment.span.end = segment.span.end.max(received.just_after());
        if let Some(stamp) = entry.stamp {
            segment.stamps = Some(hull(segment.stamps.take(), stamp.instant()));
        }
        if entry.message.kind.stands_alone() {
            self.first_state.get_or_insert(received);
        }
        if entry.message.kind == Kind::Snapshot {
            self.last_snapshot = Some(received);
        }
        self.pending.push(&Entry { received, ..entry });
    }

    pub fn is_full(&self) -> bool {
        self.pending.is_full()
    }

    /// Only the time from its first snapshot on can be covered.
    pub fn cover(&mut self, span: &Span) {
        let known = self.first_state.unwrap_or(Time::MAX).max(self.segment.span.start)..Time::MAX;
        self.pending_coverage.extend(overlap(span, &known));
    }

    pub fn save(&mut self, transaction: &Transaction) -> Result<()> {
        if self.segment.messages == 0 {
            return Ok(());
        }
        self.save_record(transaction)?;
        // Another process may have withdrawn some of its coverage.
        if self.is_stored
            && self.segment.reach.is_some()
            && let Some(stored) = transaction.segment(self.segment.id)?
        {
            self.segment.holes = stored.holes;
        }
        for span in self.pending_coverage.drain(..) {
            self.segment.cover(span);
        }
        transaction.put_segment(&self.segment)?;
        self.is_stored = true;
        if self.effort != Effort::Quick {
            transaction.mark_merged(self.segment.id, self.segment.messages)?;
        }
        Ok(())
    }

    fn save_record(&mut self, transaction: &Transaction) -> Result<()> {
        let next = empty_record(&self.segment, self.last_snapshot);
        let record = std::mem::replace(&mut self.pending, next);
        if !record.is_empty() {
            self.unmerged_bytes += record.raw_bytes();
            let body = transaction.encode(&record, self.effort)?;
            transaction.insert(None, &record.header, &body)?;
            if self.effort == Effort::Lasting {
                transaction.add_book_samples(&record, body.len())?;
            }
        }
        Ok(())
    }
}

fn empty_record(segment: &Segment, basis: Option<Time>) -> Record {
    Record::new(Header {
        stream: segment.stream.clone(),
        segment: Some(segment.id),
        position: segment.messages,
        span: segment.span.clone(),
        basis,
    })
}
