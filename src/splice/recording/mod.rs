//! One unbroken run of messages from a link or another archive, on its way into ours.

mod coverage;
mod times;

use std::collections::HashSet;
use std::time::Duration;

use rangemap::RangeSet;

use super::claims::{Claims, Placed};
use super::comparison::{Comparison, Place, Seen};
use super::held::{Held, HeldMessage};
use super::lag::Lag;
use super::line_up::Twin;
use super::output::{Addition, Output};
use super::pairing::{NEAR, Prior, REACH};
use super::queue::{Incoming, Queue};
use super::step::{Origin, RecordingId, Step};
use super::verdict::{Case, Footing, PATIENCE, Rivalry, Verdict};
use crate::market::{Kind, Reason, Span, TICK, Time};

/// Snapshots that two servers send on one beat arrive closer together than this.
const SAME_BEAT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// A connection of the link with this index.
    Link(usize),
    Segment(Timing),
}

/// How another archive's times stand to ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// It is a copy of this archive.
    Same,
    /// They have been brought to ours, and may drift.
    Measured,
    /// It shares nothing with ours, so only a message at the very same time is a twin.
    Unmeasured,
}

/// What the recordings of one stream work on together.
#[derive(Default)]
pub struct Ledger {
    pub held: Held,
    /// What segments of the other archive have covered. They never correct each other.
    pub granted: RangeSet<Time>,
    /// The times in which a recording has shown the held book to be wrong.
    pub lapses: Vec<Span>,
    pub steps: Vec<Step>,
    /// How many messages were neither held nor added.
    pub unplaced: u64,
}

/// The last message that has left the queue.
#[derive(Clone, Copy)]
struct Position {
    placed: Placed,
    /// Its stamp, its twin's, or for want of either its time.
    stamp: Time,
    verdict: Verdict,
}

pub struct Recording {
    pub id: RecordingId,
    pub provenance: Provenance,
    pub queue: Queue,
    pub claims: Claims,
    /// Why no more messages will come.
    pub ended: Option<Reason>,
    first_arrival: Option<Time>,
    last_arrival: Option<Time>,
    /// Its messages go after those of its link's earlier connections.
    floor: Time,
    /// Its messages from this time on wait, since they may yet be doubted.
    pub undecided_from: Option<Time>,
    pub lag: Lag,
    footing: Footing,
    position: Option<Position>,
    twins: u64,
    last_twin: Option<Place>,
    last_stamp: Time,
    last_snapshot: Option<Time>,
    has_own_beat: bool,
    /// It may have diffs in the place of snapshots, and so lacks nothing where it lacks those.
    pub omits_snapshots: bool,
    was_among_strangers: bool,
    seen: Seen,
    output: Output,
}

impl Recording {
    pub fn new(id: RecordingId, provenance: Provenance, origin: Origin, capacity: usize) -> Self {
        Self {
            id,
            provenance,
            queue: Queue::new(capacity),
            claims: Claims::default(),
            ended: None,
            first_arrival: None,
            last_arrival: None,
            floor: Time::MIN,
            lag: Lag::default(),
            footing: Footing::Searching,
            position: None,
            twins: 0,
            last_twin: None,
            last_stamp: Time::MIN,
            last_snapshot: None,
            has_own_beat: false,
            omits_snapshots: false,
            was_among_strangers: false,
            undecided_from: None,
            seen: Seen::default(),
            output: Output::new(id, origin),
        }
    }

    pub fn link(&self) -> Option<usize> {
        match self.provenance {
            Provenance::Link(link) => Some(link),
            Provenance::Segment(_) => None,
        }
    }

    /// The queue must not be full.
    pub fn push(&mut self, incoming: Incoming) {
        self.first_arrival.get_or_insert(incoming.mark.time);
        self.last_arrival = Some(incoming.mark.time);
        self.queue.push(incoming);
    }

    pub fn is_in_step(&self) -> bool {
        self.footing == Footing::InStep
    }

    /// The archive's time of the last message that has left the queue.
    pub fn reached(&self) -> Option<Time> {
        self.position.map(|position| position.placed.ours)
    }

