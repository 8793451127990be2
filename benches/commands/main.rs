//! Each command as users call it, on archives of 1, 10 and 30 days. Parts: `1`, `10`, `30`,
//! `web` for the page, `segments` for an archive that is broken into very many, and `imports` for each kind of input.
//! The archives take some minutes to make, and are kept in the target directory.

mod imports;
#[path = "../support/mod.rs"]
mod support;
mod web;

use std::io::BufRead;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use boardd_sim::Transport::JsonRpc;
use boardd_sim::{
    DAY, Exchange, Frame, Market, Profile, Recorder, SECOND, broken_capture, capture_text, nanos,
    oracle, timestamp,
};

use crate::support::{FX, is_asked_for, recorder, table};

/// Every archive ends with the same day.
fn end() -> i64 {
    nanos("2026-03-31T00:00:00Z")
}

fn day(days_back: i64) -> impl Iterator<Item = Frame> {
    let start = end() - days_back * DAY;
    Market::new(FX, Profile::DEEP, 8000 + days_back as u64, start)
        .take_while(move |frame| frame.time < start + DAY - 600 * SECOND)
}

fn archive_of(days: i64) -> Recorder {
    let (mut recorder, directory) =
        (recorder(), Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{days}-days")));
    recorder.top = format!("data_dir = '{}'", directory.display());
    if !directory.join("whole").exists() {
        recorder.import_piped((1..=days).rev().flat_map(day));
        std::fs::write(directory.join("whole"), "").unwrap();
    }
    recorder
}

/// The median time and the peak memory in MiB. Quick commands are run several times.
fn measure(recorder: &mut Recorder, command: &str) -> (Duration, f64) {
    let (arguments, mut times) = (Vec::from_iter(command.split(' ')), Vec::new());
    let run = |recorder: &Recorder| {
        recorder.command(&arguments).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap()
    };
    recorder
        .launcher
        .splice(0..0, ["/usr/bin/time", "-q", "-f", "%M", "-o", "memory"].map(Into::into));
    std::fs::remove_dir_all(recorder.path("new")).ok();
    let started = Instant::now();
    assert!(run(recorder).success() || command == "status", "{command}");
    let first = started.elapsed();
    recorder.launcher.drain(..6);
    while first < Duration::from_millis(300) && times.len() < 15 {
        std::fs::remove_dir_all(recorder.path("new")).ok();
        let started = Instant::now();
        run(recorder);
        times.push(started.elapsed());
    }
    times.sort();
    let kibibytes: f64 =
        std::fs::read_to_string(recorder.path("memory")).unwrap().trim().parse().unwrap();
    (times.get(times.len() / 2).copied().unwrap_or(first), kibibytes / 1024.0)
}

/// Until it has subscribed. It is stopped before it has anything to write.
fn start_up(recorder: &mut Recorder) -> Duration {
    let exchange = Exchange::default();
    let offline = std::mem::replace(&mut recorder.bitflyer, exchange.settings(&[JsonRpc]));
    let (started, process) = (Instant::now(), recorder.start());
    exchange.wait_for_subscribers(1, 4);
    let took = started.elapsed();
    process.stop();
    recorder.bitflyer = offline;
    took
}

fn print_row(name: &str, command: &str, recorders: &mut [Recorder]) {
    let cell = |recorder: &mut Recorder| {
        let (took, memory) = measure(recorder, command);
        let secs = took.as_secs_f64();
        if secs < 1.0 {
            format!("{:.0} ms, {memory:.0} MiB", secs * 1e3)
        } else {
            format!("{secs:.1} s, {memory:.0} MiB")
        }
    };
    println!("| {name} | {} |", Vec::from_iter(recorders.iter_mut().map(cell)).join(" | "));
}

fn on_many_segments() {
    let start = end() - 10 * DAY;
    let mut recorders = [5000, 50_000].map(|segments| {
        let recorder = recorder();
        std::fs::write(recorder.path("broken.log"), broken_capture(FX, start, segments)).unwrap();
        recorder.ok(&["import", "broken.log"]);
        recorder
    });
    table(&["command", "5,000 segments", "50,000"]);
    let (from, at) = (timestamp(start), timestamp(start + 3000 * SECOND));
    for (name, command) in [
        ("`status`", "status".into()),
        ("`gaps`", "gaps".into()),
        ("`book --at`", format!("book {FX} --at {at}")),
        ("`plot heatmap`, everything", format!("plot heatmap {FX} --from {from} -o p.png")),
        ("`export book`, everything", format!("export book {FX} -o b.csv")),
        ("`import`, all of it again", "import broken.log".into()),
        ("`import`, into a new archive", "import broken.log --data-dir new".into()),
    ] {
        print_row(name, &command, &mut recorders);
    }
}

fn main() {
    let sizes =
        Vec::from_iter([1, 10, 30].into_iter().filter(|days| is_asked_for(&days.to_string())));
    if !sizes.is_empty() {
        on_days(&sizes);
    }
    if is_asked_for("web") {
        web::on_an_archive(&archive_of(30), 30, end());
        web::beside_a_recorder();
    }
    if is_asked_for("segments") {
        on_many_segments();
    }
    if is_asked_for("imports") {
        imports::of_each_kind();
    }
}

fn on_days(sizes: &[i64]) {
    let mut recorders = Vec::from_iter(sizes.iter().map(|&days| archive_of(days)));
    let levels: usize =
        day(1).filter(Frame::is_board).map(|frame| oracle::points(&frame).len()).sum();
    let (from, noon) = (timestamp(end() - DAY), timestamp(end() - DAY / 2));
    let hour = capture_text(&Vec::from_iter(
        day(1).take_while(|frame| frame.time < end() - DAY + 3600 * SECOND),
    ));
    println!(
        "A day has {:.1} million levels, and an hour {} lines.",
        levels as f64 / 1e6,
        hour.as_bytes().lines().count()
    );
    for recorder in &recorders {
        std::fs::write(recorder.path("hour.log"), &hour).unwrap();
        recorder.ok(&["backup", "copy"]);
    }

    let names = Vec::from_iter(sizes.iter().map(|days| format!("{days} d")));
    table(&Vec::from_iter(["command"].into_iter().chain(names.iter().map(String::as_str))));
    let start_ups = recorders.iter_mut().map(|recorder| format!("{:.0?}", start_up(recorder)));
    println!("| `run`, until subscribed | {} |", Vec::from_iter(start_ups).join(" | "));
    for (name, command) in [
        ("`status`", "status".into()),
        ("`gaps`", "gaps".into()),
        ("`backfill --dry-run`", "backfill --dry-run".into()),
        ("`book --at`", format!("book {FX} --at {noon}")),
        ("`plot depth`", format!("plot depth {FX} -o p.png")),
        ("`import`, an hour that is held already", "import hour.log".into()),
        ("`import`, an hour into a new archive", "import hour.log --data-dir new".into()),
        ("`export book`, a day, CSV", format!("export book {FX} --from {from} -o b.csv")),
        ("the same, gzip", format!("export book {FX} --from {from} -o b.csv.gz")),
        ("the same, zstd", format!("export book {FX} --from {from} -o b.csv.zst")),
        ("the same, Parquet", format!("export book {FX} --from {from} -o b.parquet")),
        ("`export snapshots`, a day, CSV", format!("export snapshots {FX} --from {from} -o b.csv")),
        ("`export trades`, a day", format!("export trades {FX} --from {from} -o b.csv")),
        ("`export raw`, a day", format!("export raw {FX} --from {from}")),
        ("`plot heatmap`, a day", format!("plot heatmap {FX} -o p.png")),
        ("`plot heatmap`, everything", format!("plot heatmap {FX} --from 2026-03-01 -o p.png")),
        ("`export book`, everything, Parquet", format!("export book {FX} -o b.parquet")),
        ("`check`", "check".into()),
        ("`backup`, a new copy", "backup new".into()),
        ("`backup --from`, a day", format!("backup new --from {from}")),
        ("`backup`, a copy that is up to date", "backup copy".into()),
    ] {
        print_row(name, &command, &mut recorders);
    }
}
