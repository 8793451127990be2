//! The time that a recording covers, and the time that it takes back.

use rangemap::RangeSet;

use super::{Ledger, Position, Recording};
use crate::market::{Kind, Reason, Span, Time};
use crate::splice::comparison::Comparison;
use crate::splice::evidence::LONGEST_BEAT;
use crate::splice::held::Held;
use crate::splice::pairing::NEAR;
use crate::splice::queue::Incoming;
use crate::splice::verdict::{Verdict, unseen_within};

impl Recording {
    /// A message at the very time of the last has its effect just after it.
    fn effective(&self, time: Time) -> Time {
        time.max(self.reached().map_or(Time::MIN, Time::just_after))
    }

    pub(super) fn is_covered_by_another(&self, ledger: &Ledger, time: Time) -> bool {
        let time = self.effective(time);
        ledger.held.covered.contains(&time) && !self.own_time(ledger).contains(&time)
    }

    /// The covered time that this recording cannot find fault with.
    fn own_time<'a>(&'a self, ledger: &'a Ledger) -> &'a RangeSet<Time> {
        if self.link().is_some() { &self.claims.whole } else { &ledger.granted }
    }

    /// Whether nothing is known to be missing between the last message and the next.
    pub(super) fn is_joined_to(
        &mut self,
        next: Position,
        incoming: &Incoming,
        has_twin_ahead: bool,
        comparison: &Comparison,
    ) -> bool {
        let Some(last) = self.position else { return false };
        let passed = unseen_within(&comparison.unseen, &(last.stamp..next.stamp));
        let only_snapshots = passed.iter().all(|unseen| unseen.kind == Kind::Snapshot);
        // Between twins, snapshots that it lacks show only that its server has another beat.
        self.has_own_beat |= self.omits_snapshots
            || (!passed.is_empty() && only_snapshots && self.twins > 0 && has_twin_ahead);
        let lacks_nothing = passed.is_empty() || (only_snapshots && self.has_own_beat);
        if incoming.follows_a_loss || !lacks_nothing {
            self.output.lose_book();
            return false;
        }
        // Its twin may be an earlier one of a quiet market's identical snapshots.
        let [theirs, ours] = [
            next.placed.theirs.since(last.placed.theirs),
            next.placed.ours.since(last.placed.ours),
        ];
        let is_stretched = self.link().is_some() && ours > LONGEST_BEAT && ours > theirs + NEAR;
        match last.verdict {
            _ if is_stretched => false,
            Verdict::ProbablyHeld(_) => false,
            _ if next.verdict == Verdict::Unplaced => self.has_own_beat,
            Verdict::Unplaced => self.has_own_beat,
            _ => true,
        }
    }

    /// The time from a missing message to the next snapshot was covered by a book that lacks it.
    pub(super) fn withdraw_lapse(&mut self, kind: Kind, at: Position, ledger: &mut Ledger) {
        if kind == Kind::Ticker || !self.is_covered_by_another(ledger, at.placed.ours) {
            return;
        }
        let lapse = self.effective(at.placed.ours)
            ..ledger.held.next_snapshot(at.stamp).unwrap_or(Time::MAX);
        if !lapse.is_empty() {
            let kept = self.own_time(ledger).clone();
            ledger.steps.extend(self.output.take_steps());
            ledger.steps.extend(ledger.held.withdraw(&lapse, &kept, Reason::Silent));
            ledger.lapses.push(lapse);
        }
    }

    /// A link that has had no snapshot yet can go on from the held book, right after a twin.
    pub(super) fn borrow_book(&mut self, held: &Held) {
        if let Some(Position { verdict: Verdict::Held(_), stamp, .. }) = self.position
            && self.link().is_some()
            && self.is_in_step()
            && self.twins > 1
            && let Some(lead_in) = held.lead_in(stamp)
        {
            self.output.borrow_book(lead_in);
        }
    }

    /// Claims the time from the last message up to the next.
    pub(super) fn cover_up_to(&mut self, next: Position, is_joined: bool, ledger: &mut Ledger) {
        let Some(last) = self.position else { return };
        let reason = self.reason_for_break(next.placed.theirs);
        let mut reached = last.placed.ours;
        if is_joined && self.output.has_book() {
            for part in self.claims.between(last.placed, next.placed, self.lag.applied) {
                if reached < part.start {
                    self.output.end_coverage(reason);
                }
                reached = part.end;
                self.claim(part, ledger);
            }
        }
        if reached < next.placed.ours {
            self.output.end_coverage(reason);
        }
    }

    pub(super) fn reason_for_break(&self, until: Time) -> Reason {
        let since = self.position.map_or(until, |last| last.placed.theirs);
        let usual = if self.link().is_some() { Reason::Silent } else { Reason::CaptureBreak };
        self.claims.reason_in(&(since..until.just_after())).unwrap_or(usual)
    }

    /// It is whole in this time, and covers what no other does.
    pub(super) fn claim(&mut self, span: Span, ledger: &mut Ledger) {
        let uncovered: Vec<_> = ledger.held.covered.gaps(&span).collect();
        for part in uncovered {
            ledger.held.covered.insert(part.clone());
            if self.link().is_none() {
                ledger.granted.insert(part.clone());
            }
            self.output.cover(part);
        }
        if self.link().is_some() {
            self.claims.whole.insert(span);
        }
    }

    /// Another recording has added a message at the start of `lapse`, which this one had passed.
    pub fn learn_of(&mut self, lapse: &Span) {
        self.claims.whole.remove(lapse.clone());
        if self.reached() >= Some(lapse.start) && self.output.book_dates_from(lapse.start) {
            self.output.lose_book();
        }
    }

    /// Takes a late doubt about `span`, on its own clock. Returns the archive's time that it is about.
    pub fn doubt(&mut self, span: Span, reason: Reason, ledger: &mut Ledger) -> Option<Span> {
        self.claims.doubt(span.clone(), reason);
        // A segment knows its doubts before its messages leave the queue.
        let last = self.position.filter(|_| self.link().is_some())?.placed;
        if span.start > last.theirs.just_after() {
            return None;
        }
        let start = self.claims.place(span.start.just_before()).just_after();
        let mut end = last.ours.just_after();
        if span.end <= last.theirs {
            end = self.claims.place(span.end);
        } else {
            self.output.end_coverage(reason);
            ledger.steps.extend(self.output.take_steps());
        }
        let span = Some(start..end).filter(|span| !span.is_empty())?;
        self.claims.whole.remove(span.clone());
        Some(span)
    }

    /// Ends its segment, once its queue is empty.
    pub fn finish(&mut self, mut reason: Reason, ledger: &mut Ledger) {
        if let Some(last) = self.position.filter(|_| self.link().is_none()) {
            // A segment can cover a little past its last message, up to where the next takes over.
            if self.output.has_book()
                && let Some(end) = self.claims.end_after(last.placed.theirs)
            {
                let rest = last.placed.ours..self.claims.place(end).max(last.placed.ours);
                // Stamps are rounded down, so only its time says whether a message lies in there.
                let mut later = ledger.held.within(&(last.stamp.just_after()..rest.end));
                if !rest.is_empty() && later.all(|held| held.mark.time >= rest.end) {
                    self.claim(rest, ledger);
                }
            }
            reason = self.claims.reason_in(&(last.placed.theirs..Time::MAX)).unwrap_or(reason);
        }
        self.output.end(reason);
        ledger.steps.extend(self.output.take_steps());
    }
}
