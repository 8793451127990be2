//! Pairs the equal tokens of two runs. A token is a whole message, or one level of a diff.
//!
//! A value that each run has once is an *anchor*, if its neighbours or the expected offset bear it
//! out. Values that recur are then paired by their place between the anchors, and by time.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::market::{Kind, Offset, Time};

/// How much later than another a recording can be, and still be recognised. A message waits as long
/// for later ones to show where it belongs.
pub const REACH: Duration = Duration::from_secs(100);
/// How far a twin may be from its expected time. Under half the snapshots' beat, so that the
/// identical snapshots of a quiet market cannot be taken for each other.
pub const NEAR: Duration = Duration::from_secs(2);
/// Anchors from this many messages that follow each other in both runs are no coincidence, whatever their offset.
const CONVINCING: usize = 4;
/// Anchors that lie this few of our messages apart leave no room for a coincidence.
const HEMMED_IN: usize = 8;
/// Anchors whose offsets differ by less than this belong together.
const STEADY: Duration = Duration::from_secs(1);
/// What jitter can add to or take from either end of a run.
const JITTER: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub time: Time,
    pub kind: Kind,
    pub value: u64,
    /// It cannot be equal to another by chance.
    pub is_distinctive: bool,
    /// The index of its message.
    pub owner: usize,
    /// How many tokens of its kind come before it. Two connections need not interleave their
    /// channels alike, so order holds only within a kind.
    pub rank: usize,
}

/// What a token is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grain {
    Message,
    Level,
}

/// A place where the offset between the runs is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Anchor {
    pub their_time: Time,
    /// From their time to ours.
    pub offset: Offset,
}

/// What is known before the runs are compared.
#[derive(Clone, Copy, Debug)]
pub struct Prior<'a> {
    pub offset: Offset,
    /// What it would be without a stall of theirs.
    pub unstalled: Offset,
    /// How far from that the true offset can be.
    pub reach: Duration,
    /// Our time of the last message that the runs shared before these tokens.
    pub last_twin: Option<Time>,
    /// In order of time.
    pub anchors: &'a [Anchor],
}

#[derive(Debug, Default)]
pub struct Pairing {
    /// For each of their tokens, the index of ours.
    pub pairs: Vec<Option<usize>>,
    /// Those that a quiet market could not have given by chance, in order of time.
    pub anchors: Vec<Anchor>,
    /// The pairs rest on too few values to be sure of, although nothing contradicts them.
    pub is_guess: bool,
}

/// The indexes of our token and theirs.
#[derive(Clone, Copy)]
struct Pair {
    our: usize,
    their: usize,
}

/// The indexes of the tokens that have one value, in order.
struct Group<'a> {
    ours: &'a [usize],
    theirs: &'a [usize],
}

struct Runs<'a> {
    ours: &'a [Token],
    theirs: &'a [Token],
    prior: &'a Prior<'a>,
    grain: Grain,
}

