//! A seeded simulation of two links that fail, through the real desk, scribe and archive.
//! `SPLICING_SEED` repeats one run.

use boardd::archive::{Archive, Directory, Reason, Stream};
use boardd::bitflyer::wire::{self, Transport};
use boardd::config::Config;
use boardd::feed::{Desk, Scribe};
use boardd::market::{Board, Time};
use boardd::replay::{Event, Merge, play};

use crate::support::{Frame, Kind, Market, Profile, SECOND, oracle, past, plain_levels};

const RUNS: u64 = 1000;
const SECS: i64 = 70;
const MS: i64 = SECOND / 1000;
/// The monotonic clock at the start.
const ZERO: i64 = 1000 * SECOND;
/// After this long on a fresh connection a link has had a snapshot, and is healthy.
const WARM_UP: i64 = 10 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    Cut,
    /// Silent with its socket open, until it is found out and reconnected.
    Mute,
    /// Held up, and then delivered in a burst.
    Stall,
    DeadDiffs,
    DeadSnapshots,
}

#[derive(Clone, Debug)]
struct Outage {
    link: usize,
    trouble: Trouble,
    during: std::ops::Range<i64>,
}

struct Scenario {
    seed: u64,
    profile: Profile,
    delays: [i64; 2],
    outages: Vec<Outage>,
    /// The standby joins diffs in pairs.
    rebatches: bool,
}

enum Happening {
    Connected(usize),
    Disconnected(usize),
    Frame(usize, Frame),
    Tick,
}

impl Scenario {
    /// With `keeps_one_healthy`, troubles take turns. Otherwise they are cuts that may coincide.
    fn new(seed: u64, keeps_one_healthy: bool, rebatches: bool) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let most_skew = [5, 200, 900][random.usize(..3)];
        let delays = [(); 2].map(|()| random.i64(1..most_skew) * MS);
        let diffs_a_second = [0.3, 2.0, 6.0][random.usize(..3)];
        let (mut outages, mut time) = (Vec::new(), random.i64(8000..14_000) * MS);
        while time < (SECS - 25) * SECOND {
            use Trouble::*;
            let trouble = if keeps_one_healthy {
                random.choice([Cut, Cut, Mute, Stall, DeadDiffs, DeadSnapshots]).unwrap()
            } else {
                Cut
            };
            // Between links that batch differently, a brief lapse cannot be told from batching.
            let lasts = rebatches && trouble == DeadDiffs;
            let during =
                time..time + if lasts { SECS * SECOND } else { random.i64(300..14_000) * MS };
            let link = random.usize(..2);
            time = if keeps_one_healthy { during.end + WARM_UP } else { time }
                + random.i64(0..6000) * MS;
            if outages
                .iter()
                .all(|other: &Outage| other.link != link || other.during.end < during.start)
            {
                outages.push(Outage { link, trouble, during });
            }
        }
        Self {
            seed,
            profile: Profile { diffs_a_second, ..Profile::TINY },
            delays,
            outages,
            rebatches,
        }
    }

    fn frames(&self, product: &str) -> Vec<Frame> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let board = Market::new(product, self.profile, self.seed, 0)
            .run(SECS)
            .into_iter()
            .filter(Frame::is_board);
        let repeated = |frame: Frame| {
            let copies =
                if frame.kind == Kind::Diff && random.u8(..15) == 0 { random.i64(2..5) } else { 1 };
            (0..copies).map(move |copy| Frame { time: frame.time + copy * 1000, ..frame.clone() })
        };
        board.flat_map(repeated).collect()
    }

    fn happenings(&self, frames: &[Frame]) -> Vec<(i64, Happening)> {
        let mut happenings =
            Vec::from_iter((0..SECS + 8).map(|secs| (secs * SECOND + 1, Happening::Tick)));
        for link in 0..2 {
            happenings.push((0, Happening::Connected(link)));
            let outages = || self.outages.iter().filter(|outage| outage.link == link);
            for Outage { trouble, during, .. } in outages() {
                let [start, end] = [during.start, during.end].map(|time| time + self.delays[link]);
                match trouble {
                    Trouble::Cut => happenings.push((start, Happening::Disconnected(link))),
                    Trouble::Mute => happenings.push((end - 1, Happening::Disconnected(link))),
                    _ => continue,
                }
                happenings.push((end - 1, Happening::Connected(link)));
            }
            for frame in if link == 1 && self.rebatches { rebatch(frames) } else { frames.to_vec() }
            {
                let outage = outages().find(|outage| outage.during.contains(&frame.time));
                let sent =
                    match outage.map(|outage| (outage.trouble, frame.kind, outage.during.end)) {
                        None
                        | Some(
                            (Trouble::DeadDiffs, Kind::Snapshot, _)
                            | (Trouble::DeadSnapshots, Kind::Diff, _),
                        ) => frame.time,
                        Some((Trouble::Stall, _, end)) => end - 1,
                        Some(_) => continue,
                    };
                happenings.push((sent + self.delays[link], Happening::Frame(link, frame)));
            }
        }
        happenings.sort_by_key(|(time, _)| *time);
        happenings
    }

    fn record(&self, archive: &Archive, product: &str, frames: &[Frame]) {
        let config =
            Config::parse(&format!("products = ['{product}']\nchannels = ['board']")).unwrap();
        let mut desk = Desk::new(&config, Time(past()), Time(ZERO));
        let mut board = Board::default();
        for (time, happening) in self.happenings(frames) {
            let now = Time(ZERO + time);
            match happening {
                Happening::Connected(link) => desk.connected(link, now),
                Happening::Disconnected(link) => desk.disconnected(link, "cut", false, now),
                Happening::Tick => drop(desk.tick(Time(past() + time), now)),
                Happening::Frame(link, frame) => {
                    let (transport, text) = match link {
                        0 => (Transport::JsonRpc, frame.json_rpc()),
                        _ => (Transport::SocketIo, frame.socket_io()),
                    };
                    let mut take = |frame: wire::Frame| {
                        let wire::Frame::Message { channel, product, message } = frame else {
                            panic!()
                        };
                        desk.message(link, channel, &product, message, now);
                    };
                    transport.decode(&text, &mut board, &mut take).unwrap();
                }
            }
        }
        let end = Time(ZERO + (SECS + 8) * SECOND);
        desk.stop(Reason::Stopped, end);
        Scribe::new(config.bitflyer.link_names())
            .commit(archive, &desk.take_batches(end), || Ok(()))
            .unwrap();
    }
}

