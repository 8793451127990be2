//! Exports and plots.

use std::io::Read;
use std::process::Stdio;

use crate::support::*;

fn rows(csv: &str) -> impl Iterator<Item = Vec<&str>> {
    csv.lines().skip(1).map(|row| row.split(',').collect())
}

/// Replays `export book` as a backtester does, beside the reference.
fn replays_to_the_same_books(frames: &[Frame]) {
    let recorder = recorder();
    recorder.import(frames);
    for product in oracle::products(frames) {
        let csv = recorder.ok(&["export", "book", product]);
        assert!(csv.starts_with(
            "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount\nbitflyer,"
        ));
        assert_eq!(
            rows(&csv).collect::<Vec<_>>().chunk_by(|one, next| one[4] == next[4]).count(),
            2,
            "one snapshot, then diffs"
        );
        let (mut rows, mut replayed, mut reference) =
            (rows(&csv).peekable(), oracle::Book::default(), oracle::Book::default());
        let messages = Vec::from_iter(oracle::board(frames, product));
        for same_time in messages.chunk_by(|one, next| one.time / 1000 == next.time / 1000) {
            same_time.iter().for_each(|frame| reference.apply(frame));
            while let Some(row) =
                rows.next_if(|row| row[3].parse::<i64>().unwrap() <= same_time[0].time / 1000)
            {
                replayed.set(row[5] == "bid", (row[6].parse().unwrap(), row[7].parse().unwrap()));
            }
            assert!(
                !reference.has_snapshot || replayed.levels() == reference.levels(),
                "{product} at {}",
                at(same_time[0].time)
            );
        }
        let trades = recorder.ok(&["export", "trades", product]);
        let trade = |row: Vec<&str>| {
            (
                row[4].parse().unwrap(),
                (row[5].into(), row[6].parse().unwrap(), row[7].parse().unwrap()),
            )
        };
        assert_same(
            product,
            &Vec::from_iter(self::rows(&trades).map(trade)),
            &Vec::from_iter(oracle::executions(frames, product)),
        );
    }
}

#[test]
fn synthetic_exports_replay_to_the_same_books() {
    replays_to_the_same_books(&several_markets(30, 90));
}

#[test]
#[ignore = "needs real captures"]
fn real_exports_replay_to_the_same_books() {
    captures().for_each(|frames| replays_to_the_same_books(&frames));
}

#[test]
fn snapshots_hold_the_best_levels_and_leave_missing_ones_empty() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 31, 30));
    recorder.import(&frames);
    let csv = recorder.ok(&["export", "snapshots", FX, "--from", &at(past() + 10 * SECOND)]);
    assert!(csv.starts_with(
        "exchange,symbol,timestamp,local_timestamp,asks[0].price,asks[0].amount,bids[0].price,"
    ));
    assert_eq!(rows(&csv).next().unwrap()[2], ((past() + 10 * SECOND) / 1000).to_string());
    for row in rows(&csv) {
        let [bids, asks] = reference_at(&frames, FX, row[2].parse::<i64>().unwrap() * 1000 + 999);
        let cells = |level: Option<&oracle::Level>| {
            [level.map(|level| level.0), level.map(|level| level.1)]
        };
        let expected =
            (0..25).flat_map(|index| [cells(asks.get(index)), cells(bids.get(index))]).flatten();
        assert!(row[4..].iter().map(|cell| cell.parse().ok()).eq(expected), "{row:?}");
    }
}

#[test]
fn the_extension_picks_the_format() {
    use parquet::file::reader::{FileReader, SerializedFileReader};
    let recorder = recorder();
    recorder.import(&market(Profile::DEEP, 32, 30));
    let csv = recorder.ok(&["export", "book", FX]);
    let file = |name: &str| {
        recorder.ok(&["export", "book", FX, "-o", name]);
        std::fs::File::open(recorder.path(name)).unwrap()
    };
    assert_eq!(std::io::read_to_string(file("b.csv")).unwrap(), csv);
    assert_eq!(
        std::io::read_to_string(flate2::read::GzDecoder::new(file("b.csv.gz"))).unwrap(),
        csv
    );
    assert_eq!(zstd::decode_all(file("b.CSV.ZST")).unwrap(), csv.as_bytes());
    assert_eq!(
        SerializedFileReader::new(file("b.parquet")).unwrap().metadata().file_metadata().num_rows()
            as usize,
        rows(&csv).count()
    );
    assert_says(&recorder.fails(&["export", "book", FX, "-o", "b.xlsx"]), &[".parquet"]);
    assert_says(&recorder.fails(&["export", "raw", FX, "-o", "r.parquet"]), &["a capture is text"]);
    assert_says(
        &recorder.fails(&["export", "book", FX, "-o", "no/b.csv"]),
        &["cannot write no/b.csv"],
    );
    assert_says(&recorder.fails(&["export", "candles", FX]), &["snapshots"]);
}

