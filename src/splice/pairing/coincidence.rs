//! Tells the few tokens that two runs really share from those that are equal by chance.

use super::{CONVINCING, Group, JITTER, Pair, Pairing, Runs, Token};
use crate::market::{Kind, Offset, Time};

impl Runs<'_> {
    /// Pairs by a short chain that is far from the expected offset, unless the rest speaks against it.
    pub(super) fn pair_by(&self, chain: &[Pair], groups: &[Group]) -> Option<Pairing> {
        let pairs = self.complete(groups, chain);
        if self.contradict(&pairs, self.anchor(chain[0]).offset) {
            return None;
        }
        // The identical snapshots of a quiet market bear out the few messages between them.
        let is_guess = self.messages_in(chain) < 2
            || pairs.iter().flatten().count() < CONVINCING
            || self.theirs.iter().all(|their| their.kind == Kind::Diff);
        // Where one run's diffs are dead, the snapshots are all that they can share.
        let has_only_snapshots =
            chain.iter().all(|pair| self.theirs[pair.their].kind == Kind::Snapshot);
        let stretches = pairs.split(Option::is_none).filter(|stretch| !stretch.is_empty());
        let is_unbroken = !is_guess || stretches.count() == 1;
        let anchors = chain.iter().map(|&pair| self.anchor(pair)).collect();
        (has_only_snapshots || (is_unbroken && self.are_one_stretch(&pairs))).then_some(Pairing {
            pairs,
            anchors,
            is_guess,
        })
    }

    /// Small diffs recur, so two runs of different times have a few in common. They are told by the
    /// many around them that neither has of the other's.
    pub(super) fn are_coincidences(&self, pairs: &[Option<usize>]) -> bool {
        self.shared_at(self.prior.offset) > 2 * pairs.iter().flatten().count()
    }

    /// A market maker sets the same levels again and again, even in the same order. Other batches of
    /// the same diffs share nearly all their levels.
    pub(super) fn are_sparse(&self, pairs: &[Option<usize>]) -> bool {
        let offset = |(their, our): (usize, &Option<usize>)| {
            Some(self.anchor(Pair { our: (*our)?, their }).offset)
        };
        let offsets: Vec<_> = pairs.iter().enumerate().filter_map(offset).collect();
        let count = offsets.len();
        Offset::median(offsets).is_some_and(|offset| {
            3 * self.shared_at(offset) > 4 * count
                || (count < CONVINCING && self.prior.last_twin.is_none())
        })
    }

    /// How many tokens the runs should have in common at an offset.
    fn shared_at(&self, offset: Offset) -> usize {
        let extent = |tokens: &[Token], offset: Offset| {
            let times = tokens.iter().map(|token| token.time + offset);
            times.clone().fold(Time::MAX, Time::min)..=times.fold(Time::MIN, Time::max)
        };
        let (our_times, their_times) = (extent(self.ours, -offset), extent(self.theirs, offset));
        let ours = self.ours.iter().filter(|our| their_times.contains(&our.time)).count();
        let theirs = self.theirs.iter().filter(|their| our_times.contains(&their.time)).count();
        ours.min(theirs)
    }

    /// Whether the pairs can be all that two runs share: they come after what the runs have shared
    /// before, and at either end of them one run or the other has no more diffs.
    fn are_one_stretch(&self, pairs: &[Option<usize>]) -> bool {
        let paired = || pairs.iter().enumerate().filter_map(|(their, our)| Some((their, (*our)?)));
        let (Some(first), Some(last)) = (paired().next(), paired().next_back()) else {
            return false;
        };
        let has_diffs = |tokens: &[Token]| tokens.iter().any(|token| token.kind == Kind::Diff);
        let is_in_order = self.prior.last_twin.is_none_or(|twin| twin <= self.ours[first.1].time);
        is_in_order
            && !(has_diffs(&self.theirs[..first.0]) && has_diffs(&self.ours[..first.1]))
            && !(has_diffs(&self.theirs[last.0 + 1..]) && has_diffs(&self.ours[last.1 + 1..]))
    }

    /// Whether we have many tokens that they would have too, if this were the offset.
    fn contradict(&self, pairs: &[Option<usize>], offset: Offset) -> bool {
        let is_paired = self.taken(pairs);
        let (first, last) = (self.theirs[0].time, self.theirs[self.theirs.len() - 1].time);
        let shared = first + offset + JITTER..last + offset - JITTER;
        let unpaired = self
            .ours
            .iter()
            .zip(is_paired)
            .filter(|(our, is_paired)| !is_paired && shared.contains(&our.time));
        2 * unpaired.count() > pairs.iter().flatten().count()
    }
}
