//! What the exchange really sent in one run.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use boardd_sim::oracle::{self, Book, Level};
use boardd_sim::{Frame, Kind, Market, Profile, SECOND};

use crate::scenario::{MS, Outage, Scenario, Trouble};

pub const PRODUCT: &str = "FX_BTC_JPY";
/// Noon of a day that is long past.
pub const START: i64 = 1_772_452_800 * SECOND;
/// The exchange was open this long before the run, and stays so after it.
const MARGIN: i64 = 60 * SECOND;

pub struct Truth {
    pub frames: Vec<Frame>,
    /// Each frame's bids and asks.
    pub sides: Vec<[Vec<Level>; 2]>,
    /// Each frame's value, by which the archive's messages are told.
    pub values: Vec<u64>,
    /// When the exchange had each book, from and until.
    pub books: HashMap<u64, Vec<(i64, i64)>>,
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

pub fn levels_value(is_snapshot: bool, sides: &[Vec<Level>; 2]) -> u64 {
    let bits = sides.each_ref().map(|side| {
        Vec::from_iter(side.iter().map(|(price, size)| (price.to_bits(), size.to_bits())))
    });
    hash((is_snapshot, bits))
}

impl Truth {
    pub fn new(scenario: &Scenario) -> Self {
        let profile = Profile { diffs_a_second: scenario.diffs_a_second, ..Profile::TINY };
        let mut random = fastrand::Rng::with_seed(scenario.seed);
        let mut frames = Vec::new();
        for frame in Market::new(PRODUCT, profile, scenario.seed, START - MARGIN)
            .run((scenario.length + 2 * MARGIN) / SECOND)
        {
            let copies = match frame.kind {
                Kind::Diff if random.u8(..25) == 0 => random.i64(2..5),
                Kind::Ticker | Kind::Executions if !scenario.has_ticker => 0,
                _ => 1,
            };
            frames.extend(
                (0..copies).map(|copy| Frame { time: frame.time + copy * 1000, ..frame.clone() }),
            );
        }
        frames.retain(|frame| frame.time > START - scenario.longest_delay() - 7000 * MS);
        Self::of(frames, scenario)
    }

    fn of(frames: Vec<Frame>, scenario: &Scenario) -> Self {
        let sides =
            Vec::from_iter(frames.iter().map(|frame| {
                if frame.is_board() { oracle::sides(frame) } else { Default::default() }
            }));
        let value = |(frame, sides): (&Frame, _)| match frame.is_board() {
            true => levels_value(frame.kind == Kind::Snapshot, sides),
            false => hash(frame.payload.as_bytes()),
        };
        let values = frames.iter().zip(&sides).map(value).collect();
        let mut books = HashMap::<_, Vec<_>>::new();
        // Some removals are never sent, so a link that misses a snapshot keeps those levels longer.
        let misses_snapshots = |outages: &&[Outage]| {
            outages.iter().any(|outage| outage.trouble == Trouble::DeadSnapshots)
        };
        for outages in scenario
            .routes
            .iter()
            .map(|route| &route.outages[..])
            .filter(misses_snapshots)
            .chain([&[][..]])
        {
            let is_dead = |outage: &Outage, time| {
                outage.trouble == Trouble::DeadSnapshots && outage.during.contains(&(time - START))
            };
            let is_sent = |frame: &Frame| {
                frame.kind == Kind::Diff
                    || (frame.is_board()
                        && !outages.iter().any(|outage| is_dead(outage, frame.time)))
            };
            let (mut book, mut board) = (
                Book::default(),
                frames.iter().zip(&sides).filter(|(frame, _)| is_sent(frame)).peekable(),
            );
            while let Some((frame, sides)) = board.next() {
                book.take(frame.kind, sides);
                let until = board.peek().map_or(i64::MAX, |(next, _)| next.time);
                books
                    .entry(levels_value(true, &book.levels()))
                    .or_default()
                    .push((frame.time, until));
            }
        }
        Self { frames, sides, values, books }
    }

    /// A capture of the frames in a span, by a clock that is `skew` off.
    pub fn capture(&self, span: &std::ops::Range<i64>, skew: i64) -> String {
        let frames = self.frames.iter().filter(|frame| span.contains(&frame.time));
        frames.map(|frame| Frame { time: frame.time + skew, ..frame.clone() }.line()).collect()
    }
}
