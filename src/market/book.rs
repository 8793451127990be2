//! Board messages, and the book that they build.

use super::decimal::Decimal;

/// The exchange cuts a deep side of a snapshot to exactly this many levels.
const CUT_LEVELS: usize = 300;
/// Above this many levels, one sort beats shifting the side for each level.
const SHIFT_UP_TO_LEVELS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub struct Level {
    pub price: Decimal,
    pub size: Decimal,
}

impl Level {
    /// Price 0 stands for an auction's market orders, and size 0 for a removal.
    pub fn rests(&self) -> bool {
        !self.price.is_zero() && !self.size.is_zero()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Bid,
    Ask,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Bid, Self::Ask];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bid => "bid",
            Self::Ask => "ask",
        }
    }

    /// Sorts best first, and price 0 last on either side.
    pub fn rank(self, price: Decimal) -> u64 {
        match self {
            Self::Bid => !price.units(),
            Self::Ask => price.units().wrapping_sub(1),
        }
    }
}

/// A snapshot or a diff, with its levels in the order sent.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub struct Board {
    #[serde(default)]
    pub mid_price: Option<Decimal>,
    pub bids: Vec<Level>,
    pub asks: Vec<Level>,
}

impl Board {
    pub fn side(&self, side: Side) -> &[Level] {
        match side {
            Side::Bid => &self.bids,
            Side::Ask => &self.asks,
        }
    }

    pub fn push(&mut self, side: Side, level: Level) {
        match side {
            Side::Bid => self.bids.push(level),
            Side::Ask => self.asks.push(level),
        }
    }

    pub fn levels(&self) -> impl Iterator<Item = (Side, Level)> {
        let side = |side| self.side(side).iter().map(move |&level| (side, level));
        side(Side::Bid).chain(side(Side::Ask))
    }
}

/// The resting orders: each side best first, each price once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Book {
    sides: [Vec<Level>; 2],
    cuts: [Option<Decimal>; 2],
}

impl Book {
    pub fn side(&self, side: Side) -> &[Level] {
        &self.sides[side as usize]
    }

    /// A side's best levels, `depth` at most.
    pub fn top(&self, side: Side, depth: usize) -> &[Level] {
        &self.side(side)[..depth.min(self.side(side).len())]
    }

    pub fn best(&self, side: Side) -> Option<Level> {
        self.side(side).first().copied()
    }

    /// Halfway between the best prices.
    pub fn mid(&self) -> Option<f64> {
        let sum = self.best(Side::Bid)?.price.units() + self.best(Side::Ask)?.price.units();
        Some(sum as f64 / (2 * Decimal::UNITS_IN_ONE) as f64)
    }

    /// The farthest price of the last snapshot, if that was cut. Beyond it levels are incomplete.
    pub fn cut(&self, side: Side) -> Option<Decimal> {
        self.cuts[side as usize]
    }

    /// Bids and then asks, each best first.
    pub fn levels(&self) -> impl Iterator<Item = (Side, Level)> {
        Side::BOTH
            .into_iter()
            .flat_map(|side| self.side(side).iter().map(move |&level| (side, level)))
    }

    /// The diff that turns `before` into this book.
    pub fn changes_since(&self, before: &Self) -> impl Iterator<Item = (Side, Level)> {
        Side::BOTH.into_iter().flat_map(move |side| {
            let (mut old, mut new) = (before.side(side), self.side(side));
            std::iter::from_fn(move || {
                let same = old.iter().zip(new).take_while(|(old, new)| old == new).count();
                (old, new) = (&old[same..], &new[same..]);
                let rank = |levels: &[Level]| {
                    levels.first().map_or(u64::MAX, |level| side.rank(level.price))
                };
                let (old_rank, new_rank) = (rank(old), rank(new));
                let gone = if old_rank <= new_rank { old.split_off_first() } else { None };
                let come = if new_rank <= old_rank { new.split_off_first() } else { None };
                let removal = gone.map(|gone| Level { price: gone.price, size: Decimal::ZERO });
                Some((side, come.copied().or(removal)?))
            })
        })
    }

    /// A snapshot that gives this book.
    pub fn to_snapshot(&self) -> Board {
        let [bids, asks] = self.sides.clone();
        Board { mid_price: None, bids, asks }
    }

    /// Becomes `other`, reusing its own memory.
    pub fn copy(&mut self, other: &Self) {
        self.sides.clone_from(&other.sides);
        self.cuts = other.cuts;
    }

    pub fn replace(&mut self, snapshot: &Board) {
        for side in Side::BOTH {
            let (levels, sent) = (&mut self.sides[side as usize], snapshot.side(side));
            levels.clear();
            merge(side, levels, sent);
            let farthest = levels.last().map(|level| level.price);
            self.cuts[side as usize] = farthest.filter(|_| sent.len() == CUT_LEVELS);
        }
    }

    pub fn update(&mut self, diff: &Board) {
        for side in Side::BOTH {
            let (levels, changes) = (&mut self.sides[side as usize], diff.side(side));
            if changes.len() > SHIFT_UP_TO_LEVELS {
                merge(side, levels, changes);
                continue;
            }
            for &change in changes {
                let rank = side.rank(change.price);
                match levels.binary_search_by_key(&rank, |level| side.rank(level.price)) {
                    Ok(at) if change.rests() => levels[at] = change,
                    Ok(at) => drop(levels.remove(at)),
                    Err(at) if change.rests() => levels.insert(at, change),
                    Err(_) => {}
                }
            }
        }
    }
}

/// Where a price comes twice, the later level wins.
fn merge(side: Side, levels: &mut Vec<Level>, changes: &[Level]) {
    levels.extend_from_slice(changes);
    levels.sort_by_key(|level| side.rank(level.price));
    levels.dedup_by(|later, kept| {
        let same_price = later.price == kept.price;
        if same_price {
            *kept = *later;
        }
        same_price
    });
    levels.retain(Level::rests);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_book_follows_a_plain_map() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut book = Book::default();
        let mut plain = [BTreeMap::new(), BTreeMap::new()];
        for _ in 0..2_000 {
            let mut levels = || -> Vec<Level> {
                let count = if random.u8(..10) == 0 { 200 } else { random.usize(..6) };
                let mut number = |below| Decimal::from_units(random.u64(..below)).unwrap();
                (0..count).map(|_| Level { price: number(60), size: number(3) }).collect()
            };
            let board = Board { mid_price: None, bids: levels(), asks: levels() };
            if random.u8(..8) == 0 {
                book.replace(&board);
                plain.iter_mut().for_each(BTreeMap::clear);
            } else {
                book.update(&board);
            }
            for (side, level) in board.levels() {
                plain[side as usize].insert(level.price, level);
            }
            assert!(plain[0].values().rev().filter(|l| l.rests()).eq(book.side(Side::Bid)));
            assert!(plain[1].values().filter(|l| l.rests()).eq(book.side(Side::Ask)));
        }
    }
}
