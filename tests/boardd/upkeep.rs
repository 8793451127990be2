//! Backups, pruning, and archives of earlier releases.

use crate::support::*;

#[test]
fn a_backup_taken_while_recording_is_a_whole_archive() {
    let (rig, frames) = (Rig::start(&[JsonRpc], &[FX]), market(Profile::DEEP, 95, 60));
    rig.exchange.play(between(&frames, 0, 30), 100.0);
    rig.assert_holds(&between(&frames, 0, 30));
    std::thread::scope(|threads| {
        threads.spawn(|| rig.exchange.play(between(&frames, 30, 60), 20.0));
        rig.recorder.ok(&["backup", "copy"]);
    });
    assert_says(&rig.recorder.ok(&["check", "--data-dir", "copy"]), &["every record is whole"]);
    let copied = rig.recorder.ok(&["export", "raw", FX, "--data-dir", "copy"]);
    assert!(copied.lines().count() >= between(&frames, 0, 30).len());
    assert_says(&rig.recorder.fails(&["backup", "copy"]), &["exists"]);
}

#[test]
fn prune_refuses_what_is_not_shipped_cuts_at_a_snapshot_and_frees_the_space() {
    let (recorder, frames, sink) = (recorder(), market(Profile::DEEP, 96, 1200), Gateway::sink());
    recorder.import(&frames);
    let (recorder, cut) = (recorder.shipping(sink.url()), past() + 1000 * SECOND);
    assert_says(&recorder.fails(&["prune", "--before", &at(cut)]), &["not shipped", "boardd ship"]);
    assert_says(&recorder.fails(&["prune", "--before", "2200-01-01"]), &["in the future"]);
    recorder.ok(&["ship"]);
    let size = || recorder.status()["archive_bytes"].as_u64().unwrap();
    let before = size();
    recorder.ok(&["prune", "--before", &at(cut)]);
    assert!(size() < before / 3, "{} of {before} bytes are left", size());
    let snapshot = frames
        .iter()
        .rfind(|frame| frame.kind == Kind::Snapshot && frame.time <= cut)
        .unwrap()
        .time;
    assert_eq!(recorder.gaps("board", FX), [(frames[0].time, snapshot, "pruned".into())]);
    for time in [snapshot, cut] {
        assert_eq!(book_at(&recorder, FX, time), reference_at(&frames, FX, time));
    }
    assert_says(&recorder.fails(&["book", FX, "--at", &at(snapshot - 1)]), &["pruned"]);
    assert!(recorder.import(&frames).lines().all(|line| !line.contains("filled")));
    assert_says(&recorder.ok(&["check"]), &["every record is whole"]);
}

/// The fixture has imported, pruned and recorded segments, changes of links, and REST replies.
/// It must never be made again: a new format gets a new one beside it.
#[test]
fn an_archive_of_format_1_opens_whole() {
    let (recorder, influx) = (recorder(), Influx::default());
    std::fs::create_dir(recorder.path("data")).unwrap();
    std::fs::copy(
        project_file("tests/fixtures/format-1.sqlite"),
        recorder.path("data/archive.sqlite"),
    )
    .unwrap();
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
    let recorder = recorder.shipping(influx.url());
    recorder.ok(&["ship"]);
    assert_holds(&influx, &recorder.frames(FX));
}
