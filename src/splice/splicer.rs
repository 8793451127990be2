//! Makes one record of a stream out of several recordings.
//!
//! One link *leads*: its messages are added at once. The others wait a moment for theirs to turn up
//! as twins. Whichever adds the stream's latest message leads from then on.

use std::time::Duration;

use rangemap::RangeSet;

use super::held::Held;
use super::pairing::{NEAR, REACH};
use super::queue::Incoming;
use super::recording::{Ledger, Provenance, Recording};
use super::step::{Origin, RecordingId, Step};
use super::verdict::{PATIENCE, Rivalry};
use crate::market::{Reason, Span, Time};

#[derive(Default)]
pub struct Splicer {
    ledger: Ledger,
    /// By id.
    recordings: Vec<Recording>,
    /// The time in which recordings that are over were whole.
    once_whole: RangeSet<Time>,
    leader: Option<RecordingId>,
    opened: u64,
}

impl Splicer {
    pub fn new(held: Held) -> Self {
        let once_whole = held.covered.clone();
        Self { ledger: Ledger { held, ..Ledger::default() }, once_whole, ..Self::default() }
    }

    pub fn held(&mut self) -> &mut Held {
        &mut self.ledger.held
    }

    /// Starts a recording, of which `capacity` messages can wait.
    pub fn open(&mut self, provenance: Provenance, origin: Origin, capacity: usize) -> RecordingId {
        self.opened += 1;
        let id = RecordingId(self.opened);
        self.recordings.push(Recording::new(id, provenance, origin, capacity));
        id
    }

    fn index(&self, id: RecordingId) -> usize {
        let found = self.recordings.binary_search_by_key(&id, |recording| recording.id);
        found.expect("a recording is not used after it is closed")
    }

    /// Queues a message. Times must not go back.
    pub fn push(&mut self, id: RecordingId, incoming: Incoming) {
        let now = incoming.mark.time;
        if self.recordings[self.index(id)].queue.is_full() {
            self.advance_hurrying(now, |recording| {
                if recording.id == id { recording.queue.len().div_ceil(2) } else { 0 }
            });
        }
        let index = self.index(id);
        self.recordings[index].push(incoming);
    }

    /// The recording may lack messages in `span`, which is on its own clock. Time that it has
    /// covered there is taken back, unless another recording was whole in it.
    pub fn doubt(&mut self, id: RecordingId, span: Span, reason: Reason) {
        let index = self.index(id);
        let Some(span) = self.recordings[index].doubt(span, reason, &mut self.ledger) else {
            return;
        };
        let mut kept = self.once_whole.clone();
        for recording in &self.recordings {
            kept.extend(recording.claims.whole.overlapping(&span).cloned());
        }
        let steps = self.ledger.held.withdraw(&span, &kept, reason);
        self.ledger.steps.extend(steps);
    }

    /// Has a recording's messages wait from `time` on, until this is called again.
    pub fn hold_back(&mut self, id: RecordingId, time: Option<Time>) {
        let index = self.index(id);
        self.recordings[index].undecided_from = time;
    }

    /// The recording may have diffs in the place of snapshots.
    pub fn expect_no_snapshots(&mut self, id: RecordingId) {
        let index = self.index(id);
        self.recordings[index].omits_snapshots = true;
    }

    /// Ends a doubt that had no end.
    pub fn trust_from(&mut self, id: RecordingId, time: Time) {
        let index = self.index(id);
        self.recordings[index].claims.trust_from(time);
    }

    /// No more messages will come. Those that wait still get their verdict.
    pub fn close(&mut self, id: RecordingId, reason: Reason) {
        let index = self.index(id);
        self.recordings[index].ended = Some(reason);
    }

    /// Judges the messages that have waited long enough by `now`.
    pub fn advance(&mut self, now: Time) {
        self.advance_hurrying(now, |_| 0);
    }

    /// Judges every message that waits.
    pub fn drain(&mut self, now: Time) {
        self.advance_hurrying(now, |_| usize::MAX);
    }

