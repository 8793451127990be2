//! Pairs the equal tokens of two runs. A token is a whole message, or one level of a diff.
//!
//! A value that each run has once is an *anchor*, if its neighbours or the expected offset bear it
//! out. Values that recur are then paired by their place between the anchors, and by time.

mod coincidence;
mod recurring;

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
        && let Some(guess) = runs.pair_by(chain, &groups)
    {
        return guess;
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
}
