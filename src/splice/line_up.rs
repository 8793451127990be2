//! Finds the twins of one run of messages in another: whole, and then level by level, because two
//! servers may batch their diffs differently.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use super::mark::Mark;
use super::pairing::{Anchor, Prior, Token, pair};
use crate::market::{Kind, Level, Side};

/// A server joins no diffs that lie further apart.
pub const LONGEST_BATCH: Duration = Duration::from_secs(1);

/// Our message that holds what one of theirs says, by its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Twin {
    Same(usize),
    /// We have each of its levels, the last of them in this message.
    Rebatched(usize),
    /// The same value, with too little around it to be sure.
    Guessed(usize),
}

#[derive(Debug, Default)]
pub struct Alignment {
    /// For each of theirs.
    pub twins: Vec<Option<Twin>>,
    /// For each of ours, whether they have what it says.
    pub they_have: Vec<bool>,
    /// In order of time. Empty if the twins are guesses, or could be a quiet market's.
    pub anchors: Vec<Anchor>,
}

pub fn line_up(ours: &[Mark], theirs: &[&Mark], prior: &Prior) -> Alignment {
    let mut alignment = Alignment {
        twins: vec![None; theirs.len()],
        they_have: vec![false; ours.len()],
        anchors: Vec::new(),
    };
    if ours.is_empty() || theirs.is_empty() {
        return alignment;
    }
    let whole = pair(&whole_tokens(ours.iter()), &whole_tokens(theirs.iter().copied()), prior);
    for (twin, our) in alignment.twins.iter_mut().zip(whole.pairs) {
        let Some(our) = our else { continue };
        *twin = Some(if whole.is_guess { Twin::Guessed(our) } else { Twin::Same(our) });
        alignment.they_have[our] = true;
    }
    if !whole.is_guess {
        alignment.anchors = whole.anchors;
    }
    alignment.add_rebatched(ours, theirs, prior);
    alignment
}

fn whole_tokens<'a>(marks: impl Iterator<Item = &'a Mark>) -> Vec<Token> {
    let token = |(owner, mark): (usize, &Mark)| Token {
        time: mark.time,
        kind: mark.kind(),
        value: mark.value(),
        owner,
    };
    marks.enumerate().map(token).collect()
}

impl Alignment {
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
        let pairing = pair(&our_levels.tokens, &their_levels.tokens, &prior);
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
                all.tokens.push(Token { time: mark.time, kind: Kind::Diff, value, owner });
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
