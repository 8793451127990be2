//! Pairs the values that a run has more than once, by their place between the anchors.

use std::ops::RangeInclusive;

use super::{Group, JITTER, NEAR, Pair, Runs, STEADY, Token};
use crate::market::{Kind, Time};

/// Anchors that lie this few of our messages apart leave no room for a coincidence.
const HEMMED_IN: usize = 8;

impl Runs<'_> {
    /// Adds the recurring values to the pairs that are `firm`.
    pub(super) fn complete(&self, groups: &[Group], firm: &[Pair]) -> Vec<Option<usize>> {
        let anchors = self.with_prior_anchors(firm);
        let mut pairs = self.as_list(firm);
        let owners = self.owners_allowed(&pairs);
        self.pair_rest(groups, &owners, &mut pairs, |their| self.expected(their, &anchors));

        // Between anchors that lie close together in both runs, the order alone decides.
        let is_hemmed_in = |their: usize| {
            owners[their].end().saturating_sub(*owners[their].start()) <= HEMMED_IN
                && *owners[their].start() > 0
        };
        self.pair_rest(groups, &owners, &mut pairs, |their| {
            if is_hemmed_in(their) { Time::MIN..=Time::MAX } else { Time::MAX..=Time::MIN }
        });
        self.pair_stalled_snapshots(groups, &owners, &mut pairs);
        self.drop_lone_diffs(&mut pairs);
        self.extend(&mut pairs, true);
        self.extend(&mut pairs, false);
        // Equal tokens cannot have changed places.
        for group in groups.iter().filter(|group| group.theirs.len() > 1) {
            let mut ours: Vec<_> = group.theirs.iter().filter_map(|&their| pairs[their]).collect();
            ours.sort_unstable_by_key(|&our| std::cmp::Reverse(our));
            for &their in group.theirs {
                pairs[their] = pairs[their].and_then(|_| ours.pop());
            }
        }
        pairs
    }

    /// Where we have diffs in quick succession, a single one in common is a coincidence.
    fn drop_lone_diffs(&self, pairs: &mut [Option<usize>]) {
        let is_diff = |token: &Token| token.kind == Kind::Diff;
        let (is_taken, before) = (self.taken(pairs), pairs.to_vec());
        for (their, pair) in
            pairs.iter_mut().enumerate().filter(|(their, _)| is_diff(&self.theirs[*their]))
        {
            let Some(our) = *pair else { continue };
            let their_last = (0..their).rev().find(|&other| is_diff(&self.theirs[other]));
            let their_next = (their + 1..before.len()).find(|&other| is_diff(&self.theirs[other]));
            let our_next = (our + 1..self.ours.len()).find(|&other| is_diff(&self.ours[other]));
            let is_lone = their_last.is_some_and(|last| before[last].is_none())
                && their_next.is_none_or(|next| before[next].is_none())
                && our_next.is_some_and(|next| {
                    !is_taken[next] && self.ours[next].time < self.ours[our].time + STEADY
                });
            pair.take_if(|_| is_lone);
        }
    }

    /// The latest time at which we can have a token that they have at `time`, if only they stall.
    fn latest_unless_we_stall(&self, time: Time) -> Time {
        time + self.prior.offset.max(self.prior.unstalled) + NEAR.min(self.prior.reach)
    }

    /// A stall explains any distance inside the stretch that both runs share. After it, it explains
    /// a snapshot that we had before they did.
    fn pair_stalled_snapshots(
        &self,
        groups: &[Group],
        owners: &[RangeInclusive<usize>],
        pairs: &mut [Option<usize>],
    ) {
        let times = || pairs.iter().flatten().map(|&our| self.ours[our].time);
        let Some(first) = self.prior.last_twin.into_iter().chain(times()).min() else { return };
        let last = times().max().unwrap_or(first);
        let (first_paired, last_paired) =
            (pairs.iter().position(Option::is_some), pairs.iter().rposition(Option::is_some));
        let shared = |their: usize| {
            let Token { time, kind, .. } = self.theirs[their];
            let latest = match last_paired {
                _ if kind != Kind::Snapshot
                    || (self.prior.last_twin.is_none() && Some(their) < first_paired) =>
                {
                    Time::MIN
                }
                Some(paired) if time <= self.theirs[paired].time + JITTER => {
                    last.max(self.latest_unless_we_stall(time))
                }
                _ => self.latest_unless_we_stall(time),
            };
            first.max(time + self.prior.offset - self.prior.reach)..=latest
        };
        self.pair_rest(groups, owners, pairs, shared);
    }

    /// Pairs the equal diffs that come right after a pair in both runs, or right before one.
    fn extend(&self, pairs: &mut [Option<usize>], forwards: bool) {
        let diffs = |tokens: &[Token]| {
            Vec::from_iter((0..tokens.len()).filter(|&index| tokens[index].kind != Kind::Snapshot))
        };
        let (ours, mut theirs, mut is_taken) =
            (diffs(self.ours), diffs(self.theirs), self.taken(pairs));
        let mut next = None;
        if !forwards {
            theirs.reverse();
        } else if let Some(last_twin) = self.prior.last_twin {
            next = ours.iter().position(|&our| self.ours[our].time >= last_twin);
        }
        for their in theirs {
            let token = self.theirs[their];
            let is_twin = |&our: &usize| {
                let Token { time, value, .. } = self.ours[our];
                let is_in_time = !forwards || time <= self.latest_unless_we_stall(token.time);
                !is_taken[our]
                    && value == token.value
                    && is_in_time
                    && self.is_in_reach(Pair { our, their })
            };
            pairs[their] = pairs[their]
                .or_else(|| next.and_then(|rank| ours.get(rank).copied()).filter(is_twin));
            next = pairs[their].and_then(|our| {
                is_taken[our] = true;
                self.ours[our].rank.checked_add_signed(if forwards { 1 } else { -1 })
            });
        }
    }

    /// Gives each of their unpaired tokens the first of our free ones that is allowed.
    fn pair_rest(
        &self,
        groups: &[Group],
        owners: &[RangeInclusive<usize>],
        pairs: &mut [Option<usize>],
        times: impl Fn(usize) -> RangeInclusive<Time>,
    ) {
        let is_taken = self.taken(pairs);
        for group in groups {
            let mut free = group.ours.iter().copied().filter(|&our| !is_taken[our]).peekable();
            for &their in group.theirs {
                if pairs[their].is_some() {
                    continue;
                }
                let (owners, times) = (&owners[their], times(their));
                if times.is_empty() {
                    continue;
                }
                let is_past = |&our: &usize| {
                    self.ours[our].owner < *owners.start() || self.ours[our].time < *times.start()
                };
                while free.next_if(is_past).is_some() {}
                pairs[their] = free.next_if(|&our| {
                    owners.contains(&self.ours[our].owner) && times.contains(&self.ours[our].time)
                });
            }
        }
    }
}
