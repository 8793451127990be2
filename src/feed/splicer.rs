//! Makes one recording of one stream out of several links. Times here are monotonic.
//!
//! One link is recorded. The others' recent messages are held, so that a segment can start on any
//! of them where the last one ended.

use std::time::Duration;

use super::handover::{self, Source};
use super::op::{Coverage, Op, Role, Shared};
use super::recent::{Held, Lapse, Recent};
use crate::archive::Reason;
use crate::bitflyer::Kind;
use crate::market::Time;
use crate::market::seam::{MAX_SKEW, Mark};

/// How long a standby must have had a message before the recorded link counts as failed.
const PATIENCE: Duration = Duration::from_secs(2);
/// Links are compared this far back. Each run is kept longer than the one that is checked against it.
const COMPARED: Duration = Duration::from_secs(20);
const LINKS_KEPT: Duration = Duration::from_secs(30);
const RECORDED_KEPT: Duration = Duration::from_secs(40);

pub struct Splicer {
    kinds: &'static [Kind],
    sources: Vec<Source>,
    recorded: Recent,
    state: State,
    pub ops: Vec<Op>,
}

enum State {
    Idle,
    /// A standby delivered first, and an earlier link may be about to deliver the same.
    Waiting {
        link: usize,
        first: Mark,
    },
    Recording(Recording),
}

struct Recording {
    link: usize,
    catching_up: Vec<Kind>,
    borrowed_lead_in: bool,
}

impl Splicer {
    pub fn new(kinds: &'static [Kind], links: usize) -> Self {
        let sources = (0..links).map(|_| Source::default()).collect();
        Self { kinds, sources, recorded: Recent::default(), state: State::Idle, ops: Vec::new() }
    }

    pub fn link(&self) -> Option<usize> {
        match &self.state {
            State::Recording(recording) => Some(recording.link),
            _ => None,
        }
    }

    pub fn connected(&mut self, link: usize, now: Time) {
        let source = &mut self.sources[link];
        (source.connected_at, source.whole_since, source.diffs_dead) = (Some(now), now, false);
    }

    pub fn disconnected(&mut self, link: usize, reason: Reason, trusted_until: Time, now: Time) {
        self.broken(link, reason, trusted_until, now);
        self.sources[link].connected_at = None;
    }

    /// The link has lost messages, or may have.
    pub fn broken(&mut self, link: usize, reason: Reason, trusted_until: Time, now: Time) {
        if matches!(self.state, State::Waiting { link: waiting, .. } if waiting == link) {
            self.start(link, now);
        }
        if self.link() == Some(link) {
            let is_ready = |(other, source): (usize, &Source)| {
                other != link
                    && source.connected_at.is_some()
                    && source.recent.iter().next_back().is_some_and(|last| source.is_whole_at(last))
            };
            match self.sources.iter().enumerate().position(is_ready) {
                Some(standby) => self.switch(standby, reason, trusted_until, now),
                None => self.end(reason, trusted_until),
            }
        }
        self.sources[link].whole_since = now;
    }

    /// Its snapshots keep changing, and no diff has come since `trusted_until`.
    pub fn diffs_died(&mut self, link: usize, trusted_until: Time, now: Time) {
        if !std::mem::replace(&mut self.sources[link].diffs_dead, true) {
            self.broken(link, Reason::Silent, trusted_until, now);
        }
    }

    pub fn message(&mut self, link: usize, message: Shared, now: Time) {
        // Alone, a link is never compared with anything.
        let value = if self.sources.len() > 1 { message.value() } else { 0 };
        let held = Held { mark: Mark { received: now, value }, message };
        let is_recorded = self.link() == Some(link);
        let source = &mut self.sources[link];
        if held.kind() == Kind::Diff && std::mem::take(&mut source.diffs_dead) {
            source.whole_since = now.just_before();
            self.ops.extend(is_recorded.then_some(Op::Trust));
        }
        source.recent.push(held.clone());
        source.unrecorded = source.unrecorded.map(|count| count + 1);
        let cannot_wait = source.recent.is_half_full();
        match self.state {
            State::Recording(_) if is_recorded => self.record(held),
            State::Recording(_) => {}
            State::Idle
                if self.sources[..link].iter().any(|earlier| earlier.connected_at.is_some()) =>
            {
                self.state = State::Waiting { link, first: held.mark };
            }
            State::Idle => self.start(link, now),
            State::Waiting { link: waiting, first } if link < waiting || cannot_wait => {
                self.start(
                    if first.value == value && link < waiting { link } else { waiting },
                    now,
                );
            }
            State::Waiting { .. } => {}
        }
    }

    fn record(&mut self, held: Held) {
        let State::Recording(recording) = &mut self.state else { return };
        let (source, kind) = (&self.sources[recording.link], held.kind());
        let op = |role| Op::Message {
            received: held.mark.received,
            role,
            message: held.message.clone(),
        };
        if recording.catching_up.contains(&kind) {
            let (times, _) =
                source.compare(&self.recorded, kind, self.recorded.lag_nanos(&source.recent));
            if times.last().is_some_and(Option::is_some) {
                return self.ops.extend((!recording.borrowed_lead_in).then(|| op(Role::Repeat)));
            }
            recording.catching_up.retain(|&other| other != kind);
        }
        self.ops.push(op(Role::Fresh));
        self.recorded.push(held);
    }