    /// Judges what can be judged by `now`. The first `hurried` messages cannot wait any longer.
    /// Returns whether it has added the stream's latest message.
    pub fn advance(
        &mut self,
        ledger: &mut Ledger,
        now: Time,
        rivalry: Rivalry,
        hurried: usize,
    ) -> bool {
        // A few messages could match by chance.
        let may_be_late = self.position.is_none() && ledger.held.has_other_than(self.link());
        let patience = if may_be_late { PATIENCE } else { rivalry.patience };
        let waited = self.queue.first().map(|first| now.since(first.mark.time));
        if self.footing == Footing::Searching && hurried == 0 && waited < Some(patience) {
            return false;
        }
        let Some(comparison) = self.line_up(&ledger.held) else { return false };
        let is_guessed = |twin: &&Option<Twin>| matches!(twin, Some(Twin::Guessed(_)));
        let guesses_from =
            self.queue.len() - comparison.twins.iter().rev().take_while(is_guessed).count();
        let guessed = self.queue.iter().zip(&comparison.twins).filter(|(_, twin)| is_guessed(twin));
        let guessed_values: HashSet<_> =
            guessed.map(|(incoming, _)| incoming.mark.value()).collect();
        let (mut count, mut leads) = (0, false);
        while let Some(incoming) = self.queue.first() {
            let waited =
                if count < hurried { Duration::MAX } else { now.since(incoming.mark.time) };
            // The segments of one archive go in step, so that coverage commits with its messages.
            if self.link().is_none() && waited < REACH {
                break;
            }
            if count >= hurried
                && self.undecided_from.is_some_and(|time| time <= incoming.mark.time)
            {
                break;
            }
            let (twin, ceiling) = (comparison.twins[count], comparison.ceilings[count]);
            let time = self.time_for(incoming, twin, ceiling, comparison.twins_ahead[count]);
            let case = Case {
                mark: &incoming.mark,
                follows_an_addition: self
                    .position
                    .is_some_and(|last| last.verdict == Verdict::Missing),
                twin,
                is_repeat: incoming.is_repeat,
                waited,
                time,
                is_covered: self.is_covered_by_another(ledger, time),
                footing: self.footing,
                twin_before: self.last_twin.map(|twin| twin.stamp),
                twin_after: ceiling.map(|ceiling| ceiling.stamp),
                guess_may_grow: count >= guesses_from && self.ended.is_none(),
                is_weak_guess: guessed_values.len() == 1
                    && !self.is_likely_snapshot(incoming, twin, &comparison),
                has_own_beat: self.has_own_beat,
                ends_as_a_stranger: self.was_among_strangers
                    && self.footing == Footing::Searching
                    && self.ended.is_some(),
                link_runs_until: self.link().and(self.last_arrival),
                unseen: &comparison.unseen,
                rivalry,
            };
            let verdict = match case.verdict() {
                Verdict::Wait => break,
                Verdict::Missing if self.link().is_some() && time < ledger.held.settled => {
                    Verdict::Unplaced
                }
                verdict => verdict,
            };
            self.was_among_strangers |= self.link().is_some() && case.is_among_strangers();
            let incoming = self.queue.pop().expect("it has a first message");
            leads |= self.carry_out(verdict, incoming, time, ceiling, &comparison, ledger);
            count += 1;
        }
        self.seen.note(&comparison, count);
        ledger.steps.extend(self.output.take_steps());
        leads
    }

    /// Unlike a small diff, a snapshot that follows a change seldom recurs. If it does, its guessed
    /// twin lies before the last sure one.
    fn is_likely_snapshot(
        &self,
        incoming: &Incoming,
        twin: Option<Twin>,
        comparison: &Comparison,
    ) -> bool {
        let Some(Twin::Guessed(our)) = twin else { return false };
        incoming.mark.kind() == Kind::Snapshot
            && self.position.is_some_and(|last| Some(last.placed.theirs) > self.last_snapshot)
            && self.last_twin.is_none_or(|last| last.stamp < comparison.places[our].stamp)
    }

    /// Compares what waits with what is held, and learns from that where the recording stands.
    fn line_up(&mut self, held: &Held) -> Option<Comparison> {
        if let (None, Some(link)) = (self.position, self.link()) {
            let earlier = held.last_over(link).filter(|&last| Some(last) <= self.first_arrival);
            self.floor = earlier.map_or(Time::MIN, |last| last + TICK);
        }
        let mut comparison = self.compare(held)?;
        let (was_in_step, expected) = (self.is_in_step(), self.lag.expected);
        self.find_footing(&comparison);
        // What has shown its place may not have been enough to find every twin.
        if self.is_in_step() != was_in_step || self.lag.expected.distance(expected) > NEAR {
            comparison = self.compare(held).unwrap_or(comparison);
        }
        Some(comparison)
    }

