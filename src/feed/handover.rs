//! Plans the start of a segment on a link: what it must repeat, what is new, and whether the book
//! is known from its first instant.

use super::op::{Coverage, Op, Role};
use super::recent::{Held, Recent};
use crate::bitflyer::Kind;
use crate::market::Time;
use crate::market::seam::{MAX_SKEW, Mark};

/// One link's side of a stream.
#[derive(Default)]
pub struct Source {
    pub recent: Recent,
    pub connected_at: Option<Time>,
    /// No message is missing among those received after this.
    pub whole_since: Time,
    pub diffs_dead: bool,
    /// How many of the newest messages are unrecorded, while that is known without comparing.
    pub unrecorded: Option<usize>,
}

impl Source {
    pub fn is_whole_at(&self, held: &Held) -> bool {
        held.mark.received > self.whole_since
    }

    /// When each of its messages of a kind was recorded, and whether the latest were matched by value.
    pub fn compare(
        &self,
        recorded: &Recent,
        kind: Kind,
        lag_nanos: i64,
    ) -> (Vec<Option<Time>>, bool) {
        let (seam, mut times) = recorded.align(&self.recent, kind, lag_nanos);
        // What was recorded before a connection began cannot have come through it.
        let opened = self.connected_at.unwrap_or(Time::MIN);
        for (held, time) in self.recent.iter().filter(|held| held.kind() == kind).zip(&mut times) {
            time.take_if(|time| held.mark.received >= opened && *time + MAX_SKEW < opened);
        }
        (times, seam.twins.is_some_and(|(_, their)| their > self.whole_since))
    }

    /// The messages that give the state after the first `count`, if none is missing.
    pub fn lead_in(&self, count: usize) -> Option<Vec<&Held>> {
        let mut run: Vec<_> = self.recent.iter().take(count).collect();
        let first = run.iter().rposition(|held| held.stands_alone())?;
        (self.is_whole_at(run[first]) && !self.diffs_dead).then(|| run.split_off(first))
    }
}

pub struct Handover {
    pub start: Time,
    pub coverage: Coverage,
    /// The lead-in, and then the link's messages from the seam on.
    pub ops: Vec<Op>,
    pub fresh: Vec<Held>,
    /// The kinds of which the link may still deliver what is already recorded.
    pub catching_up: Vec<Kind>,
    /// The lead-in came from the link that is left, and already holds what this one is behind by.
    pub borrowed_lead_in: bool,
}

/// `recorded` is what the archive has, and `leaving` the link that delivered the last of it.
pub fn plan(
    kinds: &[Kind],
    recorded: &Recent,
    to: &Source,
    leaving: Option<&Source>,
    now: Time,
) -> Handover {
    let lag_nanos = recorded.lag_nanos(&to.recent);
    let (had, diffs_match) = sort_out(kinds, recorded, to, lag_nanos);
    let held: Vec<_> = to.recent.iter().collect();
    let first_fresh = had.iter().position(Option::is_none).unwrap_or(held.len());
    let places = place(&held, &had, recorded, lag_nanos);
    let has_late = places.iter().any(|(_, role)| matches!(role, Role::Late { .. }));

    let borrow =
        || leaving.filter(|_| diffs_match && !has_late).and_then(|old| old.lead_in(usize::MAX));
    let own_lead_in = to.lead_in(first_fresh);
    let borrowed = own_lead_in.is_none().then(borrow).flatten();
    let borrowed_lead_in = borrowed.is_some();
    let lead_in = own_lead_in.or(borrowed);

    let last_recorded = recorded.iter().map(|held| held.mark.received).max();
    let first_time = places.get(first_fresh).map_or(now, |&(time, _)| time);
    let start = match last_recorded {
        Some(last) if has_late => last.min(first_time),
        Some(last) if lead_in.is_some() => last,
        last => first_time.max(last.unwrap_or(Time::MIN)),
    };
    let mut withheld =
        to.diffs_dead || held.get(first_fresh).is_some_and(|first| !to.is_whole_at(first));
    let coverage = Coverage::at_start(lead_in.is_some(), withheld);

    let op =
        |held: &Held, received, role| Op::Message { received, role, message: held.message.clone() };
    let repeat = |held: &Held| op(held, held.mark.received.min(start), Role::Repeat);
    let mut ops: Vec<Op> = lead_in.into_iter().flatten().map(repeat).collect();
    let mut fresh = Vec::new();
    for (&held, &(received, role)) in held.iter().zip(&places).skip(first_fresh) {
        if withheld && !to.diffs_dead && to.is_whole_at(held) {
            withheld = false;
            ops.push(Op::Trust);
        }
        ops.push(op(held, received, role));
        let placed =
            || Held { mark: Mark { received, ..held.mark }, message: held.message.clone() };
        fresh.extend((role != Role::Repeat).then(placed));
    }
    if withheld && !to.diffs_dead {
        ops.push(Op::Trust);
    }
    let goes_beyond = |kind: Kind| {
        let last = held.iter().zip(&had).rfind(|(held, _)| held.kind() == kind);
        last.is_some_and(|(_, had)| had.is_none())
    };
    let may_be_behind = |&kind: &Kind| to.unrecorded.is_none() && !goes_beyond(kind);
    let catching_up = kinds.iter().copied().filter(may_be_behind).collect();
    Handover { start, coverage, ops, fresh, catching_up, borrowed_lead_in }
}

