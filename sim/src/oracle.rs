//! What a recorder should end up with, worked out in the plainest way.

use std::collections::{BTreeMap, HashMap};

use serde_json::value::RawValue;

use crate::{Frame, Kind};

/// A price and a size.
pub type Level = (f64, f64);

/// A board point without its time.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    pub kind: Kind,
    pub is_bid: bool,
    /// Its place in its side of the message.
    pub index: usize,
    pub price: f64,
    pub size: f64,
}

fn number(json: &RawValue) -> f64 {
    json.get().parse().unwrap()
}

/// A board message's bids and asks, as sent.
pub fn sides(frame: &Frame) -> [Vec<Level>; 2] {
    let message: HashMap<&str, &RawValue> = serde_json::from_str(&frame.payload).unwrap();
    ["bids", "asks"].map(|side| {
        let levels: Vec<HashMap<&str, &RawValue>> =
            serde_json::from_str(message[side].get()).unwrap();
        levels.iter().map(|level| (number(level["price"]), number(level["size"]))).collect()
    })
}

pub fn points(frame: &Frame) -> Vec<Point> {
    let mut points = Vec::new();
    for (mut levels, is_bid) in sides(frame).into_iter().zip([true, false]) {
        if frame.kind == Kind::Snapshot {
            levels.retain(|&(_, size)| size != 0.0);
            let rank = |&(price, _): &Level| match (price == 0.0, is_bid) {
                (true, _) => f64::INFINITY,
                (_, true) => -price,
                (_, false) => price,
            };
            levels.sort_by(|one, other| rank(one).total_cmp(&rank(other)));
        }
        let point = |(index, (price, size))| Point { kind: frame.kind, is_bid, index, price, size };
        points.extend(levels.into_iter().enumerate().map(point));
    }
    points
}

/// A product's board messages.
pub fn board<'a>(frames: &'a [Frame], product: &'a str) -> impl Iterator<Item = &'a Frame> {
    frames.iter().filter(move |frame| frame.is_board() && frame.product == product)
}

pub fn board_points(frames: &[Frame], product: &str) -> Vec<Point> {
    board(frames, product).flat_map(points).collect()
}

/// A product's executions by id: side, price and size.
pub fn executions(frames: &[Frame], product: &str) -> BTreeMap<i64, (String, f64, f64)> {
    let mut executions = BTreeMap::new();
    for frame in
        frames.iter().filter(|frame| frame.kind == Kind::Executions && frame.product == product)
    {
        for row in serde_json::from_str::<Vec<HashMap<&str, &RawValue>>>(&frame.payload).unwrap() {
            let side = match row["side"].get().trim_matches('"') {
                "" => "none".into(),
                side => side.to_lowercase(),
            };
            executions.insert(
                row["id"].get().parse().unwrap(),
                (side, number(row["price"]), number(row["size"])),
            );
        }
    }
    executions
}

pub fn products(frames: &[Frame]) -> Vec<&str> {
    let products: std::collections::BTreeSet<_> =
        frames.iter().map(|frame| &*frame.product).collect();
    products.into_iter().collect()
}

/// Sizes by the bits of their price, which sort as positive floats do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Book {
    sides: [BTreeMap<u64, f64>; 2],
    pub has_snapshot: bool,
}

impl Book {
    pub fn apply(&mut self, frame: &Frame) {
        self.take(frame.kind, &sides(frame));
    }

    pub fn take(&mut self, kind: Kind, sides: &[Vec<Level>; 2]) {
        if kind == Kind::Snapshot {
            *self = Self { has_snapshot: true, ..Self::default() };
        }
        for (side, levels) in sides.iter().enumerate() {
            levels.iter().for_each(|&level| self.set(side == 0, level));
        }
    }

    pub fn set(&mut self, is_bid: bool, (price, size): Level) {
        let side = &mut self.sides[usize::from(!is_bid)];
        match price == 0.0 || size == 0.0 {
            true => side.remove(&price.to_bits()),
            false => side.insert(price.to_bits(), size),
        };
    }

    /// Bids and asks, best first.
    pub fn levels(&self) -> [Vec<Level>; 2] {
        let level = |(&price, &size): (&u64, &f64)| (f64::from_bits(price), size);
        [self.sides[0].iter().rev().map(level).collect(), self.sides[1].iter().map(level).collect()]
    }
}

/// Like `assert_eq`, but shows only where two long lists part.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::Debug>(what: &str, found: &[T], expected: &[T]) {
    let same = found.iter().zip(expected).take_while(|(found, expected)| found == expected).count();
    assert!(
        same == found.len() && same == expected.len(),
        "{what}: found {}, expected {}; they part at {same}: found {:?}, expected {:?}",
        found.len(),
        expected.len(),
        found.get(same),
        expected.get(same)
    );
}
