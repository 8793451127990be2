//! The exports, read by the tools that they are for.

use crate::support::*;

#[test]
fn pyarrow_reads_the_parquet_as_the_same_table_as_the_csv() {
    let recorder = recorder();
    recorder.import(&market(Profile::THIN, 100, 600));
    let kinds = ["book", "snapshots", "trades"];
    for (kind, extension) in kinds.into_iter().flat_map(|kind| [(kind, "csv"), (kind, "parquet")]) {
        recorder.ok(&["export", kind, FX, "--depth", "60", "-o", &format!("{kind}.{extension}")]);
    }
    python(&recorder, &project_file("tests/python/parquet_equals_csv.py"), &kinds);
}

fn hftbacktest_arrives_at_the_same_best_prices(frames: &[Frame]) {
    let recorder = recorder();
    recorder.import(frames);
    recorder.ok(&["export", "trades", FX, "-o", "trades.csv.gz"]);
    recorder.ok(&["export", "book", FX, "-o", "l2.csv.gz"]);
    // hftbacktest uncrosses a book by itself, so only the others can be compared.
    let best = |time| reference_at(frames, FX, time).map(|side| side[0].0);
    let times =
        oracle::board(frames, FX).skip(60).step_by(10).map(|frame| frame.time / 1000 * 1000 + 999);
    let expected: Vec<_> = times
        .map(|time| (time.to_string(), best(time)))
        .filter(|(_, [bid, ask])| bid < ask)
        .collect();
    let arguments = ["trades.csv.gz", "l2.csv.gz", "1"]
        .into_iter()
        .chain(expected.iter().map(|(time, _)| &**time));
    let found =
        python(&recorder, &project_file("tests/python/best_prices.py"), &Vec::from_iter(arguments));
    let expected: Vec<_> =
        expected.iter().map(|(_, [bid, ask])| format!("{bid:.1} {ask:.1}")).collect();
    assert!(expected.len() > 10);
    assert_eq!(Vec::from_iter(found.lines()), expected);
}

#[test]
fn hftbacktest_takes_a_synthetic_market() {
    hftbacktest_arrives_at_the_same_best_prices(&market(Profile::DEEP, 101, 120));
}

#[test]
#[ignore = "needs real captures"]
fn hftbacktest_takes_a_real_capture() {
    hftbacktest_arrives_at_the_same_best_prices(&captures().next().unwrap());
}
