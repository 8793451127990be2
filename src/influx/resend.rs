//! Sends a range of time again. It leaves the cursor alone, so it may run beside the daemon.

use anyhow::Result;

use super::outbox::Sent;
use super::{Shipper, points};
use crate::archive::{Archive, Entry, Found, Segment, Step, Stream, Walk};
use crate::market::{Span, Time};
use crate::replay::Follower;

/// Sends a full outbox, and may retry.
pub type Deliver<'a> = &'a mut dyn FnMut(&mut dyn FnMut() -> Result<u64>) -> Result<()>;

impl Shipper {
    /// `deliver` is given an attempt to run, which returns the points sent so far.
    pub fn resend(&mut self, span: &Span, deliver: Deliver) -> Result<()> {
        let archive = Archive::read(self.archive.directory())?;
        self.archive.write(|| self.archive.clear_refusals(&self.outbox.destination, span))?;
        for stream in archive.streams()? {
            for segment in archive.segments(&stream, span)? {
                self.resend_segment(&archive, segment, span, deliver)?;
            }
            for (id, about) in archive.replies(&stream, span)? {
                if let Some(Found::Record(record)) = archive.record(id)? {
                    self.outbox.note_span(&about);
                    self.add(&stream, &record.entry(0), &mut Follower::default(), deliver)?;
                }
            }
        }
        self.forget_coverage(span);
        self.compare_coverage(&[], true, Time::now())?;
        loop {
            self.prepare_coverage(Time::now())?;
            let was_full = self.outbox.is_full();
            self.deliver(deliver)?;
            if !was_full {
                return Ok(());
            }
        }
    }

    fn resend_segment(
        &mut self,
        archive: &Archive,
        segment: Segment,
        span: &Span,
        deliver: Deliver,
    ) -> Result<()> {
        let stream = segment.stream.clone();
        let (mut walk, mut follower) =
            (Walk::from_snapshot(archive, segment, span.start)?, Follower::default());
        loop {
            match walk.advance()? {
                Step::Entry if walk.entry().received < span.end => {
                    let mut entry = walk.entry();
                    entry.stamp.take_if(|_| entry.received < span.start);
                    self.outbox.note_span(&(entry.received..entry.received));
                    self.add(&stream, &entry, &mut follower, deliver)?;
                }
                Step::Damaged(_) => follower.lose(),
                _ => return Ok(()),
            }
        }
    }

    fn add(
        &mut self,
        stream: &Stream,
        entry: &Entry,
        follower: &mut Follower,
        deliver: Deliver,
    ) -> Result<()> {
        points::write(stream, entry, self.config.price, follower, &mut self.outbox.lines)?;
        if self.outbox.is_full() { self.deliver(deliver) } else { Ok(()) }
    }

    fn deliver(&mut self, deliver: Deliver) -> Result<()> {
        deliver(&mut || {
            while self.flush()? == Sent::DatabaseIsNew {}
            Ok(self.points_sent())
        })
    }
}