/// Each message's time and role. One that was missed goes between its recorded neighbours.
fn place(
    held: &[&Held],
    had: &[Option<Time>],
    recorded: &Recent,
    lag_nanos: i64,
) -> Vec<(Time, Role)> {
    let on_our_clock = |held: &Held| Time(held.mark.received.0 - lag_nanos);
    let times = || recorded.iter().map(|held| held.mark.received);
    let (last_recorded, last_had) =
        (times().max().unwrap_or(Time::MIN), had.iter().copied().max().flatten());
    // The link may be behind, and not have brought all that is recorded yet.
    let awaited: Vec<_> =
        times().filter(|&time| last_had.is_some_and(|last| last < time)).collect();
    let (mut floor, mut next_had, mut places) = (Time::MIN, 0, Vec::new());
    for (index, held) in held.iter().enumerate() {
        next_had =
            (next_had.max(index)..had.len()).find(|&next| had[next].is_some()).unwrap_or(had.len());
        let ceiling = had.get(next_had).copied().flatten();
        let ceiling = ceiling
            .or(awaited.get(awaited.partition_point(|&time| time <= on_our_clock(held))).copied());
        let (time, role) = match (had[index], ceiling) {
            (Some(time), _) => (time, Role::Repeat),
            (None, Some(ceiling)) => {
                let time = on_our_clock(held).min(ceiling.just_before()).max(floor);
                (time, Role::Late { room: ceiling.since(time) })
            }
            // A link that is ahead saw it before the other saw what comes earlier.
            (None, None) => (held.mark.received.max(last_recorded), Role::Fresh),
        };
        floor = time;
        places.push((time, role));
    }
    places
}

/// When each of the link's messages was recorded, and whether its diffs continue the recorded ones.
fn sort_out(
    kinds: &[Kind],
    recorded: &Recent,
    to: &Source,
    lag_nanos: i64,
) -> (Vec<Option<Time>>, bool) {
    let mut had: Vec<_> = to.recent.iter().map(|held| Some(held.mark.received)).collect();
    if let Some(unrecorded) = to.unrecorded {
        had[to.recent.len().saturating_sub(unrecorded)..].fill(None);
        return (had, false);
    }
    let mut diffs_match = false;
    for &kind in kinds {
        let (times, is_by_value) = to.compare(recorded, kind, lag_nanos);
        let of_kind = to.recent.iter().zip(&mut had).filter(|(held, _)| held.kind() == kind);
        of_kind.zip(times).for_each(|((_, had), time)| *had = time);
        diffs_match |= kind == Kind::Diff && is_by_value;
    }
    (had, diffs_match && !to.diffs_dead)
}
