//! `import` of each kind of input into a new archive, for an hour and for ten.

use std::time::Instant;

use boardd_sim::{Frame, Influx, Recorder, SECOND, cpu_of_ended_children, forms};

use crate::support::{FX, recorder, table};
use crate::{day, print_row};

fn hours(count: i64) -> Vec<Frame> {
    let mut frames = day(2).peekable();
    let end = frames.peek().unwrap().time + count * 3600 * SECOND;
    frames.take_while(|frame| frame.time < end).collect()
}

fn with_files(frames: &[Frame]) -> Recorder {
    let recorder = recorder();
    let write = |name, content: &[u8]| std::fs::write(recorder.path(name), content).unwrap();
    write("capture", forms::capture(frames).as_bytes());
    write("capture.gz", &forms::gzip(&forms::capture(frames)));
    write("wrapped", forms::wrapped(frames).as_bytes());
    write("text", forms::as_text(frames).as_bytes());
    write("book.csv", forms::tardis_book(frames).as_bytes());
    forms::write_files(&recorder, "minutes", frames, 60, forms::capture);
    recorder.ok(&["import", "capture"]);
    recorder.ok(&["export", "trades", FX, "-o", "trades.csv"]);
    recorder
}

fn with_history(frames: &[Frame]) -> (Recorder, Influx) {
    let mut influx = Influx::default();
    influx.query("CREATE DATABASE bitflyer");
    frames.chunks(500).for_each(|frames| influx.write(forms::baseline_points(frames).as_bytes()));
    influx.restart();
    let mut recorder = recorder().shipping(influx.url());
    recorder.influx += "enabled = false";
    (recorder, influx)
}

pub fn of_each_kind() {
    let inputs = [hours(1), hours(10)];
    let mut recorders = inputs.each_ref().map(|frames| with_files(frames));
    table(&["input", "an hour", "ten hours"]);
    for (name, path) in [
        ("a capture", "capture"),
        ("the same, gzip", "capture.gz"),
        ("the same, a file for each minute", "minutes"),
        ("frames in JSON objects", "wrapped"),
        ("frames as text in JSON objects", "text"),
        ("Tardis's book", "book.csv"),
        ("Tardis's trades", "trades.csv"),
    ] {
        print_row(name, &format!("import {path} --data-dir new"), &mut recorders);
    }
    let (mut recorders, servers): (Vec<_>, Vec<_>) =
        inputs.iter().map(|frames| with_history(frames)).unzip();
    print_row("`--influx`", "import --influx --data-dir new", &mut recorders);

    let cpu = || [cpu_of_ended_children(), servers[1].process.as_ref().unwrap().usage().cpu];
    let (started, before) = (Instant::now(), cpu());
    recorders[1].ok(&["import", "--influx"]);
    let [own, servers] = [0, 1].map(|index| cpu()[index] - before[index]);
    println!(
        "\nTen hours from InfluxDB: {:.1?}, with {own:.1?} of CPU here and {servers:.1?} there.",
        started.elapsed()
    );
}