    pub fn tick(&mut self, now: Time) {
        self.recorded.forget_before(now - RECORDED_KEPT);
        self.sources.iter_mut().for_each(|source| source.recent.forget_before(now - LINKS_KEPT));
        match self.state {
            State::Waiting { link, first } if now.since(first.received) >= PATIENCE => {
                self.start(link, now)
            }
            State::Recording(Recording { link, .. }) => {
                self.note_lapses(link, now);
                self.leave_if_outrun(link, PATIENCE, now);
            }
            _ => {}
        }
    }

    /// A standby that lacks what was recorded cannot give a lead-in across that time.
    fn note_lapses(&mut self, recorded: usize, now: Time) {
        for (_, standby) in
            self.sources.iter_mut().enumerate().filter(|(link, _)| *link != recorded)
        {
            let Some(connected_at) = standby.connected_at else { continue };
            let window = (connected_at + MAX_SKEW).max(now - COMPARED)..now - MAX_SKEW;
            for &kind in self.kinds {
                match standby.recent.lapse(&self.recorded, kind, &window) {
                    Some(Lapse::Lasting) => {
                        standby.whole_since = now;
                        standby.diffs_dead |= kind == Kind::Diff;
                    }
                    Some(Lapse::Over(time)) => standby.whole_since = standby.whole_since.max(time),
                    None => {}
                }
            }
        }
    }

    fn leave_if_outrun(&mut self, recorded: usize, patience: Duration, now: Time) {
        let outruns = |(link, standby): (usize, &Source)| {
            // What comes just after a lapse may be old news that was held up.
            let window = (standby.whole_since + MAX_SKEW).max(now - COMPARED)..now - patience;
            let has_more =
                |&kind: &Kind| self.recorded.lapse(&standby.recent, kind, &window).is_some();
            link != recorded && standby.connected_at.is_some() && self.kinds.iter().any(has_more)
        };
        if let Some(standby) = self.sources.iter().enumerate().position(outruns) {
            self.switch(standby, Reason::Silent, Time::MAX, now);
            self.sources[recorded].whole_since = now;
        }
    }

    /// Ends the segment for good, with whatever a standby holds beyond it.
    pub fn stop(&mut self, reason: Reason, now: Time) {
        match self.state {
            State::Waiting { link, .. } => self.start(link, now),
            State::Recording(Recording { link, .. }) => {
                self.leave_if_outrun(link, PATIENCE / 4, now)
            }
            State::Idle => {}
        }
        self.end(reason, Time::MAX);
        self.sources.iter_mut().for_each(|source| source.whole_since = now);
    }

    /// Ends the segment. `resume` starts the next, once the times that it will get have changed.
    pub fn suspend(&mut self) {
        self.ops.extend(
            self.link().map(|_| Op::End { reason: Reason::ClockStep, trusted_until: Time::MAX }),
        );
    }

    pub fn resume(&mut self, now: Time) {
        let Some(link) = self.link() else { return };
        let source = &self.sources[link];
        let lead_in = source.lead_in(usize::MAX);
        let coverage = Coverage::at_start(lead_in.is_some(), source.diffs_dead);
        self.ops.push(Op::Begin { link: Some(link), start: now, coverage });
        self.ops.extend(lead_in.into_iter().flatten().map(|held| Op::Message {
            received: held.mark.received,
            role: Role::Repeat,
            message: held.message.clone(),
        }));
    }

    fn end(&mut self, reason: Reason, trusted_until: Time) {
        if let State::Recording(recording) = std::mem::replace(&mut self.state, State::Idle) {
            self.ops.push(Op::End { reason, trusted_until });
            let has_caught_up = recording.catching_up.len() < self.kinds.len();
            self.sources[recording.link].unrecorded = has_caught_up.then_some(0);
        }
    }

    fn start(&mut self, link: usize, now: Time) {
        self.switch(link, Reason::LinkChanged, Time::MAX, now);
    }

    /// `reason` is what the gap is put down to, if there has to be one.
    fn switch(&mut self, link: usize, reason: Reason, trusted_until: Time, now: Time) {
        let leaving = self.link().map(|old| &self.sources[old]);
        let plan = handover::plan(self.kinds, &self.recorded, &self.sources[link], leaving, now);
        let is_gapless = plan.coverage == Coverage::FromStart && plan.start <= trusted_until;
        self.end(
            if is_gapless { Reason::LinkChanged } else { reason },
            trusted_until.min(plan.start),
        );
        self.sources.iter_mut().for_each(|source| source.unrecorded = None);
        self.ops.push(Op::Begin { link: Some(link), start: plan.start, coverage: plan.coverage });
        self.ops.extend(plan.ops);
        self.recorded.merge(plan.fresh);
        let handover::Handover { catching_up, borrowed_lead_in, .. } = plan;
        self.state = State::Recording(Recording { link, catching_up, borrowed_lead_in });
    }
}
