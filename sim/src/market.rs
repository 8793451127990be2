//! A seeded market with the statistics and oddities that bitFlyer's has shown.

use std::collections::{BTreeMap, VecDeque};

use crate::frame::spell;
use crate::{Execution, Frame, Kind, SECOND};

const CUT_LEVELS: usize = 300;
const BIDS: usize = 0;
const ASKS: usize = 1;

#[derive(Clone, Copy, Debug)]
pub struct Profile {
    pub price: f64,
    /// How many ticks make one unit of price.
    pub ticks_a_unit: f64,
    /// Levels a side. Above 300 snapshots are cut, and below it they come with bids worst first.
    pub depth: usize,
    pub diffs_a_second: f64,
}

impl Profile {
    /// Like FX_BTC_JPY.
    pub const DEEP: Self =
        Self { price: 6_870_000.0, ticks_a_unit: 1.0, depth: 700, diffs_a_second: 7.0 };
    pub const THIN: Self =
        Self { price: 0.03552, ticks_a_unit: 1e5, depth: 40, diffs_a_second: 1.0 };
    pub const TINY: Self =
        Self { price: 4321.5, ticks_a_unit: 100.0, depth: 6, diffs_a_second: 4.0 };
    pub const CRASH: Self = Self { diffs_a_second: 350.0, ..Self::DEEP };
}