pub fn pair(ours: &[Token], theirs: &[Token], prior: &Prior, grain: Grain) -> Pairing {
    let runs = Runs { ours, theirs, prior, grain };
    let (our_order, their_order) = (by_value(ours), by_value(theirs));
    let groups = runs.groups(&our_order, &their_order);
    let unique = runs.unique_pairs(&groups);
    let chains: Vec<_> = unique.chunk_by(|&one, &next| runs.belong_together(one, next)).collect();

    let (convincing, short): (Vec<_>, Vec<_>) =
        chains.iter().copied().partition(|chain| runs.is_convincing(chain));

    let mut firm = convincing.concat();
    let mut telling = firm.clone();
    let known = runs.with_prior_anchors(&firm);
    let owners = runs.owners_allowed(&runs.as_list(&firm));
    let is_in_order = |pair: &Pair| owners[pair.their].contains(&ours[pair.our].owner);
    let fits = |chain: &&&[Pair]| {
        chain.iter().all(is_in_order) && chain.iter().any(|&pair| runs.is_near(pair, &known))
    };
    for chain in short.iter().filter(fits) {
        firm.extend_from_slice(chain);
        telling.extend(chain.iter().filter(|pair| theirs[pair.their].kind != Kind::Snapshot));
    }
    let pairs = runs.complete(&groups, &firm);
    telling.retain(|pair| pairs[pair.their].is_some());
    telling.sort_unstable_by_key(|pair| pair.their);
    let anchors = telling.into_iter().map(|pair| runs.anchor(pair)).collect();
    let mut pairing = Pairing { pairs, anchors, is_guess: false };
    if known.is_empty() && runs.are_coincidences(&pairing.pairs) {
        pairing.anchors.clear();
        for (pair, their) in pairing.pairs.iter_mut().zip(theirs) {
            pair.take_if(|_| their.kind != Kind::Snapshot);
        }
    }
    if grain == Grain::Level && prior.anchors.is_empty() && runs.are_sparse(&pairing.pairs) {
        return Pairing { pairs: vec![None; theirs.len()], ..Pairing::default() };
    }
    if pairing.anchors.is_empty()
        && let Some(chain) = short.iter().max_by_key(|chain| chain.len())
        && pairing.pairs[chain[0].their].is_none()
        && !runs.is_near(chain[0], &known)
    {
        let pairs = runs.complete(&groups, chain);
        if !runs.contradict(&pairs, runs.anchor(chain[0]).offset) {
            let anchors = chain.iter().map(|&pair| runs.anchor(pair)).collect();
            // The identical snapshots of a quiet market bear out the few messages between them.
            let is_guess = runs.messages_in(chain) < 2
                || pairs.iter().flatten().count() < CONVINCING
                || theirs.iter().all(|their| their.kind == Kind::Diff);
            // Where one run's diffs are dead, the snapshots are all that they can share.
            let has_only_snapshots =
                chain.iter().all(|pair| theirs[pair.their].kind == Kind::Snapshot);
            let stretches = pairs.split(Option::is_none).filter(|stretch| !stretch.is_empty());
            let is_unbroken = !is_guess || stretches.count() == 1;
            if has_only_snapshots || (is_unbroken && runs.are_one_stretch(&pairs)) {
                return Pairing { pairs, anchors, is_guess };
            }
        }
    }
    pairing
}

fn by_value(tokens: &[Token]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..tokens.len()).collect();
    order.sort_unstable_by_key(|&index| (tokens[index].value, index));
    order
}

