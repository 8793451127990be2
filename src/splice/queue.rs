//! The messages of one recording that wait for their verdict.

use ringbuf::traits::{Consumer, Observer, Producer, Split};
use ringbuf::{HeapCons, HeapProd, HeapRb};

use super::mark::Mark;
use crate::market::{Shared, Time};

/// Seconds of the deepest books at a hundred times the pace.
const MOST_BYTES: usize = 8 << 20;

pub struct Incoming {
    pub mark: Mark,
    /// The stamp that it has in its own archive, and keeps if its time stays the same.
    pub stamp: Option<Time>,
    /// Its own archive has it only as a repeat, so it is never added.
    pub is_repeat: bool,
    pub is_restored: bool,
    /// Messages before it cannot be read.
    pub follows_a_loss: bool,
}

impl Incoming {
    pub fn new(time: Time, message: Shared) -> Self {
        let mark = Mark::new(time, message);
        Self { mark, stamp: None, is_repeat: false, is_restored: false, follows_a_loss: false }
    }
}

pub struct Queue {
    /// Boxed, because a ring touches all of its memory in turn, however little it holds.
    ring: HeapCons<Box<Incoming>>,
    inlet: HeapProd<Box<Incoming>>,
    bytes: usize,
}

impl Queue {
    pub fn new(capacity: usize) -> Self {
        let (inlet, ring) = HeapRb::new(capacity.max(2)).split();
        Self { ring, inlet, bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.ring.occupied_len()
    }

    pub fn is_full(&self) -> bool {
        self.ring.is_full() || self.bytes > MOST_BYTES
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Incoming> {
        self.ring.iter().map(|incoming| &**incoming)
    }

    pub fn first(&self) -> Option<&Incoming> {
        self.iter().next()
    }

    /// The queue must not be full.
    pub fn push(&mut self, incoming: Incoming) {
        self.bytes += incoming.mark.message.bytes();
        assert!(self.inlet.try_push(incoming.into()).is_ok(), "room is made before a push");
    }

    pub fn pop(&mut self) -> Option<Incoming> {
        let incoming = *self.ring.try_pop()?;
        self.bytes -= incoming.mark.message.bytes();
        Some(incoming)
    }
}
