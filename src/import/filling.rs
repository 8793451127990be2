//! Writes one hole's share of a capture as a segment.
//!
//! Its lead-in gives the book at the hole's start. Its lead-out keeps the book known until the
//! next recording has had a snapshot. Both repeat what is recorded, and are never shipped.

use std::time::Duration;

use anyhow::Result;

use super::edge::Edge;
use super::lane::Window;
use crate::archive::{Archive, IMPORT, Reason, Segment, SegmentWriter, Stream};
use crate::bitflyer::Kind;
use crate::market::seam::MAX_SKEW;
use crate::market::{Span, Stamper, Time};

const LONGEST_LEAD_OUT: Duration = Duration::from_secs(15);
/// No recording uses this layer, so stamps that overflow a hole overwrite nothing.
const SPARE_LAYER: Duration = Duration::from_nanos(900);

pub struct Filling {
    /// From the last instant of the recording before it to the first of the one after it.
    hole: Span,
    entry: Edge,
    /// Once the hole's end is near: its edge, and when the book is known again after it.
    exit: Option<(Edge, Time)>,
    writer: SegmentWriter,
    stamper: Stamper,
    has_added: bool,
    has_led_out: bool,
    is_done: bool,
}

impl Filling {
    /// `follows_own` says that the same capture wrote what comes before the hole.
    pub fn open(
        archive: &Archive,
        stream: &Stream,
        hole: Span,
        follows_own: bool,
        window: &Window,
    ) -> Result<Self> {
        let entry = Edge::entry(archive, stream, hole.start, follows_own, window)?;
        let has_lead_in =
            window.held.iter().any(|held| !entry.is_before(held.message.kind, held.number));
        let start =
            if has_lead_in { hole.start } else { window.run_start.clamp(hole.start, hole.end) };
        let segment = Segment::new(stream.clone(), IMPORT, start);
        let mut writer =
            SegmentWriter::new(Segment { ended: Some(Reason::CaptureBreak), ..segment });
        let passed = window.held.range(..window.cursor);
        let snapshot = passed.clone().rposition(|held| held.message.kind != Kind::Diff);
        for held in passed.skip(snapshot.unwrap_or(usize::MAX)) {
            writer.push(held.received.min(start), None, held.message.borrowed());
        }
        let stamper = Stamper::new(0, entry.stamp);
        Ok(Self {
            hole,
            entry,
            exit: None,
            writer,
            stamper,
            has_added: false,
            has_led_out: false,
            is_done: false,
        })
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Takes the message at the window's cursor. Returns whether it was missing.
    pub fn offer(&mut self, archive: &Archive, window: &Window, is_taken: bool) -> Result<bool> {
        let held = &window.held[window.cursor];
        let (kind, number, time) = (held.message.kind, held.number, held.received);
        if self.exit.is_none() && time + MAX_SKEW >= self.hole.end {
            self.find_exit(archive, window)?;
        }
        let has_entered = self.entry.is_before(kind, number);
        let has_left = self.exit.as_ref().is_some_and(|(exit, _)| exit.is_before(kind, number));
        let is_missing = has_entered && !has_left && !is_taken && time <= self.hole.end + MAX_SKEW;
        let (start, known_again) =
            (self.writer.segment.span.start, self.exit.as_ref().map_or(Time::MAX, |exit| exit.1));
        if is_missing {
            let time = time.min(self.hole.end).max(start);
            let stamp = self.stamper.next(time);
            let ceiling = self.exit.as_ref().and_then(|(exit, _)| exit.stamp).unwrap_or(Time::MAX);
            let stamp = if stamp < ceiling { stamp } else { stamp + SPARE_LAYER };
            self.writer.push(time, Some(stamp), held.message.borrowed());
            self.has_added = true;
        } else if !self.has_led_out {
            let time = match (has_entered, has_left) {
                (false, _) => time.min(start),
                (true, false) => time.min(known_again),
                (true, true) => time.clamp(self.hole.end, known_again),
            };
            self.writer.push(time, None, held.message.borrowed());
            self.has_led_out = time >= known_again;
        }
        self.is_done = self.has_led_out && time > self.hole.end + MAX_SKEW;
        if self.writer.is_full() && self.is_worth_keeping() {
            archive.write(|| self.writer.save_merged(archive))?;
        }
        Ok(is_missing)
    }

    fn find_exit(&mut self, archive: &Archive, window: &Window) -> Result<()> {
        let (stream, end) = (&self.writer.segment.stream, self.hole.end);
        let exit = Edge::exit(archive, stream, end, window)?;
        let after = archive.timeline(stream, &(end..end + LONGEST_LEAD_OUT), end)?;
        // The next recording may be so short that it never had a snapshot.
        let short = archive.segments(stream, &(end..end))?.pop().map(|next| next.span.end);
        let short = short.filter(|&short| short < end + LONGEST_LEAD_OUT);
        let known_again =
            after.covered().next().map(|(covered, _)| covered.start).or(short).unwrap_or(end);
        self.stamper = self.stamper.clone().below(exit.stamp.unwrap_or(Time::MAX));
        self.exit = Some((exit, known_again));
        Ok(())
    }

    /// Without a new message it may still prove that none was missed.
    fn is_worth_keeping(&self) -> bool {
        let reaches_in =
            |covered: &Span| covered.start.max(self.hole.start) < covered.end.min(self.hole.end);
        self.has_added || self.writer.segment.covered.as_ref().is_some_and(reaches_in)
    }

    /// Returns the time that it has filled.
    pub fn close(mut self, archive: &Archive) -> Result<Option<Span>> {
        if !self.is_worth_keeping() {
            return Ok(None);
        }
        archive.write(|| self.writer.save_merged(archive))?;
        Ok(Some(self.writer.segment.span))
    }
}
