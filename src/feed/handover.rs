//! Plans the start of a segment on a link: what it must repeat, what is new, and whether the book
//! is known from its first instant.

use super::op::{Coverage, Op, Role};
use super::recent::{Held, Recent};
use crate::bitflyer::Kind;
use crate::market::Time;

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
    let (is_known, diffs_match) = sort_out(kinds, recorded, to, lag_nanos);
    let held: Vec<_> = to.recent.iter().collect();
    let first_fresh = is_known.iter().position(|known| !known).unwrap_or(held.len());
    let after_known = is_known.iter().rposition(|&known| known).map_or(0, |last| last + 1);
    let has_late = first_fresh < after_known;

    let borrow =
        || leaving.filter(|_| diffs_match && !has_late).and_then(|old| old.lead_in(usize::MAX));
    let own_lead_in = to.lead_in(first_fresh);
    let borrowed = own_lead_in.is_none().then(borrow).flatten();
    let borrowed_lead_in = borrowed.is_some();
    let lead_in = own_lead_in.or(borrowed);

    let last_recorded = recorded.iter().map(|held| held.mark.received).max();
    let first_time = held.get(first_fresh).map_or(now, |first| first.mark.received);
    let start = match last_recorded {
        Some(last) if has_late => last.min(Time(first_time.0 - lag_nanos.max(0))),
        Some(last) if lead_in.is_some() => last,
        last => first_time.max(last.unwrap_or(Time::MIN)),
    };
    let mut withheld =
        to.diffs_dead || held.get(first_fresh).is_some_and(|first| !to.is_whole_at(first));
    let coverage = match (&lead_in, withheld) {
        (Some(_), _) => Coverage::FromStart,
        (None, true) => Coverage::Withheld,
        (None, false) => Coverage::FromSnapshot,
    };

    let op =
        |held: &Held, received, role| Op::Message { received, role, message: held.message.clone() };
    let repeat = |held: &Held| op(held, held.mark.received.min(start), Role::Repeat);
    let mut ops: Vec<Op> = lead_in.into_iter().flatten().map(repeat).collect();
    let mut fresh = Vec::new();
    for (index, &held) in held.iter().enumerate().skip(first_fresh) {
        if withheld && !to.diffs_dead && to.is_whole_at(held) {
            withheld = false;
            ops.push(Op::Trust);
        }
        ops.push(match (is_known[index], index < after_known) {
            (true, _) => op(held, held.mark.received, Role::Repeat),
            (false, true) => op(held, held.mark.received, Role::Late),
            // A link that is ahead saw it before the other saw what comes earlier.
            (false, false) => {
                op(held, held.mark.received.max(last_recorded.unwrap_or(start)), Role::Fresh)
            }
        });
        fresh.extend((!is_known[index]).then(|| held.clone()));
    }
    if withheld && !to.diffs_dead {
        ops.push(Op::Trust);
    }
    let may_be_behind =
        |kind: &Kind| to.unrecorded.is_none() && fresh.iter().all(|held| held.kind() != *kind);
    let catching_up = kinds.iter().copied().filter(may_be_behind).collect();
    Handover { start, coverage, ops, fresh, catching_up, borrowed_lead_in }
}

/// Which of the link's messages are recorded, and whether its diffs continue the recorded ones.
fn sort_out(kinds: &[Kind], recorded: &Recent, to: &Source, lag_nanos: i64) -> (Vec<bool>, bool) {
    if let Some(unrecorded) = to.unrecorded {
        let count = to.recent.len();
        return ((0..count).map(|index| index + unrecorded < count).collect(), false);
    }
    let mut is_known = vec![false; to.recent.len()];
    let mut diffs_match = false;
    for &kind in kinds {
        let seam = recorded.seam(&to.recent, kind, lag_nanos);
        let of_kind = to.recent.iter().zip(&mut is_known).filter(|(held, _)| held.kind() == kind);
        of_kind.take(seam.known).for_each(|(_, known)| *known = true);
        diffs_match |=
            kind == Kind::Diff && seam.twins.is_some_and(|(_, their)| their > to.whole_since);
    }
    (is_known, diffs_match && !to.diffs_dead)
}
