//! boardd beside the Node baseline and cryptofeed. Parts: load, pace, together, size, latency,
//! catch-up, view.

mod contenders;
mod storage;
#[path = "../support/mod.rs"]
mod support;
mod view;

use boardd_sim::{
    Frame, Influx, Market, Profile, SECOND, interleave, oracle, products, read_capture,
    real_captures,
};

use crate::contenders::Contender;
use crate::support::{FX, is_asked_for, table};

/// Long enough for boardd to merge its records, which it does every five minutes.
const PACE_SECS: i64 = 330;

fn pace_secs() -> i64 {
    std::env::var("PACE_SECS").map_or(PACE_SECS, |secs| secs.parse().unwrap())
}

fn looped(frames: &[Frame], secs: i64) -> Vec<Frame> {
    let (start, length) =
        (frames[0].time, frames[frames.len() - 1].time - frames[0].time + SECOND / 10);
    let laps = (0..).flat_map(|lap| {
        frames.iter().map(move |frame| Frame { time: frame.time + lap * length, ..frame.clone() })
    });
    laps.take_while(|frame| frame.time < start + secs * SECOND).collect()
}

fn synthetic(markets: &[(&str, Profile)], secs: i64) -> Vec<Frame> {
    let markets = markets
        .iter()
        .zip(7000..)
        .map(|(&(product, profile), seed)| Market::new(product, profile, seed, 0));
    interleave(markets)
        .take_while(|frame| frame.time < secs * SECOND)
        .filter(Frame::is_board)
        .collect()
}

fn levels(frames: &[Frame]) -> usize {
    frames.iter().filter(|frame| frame.is_board()).map(|frame| oracle::points(frame).len()).sum()
}

fn under_load(board: &[Frame]) {
    table(&["input", "recorder", "CPU a level", "times boardd's", "peak memory", "times boardd's"]);
    for (name, frames, pace) in [
        ("the capture, 200 times the pace", looped(board, 4000), 200.0),
        ("a thin book, 200 times", synthetic(&[("ETH_BTC", Profile::THIN)], 3000), 200.0),
        ("13 products, 10 times", synthetic(&products(), 150), 10.0),
        ("a crash day: 50 times the diffs", synthetic(&[(FX, Profile::CRASH)], 15), 1.0),
    ] {
        let (levels, mut own) = (levels(&frames), None);
        for contender in [Contender::OneLink, Contender::Node, Contender::Cryptofeed] {
            let cost = contender.run(&frames, pace, None);
            let (micros, memory) = (cost.cpu.as_secs_f64() * 1e6 / levels as f64, cost.mebibytes());
            let (own_micros, own_memory) = *own.get_or_insert((micros, memory));
            let (cpu_ratio, memory_ratio) = (micros / own_micros, memory / own_memory);
            println!(
                "| {name} | {contender} | {micros:.2} µs | {cpu_ratio:.1} | {memory:.1} MiB | {memory_ratio:.1} |"
            );
        }
    }
}

fn at_the_real_pace(all_channels: &[Frame]) {
    let secs = pace_secs();
    let frames = &looped(all_channels, secs);
    let contenders = [
        Contender::OneLink,
        Contender::TwoLinks,
        Contender::Backfilling,
        Contender::Node,
        Contender::Cryptofeed,
    ];
    let costs = std::thread::scope(|threads| {
        contenders
            .map(|contender| threads.spawn(move || contender.run(frames, 1.0, None)))
            .map(|thread| thread.join().unwrap())
    });
    table(&[
        "recorder",
        "CPU, of a core",
        "times less than Node",
        "peak memory",
        "times less than Node",
        "disk writes a day",
    ]);
    for (contender, cost) in contenders.iter().zip(&costs) {
        let (cpu, memory, written) = cost.at_the_real_pace(secs);
        let (cpu_ratio, memory_ratio) =
            (costs[3].cpu.div_duration_f64(cost.cpu), costs[3].mebibytes() / memory);
        println!(
            "| {contender} | {cpu:.3}% | {cpu_ratio:.1} | {memory:.1} MiB | {memory_ratio:.1} | {written:.2} GB |"
        );
    }
}

/// A Pi pays for the recorder and its InfluxDB. Backfill is left out: its first run opens a shard
/// for each week of funding rates, and those keep InfluxDB busy until they go cold.
fn with_influxdb(all_channels: &[Frame]) {
    let (secs, contenders) = (pace_secs(), [Contender::AllChannels, Contender::Node]);
    let frames = &looped(all_channels, secs);
    let costs = std::thread::scope(|threads| {
        contenders
            .map(|contender| {
                threads.spawn(move || contender.run(frames, 1.0, Some(&Influx::default())))
            })
            .map(|thread| thread.join().unwrap())
    });
    table(&["recorder and its InfluxDB", "CPU, of a core", "peak memory", "disk writes a day"]);
    for (contender, cost) in contenders.iter().zip(costs) {
        let (cpu, memory, written) = cost.at_the_real_pace(secs);
        println!("| {contender} | {cpu:.3}% | {memory:.1} MiB | {written:.2} GB |");
    }
}

fn main() {
    let capture = Vec::from_iter(
        read_capture(&real_captures()[0]).into_iter().filter(|frame| frame.product == FX),
    );
    let board = Vec::from_iter(oracle::board(&capture, FX).cloned());
    if is_asked_for("load") {
        under_load(&board);
    }
    if is_asked_for("pace") {
        at_the_real_pace(&capture);
    }
    if is_asked_for("together") {
        with_influxdb(&capture);
    }
    table(&["measure", "boardd"]);
    if is_asked_for("size") {
        storage::archive_size(&board);
        storage::influx_size(&looped(&board, 9000));
    }
    if is_asked_for("latency") {
        [0, 12].into_iter().for_each(|hours| storage::latency(&looped(&board, 60), hours));
    }
    if is_asked_for("catch-up") {
        storage::catch_up();
    }
    if is_asked_for("view") {
        view::catch_up_with_version_3();
        view::checking_and_expiry();
    }
}
