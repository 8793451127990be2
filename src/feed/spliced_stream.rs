//! A board or a ticker as it comes over the links. Each connection is one recording to the splicer.

use std::time::Duration;

use super::batch::StreamSteps;
use crate::market::{Dataset, Reason, Shared, Span, Stream, Time};
use crate::splice::{
    Finding, Held, Incoming, Origin, Provenance, REACH, RecordingId, Splicer, Way,
};

/// How many messages of a link can wait for their twins: half a minute of a busy day.
const WAITING_BOARD_MESSAGES: usize = 4096;
const WAITING_TICKERS: usize = 1024;
/// What is kept of the latest messages, for a late link to be recognised by.
const HELD_BYTES: usize = 8 << 20;
/// A single link needs only the latest stamps.
const HELD_ALONE: (Duration, usize) = (Duration::from_secs(2), 256 << 10);

pub struct SplicedStream {
    stream: Stream,
    splicer: Splicer,
    /// By link.
    connections: Vec<Option<Connection>>,
    /// Until then a link may bring what an earlier run has recorded.
    earlier_run_matters_until: Time,
}

struct Connection {
    recording: RecordingId,
    has_lost_a_message: bool,
}

impl SplicedStream {
    pub fn new(stream: Stream, links: usize, held: Option<Held>, now: Time) -> Self {
        Self {
            stream,
            earlier_run_matters_until: if held.is_some() { now + REACH } else { now },
            splicer: Splicer::new(held.unwrap_or_default()),
            connections: (0..links).map(|_| None).collect(),
        }
    }

    pub fn leading_link(&self) -> Option<usize> {
        self.splicer.leading_link()
    }

    pub fn open(&mut self, link: usize, name: &str) {
        let capacity = if self.stream.dataset == Dataset::Board {
            WAITING_BOARD_MESSAGES
        } else {
            WAITING_TICKERS
        };
        let recording =
            self.splicer.open(Provenance::Link(link), Origin::new(Way::Link, name), capacity);
        self.connections[link] = Some(Connection { recording, has_lost_a_message: false });
    }

    pub fn close(&mut self, link: usize, reason: Reason) {
        if let Some(connection) = self.connections[link].take() {
            self.splicer.close(connection.recording, reason);
        }
    }

    pub fn push(&mut self, link: usize, message: Shared, now: Time) {
        if let Some(connection) = &mut self.connections[link] {
            let follows_a_loss = std::mem::take(&mut connection.has_lost_a_message);
            self.splicer.push(
                connection.recording,
                Incoming { follows_a_loss, ..Incoming::new(now, message) },
            );
        }
    }

    /// The link has lost a message since its last, or may have.
    pub fn break_off(&mut self, link: usize, reason: Reason, now: Time) {
        if let Some(connection) =
            self.connections[link].as_mut().filter(|connection| !connection.has_lost_a_message)
        {
            connection.has_lost_a_message = true;
            self.doubt(link, now.just_before()..now, reason);
        }
    }

    pub fn doubt(&mut self, link: usize, span: Span, reason: Reason) {
        if let Some(connection) = &self.connections[link] {
            self.splicer.doubt(connection.recording, span, reason);
        }
    }

    pub fn act_on(&mut self, link: usize, finding: Finding, reason: Reason) {
        match (finding, &self.connections[link]) {
            (Finding::Doubt(span), _) => self.doubt(link, span, reason),
            (Finding::Recovered(time), Some(connection)) => {
                self.splicer.trust_from(connection.recording, time)
            }
            (Finding::Recovered(_), None) => {}
        }
    }

    pub fn hold_back(&mut self, link: usize, time: Option<Time>) {
        if let Some(connection) = &self.connections[link] {
            self.splicer.hold_back(connection.recording, time);
        }
    }

    /// Judges what waits, for when no more will come.
    pub fn drain(&mut self, now: Time) {
        self.splicer.drain(now);
    }

    pub fn take_steps(&mut self, now: Time) -> StreamSteps {
        self.splicer.advance(now);
        let settled = Some(self.splicer.settle(self.connections.len(), now));
        if self.connections.len() > 1 || now < self.earlier_run_matters_until {
            self.splicer.forget(now - REACH, HELD_BYTES);
        } else {
            let (kept, bytes) = HELD_ALONE;
            self.splicer.forget(self.splicer.earliest_reached().unwrap_or(now) - kept, bytes);
        }
        StreamSteps {
            stream: self.stream.clone(),
            steps: self.splicer.take_steps().collect(),
            settled,
        }
    }
}
