//! Whatever is not covered can be filled: from a capture, a backup or a file that was set aside.

use crate::support::*;

const KINDS: [&str; 3] = ["raw", "book", "trades"];

fn exports(recorder: &Recorder) -> [String; 3] {
    KINDS.map(|kind| recorder.ok(&["export", kind, FX]))
}

#[test]
fn a_minute_is_filled_from_a_capture_whose_clock_is_off() {
    for secs in [-200, -10, 10] {
        let (influx, frames) = (Influx::default(), busy_market(160, 180));
        let recorder = recorder().shipping(influx.url());
        recorder.import(&between(&frames, 0, 60));
        recorder.import(&between(&frames, 120, 999));
        assert_says(
            &recorder.import(&shifted(&frames, secs * SECOND)),
            &["board: filled", "its clock was"],
        );
        assert_holds(&influx, &frames);
        assert_eq!(recorder.gap_reasons(FX), [""; 0]);
        assert!(recorder.frames(FX) == frames);
    }
}

#[test]
fn a_capture_from_the_future_is_refused() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 161, 30));
    let in_japan = shifted(&frames, (now() - past() + 9 * 3600 * SECOND) / 100 * 100);
    std::fs::write(recorder.path("japan.log"), capture_text(&in_japan)).unwrap();
    assert_says(&recorder.fails(&["import", "japan.log"]), &["in the future", "9 hours"]);
    assert!(recorder.frames(FX).is_empty());
}

#[test]
fn a_capture_of_other_messages_overrules_nothing() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 162, 120));
    recorder.import(&[between(&frames, 0, 50), between(&frames, 90, 999)].concat());
    let before = recorder.ok(&["export", "book", FX]);
    std::fs::write(recorder.path("other.log"), capture_text(&market(Profile::TINY, 163, 120)))
        .unwrap();
    assert_says(&recorder.fails(&["import", "other.log"]), &["holds other messages", "time zone"]);
    assert!(recorder.ok(&["export", "book", FX]) == before);
}

/// A shipped archive with a backup, from which `harm` takes something.
fn assert_mended_by_the_backup(harm: fn(&Recorder), backup: &str) {
    let (influx, frames) = (Influx::default(), market(Profile::DEEP, 164, 700));
    let recorder = recorder().shipping(influx.url());
    recorder.import(&frames);
    recorder.ok(&["backup", "copy"]);
    let whole = exports(&recorder);
    harm(&recorder);
    assert!(exports(&recorder).iter().zip(&whole).all(|(harmed, whole)| harmed != whole));
    assert_says(&recorder.ok(&["import", backup]), &["board: filled"]);
    assert!(exports(&recorder) == whole);
    assert_eq!(recorder.gap_reasons(FX), [""; 0]);
    assert_says(&recorder.ok(&["check"]), &["every record is whole"]);
    assert_holds(&influx, &frames);
    assert!(!recorder.ok(&["import", backup]).contains("filled"));
}

#[test]
fn flipped_bytes_are_mended_by_a_backup() {
    let flip = |recorder: &Recorder| {
        let flip = "UPDATE records SET body = CAST(substr(body, 1, 90) || 'xx' || substr(body, 93) AS BLOB)";
        tamper(
            recorder,
            &format!("{flip} WHERE id IN (SELECT min(id) FROM records GROUP BY dataset)"),
        );
    };
    assert_mended_by_the_backup(flip, "copy");
}

#[test]
fn pruned_time_is_refilled_by_a_backup() {
    let prune =
        |recorder: &Recorder| drop(recorder.ok(&["prune", "--before", &at(past() + 400 * SECOND)]));
    assert_mended_by_the_backup(prune, "copy/archive.sqlite");
}

#[test]
fn a_restored_backup_and_what_was_set_aside_give_their_union() {
    let (exchange, frames) = (Exchange::default(), busy_market(165, 120));
    let recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
    let process = recorder.start();
    exchange.wait_for_subscribers(1, CHANNELS);
    exchange.play(between(&frames, 0, 60), 30.0);
    recorder.wait_for_board_messages(FX, payloads(&between(&frames, 0, 60)).len());
    recorder.ok(&["backup", "copy"]);
    exchange.play(between(&frames, 60, 999), 30.0);
    process.stop();
    let whole = exports(&recorder);
    // Only the backup has the beginning now.
    recorder.ok(&["prune", "--before", &at(recorder.frames(FX)[600].time)]);
    assert!(recorder.frames(FX).len() < frames.len() - 300);
    for suffix in ["", "-wal", "-shm"] {
        let [from, to] = ["archive", "damaged-0"]
            .map(|name| recorder.path(format!("data/{name}.sqlite{suffix}")));
        std::fs::rename(from, to).ok();
    }
    std::fs::copy(recorder.path("copy/archive.sqlite"), recorder.path("data/archive.sqlite"))
        .unwrap();
    assert_says(&recorder.ok(&["recover"]), &["brought back"]);
    assert_same("messages", &payloads(&recorder.frames(FX)), &payloads(&frames));
    assert!(exports(&recorder) == whole);
    assert_eq!(recorder.gap_reasons(FX), [""; 0]);
}

#[test]
fn another_archive_brings_its_rest_datasets_and_what_they_cover() {
    let exchange = Exchange::default();
    exchange.publish(&Frame::board(0, Kind::Snapshot, FX, &[(1.0, 1.0)], &[(2.0, 1.0)]));
    let execution =
        |id| Execution { id, side: "BUY", price: 1.0, size: 1.0, time: now() - DAY + id * SECOND };
    exchange.rest.add_executions(FX, (1..700).map(execution));
    let [first, second] =
        [(); 2].map(|()| recorder().recording(exchange.settings(&[JsonRpc]), &[FX]));
    first.ok(&["backfill"]);
    first.ok(&["backfill", "full_board"]);
    second.ok(&["import", first.path("data").to_str().unwrap()]);
    for kind in ["trades", "funding_rate", "full_board"] {
        assert!(second.ok(&["export", kind, FX]) == first.ok(&["export", kind, FX]), "{kind}");
    }
    let plan = |recorder: &Recorder| {
        Vec::from_iter(
            recorder
                .ok(&["backfill", "--dry-run"])
                .lines()
                .filter(|line| line.contains("request"))
                .map(str::to_owned),
        )
    };
    assert_eq!(plan(&second), plan(&first));
    assert_says(&second.fails(&["import", "data"]), &["this archive itself"]);
    assert_says(&second.fails(&["import", "."]), &["this archive itself"]);
}