    fn advance_hurrying(&mut self, now: Time, hurried: impl Fn(&Recording) -> usize) {
        let mut order: Vec<usize> = (0..self.recordings.len()).collect();
        order.sort_by_key(|&index| {
            let recording = &self.recordings[index];
            (Some(recording.id) != self.leader, recording.link())
        });
        for index in order {
            let rivalry = self.rivalry(index, now);
            let recording = &mut self.recordings[index];
            if recording.advance(&mut self.ledger, now, rivalry, hurried(recording)) {
                self.leader = Some(recording.id);
            }
            for lapse in std::mem::take(&mut self.ledger.lapses) {
                self.once_whole.remove(lapse.clone());
                let others =
                    self.recordings.iter_mut().enumerate().filter(|(other, _)| *other != index);
                others.for_each(|(_, other)| other.learn_of(&lapse));
            }
        }
        self.recordings.retain_mut(|recording| {
            let Some(reason) = recording.ended.filter(|_| recording.queue.len() == 0) else {
                return true;
            };
            recording.finish(reason, &mut self.ledger);
            self.once_whole.extend(recording.claims.whole.iter().cloned());
            false
        });
    }

    fn leader(&self) -> Option<&Recording> {
        let is_leader = |recording: &&Recording| Some(recording.id) == self.leader;
        self.recordings.iter().find(is_leader).filter(|leader| leader.ended.is_none())
    }

    fn rivalry(&self, index: usize, now: Time) -> Rivalry {
        let recording = &self.recordings[index];
        if recording.link().is_none() || Some(recording.id) == self.leader {
            return Rivalry::default();
        }
        let Some(leader) = self.leader() else {
            // The links are listed in the order of preference.
            let comes_first =
                |other: &Recording| other.ended.is_none() && other.link() < recording.link();
            let patience =
                if self.recordings.iter().any(comes_first) { PATIENCE } else { Duration::ZERO };
            return Rivalry { patience, another_leads: false };
        };
        let another_leads = !leader.claims.is_doubted(now) && leader.lag.applied.size() < NEAR;
        Rivalry { patience: PATIENCE, another_leads }
    }

    /// The link whose messages are being added.
    pub fn leading_link(&self) -> Option<usize> {
        self.leader()?.link()
    }

    /// Promises that none of `links` will add a message before the time that is returned.
    pub fn settle(&mut self, links: usize, now: Time) -> Time {
        // A link that connects now may be late, and its messages may have to wait.
        let unknown = now - REACH;
        let reach = |recording: &Recording| {
            let is_placed = recording.is_in_step() || Some(recording.id) == self.leader;
            recording.reached().filter(|_| is_placed).unwrap_or(unknown)
        };
        let open = self.recordings.iter().filter(|recording| recording.ended.is_none()).count();
        let reaches = self.recordings.iter().map(reach).chain((open < links).then_some(unknown));
        let settled = reaches.min().unwrap_or(now).max(unknown);
        self.ledger.held.settle(settled);
        self.ledger.held.settled
    }

    /// Forgets what is older than `time`, and more if the held messages weigh over `most_bytes`.
    pub fn forget(&mut self, time: Time, most_bytes: usize) {
        self.ledger.held.forget(time, most_bytes);
        self.recordings.iter_mut().for_each(|recording| recording.forget_before(time));
        for spans in [&mut self.once_whole, &mut self.ledger.granted, &mut self.ledger.held.covered]
        {
            // A doubt reaches back to the last diff, which in a quiet market was long ago.
            while let Some(old) = spans.first().filter(|old| old.end < time - REACH).cloned() {
                spans.remove(old);
            }
        }
    }

    /// The earliest time that a recording has yet to go on from.
    pub fn earliest_reached(&self) -> Option<Time> {
        self.recordings.iter().filter_map(Recording::reached).min()
    }

    /// How many messages had no twin, and yet no place in time that is not covered.
    pub fn unplaced(&self) -> u64 {
        self.ledger.unplaced
    }

    pub fn take_steps(&mut self) -> std::vec::Drain<'_, Step> {
        self.ledger.steps.drain(..)
    }
}
