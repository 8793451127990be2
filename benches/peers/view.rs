//! InfluxDB as a checked view: what checking and expiry cost and save, and how live points fare
//! behind a backlog.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use boardd_sim::http::{Response, Server};
use boardd_sim::{DAY, Frame, Influx, Market, Profile, Recorder, SECOND, now, sleep_ms, wait_for};

use crate::storage::bytes_in;
use crate::support::{FX, recorder};

const HOUR: i64 = 3600 * SECOND;

/// The synthetic market on all channels.
pub fn hours(count: i64, start: i64) -> impl Iterator<Item = Frame> {
    Market::new(FX, Profile::DEEP, 7200, start)
        .take_while(move |frame| frame.time < start + count * HOUR)
}

/// How long a command takes, and the CPU time of it and InfluxDB together.
fn cost(recorder: &Recorder, influx: &Influx, arguments: &[&str]) -> (Duration, Duration) {
    let server = influx.process.as_ref().unwrap();
    let cpu = || server.usage().cpu + boardd_sim::cpu_of_ended_children();
    let (started, before) = (Instant::now(), cpu());
    recorder.ok(arguments);
    (started.elapsed(), cpu() - before)
}

/// Has InfluxDB write out its cache and compact everything, as it does when a shard goes cold.
fn compacted_bytes(influx: &mut Influx) -> u64 {
    influx.restart_with(&[
        ("INFLUXDB_DATA_CACHE_SNAPSHOT_WRITE_COLD_DURATION", "1s"),
        ("INFLUXDB_DATA_COMPACT_FULL_WRITE_COLD_DURATION", "2s"),
    ]);
    let bytes = |extension| bytes_in(&influx.data_directory(), extension);
    let mut last = 0;
    wait_for("the compaction", || {
        sleep_ms(8000);
        // The last WAL file stays after a restart, though its points have been written out.
        let is_busy = ["tmp", "tombstone"].into_iter().any(|extension| bytes(extension) > 0);
        std::mem::replace(&mut last, bytes("tsm")) == last && !is_busy
    });
    last
}

pub fn checking_and_expiry() {
    let mut influx = Influx::default();
    let mut recorder = recorder().shipping(influx.url());
    recorder.import_piped(hours(24, (now() / DAY - 30) * DAY));
    let whole = compacted_bytes(&mut influx) as f64;
    let (took, cpu) = cost(&recorder, &influx, &["ship", "--verify"]);
    let share = cpu.as_secs_f64() / 86_400.0 * 100.0;
    println!(
        "| `ship --verify`, a day | {took:.1?}, and {cpu:.1?} of CPU with InfluxDB's: {share:.3}% of a core |"
    );
    recorder.influx += "levels_retention = '14d'";
    let (took, cpu) = cost(&recorder, &influx, &["ship"]);
    println!("| expiring a day | {took:.1?}, and {cpu:.1?} of CPU with InfluxDB's |");
    let rest = compacted_bytes(&mut influx) as f64;
    println!(
        "| a day in InfluxDB | {:.0} MB, and {:.1} MB once its levels have expired |",
        whole / 1e6,
        rest / 1e6
    );
    // The daemon expires once a day, so there are up to 15 days of levels.
    println!("| a year with 14 days of levels | {:.1} GB |", (15.0 * whole + 350.0 * rest) / 1e9);
}

/// The stand-in answers each write on the next whole second, and takes 10 MB at most.
pub fn catch_up_with_version_3() {
    let (lines, started) = (Arc::new(AtomicUsize::new(0)), Instant::now());
    let counted = lines.clone();
    let server = Server::start(0, None, move |request| {
        let status = match &*request.path {
            "/write" if request.body.len() > 10_000_000 => 413,
            "/write" => {
                counted.fetch_add(
                    memchr::memchr_iter(b'\n', &request.body).count(),
                    Ordering::Relaxed,
                );
                sleep_ms(1000 - started.elapsed().subsec_millis() as u64);
                204
            }
            "/ping" => 200,
            _ => 404,
        };
        Response::new(status, "").with("X-Influxdb-Version", "3.10.1")
    });
    let recorder = recorder();
    recorder.import_piped(hours(3, now() / HOUR * HOUR - DAY));
    // By this short form of the address it is another host, and gets gzip.
    let recorder = recorder.shipping(server.url("http").replace("127.0.0.1", "127.1"));
    let began = Instant::now();
    recorder.ok(&["ship"]);
    let rate = lines.load(Ordering::Relaxed) as f64 / began.elapsed().as_secs_f64();
    println!(
        "| catching up three hours with a stand-in for version 3 | {rate:.0} lines a second |"
    );
}
