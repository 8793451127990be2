//! Pairs the equal tokens of two runs. A token is a whole message, or one level of a diff.
//!
//! A value that each run has once is an *anchor*, if its neighbours or the expected offset bear it
//! out. Values that recur are then paired by their place between the anchors, and by time.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::market::{Kind, Offset, Time};

/// How far a twin may be from its expected time. Under half the snapshots' beat, so that the
/// identical snapshots of a quiet market cannot be taken for each other.
pub const NEAR: Duration = Duration::from_secs(2);
/// Anchors from this many messages in a row are no coincidence, whatever their offset.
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
    /// The index of its message.
    pub owner: usize,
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
    /// How far from that the true offset can be.
    pub reach: Duration,
    /// The runs had a twin before these tokens.
    pub continues: bool,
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
}

pub fn pair(ours: &[Token], theirs: &[Token], prior: &Prior) -> Pairing {
    let runs = Runs { ours, theirs, prior };
    let (our_order, their_order) = (by_value(ours), by_value(theirs));
    let groups = runs.groups(&our_order, &their_order);
    let unique = runs.unique_pairs(&groups);
    let chains: Vec<_> = unique.chunk_by(|&one, &next| runs.belong_together(one, next)).collect();

    let (mut firm, mut anchors) = (Vec::new(), Vec::new());
    for chain in &chains {
        let is_convincing = runs.messages_in(chain) >= CONVINCING;
        if is_convincing || chain.iter().any(|&pair| runs.is_near(pair, prior.anchors)) {
            firm.extend_from_slice(chain);
            let is_telling =
                |pair: &&Pair| is_convincing || theirs[pair.their].kind != Kind::Snapshot;
            anchors.extend(chain.iter().filter(is_telling).map(|&pair| runs.anchor(pair)));
        }
    }
    if anchors.is_empty()
        && let Some(chain) = chains.iter().max_by_key(|chain| chain.len())
        && !runs.is_near(chain[0], prior.anchors)
    {
        let pairs = runs.complete(&groups, chain);
        if !runs.contradict(&pairs, runs.anchor(chain[0]).offset) {
            let anchors = chain.iter().map(|&pair| runs.anchor(pair)).collect();
            return Pairing { pairs, anchors, is_guess: true };
        }
    }
    Pairing { pairs: runs.complete(&groups, &firm), anchors, is_guess: false }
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

    /// After a stall the offsets differ, but the tokens still follow each other in both runs.
    fn belong_together(&self, one: Pair, next: Pair) -> bool {
        let steps = next.their - one.their;
        let follows = next.our > one.our && steps <= 4 && (next.our - one.our).abs_diff(steps) <= 1;
        follows || self.anchor(one).offset.distance(self.anchor(next).offset) <= STEADY
    }

    fn messages_in(&self, chain: &[Pair]) -> usize {
        chain.chunk_by(|a, b| self.theirs[a.their].owner == self.theirs[b.their].owner).count()
    }

    /// The times at which we would have their token, going by the anchors on either side of it.
    fn expected(&self, their: usize, anchors: &[Anchor]) -> RangeInclusive<Time> {
        let time = self.theirs[their].time;
        let next = anchors.partition_point(|anchor| anchor.their_time < time);
        let around = &anchors[next.saturating_sub(1)..anchors.len().min(next + 1)];
        let before_any =
            (around.is_empty() || (next == 0 && self.prior.continues)).then_some(self.prior.offset);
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
        let mut anchors: Vec<_> = firm.iter().map(|&pair| self.anchor(pair)).collect();
        anchors.extend_from_slice(self.prior.anchors);
        anchors.sort_by_key(|anchor| anchor.their_time);
        let mut pairs = vec![None; self.theirs.len()];
        for pair in firm {
            pairs[pair.their] = Some(pair.our);
        }
        let owners = self.owners_allowed(&pairs);
        self.pair_rest(groups, &owners, &mut pairs, |their| self.expected(their, &anchors));

        // Inside the stretch that both runs share, a stall explains any distance.
        let times = || pairs.iter().flatten().map(|&our| self.ours[our].time);
        let (Some(first), Some(last)) = (times().min(), times().max()) else { return pairs };
        let first = if self.prior.continues { Time::MIN } else { first };
        let last_paired = pairs.iter().rposition(Option::is_some).unwrap_or(0);
        let first_paired = pairs.iter().position(Option::is_some).unwrap_or(0);
        let shared = |their: usize| {
            let time = self.theirs[their].time;
            let is_inside = time <= self.theirs[last_paired].time + JITTER
                && (self.prior.continues || their > first_paired);
            let earliest = first.max(time + self.prior.offset - self.prior.reach);
            if is_inside { earliest..=last } else { Time::MAX..=Time::MIN }
        };
        self.pair_rest(groups, &owners, &mut pairs, shared);
        pairs
    }

    /// For each of their tokens, our messages that lie between the anchors of its own kind. Two
    /// connections need not interleave their channels alike.
    fn owners_allowed(&self, pairs: &[Option<usize>]) -> Vec<RangeInclusive<usize>> {
        let bounds = |order: &mut dyn Iterator<Item = usize>, outermost: usize| {
            let (mut latest, mut bounds) = ([outermost; Kind::ALL.len()], vec![0; pairs.len()]);
            for their in order {
                let latest = &mut latest[self.theirs[their].kind as usize];
                *latest = pairs[their].map_or(*latest, |our| self.ours[our].owner);
                bounds[their] = *latest;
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
        let mut is_taken = vec![false; self.ours.len()];
        for &our in pairs.iter().flatten() {
            is_taken[our] = true;
        }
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

    /// Whether we have a token that they would have too, if this were the offset.
    fn contradict(&self, pairs: &[Option<usize>], offset: Offset) -> bool {
        let mut is_paired = vec![false; self.ours.len()];
        for &our in pairs.iter().flatten() {
            is_paired[our] = true;
        }
        let (first, last) = (self.theirs[0].time, self.theirs[self.theirs.len() - 1].time);
        let shared = first + offset + JITTER..last + offset - JITTER;
        self.ours
            .iter()
            .zip(is_paired)
            .any(|(our, is_paired)| !is_paired && shared.contains(&our.time))
    }
}
