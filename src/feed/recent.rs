//! The last half minute of a stream, and how two such runs compare.

use std::collections::HashSet;
use std::time::Duration;

use ringbuf::traits::{Consumer, Observer, Producer, Split};
use ringbuf::{HeapCons, HeapProd, HeapRb};

use super::op::Shared;
use crate::bitflyer::Kind;
use crate::market::seam::{self, MAX_SKEW, Mark, Seam};
use crate::market::{Board, Decimal, Side, Span, Time};

const FIRST_CAPACITY: usize = 64;
/// Ten seconds of a crash day. Beyond it a change of links leaves a gap, which is reported.
const MAX_MESSAGES: usize = 8192;
const MAX_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub struct Held {
    pub mark: Mark,
    pub message: Shared,
}

impl Held {
    pub fn kind(&self) -> Kind {
        self.message.kind
    }

    /// Whether it gives the whole state without earlier messages.
    pub fn stands_alone(&self) -> bool {
        self.kind() != Kind::Diff
    }
}

pub struct Recent {
    inlet: HeapProd<Held>,
    ring: HeapCons<Held>,
    bytes: usize,
}

impl Default for Recent {
    fn default() -> Self {
        let (inlet, ring) = HeapRb::new(FIRST_CAPACITY).split();
        Self { inlet, ring, bytes: 0 }
    }
}

impl Recent {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Held> {
        self.ring.iter()
    }

    pub fn len(&self) -> usize {
        self.ring.occupied_len()
    }

    pub fn is_half_full(&self) -> bool {
        self.len() >= MAX_MESSAGES / 2 || self.bytes >= MAX_BYTES / 2
    }

    pub fn push(&mut self, held: Held) {
        self.bytes += held.message.bytes();
        while self.len() == MAX_MESSAGES || (self.bytes > MAX_BYTES && self.len() > 0) {
            self.drop_oldest();
        }
        if self.ring.is_full() {
            let (mut inlet, ring) = HeapRb::new(2 * self.len()).split();
            inlet.push_iter(self.ring.pop_iter());
            (self.inlet, self.ring) = (inlet, ring);
        }
        self.inlet.push_iter(std::iter::once(held));
    }

    /// The newest message stays, because a quiet ticker's is still its state.
    pub fn forget_before(&mut self, time: Time) {
        while self.len() > 1 && self.ring.first().is_some_and(|held| held.mark.received < time) {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) {
        self.bytes -= self.ring.try_pop().map_or(0, |held| held.message.bytes());
    }

    fn of(&self, kind: Kind) -> impl DoubleEndedIterator<Item = &Held> {
        self.iter().filter(move |held| held.kind() == kind)
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.of(kind).count()
    }

    /// Where `theirs` goes on from this run, among the messages of one kind.
    pub fn seam(&self, theirs: &Self, kind: Kind, lag_nanos: i64) -> Seam {
        let marks = |recent: &Self| recent.of(kind).map(|held| held.mark).collect::<Vec<_>>();
        seam::find(&marks(self), &marks(theirs), lag_nanos)
    }

    /// How much later `theirs` sees a message. Snapshots tell, however diffs are batched.
    pub fn lag_nanos(&self, theirs: &Self) -> i64 {
        let most = MAX_SKEW.as_nanos() as i64;
        let twins = self.seam(theirs, Kind::Snapshot, 0).twins;
        twins.map_or(0, |(our, their)| (their.0 - our.0).clamp(-most, most))
    }

    /// Whether `theirs` has a message of this kind from `window` that this run lacks.
    pub fn misses(&self, theirs: &Self, kind: Kind, window: &Span) -> bool {
        let newest = |recent: &Self| recent.of(kind).next_back().map(|held| held.mark.received);
        // The usual case needs no search: this run has gone on since the window.
        if newest(theirs).is_none()
            || newest(self).is_some_and(|ours| ours >= window.end + MAX_SKEW / 2)
        {
            return false;
        }
        let seam = self.seam(theirs, kind, self.lag_nanos(theirs));
        let beyond = || theirs.of(kind).skip(seam.known);
        let mut due = beyond().filter(|held| window.contains(&held.mark.received));
        match (seam.twins, kind) {
            (Some(_), _) => due.next().is_some(),
            // The servers batch differently, so the same news may have come in another message.
            (None, Kind::Diff) => due.any(|held| self.lacks_a_price_of(held, MAX_SKEW)),
            // The servers may each keep their own beat.
            (None, _) => due.next().is_some() && beyond().nth(1).is_some(),
        }
    }

    fn lacks_a_price_of(&self, diff: &Held, reach: Duration) -> bool {
        let near =
            self.of(Kind::Diff).filter(|held| held.mark.received + reach >= diff.mark.received);
        let touched: HashSet<_> = near.flat_map(prices).collect();
        prices(diff).iter().any(|price| !touched.contains(price))
    }
}

fn prices(diff: &Held) -> Vec<(Side, Decimal)> {
    let mut board = Board::default();
    diff.message.unpack(&mut board).expect("it was packed by this process");
    board.levels().map(|(side, level)| (side, level.price)).collect()
}
