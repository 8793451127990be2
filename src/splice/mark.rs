//! A message at the time at which one recording has it.

use std::cell::OnceCell;

use crate::market::{Board, Kind, Shared, Time};

#[derive(Clone, Debug)]
pub struct Mark {
    pub time: Time,
    pub message: Shared,
    /// Worked out on demand, because a link without a standby is never compared with anything.
    value: OnceCell<u64>,
}

impl Mark {
    pub fn new(time: Time, message: Shared) -> Self {
        Self { time, message, value: OnceCell::new() }
    }

    pub fn kind(&self) -> Kind {
        self.message.kind
    }

    pub fn value(&self) -> u64 {
        *self.value.get_or_init(|| self.message.value())
    }

    /// The same message at another time.
    pub fn moved_to(self, time: Time) -> Self {
        Self { time, ..self }
    }

    /// A malformed message has no levels here. Whoever plays it back reports it.
    pub fn board(&self) -> Board {
        let mut board = Board::default();
        self.message.unpack(&mut board).map_or_else(|_| Board::default(), |()| board)
    }
}
