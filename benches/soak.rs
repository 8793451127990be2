//! Whether anything grows with time. It fails if memory, descriptors or the WAL do. Parts: month, hung.

#[allow(dead_code)]
#[path = "../tests/simulation/machine.rs"]
mod machine;
mod support;

use std::path::Path;

use boardd::market::Time;
use boardd_sim::Transport::{JsonRpc, SocketIo};
use boardd_sim::{
    DAY, Exchange, Gateway, Market, Mode, Profile, SECOND, Usage, interleave, nanos, products,
};

use crate::machine::Machine;
use crate::support::{FX, is_asked_for, recorder, table};

/// Memory in MiB, descriptors, and the WAL in MiB.
type Sample = [f64; 3];

fn sample(when: &str, usage: Usage, data: &Path) -> Sample {
    let mebibytes = |bytes: u64| bytes as f64 / f64::from(1 << 20);
    let [archive, wal] = ["archive.sqlite", "archive.sqlite-wal"]
        .map(|name| mebibytes(data.join(name).metadata().unwrap().len()));
    let (memory, descriptors) = (mebibytes(usage.memory_bytes), usage.descriptors);
    println!("| {when} | {memory:.1} MiB | {descriptors} | {wal:.1} MiB | {archive:.0} MiB |");
    [memory, descriptors as f64, wal]
}

fn assert_flat(samples: &[Sample]) {
    let (early, last) = (samples[1], samples[samples.len() - 1]);
    assert!(
        early.iter().zip(last).all(|(early, last)| last <= early * 1.1 + 2.0),
        "{early:?} grew to {last:?}"
    );
}

/// The daemon's feed, writer and shipper on a simulated clock: two links, a commit each second, a
/// cut every five hours and the daily maintenance.
fn month() {
    let (sink, start) = (Gateway::sink(), nanos("2026-03-01T00:00:00Z"));
    let mut machine = Machine::new(2, true, &sink, start);
    let recorded = Vec::from_iter(machine.config.recorded());
    let mut market = Market::new(FX, Profile::THIN, 9000, start).peekable();
    let (mut is_up, mut samples) = ([false; 2], Vec::new());
    machine.start().unwrap();
    machine.hear_date(0, true);
    table(&["a thin market, simulated", "memory", "descriptors", "WAL", "archive"]);
    for second in 0..30 * 86_400 {
        let now = start + second * SECOND;
        machine.now = now;
        let is_closed = (68_520..69_120).contains(&(second % 86_400));
        for (link, is_up) in is_up.iter_mut().enumerate() {
            let is_cut = second % 18_000 < 20 && (second / 18_000) as usize % 2 == link;
            let should_be = !is_closed && !is_cut;
            machine.with_feed(|feed, now| match (std::mem::replace(is_up, should_be), should_be) {
                (false, true) => feed.connected(link, now),
                (true, false) => feed.disconnected(link, "cut", is_closed, now),
                _ => {}
            });
        }
        machine.tick().unwrap();
        if second % 10 == 0 {
            machine.ship(true).unwrap();
            let shipper = machine.daemon.as_mut().unwrap().shipper.as_mut().unwrap();
            if second % 3600 == 0 {
                shipper.save().unwrap();
            }
            shipper.compare_coverage(&recorded, second % 300 == 0, Time(now)).unwrap();
        }
        while let Some(frame) = market.next_if(|frame| frame.time < now + SECOND) {
            machine.now = frame.time;
            (0..2).filter(|&link| is_up[link]).for_each(|link| machine.deliver(link, &frame));
        }
        let days = (now + SECOND - start) / DAY;
        if (second + 1) % 86_400 == 0 && [1, 3, 10, 20, 30].contains(&days) {
            let usage = Usage::of(std::process::id());
            samples.push(sample(&format!("day {days}"), usage, machine.directory.path()));
        }
    }
    assert_flat(&samples);
}

fn hung() {
    let (exchange, influx, codes) =
        (Exchange::default(), Gateway::sink(), products().map(|(product, _)| product));
    influx.state().mode = Mode::Hung;
    let recorder = recorder()
        .recording(exchange.settings(&[JsonRpc, SocketIo]), &codes)
        .shipping(influx.url());
    let process = recorder.start();
    exchange.wait_for_subscribers(2, 4 * codes.len());
    let mut frames =
        interleave(products().map(|(product, profile)| Market::new(product, profile, 9001, 0)));
    table(&[
        "13 products, 10 times the rate, InfluxDB hung",
        "memory",
        "descriptors",
        "WAL",
        "archive",
    ]);
    let samples = [1, 2, 4, 6].map(|minutes| {
        exchange
            .play(frames.by_ref().take_while(|frame| frame.time < minutes * 600 * SECOND), 10.0);
        sample(&format!("minute {minutes}"), process.usage(), &recorder.path("data"))
    });
    assert_flat(&samples);
    assert!(codes.iter().all(|product| recorder.gap_reasons(product).is_empty()));
}

fn main() {
    if is_asked_for("month") {
        month();
    }
    if is_asked_for("hung") {
        hung();
    }
}
