//! Finds the twins of one run of messages in another: whole, and then level by level, because two
//! servers may batch their diffs differently.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use super::mark::Mark;
use super::pairing::{Anchor, Grain, NEAR, Prior, Token, pair};
use crate::market::{Kind, Level, Side, Time, widen};

/// A server joins no diffs that lie further apart.
pub const LONGEST_BATCH: Duration = Duration::from_secs(1);
/// Equal diffs that come this close together can be paired in either order.
const INTERCHANGEABLE: Duration = Duration::from_millis(500);
/// About four levels. In real captures one diff in twenty of a single level recurs, and none of three.
const DISTINCTIVE_BYTES: usize = 24;
/// Keeps a search for a neighbour linear in a burst.
const MOST_DIFFS_A_BATCH: usize = 64;

/// Our message that holds what one of theirs says, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twin {
    Same(usize),
    /// We have each of its levels, the last of them in this message.
    Rebatched(usize),
    /// The same value, with too little around it to be sure.
    Guessed(usize),
    /// We have it out of order, as a late link may have filed it.
    Elsewhere(usize),
}

impl Twin {
    /// Our message, if it says where theirs belongs.
    pub fn sure(self) -> Option<usize> {
        match self {
            Self::Same(our) | Self::Rebatched(our) => Some(our),
            Self::Guessed(_) | Self::Elsewhere(_) => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Alignment {
    /// For each of theirs.
    pub twins: Vec<Option<Twin>>,
    /// For each of ours, whether they have what it says.
    pub they_have: Vec<bool>,
    /// In order of time. Empty if the twins are guesses, or could be a quiet market's.
    pub anchors: Vec<Anchor>,
    by: Likeness,
}

/// What two messages must have in common to be the same.
#[derive(Clone, Copy, Debug, Default)]
enum Likeness {
    #[default]
    Everything,
    /// One of the runs comes from a recorder that keeps no mid price.
    Levels,
}

impl Likeness {
    fn value(self, mark: &Mark) -> u64 {
        match self {
            Self::Everything => mark.value(),
            Self::Levels => mark.message.value_without_mid(),
        }
    }
}

pub fn line_up(ours: &[Mark], theirs: &[&Mark], prior: &Prior) -> Alignment {
    let lacks_mid = ours.iter().chain(theirs.iter().copied()).any(|mark| mark.message.lacks_mid());
    let by = if lacks_mid { Likeness::Levels } else { Likeness::Everything };
    let mut alignment = Alignment {
        by,
        twins: vec![None; theirs.len()],
        they_have: vec![false; ours.len()],
        anchors: Vec::new(),
    };
    if ours.is_empty() || theirs.is_empty() {
        return alignment;
    }
    let whole = pair(
        &whole_tokens(ours.iter(), by),
        &whole_tokens(theirs.iter().copied(), by),
        prior,
        Grain::Message,
    );
    for (twin, our) in alignment.twins.iter_mut().zip(whole.pairs) {
        let Some(our) = our else { continue };
        *twin = Some(if whole.is_guess { Twin::Guessed(our) } else { Twin::Same(our) });
        alignment.they_have[our] = true;
    }
    if !whole.is_guess {
        alignment.anchors = whole.anchors;
    }
    alignment.add_rebatched(ours, theirs, prior);
    alignment.add_snapshots_between_twins(ours, theirs);
    alignment.demote_out_of_order(ours, theirs);
    alignment
}

fn whole_tokens<'a>(marks: impl Iterator<Item = &'a Mark>, by: Likeness) -> Vec<Token> {
    let mut counts = [0; Kind::ALL.len()];
    let token = |(owner, mark): (usize, &Mark)| {
        let count = &mut counts[mark.kind() as usize];
        *count += 1;
        Token {
            time: mark.time,
            kind: mark.kind(),
            value: by.value(mark),
            is_distinctive: mark.kind() == Kind::Ticker
                || (mark.kind() == Kind::Diff && mark.message.body.len() >= DISTINCTIVE_BYTES),
            owner,
            rank: *count - 1,
        }
    };
    marks.enumerate().map(token).collect()
}

impl Alignment {
    /// Between links that batch differently, only the levels show where a snapshot belongs.
    fn add_snapshots_between_twins(&mut self, ours: &[Mark], theirs: &[&Mark]) {
        let mut before = None;
        for (their, mark) in theirs.iter().enumerate() {
            let twin = self.twins[their].and_then(Twin::sure);
            before = twin.or(before);
            if twin.is_some() || mark.kind() != Kind::Snapshot {
                continue;
            }
            let after = self.twins[their..]
                .iter()
                .take(MOST_DIFFS_A_BATCH)
                .find_map(|twin| twin.and_then(Twin::sure));
            let Some((before, after)) = before.zip(after) else { continue };
            let around = widen(&(ours[before].time..ours[after].time), NEAR);
            let mut near = (ours.partition_point(|our| our.time < around.start)..ours.len())
                .take_while(|&our| ours[our].time < around.end);
            let is_free =
                |our: usize| !self.they_have[our] || self.twins[their] == Some(Twin::Guessed(our));
            if let Some(our) =
                near.find(|&our| is_free(our) && self.by.value(&ours[our]) == self.by.value(mark))
            {
                (self.twins[their], self.they_have[our]) = (Some(Twin::Same(our)), true);
            }
        }
    }

    /// Of each kind, only the longest run of twins that keeps its order says where the others belong.
    fn demote_out_of_order(&mut self, ours: &[Mark], theirs: &[&Mark]) {
        for kind in [Kind::Snapshot, Kind::Diff, Kind::Ticker] {
            let of_kind = (0..theirs.len()).filter(|&their| theirs[their].kind() == kind);
            let (indexes, twins): (Vec<_>, Vec<_>) =
                of_kind.filter_map(|their| Some((their, self.twins[their]?.sure()?))).unzip();
            let is_kept = longest_ordered(&twins);
            for place in (0..twins.len()).filter(|&place| !is_kept[place]) {
                let (their, our) = (indexes[place], twins[place]);
                let neighbours = [
                    (0..place).rev().find(|&other| is_kept[other]),
                    (place..twins.len()).find(|&other| is_kept[other]),
                ];
                let is_close = |other: usize| {
                    ours[twins[other]].time.distance(ours[our].time) <= INTERCHANGEABLE
                };
                if !neighbours.into_iter().flatten().any(is_close) {
                    self.twins[their] = (self.by.value(&ours[our]) == self.by.value(theirs[their]))
                        .then_some(Twin::Elsewhere(our));
                }
            }
        }
    }

    /// Pairs what is left over on both sides, in whatever order. Only for a recording that is read
    /// far ahead, so that we would have no such messages unless they were these. It `began` on its own clock.
    pub fn add_strays(&mut self, ours: &[Mark], theirs: &[&Mark], prior: &Prior, began: Time) {
        let our_times =
            self.twins.iter().filter_map(|twin| Some(ours[twin.and_then(Twin::sure)?].time));
        let Some(first) = our_times.chain(prior.last_twin).min() else { return };
        let shared =
            first.min(began + prior.offset - NEAR)..theirs[theirs.len() - 1].time + prior.offset;
        let mut left = HashMap::<u64, Vec<usize>>::new();
        for our in (0..ours.len())
            .rev()
            .filter(|&our| !self.they_have[our] && shared.contains(&ours[our].time))
        {
            left.entry(self.by.value(&ours[our])).or_default().push(our);
        }
        for (twin, their) in self.twins.iter_mut().zip(theirs).filter(|(twin, _)| twin.is_none()) {
            let is_in_reach = |our: &mut usize| {
                ours[*our].time.distance(their.time + prior.offset) <= prior.reach
            };
            if let Some(our) =
                left.get_mut(&self.by.value(their)).and_then(|equal| equal.pop_if(is_in_reach))
            {
                (*twin, self.they_have[our]) = (Some(Twin::Elsewhere(our)), true);
            }
        }
        // Links that batch differently leave some levels twice at their seam, and a late link can do
        // so with the identical snapshots of a quiet market. Those show no lapse of theirs.
        if left.values().any(|equal| !equal.is_empty()) {
            let values: HashSet<_> = theirs.iter().map(|their| self.by.value(their)).collect();
            let diffs = theirs.iter().filter(|their| their.kind() == Kind::Diff);
            let levels: HashSet<_> =
                diffs.flat_map(|diff| Vec::from_iter(diff.board().levels())).collect();
            for &our in left.values().flatten() {
                let has_its_levels = || {
                    ours[our].kind() == Kind::Diff
                        && ours[our].board().levels().all(|level| levels.contains(&level))
                };
                self.they_have[our] =
                    values.contains(&self.by.value(&ours[our])) || has_its_levels();
            }
        }
    }

    fn add_rebatched(&mut self, ours: &[Mark], theirs: &[&Mark], prior: &Prior) {
        let is_diff = |(_, mark): &(usize, &Mark)| mark.kind() == Kind::Diff;
        let our_diffs = ours.iter().enumerate().filter(|&(our, _)| !self.they_have[our]);
        let their_diffs =
            theirs.iter().copied().enumerate().filter(|&(their, _)| self.twins[their].is_none());
        let our_diffs: Vec<_> = our_diffs.filter(is_diff).collect();
        let their_diffs: Vec<_> = their_diffs.filter(is_diff).collect();
        if our_diffs.is_empty() || their_diffs.is_empty() {
            return;
        }
        let (mut our_levels, mut their_levels) = (Levels::of(our_diffs), Levels::of(their_diffs));
        let prior = Prior { anchors: &self.anchors, ..*prior };
        let pairing = pair(&our_levels.tokens, &their_levels.tokens, &prior, Grain::Level);
        if pairing.is_guess {
            return;
        }
        for (their, our) in pairing.pairs.into_iter().enumerate() {
            let Some(our) = our else { continue };
            their_levels.partners[their] = Some(our_levels.tokens[our].owner);
            our_levels.partners[our] = Some(their_levels.tokens[their].owner);
        }
        let mut shares_a_diff = false;
        for (our, _) in our_levels.wholly_paired() {
            (self.they_have[our], shares_a_diff) = (true, true);
        }
        for (their, our) in their_levels.wholly_paired() {
            (self.twins[their], shares_a_diff) = (Some(Twin::Rebatched(our)), true);
        }
        // Single levels recur all the time.
        if shares_a_diff {
            self.anchors.extend(pairing.anchors);
            self.anchors.sort_by_key(|anchor| anchor.their_time);
        }
    }
}

/// Which of the numbers make up the longest sequence that never falls.
fn longest_ordered(numbers: &[usize]) -> Vec<bool> {
    // For each length, the index at which the lowest such sequence ends.
    let (mut ends, mut before) = (Vec::<usize>::new(), Vec::new());
    for (index, number) in numbers.iter().enumerate() {
        let length = ends.partition_point(|&end| numbers[end] <= *number);
        before.push(length.checked_sub(1).map(|shorter| ends[shorter]));
        match ends.get_mut(length) {
            Some(end) => *end = index,
            None => ends.push(index),
        }
    }
    let mut is_kept = vec![false; numbers.len()];
    for index in std::iter::successors(ends.last().copied(), |&index| before[index]) {
        is_kept[index] = true;
    }
    is_kept
}

/// The levels of one run's unpaired diffs, in three lists of the same order.
#[derive(Default)]
struct Levels {
    tokens: Vec<Token>,
    /// `None` stands for a diff without levels.
    levels: Vec<Option<(Side, Level)>>,
    /// The other run's message that has the level.
    partners: Vec<Option<usize>>,
}

impl Levels {
    fn of(diffs: Vec<(usize, &Mark)>) -> Self {
        let (mut all, hasher) = (Self::default(), BuildHasherDefault::<DefaultHasher>::default());
        for (owner, mark) in diffs {
            let mut levels: Vec<_> = mark.board().levels().map(Some).collect();
            if levels.is_empty() {
                levels.push(None);
            }
            for level in levels {
                let value = hasher.hash_one(level);
                all.tokens.push(Token {
                    time: mark.time,
                    kind: Kind::Diff,
                    value,
                    is_distinctive: false,
                    owner,
                    rank: all.levels.len(),
                });
                all.levels.push(level);
            }
        }
        all.partners = vec![None; all.tokens.len()];
        all
    }

    /// The diffs of which the other run has every level, each with its last message that has one.
    fn wholly_paired(&self) -> Vec<(usize, usize)> {
        let (mut paired, mut start) = (Vec::new(), 0);
        for diff in self.tokens.chunk_by(|one, next| one.owner == next.owner) {
            let mut partners = (start..start + diff.len()).map(|index| self.partner(index));
            let last = partners.try_fold(0, |last, partner| Some(partner?.max(last)));
            paired.extend(last.map(|last| (diff[0].owner, last)));
            start += diff.len();
        }
        paired
    }

    /// A server that joins diffs may keep only a price's last size. That then stands for the level.
    fn partner(&self, index: usize) -> Option<usize> {
        /// Keeps the search linear in a burst.
        const MOST_LEVELS_A_BATCH: usize = 2048;
        let (time, level) = (self.tokens[index].time, self.levels[index]);
        let in_the_batch = |&other: &usize| self.tokens[other].time.distance(time) <= LONGEST_BATCH;
        let price = |level: Option<(Side, Level)>| level.map(|(side, level)| (side, level.price));
        let later = (index..self.tokens.len()).take(MOST_LEVELS_A_BATCH).take_while(in_the_batch);
        let earlier = (0..index).rev().take(MOST_LEVELS_A_BATCH).take_while(in_the_batch);
        let later =
            later.filter(|&other| level.is_none() || price(self.levels[other]) == price(level));
        let earlier = earlier.filter(|&other| self.levels[other] == level);
        later.chain(earlier).find_map(|other| self.partners[other])
    }
}
