//! What the owner is told.

use crate::support::*;

#[test]
fn status_tells_a_working_recorder_from_a_stopped_or_hung_one() {
    assert_says(&recorder().fails(&["status"]), &["unhealthy", "not running"]);
    let rig = Rig::start(&[JsonRpc, SocketIo], &[FX]);
    rig.exchange.play(market(Profile::TINY, 90, 20), 10.0);
    wait_for("a heartbeat", || rig.recorder.status()["daemon"]["influx"]["version"].is_string());
    let words = [
        "healthy",
        "json-rpc    up",
        "socket-io   up",
        "from json-rpc, last message",
        "version 1.",
        "days left",
    ];
    assert_says(&rig.recorder.ok(&["status"]), &words);
    wait_for("the `boardd` point", || {
        rig.influx.query("SELECT * FROM boardd").iter().any(|row| row.integer("links_up") == 2)
    });
    assert!(rig.recorder.log().lines().count() <= 5, "{}", rig.recorder.log());

    rig.process.signal(Signal::STOP);
    rig.recorder.wait_for_problem("has written nothing for");
    assert_says(&rig.recorder.fails(&["book", FX]), &["has saved nothing"]);
    rig.process.signal(Signal::CONT);
    rig.process.stop();
    let status = rig.recorder.status();
    assert!(status["running"] == false && status["healthy"] == false);
    assert_says(&rig.recorder.ok(&["check"]), &["every record is whole", "takes writes"]);
}

#[test]
fn gaps_can_be_narrowed() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 91, 400));
    recorder.import(
        &[between(&frames, 0, 50), between(&frames, 90, 150), between(&frames, 300, 400)].concat(),
    );
    assert_eq!(recorder.gap_reasons(FX), ["capture_break"; 2]);
    let count = |more: &[&str]| {
        recorder.ok(&[&["gaps", "--json"], more].concat()).matches(r#""dataset":"board""#).count()
    };
    assert_eq!(count(&["--min-duration", "1m"]), 1);
    assert_eq!(count(&["--from", "2026-03-02 12:00:20", "--to", "2026-03-02 12:02"]), 1);
    assert_says(
        &recorder.ok(&["gaps", FX]),
        &["████", "····", "% covered, 3 gaps", "an imported capture breaks off"],
    );
    assert_says(&recorder.fails(&["gaps", "--from", "-1h", "--to", "-2h"]), &["is not before"]);
}
