//! What boardd's data takes on disk, and how soon a real InfluxDB has it.

use std::path::Path;
use std::time::Instant;

use boardd_sim::Transport::JsonRpc;
use boardd_sim::{
    DAY, Exchange, Frame, Gateway, Influx, Kind, Market, Profile, SECOND, capture_text, now,
    sleep_ms, wait_for,
};

use crate::levels;
use crate::support::{FX, recorder};

pub fn bytes_in(directory: &Path, extension: &str) -> u64 {
    let size = |path: std::path::PathBuf| match path.is_dir() {
        true => bytes_in(&path, extension),
        false => path
            .metadata()
            .ok()
            .filter(|_| path.extension().is_some_and(|own| own == extension))
            .map_or(0, |file| file.len()),
    };
    std::fs::read_dir(directory).unwrap().map(|entry| size(entry.unwrap().path())).sum()
}

/// From one pass, because a loop would flatter the compression. The empty tables are not counted.
pub fn archive_size(board: &[Frame]) {
    let [empty, full] = [&[], board].map(|frames| {
        let recorder = recorder();
        recorder.import(frames);
        bytes_in(&recorder.path("data"), "sqlite")
    });
    println!("| archive, bytes a level | {:.2} |", (full - empty) as f64 / levels(board) as f64);
}

/// From a loop, because InfluxDB compresses each series in blocks of 1,000 and sees no repeat.
pub fn influx_size(board: &[Frame]) {
    let mut influx = Influx::default();
    influx.restart_with(&[("INFLUXDB_DATA_CACHE_SNAPSHOT_MEMORY_SIZE", "1000000000")]);
    recorder().shipping(influx.url()).import(board);
    for measurement in ["quote", "depth", "coverage", "boardd_shipper"] {
        influx.query(&format!("DROP MEASUREMENT {measurement}"));
    }
    influx.restart_with(&[("INFLUXDB_DATA_CACHE_SNAPSHOT_WRITE_COLD_DURATION", "1s")]);
    let bytes = |extension| bytes_in(&influx.data_directory(), extension);
    wait_for("the cache to be written", || bytes("tsm") > 0);
    println!("| InfluxDB, bytes a level | {:.2} |", bytes("tsm") as f64 / levels(board) as f64);
}

/// Marked diffs go out among the real ones, and InfluxDB is asked for the latest every 5 ms.
/// Meanwhile some hours of the past are imported.
pub fn latency(board: &[Frame], imported_hours: i64) {
    let (exchange, influx) = (Exchange::default(), Influx::default());
    let recorder = recorder()
        .recording(exchange.settings(&[JsonRpc]), &[FX, "BTC_JPY"])
        .shipping(influx.url());
    let _process = recorder.start();
    exchange.wait_for_subscribers(1, 8);
    sleep_ms(3000);
    let past =
        Vec::from_iter(crate::view::hours(imported_hours, now() / SECOND * SECOND - 2 * DAY));
    std::fs::write(recorder.path("past.log"), capture_text(&past)).unwrap();
    drop(past);
    let (marks, mut seen) = (600, Vec::new());
    let sent = std::thread::scope(|threads| {
        threads.spawn(|| exchange.play(board, 1.0));
        threads.spawn(|| recorder.ok(&["import", "past.log"]));
        let send = |mark: u32| {
            sleep_ms(fastrand::u64(50..140));
            exchange.publish(&Frame::board(
                0,
                Kind::Diff,
                "BTC_JPY",
                &[(f64::from(mark), 1.0)],
                &[],
            ));
            Instant::now()
        };
        let sending = threads.spawn(move || Vec::from_iter((1..=marks).map(send)));
        while seen.len() < marks as usize {
            let latest = influx.query("SELECT last(price) FROM lightning_board_BTC_JPY");
            seen.resize(
                latest.first().map_or(0, |row| row.number("last") as usize),
                Instant::now(),
            );
            sleep_ms(5);
        }
        sending.join().unwrap()
    });
    let mut delays = Vec::from_iter(
        seen.iter().zip(sent).map(|(seen, sent)| seen.duration_since(sent).as_secs_f64()),
    );
    delays.sort_by(f64::total_cmp);
    println!(
        "| frame to queryable point, while {imported_hours} hours are imported | median {:.2} s, p99 {:.2} s, at most {:.2} s |",
        delays[delays.len() / 2],
        delays[delays.len() * 99 / 100],
        delays[delays.len() - 1]
    );
}

/// `boardd ship` of a day, beside the same lines posted ready-made, 5,000 at a time.
pub fn catch_up() {
    let (sink, recorder) = (Gateway::sink(), recorder());
    let start = now() / SECOND * SECOND - 86_400 * SECOND;
    recorder.import_piped(
        Market::new(FX, Profile::DEEP, 7100, start)
            .take_while(|frame| frame.time < start + 86_400 * SECOND),
    );
    sink.state().kept = Some(Vec::new());
    let recorder = recorder.shipping(sink.url());
    recorder.ok(&["ship"]);
    let lines = sink.state().kept.take().unwrap();
    let ends = lines.iter().enumerate().filter(|(_, byte)| **byte == b'\n').map(|(at, _)| at + 1);
    let cuts: Vec<usize> =
        [0].into_iter().chain(ends.skip(4999).step_by(5000)).chain([lines.len()]).collect();

    let influx = Influx::default();
    influx.query("CREATE DATABASE bitflyer");
    let started = Instant::now();
    cuts.windows(2).for_each(|cut| influx.write(&lines[cut[0]..cut[1]]));
    let ready_made = started.elapsed();
    drop(influx);

    let influx = Influx::default();
    let (recorder, started) = (recorder.shipping(influx.url()), Instant::now());
    recorder.ok(&["ship"]);
    let (took, points) = (started.elapsed(), sink.state().lines as f64 / 1e6);
    let share = 100.0 * ready_made.div_duration_f64(took);
    println!(
        "| catching up a day, {points:.1} million points | {took:.0?}: {share:.0}% of InfluxDB's rate on ready-made lines |"
    );
}