impl std::fmt::Display for Scenario {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (rate, delays) = (self.profile.diffs_a_second, self.delays.map(|delay| delay / MS));
        write!(out, "seed {}, {rate} diffs a second, delays {delays:?}", self.seed)?;
        self.outages.iter().try_for_each(|Outage { link, trouble, during }| {
            write!(out, ", {trouble:?} on {link} {}..{}", during.start / MS, during.end / MS)
        })
    }
}

fn rebatch(frames: &[Frame]) -> Vec<Frame> {
    let close_diffs = |one: &Frame, next: &Frame| {
        one.kind == Kind::Diff && next.kind == Kind::Diff && next.time - one.time < 250 * MS
    };
    let join = |pair: &[Frame]| {
        let (first, last) = (&pair[0], &pair[pair.len() - 1]);
        let side = |side: usize| {
            Vec::from_iter(pair.iter().flat_map(|frame| oracle::sides(frame)[side].clone()))
        };
        if pair.len() == 1 {
            first.clone()
        } else {
            Frame::board(last.time, Kind::Diff, &first.product, &side(0), &side(1))
        }
    };
    frames.chunk_by(close_diffs).flat_map(|run| run.chunks(2)).map(join).collect()
}

/// Each covered book must be one that the exchange really had, at about that time.
fn wrong_book(
    archive: &Archive,
    product: &str,
    frames: &[Frame],
    scenario: &Scenario,
) -> Option<String> {
    let mut book = oracle::Book::default();
    let mut truths = Vec::new();
    for (index, frame) in frames.iter().enumerate() {
        book.apply(frame);
        truths.push((
            frame.time..frames.get(index + 1).map_or(i64::MAX, |next| next.time),
            book.levels(),
        ));
    }
    let is_held_up = |outage: &Outage| outage.trouble == Trouble::Stall;
    let lateness = if scenario.outages.iter().any(is_held_up) { 4 * SECOND } else { 1300 * MS };
    let (mut wrong, mut last) = (None, None);
    play(archive, product, &(Time(past())..Time(past() + SECS * SECOND)), &mut |event| {
        let (time, levels) = match event {
            Event::Book { time, book, .. } => (time.0 - past(), Some(plain_levels(book))),
            Event::Gap((gap, _)) => (gap.start.0 - past() - 1, None),
        };
        // A book stands until the next event, and must be right at both ends of that time.
        if let Some((since, levels)) =
            std::mem::replace(&mut last, levels.map(|levels| (time, levels)))
            && since < time
        {
            let is_right = |time: i64| {
                truths.iter().any(|(during, truth)| {
                    during.start <= time + SECOND
                        && during.end >= time - lateness
                        && *truth == levels
                })
            };
            wrong = wrong.take().or([since, time].into_iter().find(|&time| !is_right(time)));
        }
        Ok(())
    })
    .unwrap();
    wrong.map(|time| format!("the book is wrong at {} ms", time / MS))
}

