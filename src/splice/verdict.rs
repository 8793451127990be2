//! Decides what one waiting message is, from how its recording lines up with what is held.

use std::time::Duration;

use super::line_up::{LONGEST_BATCH, Twin};
use super::pairing::NEAR;
use crate::market::{Kind, Span, Time};

/// How long a message waits for later ones to show where it belongs: as long as a link may lag.
pub const LONGEST_WAIT: Duration = Duration::from_secs(35);

/// How well a recording's place among the held messages is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Footing {
    /// It has had no twin.
    Searching,
    /// Its twins are those of a quiet market, which would match a beat earlier or later too.
    Tentative,
    InStep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Wait,
    /// It is held, as the message with this index.
    Held(usize),
    /// It is probably held. It is not added, and no seam rests on it.
    ProbablyHeld(usize),
    Missing,
    /// Its own archive has it only as a repeat.
    Repeat,
    /// It has no twin, and yet nothing shows that the covered time lacks it.
    Unplaced,
}

/// A held message that the recording has not brought.
#[derive(Clone, Copy, Debug)]
pub struct Unseen {
    pub stamp: Time,
    pub kind: Kind,
}

/// All that bears on one message.
pub struct Case<'a> {
    pub kind: Kind,
    pub twin: Option<Twin>,
    pub is_repeat: bool,
    pub waited: Duration,
    /// Where it would be put.
    pub time: Time,
    /// Whether another recording covers that time.
    pub is_covered: bool,
    pub footing: Footing,
    /// The stamps of the nearest twins on either side.
    pub twin_before: Option<Time>,
    pub twin_after: Option<Time>,
    /// Every message after it has a guessed twin too, so that more may yet confirm them.
    pub guess_may_grow: bool,
    /// Its server sends snapshots at other times than the held ones.
    pub has_own_beat: bool,
    /// By stamp.
    pub unseen: &'a [Unseen],
    pub rivalry: Rivalry,
}

/// How a recording stands to the others that are being spliced.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rivalry {
    /// How long the others get to bring a message first.
    pub patience: Duration,
    /// Another link is being recorded, and shows no sign of trouble.
    pub another_leads: bool,
}

impl Case<'_> {
    pub fn verdict(&self) -> Verdict {
        let may_wait = self.waited < LONGEST_WAIT;
        match self.twin {
            Some(Twin::Same(our)) => Verdict::Held(our),
            // The rest of our diff may be in their next.
            Some(Twin::Rebatched(_)) if self.waited < LONGEST_BATCH => Verdict::Wait,
            Some(Twin::Rebatched(our)) => Verdict::Held(our),
            Some(Twin::Guessed(_)) if self.guess_may_grow && may_wait => Verdict::Wait,
            Some(Twin::Guessed(our)) => Verdict::ProbablyHeld(our),
            None if self.is_repeat => Verdict::Repeat,
            None if self.waited < self.rivalry.patience => Verdict::Wait,
            None if self.is_off_the_beat() && self.is_covered => Verdict::Unplaced,
            None if may_wait && self.may_yet_be_placed() => Verdict::Wait,
            None if !self.is_covered || self.proves_a_lapse() => Verdict::Missing,
            None => Verdict::Unplaced,
        }
    }

    fn is_off_the_beat(&self) -> bool {
        self.kind == Kind::Snapshot && self.has_own_beat
    }

    /// Whether a twin is likely to follow, which tells where this message belongs.
    fn may_yet_be_placed(&self) -> bool {
        let in_step = self.footing == Footing::InStep;
        if self.rivalry.another_leads && (!in_step || self.is_off_the_beat()) {
            return true;
        }
        if in_step && self.twin_after.is_some() {
            return false;
        }
        let since = self.twin_before.unwrap_or(self.time);
        let is_well_inside_a_gap = in_step && !self.has_unseen(since..self.time + NEAR);
        self.has_unseen(self.time..Time::MAX) && !is_well_inside_a_gap
    }

    /// With a twin on one side only, the held messages must have fallen silent here.
    fn proves_a_lapse(&self) -> bool {
        if self.footing != Footing::InStep && self.kind == Kind::Snapshot {
            return false;
        }
        match (self.twin_before, self.twin_after) {
            (Some(_), Some(_)) => true,
            (Some(before), None) => !self.has_unseen(before..self.time),
            (None, Some(after)) => !self.has_unseen(self.time..after),
            (None, None) => false,
        }
    }

    /// Once there is a twin, the held snapshots say nothing about where a diff belongs.
    fn has_unseen(&self, span: Span) -> bool {
        let counts =
            |unseen: &Unseen| self.footing == Footing::Searching || unseen.kind == self.kind;
        unseen_within(self.unseen, &span).iter().any(counts)
    }
}

pub fn unseen_within<'a>(unseen: &'a [Unseen], span: &Span) -> &'a [Unseen] {
    let rest = &unseen[unseen.partition_point(|unseen| unseen.stamp < span.start)..];
    &rest[..rest.partition_point(|unseen| unseen.stamp < span.end)]
}
