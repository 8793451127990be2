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

pub enum Lapse {
    Lasting,
    /// With the time at which the last message that was missed would have come.
    Over(Time),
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

    fn marks(&self, kind: Kind) -> Vec<Mark> {
        self.of(kind).map(|held| held.mark).collect()
    }

    /// Where `theirs` goes on from this run, among the messages of one kind, and for each of
    /// theirs when this run had it.
    pub fn align(&self, theirs: &Self, kind: Kind, lag_nanos: i64) -> (Seam, Vec<Option<Time>>) {
        let (ours, theirs) = (self.marks(kind), theirs.marks(kind));
        let seam = seam::find(&ours, &theirs, lag_nanos);
        (seam, seam.align(&ours, &theirs, lag_nanos))
    }

    /// Takes in messages that may belong before others.
    pub fn merge(&mut self, more: Vec<Held>) {
        let mut all: Vec<_> = self.ring.pop_iter().chain(more).collect();
        all.sort_by_key(|held| held.mark.received);
        self.bytes = 0;
        all.into_iter().for_each(|held| self.push(held));
    }

    /// How much later `theirs` sees a message. Snapshots tell, however diffs are batched.
    pub fn lag_nanos(&self, theirs: &Self) -> i64 {
        let most = MAX_SKEW.as_nanos() as i64;
        let twins = seam::find(&self.marks(Kind::Snapshot), &theirs.marks(Kind::Snapshot), 0).twins;
        twins.map_or(0, |(our, their)| (their.0 - our.0).clamp(-most, most))
    }

    /// How this run lacks messages of one kind that `theirs` has from `window`, if it does.
    pub fn lapse(&self, theirs: &Self, kind: Kind, window: &Span) -> Option<Lapse> {
        let lag_nanos = self.lag_nanos(theirs);
        let (seam, times) = self.align(theirs, kind, lag_nanos);
        let is_due = |held: &&Held| window.contains(&held.mark.received);
        let mut due = theirs.of(kind).skip(seam.known).filter(is_due);
        let lasts = match (seam.twins, kind) {
            (Some(_), _) => due.next().is_some(),
            // The servers batch differently, so the same news may have come in another message.
            (None, Kind::Diff) => due.any(|held| self.lacks_a_price_of(held, MAX_SKEW)),
            // The servers may each keep their own beat.
            (None, _) => due.next().is_some() && times.len() > seam.known + 1,
        };
        let missed = theirs.of(kind).zip(&times[..seam.known]).filter(|(_, time)| time.is_none());
        let missed = missed.map(|(held, _)| held).filter(is_due).last();
        let over = missed.map(|held| Lapse::Over(Time(held.mark.received.0 - lag_nanos)));
        lasts.then_some(Lapse::Lasting).or(over)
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