#[test]
fn an_export_across_a_gap_says_so_and_can_be_split() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 33, 100));
    recorder.import(between(&frames, 0, 20).iter().chain(&between(&frames, 60, 100)));
    let whole = recorder.output(&["export", "book", FX, "--from", &at(past() + 5 * SECOND)]);
    assert_says(
        &String::from_utf8_lossy(&whole.stderr),
        &["crosses 1 gap", "capture_break", "--split"],
    );
    std::fs::create_dir(recorder.path("out")).unwrap();
    recorder.ok(&[
        "export",
        "book",
        FX,
        "--from",
        &at(past() + 5 * SECOND),
        "--split",
        "-o",
        "out/b.csv",
    ]);
    let mut names = Vec::from_iter(
        std::fs::read_dir(recorder.path("out")).unwrap().map(|entry| entry.unwrap().path()),
    );
    names.sort();
    assert!(names.len() == 2 && names[0].ends_with("b-20260302T120005Z.csv"), "{names:?}");
    let parts = names.iter().map(|name| std::fs::read_to_string(name).unwrap()).collect::<Vec<_>>();
    assert!(parts.iter().all(|part| rows(part).next().unwrap()[4] == "true"));
    assert!(
        parts
            .iter()
            .flat_map(|part| rows(part))
            .eq(rows(&String::from_utf8(whole.stdout).unwrap()))
    );
    assert_eq!(recorder.ok(&["export", "raw", FX]).matches("\n\n").count(), 1);
}

#[test]
fn a_closed_pipe_is_no_error_and_an_interrupted_export_leaves_no_whole_file() {
    let recorder = recorder();
    recorder.import(&market(Profile::DEEP, 34, 300));
    for kind in ["book", "raw"] {
        let mut export = recorder
            .command(&["export", kind, FX])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        export.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
        let output = export.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    let mut limited = recorder;
    limited.launcher.splice(0..0, ["prlimit".into(), "--fsize=100000".into()]);
    assert!(!limited.output(&["export", "book", FX, "-o", "b.csv"]).status.success());
    assert!(!limited.path("b.csv").exists());
}

#[test]
fn plots_are_drawn_with_labels_and_gaps() {
    let (recorder, frames) = (recorder(), market(Profile::DEEP, 35, 200));
    recorder.import(between(&frames, 0, 80).iter().chain(&between(&frames, 120, 200)));
    let picture = |kind: &str, name: &str| {
        recorder.ok(&["plot", kind, FX, "-o", name]);
        std::fs::read(recorder.path(name)).unwrap()
    };
    for kind in ["heatmap", "depth"] {
        let png = picture(kind, "p.png");
        assert!(png.starts_with(b"\x89PNG") && png.len() > 20_000);
    }
    let heatmap = String::from_utf8(picture("heatmap", "p.svg")).unwrap();
    assert_says(
        &heatmap,
        &[
            "FX_BTC_JPY from 2026-03-02",
            "12:01:00",
            "6,870,000",
            "gap: capture_break",
            "<image",
            "<circle",
            "<polyline",
            "resting size",
        ],
    );
    recorder.ok(&["plot", "heatmap", FX, "--low", "5000000", "--high", "8000000", "-o", "p.svg"]);
    assert_says(&std::fs::read_to_string(recorder.path("p.svg")).unwrap(), &["5,500,000"]);
    assert_says(
        &String::from_utf8(picture("depth", "p.svg")).unwrap(),
        &["cumulative size", "bids", "<polygon"],
    );
    assert_says(
        &recorder.fails(&["plot", "heatmap", FX, "--from", "-1h", "--to", "now", "-o", "p.png"]),
        &["is not known"],
    );
    assert_says(&recorder.fails(&["plot", "depth", FX, "-o", "p.jpg"]), &[".png or .svg"]);
}
