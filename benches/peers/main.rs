//! boardd beside the Node baseline and cryptofeed. Parts: load, pace, size, latency, catch-up.

mod contenders;
mod storage;
#[path = "../support/mod.rs"]
mod support;

use boardd_sim::{
    Frame, Market, Profile, SECOND, interleave, oracle, products, read_capture, real_captures,
};

use crate::contenders::{Contender, Cost};
use crate::support::{FX, is_asked_for, table};

/// Long enough for boardd to merge its records, which it does every five minutes.
const PACE_SECS: i64 = 330;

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

fn mebibytes(cost: &Cost) -> f64 {
    cost.peak_memory_bytes as f64 / f64::from(1 << 20)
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
            let cost = contender.run(&frames, pace);
            let (micros, memory) = (cost.cpu.as_secs_f64() * 1e6 / levels as f64, mebibytes(&cost));
            let (own_micros, own_memory) = *own.get_or_insert((micros, memory));
            let (cpu_ratio, memory_ratio) = (micros / own_micros, memory / own_memory);
            println!(
                "| {name} | {contender} | {micros:.2} µs | {cpu_ratio:.1} | {memory:.1} MiB | {memory_ratio:.1} |"
            );
        }
    }
}

fn at_the_real_pace(all_channels: &[Frame]) {
    let secs = std::env::var("PACE_SECS").map_or(PACE_SECS, |secs| secs.parse().unwrap());
    let frames = &looped(all_channels, secs);
    let contenders = [
        Contender::OneLink,
        Contender::TwoLinks,
        Contender::AllChannels,
        Contender::Node,
        Contender::Cryptofeed,
    ];
    let costs = std::thread::scope(|threads| {
        contenders
            .map(|contender| threads.spawn(move || contender.run(frames, 1.0)))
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
        let (cpu, memory) = (cost.cpu.as_secs_f64() / secs as f64 * 100.0, mebibytes(cost));
        let (cpu_ratio, memory_ratio) =
            (costs[3].cpu.div_duration_f64(cost.cpu), mebibytes(&costs[3]) / memory);
        let written = cost.written_bytes as f64 / secs as f64 * 86_400.0 / 1e9;
        println!(
            "| {contender} | {cpu:.3}% | {cpu_ratio:.1} | {memory:.1} MiB | {memory_ratio:.1} | {written:.2} GB |"
        );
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
    table(&["measure", "boardd"]);
    if is_asked_for("size") {
        storage::archive_size(&board);
        storage::influx_size(&looped(&board, 9000));
    }
    if is_asked_for("latency") {
        storage::latency(&looped(&board, 60));
    }
    if is_asked_for("catch-up") {
        storage::catch_up();
    }
}
