//! One stream of a capture: holds a moving window of it, and opens a filling at each hole.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use rangemap::RangeSet;

use super::filling::Filling;
use super::{Outcome, SILENCE};
use crate::archive::{Archive, Reason, Role, Stream, TICK};
use crate::bitflyer::{Feed, Message};
use crate::market::seam::MAX_SKEW;
use crate::market::{Span, Time};

/// A message is judged once this much after it has been read: enough to reach the first snapshot
/// of the recording that follows a hole.
const LOOK_AHEAD: Duration = Duration::from_secs(14);
pub const LOOK_BACK: Duration = Duration::from_secs(20);
const MAX_WINDOW_BYTES: usize = 16 << 20;

pub struct Held {
    /// Counts the lane's messages.
    pub number: u64,
    pub received: Time,
    pub message: Message<'static>,
}

/// The messages around the one that is being judged, all of one unbroken run.
#[derive(Default)]
pub struct Window {
    pub held: VecDeque<Held>,
    /// The index of the next to be judged.
    pub cursor: usize,
    pub run_start: Time,
    bytes: usize,
}

pub struct Lane<'a> {
    archive: &'a Archive,
    stream: Stream,
    /// The times in which a segment has messages, or had until it was pruned.
    occupied: RangeSet<Time>,
    window: Window,
    fillings: Vec<Filling>,
    /// Holes that begin before this have had their turn in this run.
    opened_until: Time,
    /// Where the last run of this import ended. What follows it in the capture cannot repeat it.
    own_end: Option<Time>,
    pub outcome: Outcome,
}

impl Held {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.message.bytes()
    }
}

impl<'a> Lane<'a> {
    pub fn new(archive: &'a Archive, stream: Stream) -> Result<Self> {
        let is_recording = archive.directory().is_locked(Role::Recorder);
        let mut occupied = RangeSet::new();
        for segment in archive.segments(&stream, &Time::ALWAYS)? {
            let is_growing = segment.ended.is_none() && is_recording;
            occupied.insert(
                segment.span.start..if is_growing {
                    Time::MAX
                } else {
                    segment.span.end.just_after()
                },
            );
        }
        let timeline = archive.timeline(&stream, &Time::ALWAYS, Time::now())?;
        occupied.extend(
            timeline.gaps().filter(|(_, reason)| *reason == Reason::Pruned).map(|(gap, _)| gap),
        );
        Ok(Self {
            archive,
            stream,
            occupied,
            window: Window::default(),
            fillings: Vec::new(),
            opened_until: Time::MIN,
            own_end: None,
            outcome: Outcome::default(),
        })
    }

    pub fn push(&mut self, received: Time, message: Message<'static>) -> Result<()> {
        let received = received.floor(TICK);
        let last = self.window.held.back().map(|last| last.received);
        // A ticker may well be quiet for longer.
        if self.stream.feed() == Some(Feed::Board)
            && last.is_some_and(|last| received >= last + SILENCE)
        {
            self.break_off()?;
        }
        let window = &mut self.window;
        let received = window.held.back().map_or(received, |last| received.max(last.received));
        if window.held.is_empty() {
            window.run_start = received;
        }
        let held = Held { number: self.outcome.seen, received, message };
        self.outcome.seen += 1;
        window.bytes += held.bytes();
        window.held.push_back(held);
        while let Some(next) = self.window.held.get(self.window.cursor)
            && (next.received + LOOK_AHEAD <= received || self.window.bytes > MAX_WINDOW_BYTES)
        {
            self.judge()?;
        }
        Ok(())
    }

    pub fn break_off(&mut self) -> Result<()> {
        while self.window.cursor < self.window.held.len() {
            self.judge()?;
        }
        let end = self.window.held.back().map(|last| last.received);
        for filling in std::mem::take(&mut self.fillings) {
            if self.close(filling)?.map(|span| span.end) == end {
                self.own_end = end;
            }
        }
        (self.window, self.opened_until) = (Window::default(), Time::MIN);
        Ok(())
    }

    fn judge(&mut self) -> Result<()> {
        self.open_fillings()?;
        let mut is_taken = false;
        for filling in &mut self.fillings {
            is_taken |= filling.offer(self.archive, &self.window, is_taken)?;
        }
        self.outcome.added += u64::from(is_taken);
        while let Some(index) = self.fillings.iter().position(Filling::is_done) {
            let filling = self.fillings.remove(index);
            self.close(filling)?;
        }
        let window = &mut self.window;
        let horizon = window.held[window.cursor].received - LOOK_BACK;
        window.cursor += 1;
        while window.cursor > 1
            && (window.held[0].received < horizon || window.bytes > MAX_WINDOW_BYTES)
        {
            window.bytes -= window.held.pop_front().map_or(0, |old| old.bytes());
            window.cursor -= 1;
        }
        Ok(())
    }

    /// A message can belong to a hole a little before or after its own time, as clocks differ.
    fn open_fillings(&mut self) -> Result<()> {
        let time = self.window.held[self.window.cursor].received;
        let from = self.opened_until.max(self.window.run_start - MAX_SKEW);
        if from > time + MAX_SKEW {
            return Ok(());
        }
        let ahead = from..Time::MAX;
        let holes: Vec<Span> =
            self.occupied.gaps(&ahead).take_while(|hole| hole.start <= time + MAX_SKEW).collect();
        for hole in holes {
            self.opened_until = hole.end;
            // Both ends become times that the neighbours hold.
            let hole = hole.start.just_before()..hole.end;
            let follows_own =
                self.own_end == Some(hole.start) && self.window.run_start >= hole.start;
            let has_neighbour = self.occupied.contains(&hole.start);
            let hole = if has_neighbour { hole } else { Time::MIN..hole.end };
            self.fillings.push(Filling::open(
                self.archive,
                &self.stream,
                hole,
                follows_own,
                &self.window,
            )?);
        }
        Ok(())
    }

    fn close(&mut self, filling: Filling) -> Result<Option<Span>> {
        let filled = filling.close(self.archive)?;
        if let Some(span) = &filled {
            self.occupied.insert(span.start..span.end.just_after());
            self.outcome.filled.push(span.clone());
        }
        Ok(filled)
    }
}
