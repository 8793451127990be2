//! A read that fails is not damage. SQLite reports both alike.

use crate::support::*;

/// An archive of several records, and how many board points it has.
fn with_records() -> (Recorder, usize) {
    let (mut recorder, frames) = (recorder(), market(Profile::DEEP, 140, 500));
    recorder.import(&frames);
    recorder.ok(&["backup", "whole"]);
    recorder.use_a_faulty_disk();
    (recorder, oracle::board_points(&frames, FX).len())
}

fn start_afresh(recorder: &Recorder) {
    std::fs::remove_dir_all(recorder.path("data")).unwrap();
    std::fs::create_dir(recorder.path("data")).unwrap();
    std::fs::copy(recorder.path("whole/archive.sqlite"), recorder.path("data/archive.sqlite"))
        .unwrap();
}

#[test]
fn one_failed_read_while_shipping_loses_no_point() {
    let ((recorder, points), sink) = (with_records(), Gateway::sink());
    let recorder = recorder.shipping(sink.url());
    for read in (1..400).step_by(13) {
        start_afresh(&recorder);
        sink.state().board_lines = 0;
        recorder.set_disk(&format!("fail-read {read}"));
        recorder.ok(&["ship"]);
        recorder.set_disk("");
        assert!(sink.state().board_lines >= points, "read {read}");
        assert_eq!(recorder.gap_reasons(FX), [""; 0], "read {read}");
    }
}

#[test]
fn one_failed_read_during_a_check_marks_nothing() {
    let (recorder, _) = with_records();
    for read in (1..800).step_by(11) {
        recorder.set_disk(&format!("fail-read {read}"));
        assert_says(&recorder.ok(&["check"]), &["every record is whole"]);
    }
    recorder.set_disk("fail-reads-after 100");
    assert_says(&recorder.fails(&["check"]), &["the disk failed to read"]);
    recorder.set_disk("");
    assert_eq!(recorder.gap_reasons(FX), [""; 0]);
}

#[test]
fn a_mark_of_damage_goes_when_the_record_reads_well() {
    let (recorder, _) = with_records();
    let record = "id = (SELECT min(id) FROM records WHERE dataset = 'board')";
    tamper(&recorder, &format!("UPDATE records SET position = position + 1 WHERE {record}"));
    recorder.fails(&["check"]);
    assert_eq!(recorder.gap_reasons(FX), ["damaged"]);
    tamper(&recorder, &format!("UPDATE records SET position = position - 1 WHERE {record}"));
    recorder.ok(&["check"]);
    assert_eq!(recorder.gap_reasons(FX), [""; 0]);
}

#[test]
fn seconds_of_read_errors_cost_the_recorder_nothing() {
    let rig = Rig::start_with(&[JsonRpc], &[FX], |recorder, _| recorder.use_a_faulty_disk());
    let frames = busy_market(141, 14);
    std::thread::scope(|threads| {
        threads.spawn(|| rig.exchange.play(&frames, 1.0));
        sleep_ms(3000);
        // Another writer makes the recorder read the file again.
        tamper(&rig.recorder, "INSERT INTO notes VALUES ('stranger', '0')");
        rig.recorder.set_disk("fail-reads-after 0");
        sleep_ms(2500);
        rig.recorder.set_disk("");
    });
    assert!(!rig.recorder.log().contains("is damaged"), "{}", rig.recorder.log());
    assert_says(&rig.recorder.log(), &["the disk failed to read"]);
    rig.assert_holds(&frames);
    assert_eq!(rig.recorder.gap_reasons(FX), [""; 0]);
}