impl Runs<'_> {
    /// The values that both runs have.
    fn groups<'a>(&self, our_order: &'a [usize], their_order: &'a [usize]) -> Vec<Group<'a>> {
        let (mut groups, mut rest) = (Vec::new(), our_order);
        for theirs in their_order.chunk_by(|&a, &b| self.theirs[a].value == self.theirs[b].value) {
            let value = self.theirs[theirs[0]].value;
            rest = &rest[rest.partition_point(|&our| self.ours[our].value < value)..];
            let ours = &rest[..rest.partition_point(|&our| self.ours[our].value == value)];
            if !ours.is_empty() {
                groups.push(Group { ours, theirs });
            }
        }
        groups
    }

    /// In their order.
    fn unique_pairs(&self, groups: &[Group]) -> Vec<Pair> {
        let unique = |group: &Group| match (group.ours, group.theirs) {
            (&[our], &[their]) => Some(Pair { our, their }),
            _ => None,
        };
        let mut pairs: Vec<_> =
            groups.iter().filter_map(unique).filter(|&pair| self.is_in_reach(pair)).collect();
        pairs.sort_unstable_by_key(|pair| pair.their);
        pairs
    }

    fn anchor(&self, pair: Pair) -> Anchor {
        let their_time = self.theirs[pair.their].time;
        Anchor { their_time, offset: self.ours[pair.our].time.offset_from(their_time) }
    }

    fn is_in_reach(&self, pair: Pair) -> bool {
        self.anchor(pair).offset.distance(self.prior.offset) <= self.prior.reach
    }

    fn follows(&self, one: Pair, next: Pair) -> bool {
        // A joined diff has the levels of its parts in another order.
        if self.grain == Grain::Level {
            return self.ours[one.our].owner.abs_diff(self.ours[next.our].owner) <= 4
                && next.their - one.their <= 4;
        }
        let steps = |tokens: &[Token], one: usize, next: usize| {
            (tokens[one].kind == tokens[next].kind)
                .then(|| tokens[next].rank as isize - tokens[one].rank as isize)
        };
        let steps =
            steps(self.ours, one.our, next.our).zip(steps(self.theirs, one.their, next.their));
        steps.is_some_and(|(ours, theirs)| ours > 0 && theirs <= 4 && ours.abs_diff(theirs) <= 1)
    }

    /// After a stall the offsets differ, but the tokens still follow each other in both runs.
    fn belong_together(&self, one: Pair, next: Pair) -> bool {
        self.follows(one, next)
            || self.anchor(one).offset.distance(self.anchor(next).offset) <= STEADY
    }

    /// Small diffs recur by chance, but not several in a row. Snapshots recur only in a quiet market.
    fn is_convincing(&self, chain: &[Pair]) -> bool {
        let tokens = || chain.iter().map(|pair| &self.theirs[pair.their]);
        let has_snapshot = tokens().any(|token| token.kind == Kind::Snapshot);
        let mut runs = chain.chunk_by(|&one, &next| has_snapshot || self.follows(one, next));
        tokens().any(|token| token.is_distinctive)
            || runs.any(|run| self.messages_in(run) >= CONVINCING)
    }

    fn messages_in(&self, chain: &[Pair]) -> usize {
        chain.chunk_by(|a, b| self.theirs[a.their].owner == self.theirs[b.their].owner).count()
    }

    /// The times at which we would have their token, going by the anchors on either side of it.
    fn expected(&self, their: usize, anchors: &[Anchor]) -> RangeInclusive<Time> {
        let time = self.theirs[their].time;
        let next = anchors.partition_point(|anchor| anchor.their_time < time);
        let around = &anchors[next.saturating_sub(1)..anchors.len().min(next + 1)];
        let before_any = (around.is_empty() || (next == 0 && self.prior.last_twin.is_some()))
            .then_some(self.prior.offset);
        let offsets = || around.iter().map(|anchor| anchor.offset).chain(before_any);
        let (least, most) =
            (offsets().min().unwrap_or_default(), offsets().max().unwrap_or_default());
        let near = NEAR.min(self.prior.reach);
        time + least - near..=time + most + near
    }

    fn is_near(&self, pair: Pair, anchors: &[Anchor]) -> bool {
        self.expected(pair.their, anchors).contains(&self.ours[pair.our].time)
    }

    /// Adds the recurring values to the pairs that are `firm`.
    fn complete(&self, groups: &[Group], firm: &[Pair]) -> Vec<Option<usize>> {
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

    /// For each of their tokens, the index of ours.
    fn as_list(&self, pairs: &[Pair]) -> Vec<Option<usize>> {
        let mut list = vec![None; self.theirs.len()];
        for pair in pairs {
            list[pair.their] = Some(pair.our);
        }
        list
    }

    /// For each of our tokens, whether it is paired.
    fn taken(&self, pairs: &[Option<usize>]) -> Vec<bool> {
        let mut is_taken = vec![false; self.ours.len()];
        for &our in pairs.iter().flatten() {
            is_taken[our] = true;
        }
        is_taken
    }

    /// In order of time.
    fn with_prior_anchors(&self, pairs: &[Pair]) -> Vec<Anchor> {
        let mut anchors: Vec<_> = pairs.iter().map(|&pair| self.anchor(pair)).collect();
        anchors.extend_from_slice(self.prior.anchors);
        anchors.sort_by_key(|anchor| anchor.their_time);
        anchors
    }

    /// For each of their tokens, our messages that lie between the anchors of its own kind. The anchors
    /// in its own message do not count, because a joined diff has all its bids before its asks.
    fn owners_allowed(&self, pairs: &[Option<usize>]) -> Vec<RangeInclusive<usize>> {
        let bounds = |order: &mut dyn Iterator<Item = usize>, outermost: usize| {
            let (mut latest, mut bounds) = ([outermost; Kind::ALL.len()], vec![0; pairs.len()]);
            let (mut message, mut outside) = (usize::MAX, latest);
            for their in order {
                let Token { owner, kind, .. } = self.theirs[their];
                if owner != message {
                    (message, outside) = (owner, latest);
                }
                if let Some(our) = pairs[their] {
                    latest[kind as usize] = self.ours[our].owner;
                }
                bounds[their] = outside[kind as usize];
            }
            bounds
        };
        let firsts = bounds(&mut (0..pairs.len()), 0);
        let lasts = bounds(&mut (0..pairs.len()).rev(), usize::MAX);
        firsts.into_iter().zip(lasts).map(|(first, last)| first..=last).collect()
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

    /// Small diffs recur, so two runs of different times have a few in common. They are told by the
    /// many around them that neither has of the other's.
    fn are_coincidences(&self, pairs: &[Option<usize>]) -> bool {
        self.shared_at(self.prior.offset) > 2 * pairs.iter().flatten().count()
    }

    /// A market maker sets the same levels again and again, even in the same order. Other batches of
    /// the same diffs share nearly all their levels.
    fn are_sparse(&self, pairs: &[Option<usize>]) -> bool {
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
