//! Turns one recording's messages into segments. A segment is written only while the recording
//! adds something, and begins with a lead-in that gives the book at its start.

use super::mark::Mark;
use super::step::{Origin, RecordingId, Step};
use crate::market::{Book, Kind, Message, Reason, Span, Time, packed};

/// A recording without a beat would otherwise keep every message since its one snapshot.
const LONGEST_LEAD_IN: usize = 8192;

pub struct Output {
    recording: RecordingId,
    origin: Origin,
    /// The messages since the last snapshot, at their times in the archive.
    run: Vec<Mark>,
    /// Whether `run` begins with a snapshot, and lacks nothing.
    has_book: bool,
    state: State,
    steps: Vec<Step>,
}

enum State {
    Idle,
    Writing {
        /// How many messages of the run the segment has.
        written: usize,
        /// Coverage that is not yet among the steps, so that it can grow.
        covering: Option<Span>,
        has_covered: bool,
    },
}

/// What makes a message one that is added, and not repeated.
pub struct Addition {
    pub stamp: Time,
    pub is_restored: bool,
}

impl Output {
    pub fn new(recording: RecordingId, origin: Origin) -> Self {
        let (run, steps) = (Vec::new(), Vec::new());
        Self { recording, origin, run, has_book: false, state: State::Idle, steps }
    }

    pub fn has_book(&self) -> bool {
        self.has_book
    }

    /// The run has lost a message.
    pub fn lose_book(&mut self) {
        self.has_book = false;
    }

    /// Whether the book has not been replaced since `time`.
    pub fn book_dates_from(&self, time: Time) -> bool {
        self.run.first().is_some_and(|snapshot| snapshot.time <= time)
    }

    /// Takes the book from the messages that are held, for want of a snapshot of its own.
    pub fn borrow_book(&mut self, lead_in: Vec<Mark>) {
        self.end(Reason::LinkChanged);
        (self.run, self.has_book) = (lead_in, true);
    }

    /// Takes the next message. A repeat is written only if coverage or an addition needs it.
    pub fn push(&mut self, mark: Mark, addition: Option<Addition>, will_cover: bool) {
        if mark.kind().stands_alone() {
            self.restart_run(addition.is_some() || will_cover);
            self.has_book = true;
        } else if self.run.len() >= LONGEST_LEAD_IN {
            self.shorten_run();
        }
        if let Some(Addition { stamp, is_restored }) = addition {
            self.write_run(mark.time);
            self.write(&mark, Some(stamp), is_restored);
        }
        self.run.push(mark);
    }

    /// A segment has no holes in its messages, so it ends where some were left out.
    fn restart_run(&mut self, goes_on: bool) {
        match &mut self.state {
            State::Writing { written, .. } if goes_on && *written == self.run.len() => *written = 0,
            _ => self.end(Reason::LinkChanged),
        }
        self.run.clear();
    }

    /// Replaces the run by one snapshot of the book that it gives.
    fn shorten_run(&mut self) {
        let (mut book, time) = (Book::default(), self.run[self.run.len() - 1].time);
        book.replace(&self.run[0].board());
        self.run[1..].iter().for_each(|diff| book.update(&diff.board()));
        self.restart_run(true);
        if self.has_book {
            let snapshot = Message::plain(Kind::Snapshot, packed::pack(&book.to_snapshot()));
            self.run.push(Mark::new(time, snapshot.into()));
            if let State::Writing { written, .. } = &mut self.state {
                *written = 1;
            }
        }
    }

    /// The book as it stands now is right in this time.
    pub fn cover(&mut self, span: Span) {
        self.write_run(span.start);
        let State::Writing { covering, has_covered, .. } = &mut self.state else { return };
        *has_covered = true;
        match covering {
            Some(earlier) if earlier.end == span.start => earlier.end = span.end,
            _ => {
                let earlier = covering.replace(span);
                self.steps
                    .extend(earlier.map(|span| Step::Cover { recording: self.recording, span }));
            }
        }
    }

    fn write_run(&mut self, start: Time) {
        let written = match self.state {
            State::Writing { written, .. } => written,
            State::Idle => {
                let origin = self.origin.clone();
                self.steps.push(Step::Begin { recording: self.recording, origin, start });
                self.state = State::Writing { written: 0, covering: None, has_covered: false };
                if !self.has_book {
                    self.run.clear();
                }
                0
            }
        };
        for index in written..self.run.len() {
            self.write(&self.run[index].clone(), None, false);
        }
    }

    fn write(&mut self, mark: &Mark, stamp: Option<Time>, is_restored: bool) {
        let (recording, received, message) = (self.recording, mark.time, mark.message.clone());
        self.steps.push(Step::Message { recording, received, stamp, is_restored, message });
        if let State::Writing { written, .. } = &mut self.state {
            *written += 1;
        }
    }

    /// Ends a segment whose coverage stops here, so that the gap gets its reason.
    pub fn end_coverage(&mut self, reason: Reason) {
        if matches!(self.state, State::Writing { has_covered: true, .. }) {
            self.end(reason);
        }
    }

    pub fn end(&mut self, reason: Reason) {
        self.flush_coverage();
        if let State::Writing { .. } = std::mem::replace(&mut self.state, State::Idle) {
            self.steps.push(Step::End { recording: self.recording, reason });
        }
    }

    fn flush_coverage(&mut self) {
        if let State::Writing { covering, .. } = &mut self.state
            && let Some(span) = covering.take()
        {
            self.steps.push(Step::Cover { recording: self.recording, span });
        }
    }

    pub fn take_steps(&mut self) -> impl Iterator<Item = Step> {
        self.flush_coverage();
        self.steps.drain(..)
    }
}
