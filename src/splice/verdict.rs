//! Decides what one waiting message is, from how its recording lines up with what is held.

use std::time::Duration;

use super::evidence::LONGEST_BEAT;
use super::line_up::{LONGEST_BATCH, Twin};
use super::mark::Mark;
use super::pairing::{NEAR, REACH};
use crate::market::{Kind, Span, Time};

/// How long a standby must have had a message before the leading link counts as lacking it.
pub const PATIENCE: Duration = Duration::from_secs(2);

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
    /// It is held out of order, or its own archive has it only as a repeat.
    Repeat,
    /// It has no twin, and yet nothing shows that the covered time lacks it.
    Unplaced,
}

/// A held message that the recording has not brought.
#[derive(Clone, Copy, Debug)]
pub struct Unseen {
    pub stamp: Time,
    pub kind: Kind,
    pub value: u64,
}

/// All that bears on one message.
pub struct Case<'a> {
    pub mark: &'a Mark,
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
    /// The message before it was added.
    pub follows_an_addition: bool,
    /// Every message after it has a guessed twin too, so that more may yet confirm them.
    pub guess_may_grow: bool,
    /// Its guessed twin is all that there is to go by, and is of a kind that recurs.
    pub is_weak_guess: bool,
    /// Its server sends snapshots at other times than the held ones.
    pub has_own_beat: bool,
    /// For a link, when its latest message came.
    pub link_runs_until: Option<Time>,
    /// It has been among strangers, and has ended without a twin.
    pub ends_as_a_stranger: bool,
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
        let may_wait = self.waited < REACH;
        match self.twin {
            Some(Twin::Same(our)) => Verdict::Held(our),
            // The rest of our diff may be in their next.
            Some(Twin::Rebatched(_)) if self.waited < LONGEST_BATCH => Verdict::Wait,
            Some(Twin::Rebatched(our)) => Verdict::Held(our),
            Some(Twin::Guessed(_))
                if may_wait && (self.guess_may_grow || self.awaits_its_footing()) =>
            {
                Verdict::Wait
            }
            // One value recurs far more often than a link is late, and nothing must be lost.
            Some(Twin::Guessed(_)) if self.is_weak_guess => Self { twin: None, ..*self }.verdict(),
            Some(Twin::Guessed(our)) => Verdict::ProbablyHeld(our),
            Some(Twin::Elsewhere(_)) => Verdict::Repeat,
            None if self.is_repeat => Verdict::Repeat,
            None if self.waited < self.rivalry.patience => Verdict::Wait,
            None if self.is_off_the_beat() && self.is_covered => Verdict::Unplaced,
            None if may_wait && self.may_yet_be_placed() => Verdict::Wait,
            None if self.is_among_strangers() || self.ends_as_a_stranger => Verdict::Unplaced,
            None if !self.is_covered || self.proves_a_lapse() => Verdict::Missing,
            None => Verdict::Unplaced,
        }
    }

    fn is_off_the_beat(&self) -> bool {
        self.mark.kind() == Kind::Snapshot && self.has_own_beat
    }

    /// Nothing is lost meanwhile, so there is no hurry.
    fn awaits_its_footing(&self) -> bool {
        self.rivalry.another_leads && self.footing != Footing::InStep
    }

    /// Whether a twin is likely to follow, which tells where this message belongs.
    fn may_yet_be_placed(&self) -> bool {
        let in_step = self.footing == Footing::InStep;
        if self.awaits_its_footing() || (self.rivalry.another_leads && self.is_off_the_beat()) {
            return true;
        }
        // What looks like a gap may be a stall, with this message at its end.
        let since = self.twin_before.unwrap_or(self.time);
        let around = unseen_within(
            self.unseen,
            &(since..self.twin_after.map_or(Time::MAX, |after| after + NEAR)),
        );
        let has_lookalike = around.iter().any(|unseen| unseen.value == self.mark.value());
        if has_lookalike && (self.twin_after.is_none() || self.waited < LONGEST_BEAT) {
            return true;
        }
        if in_step && self.twin_after.is_some() {
            return false;
        }
        let is_well_inside_a_gap = in_step && !self.has_unseen(since..self.time + NEAR);
        self.has_unseen(self.time..Time::MAX) && !is_well_inside_a_gap
    }

    /// A recording that shares nothing with the messages around its own is not of their time.
    pub fn is_among_strangers(&self) -> bool {
        let has_them_around =
            self.link_runs_until.is_some_and(|until| self.has_unseen(self.time..until - NEAR))
                || (self.has_unseen(self.time - LONGEST_BEAT..self.time)
                    && self.has_unseen(self.time..self.time + LONGEST_BEAT));
        self.footing == Footing::Searching && has_them_around
    }

    /// With a twin on one side only, the held messages must have fallen silent here.
    fn proves_a_lapse(&self) -> bool {
        if self.footing != Footing::InStep && self.mark.kind() == Kind::Snapshot {
            return false;
        }
        match (self.twin_before, self.twin_after) {
            (Some(_), Some(_)) => true,
            (None, Some(_)) if self.follows_an_addition => true,
            (Some(before), None) => !self.has_unseen(before..self.time),
            (None, Some(after)) => !self.has_unseen(self.time..after),
            (None, None) => false,
        }
    }

    /// Once there is a twin, the held snapshots say nothing about where a diff belongs.
    fn has_unseen(&self, span: Span) -> bool {
        let counts =
            |unseen: &Unseen| self.footing == Footing::Searching || unseen.kind == self.mark.kind();
        unseen_within(self.unseen, &span).iter().any(counts)
    }
}

pub fn unseen_within<'a>(unseen: &'a [Unseen], span: &Span) -> &'a [Unseen] {
    let rest = &unseen[unseen.partition_point(|unseen| unseen.stamp < span.start)..];
    &rest[..rest.partition_point(|unseen| unseen.stamp < span.end)]
}
