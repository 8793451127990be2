//! Backups, pruning, and the care of an archive that has grown.

use crate::support::*;

#[test]
fn a_backup_taken_while_recording_is_a_whole_archive() {
    let (rig, frames) = (Rig::start(&[JsonRpc], &[FX]), market(Profile::DEEP, 95, 60));
    rig.exchange.play(between(&frames, 0, 30), 100.0);
    rig.assert_holds(&between(&frames, 0, 30));
    std::thread::scope(|threads| {
        threads.spawn(|| rig.exchange.play(between(&frames, 30, 99), 20.0));
        rig.recorder.ok(&["backup", "copy"]);
    });
    assert_says(&rig.recorder.ok(&["check", "--data-dir", "copy"]), &["every record is whole"]);
    let copied = rig.recorder.ok(&["export", "raw", FX, "--data-dir", "copy"]);
    assert!(copied.lines().count() >= between(&frames, 0, 30).len());
    rig.assert_holds(&frames);
    rig.recorder.ok(&["backup", "copy"]);
    assert!(
        rig.recorder.ok(&["export", "raw", FX, "--data-dir", "copy"])
            == rig.recorder.ok(&["export", "raw", FX])
    );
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
    assert_says(&recorder.ok(&["check"]), &["every record is whole"]);
}

#[test]
fn a_backup_is_brought_up_to_date_and_can_be_read_on_a_read_only_mount() {
    let (mut recorder, frames) = (recorder(), market(Profile::TINY, 97, 300));
    let export = |recorder: &Recorder, directory| {
        ["raw", "book", "trades"]
            .map(|kind| recorder.ok(&["export", kind, FX, "--data-dir", directory]))
    };
    recorder.import(&between(&frames, 100, 200));
    recorder.ok(&["backup", "copy"]);
    recorder.import(&frames);
    assert_says(&recorder.ok(&["backup", "copy"]), &["board: filled", "is up to date"]);
    assert!(export(&recorder, "copy") == export(&recorder, "data"));
    assert!(!recorder.ok(&["backup", "copy"]).contains("filled"));

    // The file alone is the copy.
    std::fs::create_dir(recorder.path("alone")).unwrap();
    std::fs::copy(recorder.path("copy/archive.sqlite"), recorder.path("alone/archive.sqlite"))
        .unwrap();
    for directory in ["copy", "alone"] {
        let raw = ok_on_a_read_only_mount(
            &mut recorder,
            directory,
            &["export", "raw", FX, "--data-dir", directory],
        );
        assert!(raw == export(&recorder, "data")[0]);
    }
    assert_says(&recorder.fails(&["backup", "data"]), &["the archive itself"]);
}

#[test]
fn a_backup_can_be_of_a_range() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 98, 300));
    recorder.import(&frames);
    let (from, to) = (past() + 100 * SECOND, past() + 200 * SECOND);
    recorder.ok(&["backup", "part", "--from", &at(from), "--to", &at(to)]);
    let book = |time| {
        recorder.output(&["book", FX, "--json", "--at", &at(time), "--data-dir", "part"]).stdout
    };
    for time in [from, to - 1] {
        assert_eq!(
            String::from_utf8(book(time)).unwrap(),
            recorder.ok(&["book", FX, "--json", "--at", &at(time)])
        );
    }
    assert!(book(from - 1).is_empty() && book(to).is_empty());
}

#[test]
fn no_output_replaces_an_archive() {
    let recorder = recorder();
    recorder.import(&market(Profile::TINY, 99, 20));
    recorder.ok(&["backup", "copy"]);
    std::os::unix::fs::symlink("data/archive.sqlite", recorder.path("link.png")).unwrap();
    for output in [
        "data/archive.sqlite",
        "data/../data/archive.sqlite-wal",
        "copy/archive.sqlite",
        "link.png",
    ] {
        assert_says(
            &recorder.fails(&["export", "book", FX, "-o", output]),
            &["an archive's own file"],
        );
    }
    assert_says(
        &recorder.fails(&["plot", "depth", FX, "-o", "link.png"]),
        &["an archive's own file"],
    );
    assert_says(&recorder.ok(&["check"]), &["every record is whole"]);
}

#[test]
fn time_that_is_pruned_during_an_export_is_called_pruned() {
    use std::io::Read;
    use std::process::Stdio;

    let recorder = recorder();
    recorder.import(&market(Profile::DEEP, 100, 2400));
    let mut export = Process::spawn(
        recorder.command(&["export", "book", FX]).stdout(Stdio::piped()).stderr(Stdio::piped()),
    );
    // It stands still in its first record until its pipe is read.
    export.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    recorder.ok(&["prune", "--before", &at(past() + 2000 * SECOND)]);
    std::io::copy(export.0.stdout.as_mut().unwrap(), &mut std::io::sink()).unwrap();
    let remarks = std::io::read_to_string(export.0.stderr.take().unwrap()).unwrap();
    assert!(remarks.contains("pruned") && !remarks.contains("damaged"), "{remarks}");
}

/// It counts reads, since a time would depend on the machine.
#[test]
fn a_book_and_a_heatmap_do_not_read_every_segment() {
    const SEGMENTS: i64 = 20_000;
    let mut recorder = recorder();
    std::fs::write(recorder.path("broken.log"), broken_capture(FX, past(), SEGMENTS)).unwrap();
    recorder.ok(&["import", "broken.log"]);
    recorder.use_a_faulty_disk();
    recorder.set_disk("fail-reads-after 200");
    for index in [1, SEGMENTS / 2, SEGMENTS - 1] {
        assert_eq!(
            book_at(&recorder, FX, past() + index * 3 * SECOND)[0],
            [(100.0 + index as f64 % 50.0, 1.0)]
        );
    }
    assert_says(
        &recorder.fails(&["book", FX, "--at", &at(past() + 3002 * SECOND)]),
        &["is covered until", "again from"],
    );
    recorder.set_disk(&format!("fail-reads-after {}", 4 * SEGMENTS));
    assert_says(&recorder.ok(&["plot", "heatmap", FX, "-o", "map.png"]), &["19,999 gaps"]);
}