/// The board messages that are shipped, kind by kind.
fn shipped(archive: &Archive, product: &str) -> [Vec<[Vec<oracle::Level>; 2]>; 2] {
    let segments = archive.segments(&Stream::new("board", product), &Time::ALWAYS).unwrap();
    let (mut merge, mut board) = (Merge::new(archive, segments, Time::ALWAYS), Board::default());
    let (mut shipped, mut last_stamp) = ([Vec::new(), Vec::new()], None);
    while let Some(walk) = merge.next().unwrap() {
        let entry = walk.entry();
        assert!(
            std::mem::replace(&mut last_stamp, entry.stamp) < entry.stamp,
            "two messages share a stamp"
        );
        entry.message.unpack(&mut board).unwrap();
        let sides = [&board.bids, &board.asks].map(|side| {
            side.iter().map(|level| (level.price.to_f64(), level.size.to_f64())).collect()
        });
        shipped[entry.message.kind as usize].push(sides);
    }
    shipped
}

fn fault(archive: &Archive, scenario: &Scenario, keeps_one_healthy: bool) -> Option<String> {
    let product = &format!("P{}", scenario.seed);
    let frames = scenario.frames(product);
    scenario.record(archive, product, &frames);
    let span = Time(past() + 7 * SECOND)..Time(past() + (SECS - 7) * SECOND);
    let timeline = archive.timeline(&Stream::new("board", product), &span, Time::now()).unwrap();
    if let Some(gap) = timeline.gaps().next().filter(|_| keeps_one_healthy) {
        return Some(format!("a gap: {gap:?}"));
    }
    for (kind, shipped) in [Kind::Snapshot, Kind::Diff].into_iter().zip(shipped(archive, product)) {
        if scenario.rebatches && kind == Kind::Diff {
            continue;
        }
        // A message may be missing only in a gap, give or take the links' delays.
        let is_in_a_gap = |frame: &Frame| {
            let around = Time(past() + frame.time - SECOND)..Time(past() + frame.time + SECOND);
            !keeps_one_healthy && timeline.summary(&around).1.is_some()
        };
        // The counts of shipped messages that the frames so far can explain.
        let mut explained = std::collections::BTreeSet::from([0]);
        for frame in frames.iter().filter(|frame| frame.kind == kind) {
            let (sides, may_be_lost) = (oracle::sides(frame), is_in_a_gap(frame));
            let taken = explained
                .iter()
                .filter(|&&count| shipped.get(count) == Some(&sides))
                .map(|count| count + 1);
            explained = taken.chain(explained.iter().copied().filter(|_| may_be_lost)).collect();
            if explained.is_empty() {
                return Some(format!("a {kind:?} is lost or doubled near {} ms", frame.time / MS));
            }
        }
        if !explained.contains(&shipped.len()) {
            return Some(format!("too many of kind {kind:?}"));
        }
    }
    wrong_book(archive, product, &frames, scenario)
}

fn simulate(keeps_one_healthy: bool, rebatches: bool) {
    let directory = tempfile::tempdir().unwrap();
    let archive = Archive::open(&Directory::new(directory.path())).unwrap();
    archive.skip_flushes().unwrap();
    let only = std::env::var("SPLICING_SEED").ok().map(|seed| seed.parse().unwrap());
    let scenarios = only
        .map_or(0..RUNS, |seed| seed..seed + 1)
        .map(|seed| Scenario::new(seed, keeps_one_healthy, rebatches));
    let faults = scenarios.filter_map(|scenario| {
        Some(format!("{scenario}: {}", fault(&archive, &scenario, keeps_one_healthy)?))
    });
    let faults: Vec<_> = faults.collect();
    assert!(
        faults.is_empty(),
        "{} runs failed:\n{}",
        faults.len(),
        faults[..faults.len().min(12)].join("\n")
    );
}

#[test]
fn while_one_link_is_healthy_nothing_is_lost_or_doubled() {
    simulate(true, false);
}

#[test]
fn a_standby_that_batches_differently_leaves_no_gap_and_the_right_book() {
    simulate(true, true);
}

#[test]
fn when_both_links_fail_what_is_covered_is_right() {
    simulate(false, false);
}
