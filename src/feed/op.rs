//! What the feed asks the archive to do.

use std::sync::Arc;
use std::time::Duration;

use crate::archive::Reason;
use crate::bitflyer::Message;
use crate::market::Time;

pub type Shared = Arc<Message<'static>>;

/// One step of one stream's recording.
#[derive(Clone, Debug)]
pub enum Op {
    Begin {
        link: Option<usize>,
        start: Time,
        coverage: Coverage,
    },
    Message {
        received: Time,
        role: Role,
        message: Shared,
    },
    /// From here on a snapshot starts the coverage.
    Trust,
    /// Coverage after `trusted_until` is taken back.
    End {
        reason: Reason,
        trusted_until: Time,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// A lead-in gives the book at the start.
    FromStart,
    FromSnapshot,
    /// Diffs are missing, so a snapshot would not stay true.
    Withheld,
}

impl Coverage {
    pub fn at_start(has_lead_in: bool, lacks_diffs: bool) -> Self {
        match (has_lead_in, lacks_diffs) {
            (true, _) => Self::FromStart,
            (false, true) => Self::Withheld,
            (false, false) => Self::FromSnapshot,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Fresh,
    /// Fresh, and this much older than a message that is already recorded.
    Late {
        room: Duration,
    },
    /// Already recorded. It is kept for the book, and never shipped.
    Repeat,
}

impl Op {
    /// Roughly what it takes in the queue.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Message { message, .. } => 160 + message.bytes(),
            _ => 64,
        }
    }

    pub(super) fn shift(&mut self, nanos: i64) {
        match self {
            Self::Begin { start: time, .. }
            | Self::Message { received: time, .. }
            | Self::End { trusted_until: time, .. } => time.0 = time.0.saturating_add(nanos),
            Self::Trust => {}
        }
    }
}