/// The thirteen products of 2026.
pub fn products() -> [(&'static str, Profile); 13] {
    let deep =
        |price, ticks_a_unit| Profile { price, ticks_a_unit, diffs_a_second: 4.0, ..Profile::DEEP };
    let thin = |price, ticks_a_unit| Profile { price, ticks_a_unit, depth: 150, ..Profile::THIN };
    [
        ("FX_BTC_JPY", Profile::DEEP),
        ("BTC_JPY", deep(6_500_000.0, 1.0)),
        ("ETH_JPY", deep(230_000.0, 1.0)),
        ("XRP_JPY", deep(88.12, 100.0)),
        ("XLM_JPY", thin(41.3, 1000.0)),
        ("MONA_JPY", thin(52.7, 1000.0)),
        ("ELF_JPY", thin(61.2, 100.0)),
        ("ETH_BTC", Profile::THIN),
        ("BCH_BTC", thin(0.0107, 1e5)),
        ("BTC_USD", deep(58_900.0, 100.0)),
        ("ETH_USD", thin(2100.0, 100.0)),
        ("BTC_EUR", thin(49_800.0, 100.0)),
        ("ETH_EUR", thin(1780.0, 100.0)),
    ]
}

/// Several markets' frames in order of time.
pub fn interleave(markets: impl IntoIterator<Item = Market>) -> impl Iterator<Item = Frame> {
    let mut markets: Vec<_> = markets.into_iter().map(Iterator::peekable).collect();
    std::iter::from_fn(move || {
        let (_, first) = markets
            .iter_mut()
            .filter_map(|market| Some((market.peek()?.time, market)))
            .min_by_key(|(time, _)| *time)?;
        first.next()
    })
}

/// An endless run of frames. It begins with a few diffs, as a subscription does.
pub struct Market {
    product: String,
    profile: Profile,
    random: fastrand::Rng,
    time: i64,
    /// In ticks.
    fair: f64,
    /// Each level's size and JSON, by its price in ticks.
    sides: [BTreeMap<i64, (f64, String)>; 2],
    fleeting: Vec<(usize, i64)>,
    next_snapshot: i64,
    last_ticker: i64,
    last_price: f64,
    last_id: i64,
    ready: VecDeque<Frame>,
}

impl Market {
    pub fn new(product: &str, profile: Profile, seed: u64, start: i64) -> Self {
        let mut market = Self {
            product: product.into(),
            profile,
            random: fastrand::Rng::with_seed(seed),
            time: start,
            fair: profile.price * profile.ticks_a_unit,
            sides: Default::default(),
            fleeting: Vec::new(),
            next_snapshot: start + SECOND,
            last_ticker: start,
            last_price: profile.price,
            last_id: start / 700_000_000,
            ready: VecDeque::new(),
        };
        for index in 0..2 * profile.depth {
            let distance = market.log_normal(0.045, 1.0);
            market.place(index % 2, distance);
        }
        market
    }

    /// The frames of the next `secs` seconds.
    pub fn run(&mut self, secs: i64) -> Vec<Frame> {
        let end = self.time + secs * SECOND;
        let mut frames = Vec::new();
        while self.time < end || !self.ready.is_empty() {
            frames.extend(self.next());
        }
        frames
    }

    fn normal(&mut self) -> f64 {
        (0..3).map(|_| self.random.f64() * 2.0 - 1.0).sum()
    }

    fn log_normal(&mut self, median: f64, sigma: f64) -> f64 {
        median * (sigma * self.normal()).exp()
    }

    fn level(&self, ticks: i64, size: f64) -> String {
        format!(
            r#"{{"price":{},"size":{}}}"#,
            spell(ticks as f64 / self.profile.ticks_a_unit),
            spell(size)
        )
    }

    fn place(&mut self, side: usize, distance: f64) -> (i64, String) {
        let ticks = match side {
            BIDS => (self.fair / (1.0 + distance)).floor().max(1.0),
            _ => (self.fair * (1.0 + distance)).ceil(),
        } as i64;
        let scale = [100.0, 100.0, 1000.0, 1e8][self.random.usize(..4)];
        let size = (self.log_normal(0.05, 1.6) * scale).ceil() / scale;
        let size = if self.random.u32(..500) == 0 { 0.00000001 } else { size };
        let json = self.level(ticks, size);
        self.sides[side].insert(ticks, (size, json.clone()));
        (ticks, json)
    }

    fn remove(&mut self, side: usize, ticks: i64) -> String {
        self.sides[side].remove(&ticks);
        self.level(ticks, 0.0)
    }

    fn best(&self, side: usize) -> Option<(i64, f64)> {
        let best = if side == BIDS {
            self.sides[side].last_key_value()
        } else {
            self.sides[side].first_key_value()
        };
        best.map(|(&ticks, &(size, _))| (ticks, size))
    }

    fn push(&mut self, kind: Kind, payload: String) {
        self.time += 100 * self.random.i64(500..9000);
        self.ready.push_back(Frame {
            time: self.time,
            kind,
            product: self.product.clone(),
            payload,
        });
    }

    fn push_board(&mut self, kind: Kind, [bids, asks]: [String; 2]) {
        let mid = spell(self.fair.round() / self.profile.ticks_a_unit);
        self.push(kind, format!(r#"{{"mid_price":{mid},"bids":[{bids}],"asks":[{asks}]}}"#));
    }

    fn snapshot(&mut self) {
        let json = |(_, (_, json)): (&i64, &'_ (f64, String))| json.clone();
        let mut bids: Vec<_> = self.sides[BIDS].iter().rev().take(CUT_LEVELS).map(json).collect();
        let mut asks: Vec<_> = self.sides[ASKS].iter().take(CUT_LEVELS).map(json).collect();
        if self.profile.depth < CUT_LEVELS {
            bids.reverse();
            asks.extend(
                (self.random.u8(..20) == 0).then(|| self.level(self.fair as i64 * 50, 0.0)),
            );
        }
        self.push_board(Kind::Snapshot, [bids.join(","), asks.join(",")]);
        self.next_snapshot = self.time + self.random.i64(4 * SECOND..6 * SECOND) / 100 * 100;
    }

    /// Moves the price, and takes out the levels that it crosses.
    fn trade(&mut self, secs: f64, changes: &mut [Vec<String>; 2]) -> Vec<String> {
        let home = self.profile.price * self.profile.ticks_a_unit;
        self.fair *=
            1.0 + self.normal() * 9e-5 * secs.sqrt() - (self.fair / home - 1.0) * secs / 50_000.0;
        let mut executions = Vec::new();
        for side in [BIDS, ASKS] {
            while let Some((ticks, size)) = self.best(side)
                && (ticks as f64 > self.fair) == (side == BIDS)
            {
                changes[side].push(self.remove(side, ticks));
                if self.random.u8(..4) == 0 {
                    self.last_price = ticks as f64 / self.profile.ticks_a_unit;
                    self.last_id += self.random.i64(1..4);
                    let side = if side == BIDS { "SELL" } else { "BUY" };
                    let (id, price, time) =
                        (self.last_id, self.last_price, self.time - SECOND / 20);
                    executions.push(Execution { id, side, price, size, time }.on_stream());
                }
            }
        }
        executions
    }

    fn quote(&mut self, changes: &mut [Vec<String>; 2]) {
        for _ in 0..self.log_normal(5.0, 0.86).ceil() as usize {
            let side = self.random.usize(..2);
            let crowding = self.fleeting.len() as f64 / (self.profile.depth as f64 / 3.0);
            if self.random.f64() < 0.45 * crowding {
                let (side, ticks) =
                    self.fleeting.swap_remove(self.random.usize(..self.fleeting.len()));
                let removal = self.remove(side, ticks);
                // Some removals are never sent.
                changes[side].extend((self.random.u32(..300) != 0).then_some(removal));
                continue;
            }
            let is_lasting =
                self.sides[side].len() < self.profile.depth || self.random.u8(..100) == 0;
            let distance = if is_lasting {
                self.log_normal(0.035, 1.1)
            } else {
                self.log_normal(0.00065, 1.6)
            };
            let (ticks, json) = self.place(side, distance);
            changes[side].push(json);
            self.fleeting.extend((!is_lasting).then_some((side, ticks)));
            if self.sides[side].len() > self.profile.depth * 3 / 2 {
                let ticks = *self.sides[side]
                    .keys()
                    .nth(self.random.usize(..self.profile.depth * 3 / 2))
                    .unwrap();
                changes[side].push(self.remove(side, ticks));
            }
        }
    }

    fn ticker(&mut self) {
        let [(bid, bid_size), (ask, ask_size)] = [BIDS, ASKS].map(|side| {
            let (ticks, size) = self.best(side).unwrap_or_default();
            (spell(ticks as f64 / self.profile.ticks_a_unit), spell(size))
        });
        let (product, time, price) =
            (&self.product, crate::timestamp(self.time - SECOND / 25), spell(self.last_price));
        let id = self.time / 1_000_000 % 1_000_000_000;
        let payload = format!(
            r#"{{"product_code":"{product}","state":"RUNNING","timestamp":"{time:.7}","tick_id":{id},"best_bid":{bid},"best_ask":{ask},"best_bid_size":{bid_size},"best_ask_size":{ask_size},"preopen_end":null,"ltp":{price},"volume":330.785805020000}}"#
        );
        self.last_ticker = self.time;
        self.push(Kind::Ticker, payload);
    }

    fn step(&mut self) {
        let secs = (0.4 + 1.2 * self.random.f64()) / self.profile.diffs_a_second;
        let next = self.time + (secs * 1e7) as i64 * 100;
        while self.next_snapshot < next - SECOND / 2 {
            self.time = self.time.max(self.next_snapshot);
            self.snapshot();
        }
        self.time = self.time.max(next);
        let mut changes = [Vec::new(), Vec::new()];
        let executions = self.trade(secs, &mut changes);
        self.quote(&mut changes);
        // A snapshot often holds the diff that follows it.
        if self.next_snapshot <= self.time && self.random.bool() {
            self.snapshot();
        }
        let changes = changes.map(|side| side.join(","));
        self.push_board(Kind::Diff, changes.clone());
        if self.random.u8(..50) == 0 {
            self.push_board(Kind::Diff, changes);
        }
        if self.next_snapshot <= self.time {
            self.snapshot();
        }
        if !executions.is_empty() {
            self.push(Kind::Executions, format!("[{}]", executions.join(",")));
        }
        if self.time > self.last_ticker + SECOND / 2 {
            self.ticker();
        }
    }
}

impl Iterator for Market {
    type Item = Frame;

    fn next(&mut self) -> Option<Frame> {
        if self.ready.is_empty() {
            self.step();
        }
        self.ready.pop_front()
    }
}
