//! A stream that takes whatever comes on any link, and claims no coverage. Executions have ids, so
//! the archive keeps each once.

use super::batch::StreamSteps;
use crate::market::{Reason, Shared, Stream, Time};
use crate::splice::{Origin, RecordingId, Step, Way};

pub struct PlainStream {
    stream: Stream,
    is_open: bool,
    steps: Vec<Step>,
}

impl PlainStream {
    pub fn new(stream: Stream) -> Self {
        Self { stream, is_open: false, steps: Vec::new() }
    }

    pub fn push(&mut self, message: Shared, now: Time) {
        let recording = RecordingId::default();
        if !std::mem::replace(&mut self.is_open, true) {
            self.steps.push(Step::Begin {
                recording,
                origin: Origin::new(Way::Link, "all links"),
                start: now,
            });
        }
        self.steps.push(Step::Message {
            recording,
            received: now,
            stamp: Some(now),
            is_restored: false,
            message,
        });
    }

    pub fn close(&mut self, reason: Reason) {
        if std::mem::take(&mut self.is_open) {
            self.steps.push(Step::End { recording: RecordingId::default(), reason });
        }
    }

    pub fn take_steps(&mut self) -> StreamSteps {
        StreamSteps {
            stream: self.stream.clone(),
            steps: std::mem::take(&mut self.steps),
            settled: None,
        }
    }
}
