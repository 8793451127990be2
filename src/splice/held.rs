//! What the archive holds of a stream around the time that is being spliced.

use std::collections::vec_deque::{Iter, VecDeque};

use rangemap::RangeSet;

use super::mark::Mark;
use super::step::Step;
use crate::market::{Kind, Reason, Span, Stamper, Time};

#[derive(Clone, Debug)]
pub struct HeldMessage {
    pub stamp: Time,
    pub mark: Mark,
    /// The link that it came from, which cannot bring it again.
    pub link: Option<usize>,
}

#[derive(Debug)]
pub struct Held {
    /// By stamp.
    messages: VecDeque<HeldMessage>,
    bytes: usize,
    pub covered: RangeSet<Time>,
    pub(super) stamper: Stamper,
    /// Nothing is added before this time.
    pub(super) settled: Time,
}

impl Default for Held {
    fn default() -> Self {
        Self {
            messages: VecDeque::new(),
            bytes: 0,
            covered: RangeSet::new(),
            stamper: Stamper::default(),
            settled: Time::MIN,
        }
    }
}

impl Held {
    /// Takes in a message that is in the archive.
    pub fn load(&mut self, stamp: Time, mark: Mark) {
        self.reserve(stamp);
        self.add(HeldMessage { stamp, mark, link: None });
    }

    /// No link adds a message before this time.
    pub fn settle(&mut self, time: Time) {
        self.settled = self.settled.max(time);
    }

    /// No message that is added gets this stamp.
    pub fn reserve(&mut self, stamp: Time) {
        self.stamper.take(stamp);
    }

    pub(super) fn add(&mut self, message: HeldMessage) {
        self.bytes += weight(&message);
        match self.messages.back() {
            Some(last) if message.stamp < last.stamp => {
                self.messages.insert(self.count_before(message.stamp), message);
            }
            _ => self.messages.push_back(message),
        }
    }

    fn count_before(&self, stamp: Time) -> usize {
        self.messages.partition_point(|message| message.stamp < stamp)
    }

    pub(super) fn last(&self) -> Option<&HeldMessage> {
        self.messages.back()
    }

    /// The time of the last message that came over a link.
    pub(super) fn last_over(&self, link: usize) -> Option<Time> {
        Some(self.messages.iter().rfind(|message| message.link == Some(link))?.mark.time)
    }

    pub(super) fn has_other_than(&self, link: Option<usize>) -> bool {
        self.messages.iter().any(|message| message.link != link)
    }

    /// The messages whose stamps lie in a span.
    pub(super) fn within(&self, span: &Span) -> Iter<'_, HeldMessage> {
        let start = self.count_before(span.start);
        self.messages.range(start..self.count_before(span.end).max(start))
    }

    /// When the book is next replaced, after the message with this stamp.
    pub(super) fn next_snapshot(&self, stamp: Time) -> Option<Time> {
        let mut later = self.within(&(stamp..Time::MAX));
        Some(later.find(|later| later.mark.kind() == Kind::Snapshot)?.mark.time)
    }

    /// The messages that give the book after the one with this stamp, if all that time is covered.
    pub(super) fn lead_in(&self, stamp: Time) -> Option<Vec<Mark>> {
        let earlier = self.messages.range(..self.count_before(stamp.just_after()));
        let snapshot = earlier.clone().rposition(|held| held.mark.kind() == Kind::Snapshot)?;
        let marks: Vec<_> = earlier.skip(snapshot).map(|held| held.mark.clone()).collect();
        let covered = self.covered.get(&marks[0].time)?;
        covered.contains(&marks[marks.len() - 1].time).then_some(marks)
    }

    /// Takes back what is covered in `span`, but for the time in `kept`.
    pub(super) fn withdraw(
        &mut self,
        span: &Span,
        kept: &RangeSet<Time>,
        reason: Reason,
    ) -> Vec<Step> {
        let mut lost = RangeSet::from_iter(kept.gaps(span));
        lost = lost.intersection(&self.covered).collect();
        for span in lost.iter() {
            self.covered.remove(span.clone());
        }
        lost.into_iter().map(|span| Step::Withdraw { span, reason }).collect()
    }

    /// Forgets what is older than `time`, and more if it weighs over `most_bytes`.
    pub fn forget(&mut self, mut time: Time, most_bytes: usize) {
        while let Some(first) = self.messages.front()
            && (first.stamp < time || self.bytes > most_bytes)
        {
            time = time.max(first.mark.time);
            self.bytes -= weight(first);
            self.messages.pop_front();
        }
        self.stamper.forget_before(time);
        self.settle(time);
    }
}

fn weight(held: &HeldMessage) -> usize {
    128 + held.mark.message.bytes()
}
