//! Archives of earlier releases.

use crate::support::*;

/// The fixture has imported, pruned and recorded segments, changes of links, and REST replies.
/// It must never be made again: a new format gets a new one beside it.
fn with_format_1() -> Recorder {
    let recorder = recorder();
    std::fs::create_dir(recorder.path("data")).unwrap();
    std::fs::copy(
        project_file("tests/fixtures/format-1.sqlite"),
        recorder.path("data/archive.sqlite"),
    )
    .unwrap();
    recorder
}

fn format(recorder: &Recorder) -> u32 {
    let sql = rusqlite::Connection::open(recorder.path("data/archive.sqlite")).unwrap();
    sql.query_row("PRAGMA user_version", [], |row| row.get::<_, u32>(0)).unwrap() & 0xFFFF
}

#[track_caller]
fn assert_whole(recorder: &Recorder) {
    assert_says(&recorder.ok(&["check"]), &["every record is whole"]);
    assert_eq!(recorder.gap_reasons(FX)[..3], ["pruned", "capture_break", "capture_break"]);
    for (kind, lines, checksum) in [
        ("raw", 753, 0x60EC356F),
        ("book", 5948, 0x719FDB67),
        ("trades", 81, 0x4424ADD1),
        ("full_board", 601, 0xED05EE97),
        ("funding_rate", 10, 0x7EC18B56),
    ] {
        let (text, mut crc) = (recorder.ok(&["export", kind, FX]), flate2::Crc::new());
        crc.update(text.as_bytes());
        assert_eq!((text.lines().count(), crc.sum()), (lines, checksum), "{kind}");
    }
}

#[test]
fn format_1_is_whole_before_and_after_its_migration() {
    let (mut recorder, influx) = (with_format_1(), Influx::default());
    assert_says(&ok_on_a_read_only_mount(&mut recorder, "data", &["gaps"]), &["pruned"]);
    assert_whole(&recorder);
    assert_eq!(format(&recorder), 1);
    let recorder = recorder.shipping(influx.url());
    recorder.ok(&["ship"]);
    assert_eq!(format(&recorder), 2);
    assert_whole(&recorder);
    assert_holds(&influx, &recorder.frames(FX));
}

#[test]
fn the_recorder_goes_on_in_an_archive_of_format_1() {
    let (exchange, frames) = (Exchange::default(), market(Profile::TINY, 130, 20));
    let recorder = with_format_1().recording(exchange.settings(&[JsonRpc]), &[FX]);
    let before = recorder.frames(FX);
    let process = recorder.start();
    exchange.wait_for_subscribers(1, CHANNELS);
    exchange.play(&frames, 50.0);
    process.stop();
    let after = recorder.frames(FX);
    assert!(after[..before.len()] == before);
    assert_eq!(payloads(&after[before.len()..]), payloads(&frames));
}

#[test]
fn a_kill_at_any_write_of_the_migration_loses_nothing() {
    let mut formats = Vec::new();
    for write in (1..).step_by(3) {
        let mut recorder = with_format_1();
        recorder.use_a_faulty_disk();
        recorder.set_disk(&format!("kill-at-write {write}"));
        std::fs::write(recorder.path("empty.log"), "").unwrap();
        let has_survived = recorder.output(&["import", "empty.log"]).status.success();
        recorder.set_disk("");
        assert_whole(&recorder);
        formats.push(format(&recorder));
        recorder.ok(&["import", "empty.log"]);
        assert_whole(&recorder);
        if has_survived {
            break;
        }
    }
    assert!(formats.len() > 5 && formats[0] == 1 && formats.last() == Some(&2), "{formats:?}");
}

#[test]
fn an_archive_of_format_1_can_be_imported_and_stays_as_it_is() {
    let (old, new) = (with_format_1(), recorder());
    new.ok(&["import", old.path("data").to_str().unwrap()]);
    // The rows of one instant may come in another order at a seam.
    let rows = |recorder: &Recorder, kind| {
        let mut rows: Vec<_> =
            recorder.ok(&["export", kind, FX]).lines().map(String::from).collect();
        rows.sort();
        rows
    };
    for kind in ["book", "trades", "full_board", "funding_rate"] {
        assert!(rows(&new, kind) == rows(&old, kind), "{kind}");
    }
    assert_eq!(format(&old), 1);
}
