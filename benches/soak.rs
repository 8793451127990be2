//! Whether anything grows with time. It fails if memory, descriptors or the WAL do. Parts: month, hung.

mod support;

use std::path::Path;

use boardd::archive::{Archive, Directory, Stream};
use boardd::bitflyer::wire;
use boardd::config::Config;
use boardd::feed::{Desk, Scribe};
use boardd::influx::Shipper;
use boardd::market::{Board, Time};
use boardd_sim::Transport::{JsonRpc, SocketIo};
use boardd_sim::{
    DAY, Exchange, Gateway, Market, Mode, Profile, SECOND, Usage, interleave, nanos, products,
};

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

/// The daemon's desk, scribe and shipper on a simulated clock: two links, a commit each second, a
/// cut every five hours and the daily maintenance.
fn month() {
    let (place, sink, start) =
        (tempfile::tempdir().unwrap(), Gateway::sink(), nanos("2026-03-01T00:00:00Z"));
    let (directory, config) = (
        Directory::new(place.path()),
        Config::parse(&format!("[influx]\nurl = '{}'", sink.url())).unwrap(),
    );
    let archive = Archive::open(&directory).unwrap();
    archive.skip_flushes().unwrap();
    let (mut desk, mut scribe) =
        (Desk::new(&config, Time(start), Time(start)), Scribe::new(config.bitflyer.link_names()));
    let mut shipper = Shipper::open(&directory, &config.influx).unwrap();
    let recorded =
        Vec::from_iter(config.recorded().map(|(feed, product)| Stream::of(feed, product)));
    let (mut market, mut board) =
        (Market::new(FX, Profile::THIN, 9000, start).peekable(), Board::default());
    let (mut is_up, mut samples) = ([false; 2], Vec::new());
    table(&["a thin market, simulated", "memory", "descriptors", "WAL", "archive"]);
    for second in 0..30 * 86_400 {
        let (now, is_closed) =
            (Time(start + second * SECOND), (68_520..69_120).contains(&(second % 86_400)));
        for (link, is_up) in is_up.iter_mut().enumerate() {
            let is_cut = second % 18_000 < 20 && (second / 18_000) as usize % 2 == link;
            let should_be = !is_closed && !is_cut;
            match (std::mem::replace(is_up, should_be), should_be) {
                (false, true) => desk.connected(link, now),
                (true, false) => desk.disconnected(link, "cut", is_closed, now),
                _ => {}
            }
        }
        desk.tick(now, now);
        scribe.commit(&archive, &desk.take_batches(now), || Ok(())).unwrap();
        while scribe.merge_one(&archive).unwrap() {}
        if second % 10 == 0 {
            shipper.compare_coverage(&recorded, second % 300 == 0, now).unwrap();
            while shipper.prepare(now).and_then(|_| shipper.send()).unwrap() {}
            if second % 3600 == 0 { shipper.save() } else { shipper.save_cursor() }.unwrap();
        }
        while let Some(frame) = market.next_if(|frame| frame.time < now.0 + SECOND) {
            let mut take = |decoded: wire::Frame| {
                let wire::Frame::Message { channel, product, message } = decoded else { panic!() };
                (0..2).filter(|&link| is_up[link]).for_each(|link| {
                    desk.message(link, channel, &product, message.clone(), Time(frame.time))
                });
            };
            wire::Transport::JsonRpc.decode(&frame.json_rpc(), &mut board, &mut take).unwrap();
        }
        let days = (now.0 + SECOND - start) / DAY;
        if (second + 1) % 86_400 == 0 && [1, 3, 10, 20, 30].contains(&days) {
            samples.push(sample(
                &format!("day {days}"),
                Usage::of(std::process::id()),
                place.path(),
            ));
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
