//! What splicing asks the archive to do with one stream.

use std::sync::Arc;

use crate::market::{Offset, Reason, Shared, Span, Time};

/// Tells apart the recordings that are being written at the same time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordingId(pub u64);

/// Where a segment came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub way: Way,
    /// The name of the link, or of the file.
    pub name: Arc<str>,
    /// The id of the segment that it is a copy of, in the archive that first had it.
    pub copy_of: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Link,
    Import,
}

impl Origin {
    pub fn new(way: Way, name: &str) -> Self {
        Self { way, name: name.into(), copy_of: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Starts a segment. Messages from before `start` are its lead-in.
    Begin { recording: RecordingId, origin: Origin, start: Time },
    Message {
        recording: RecordingId,
        received: Time,
        /// `None` for a repeat of what is held already.
        stamp: Option<Time>,
        /// It takes the place of one that was damaged or pruned.
        is_restored: bool,
        message: Shared,
    },
    /// The recording's segment gives the state in this time.
    Cover { recording: RecordingId, span: Span },
    /// `reason` explains the gap that follows, if one does.
    End { recording: RecordingId, reason: Reason },
    /// No segment covers this time any more.
    Withdraw { span: Span, reason: Reason },
}

impl Step {
    /// Roughly what it takes in a queue.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Message { message, .. } => 160 + message.bytes(),
            _ => 64,
        }
    }

    /// The same step on another clock.
    pub fn shifted(&self, offset: Offset) -> Self {
        let mut step = self.clone();
        match &mut step {
            Self::Begin { start, .. } => *start = *start + offset,
            Self::Message { received, stamp, .. } => {
                (*received, *stamp) = (*received + offset, stamp.map(|stamp| stamp + offset));
            }
            Self::Cover { span, .. } | Self::Withdraw { span, .. } => {
                *span = span.start + offset..span.end + offset;
            }
            Self::End { .. } => {}
        }
        step
    }
}