    fn compare(&self, held: &Held) -> Option<Comparison> {
        let theirs: Vec<_> = self.queue.iter().map(|incoming| &incoming.mark).collect();
        let (first, last) = (theirs.first()?.time, theirs.last()?.time);
        let reach = match self.provenance {
            Provenance::Segment(Timing::Unmeasured) => Duration::ZERO,
            Provenance::Segment(Timing::Same) => NEAR,
            _ => REACH,
        };
        let offset = self.lag.expected;
        let start = self.reached().unwrap_or(Time::MAX).min(first + offset);
        let span = start - REACH..last + offset + REACH;
        let added =
            self.position.filter(|last| last.verdict == Verdict::Missing && self.link().is_some());
        let added = added.map(|last| last.placed.ours);
        let prior = Prior {
            offset,
            unstalled: self.lag.unstalled(),
            reach,
            last_twin: added.or(self.last_twin.map(|twin| twin.time)),
            anchors: &[],
        };
        Some(self.seen.compare(held, &span, self.link(), self.first_arrival?, &theirs, &prior))
    }

    fn find_footing(&mut self, comparison: &Comparison) {
        if !comparison.anchors.is_empty() {
            self.footing = Footing::InStep;
        } else if comparison.ceilings[0].is_some() {
            self.footing = self.footing.max(Footing::Tentative);
        }
        match self.provenance {
            Provenance::Link(_) => self.lag.follow_link(&comparison.anchors),
            Provenance::Segment(Timing::Measured) => self.lag.follow_clock(&comparison.anchors),
            Provenance::Segment(_) => {}
        }
    }

    /// Returns whether the message was added as the stream's latest.
    fn carry_out(
        &mut self,
        verdict: Verdict,
        incoming: Incoming,
        mut time: Time,
        ceiling: Option<Place>,
        comparison: &Comparison,
        ledger: &mut Ledger,
    ) -> bool {
        let (kind, their_time) = (incoming.mark.kind(), incoming.mark.time);
        let (mut addition, mut leads) = (None, false);
        let stamp = match verdict {
            Verdict::Held(our) => {
                let twin = comparison.places[our];
                let is_on_the_beat = twin.time.distance(their_time + self.lag.expected) < SAME_BEAT;
                self.has_own_beat &= !(kind == Kind::Snapshot && is_on_the_beat);
                if self.link().is_some() {
                    self.lag.see_twin(twin.time.offset_from(their_time));
                }
                twin.stamp
            }
            Verdict::ProbablyHeld(our) => {
                time = comparison.places[our].time.max(self.reached().unwrap_or(Time::MIN));
                comparison.places[our].stamp
            }
            Verdict::Missing => {
                let is_latest = ledger.held.last().is_none_or(|last| last.mark.time <= time);
                if self.link().is_some() && is_latest && ceiling.is_none() {
                    self.lead_alone(kind, their_time);
                    (time, leads) = (self.time_for(&incoming, None, None, 0), true);
                }
                let stamp = self.stamp_for(&incoming, time, ceiling, &mut ledger.held);
                addition = Some(Addition { stamp, is_restored: incoming.is_restored });
                stamp
            }
            _ => {
                ledger.unplaced += u64::from(verdict == Verdict::Unplaced);
                time
            }
        };
        if kind == Kind::Snapshot {
            self.last_snapshot = Some(their_time);
        }
        let next = Position { placed: Placed { theirs: their_time, ours: time }, stamp, verdict };
        let is_joined = self.is_joined_to(next, &incoming, ceiling.is_some(), comparison);
        if verdict == Verdict::Missing {
            self.withdraw_lapse(kind, next, ledger);
            if is_joined && !self.output.has_book() {
                self.borrow_book(&ledger.held);
            }
        }
        self.cover_up_to(next, is_joined, ledger);

        let mark = incoming.mark.moved_to(time);
        if let Some(link) = self.link().filter(|_| verdict == Verdict::Missing) {
            ledger.held.add(HeldMessage { stamp, mark: mark.clone(), link: Some(link) });
        }
        let is_whole = (self.output.has_book() || kind.stands_alone())
            && !self.claims.is_doubted(their_time)
            && !matches!(verdict, Verdict::Unplaced | Verdict::ProbablyHeld(_));
        if !is_whole {
            self.output.end_coverage(self.reason_for_break(their_time));
        }
        self.output.push(mark, addition, is_whole && !ledger.held.covered.contains(&time));
        if is_whole {
            self.claim(time.instant(), ledger);
        }
        self.claims.note(next.placed);
        self.position = Some(next);
        if let Verdict::Held(our) = verdict {
            (self.twins, self.last_twin) = (self.twins + 1, Some(comparison.places[our]));
        }
        leads
    }

    pub fn forget_before(&mut self, time: Time) {
        self.seen.forget_before(time);
        self.claims.forget_before(time);
    }
}
