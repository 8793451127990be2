//! A disk that fills, on a small file system of its own.

use crate::support::*;

#[test]
fn it_holds_what_it_can_on_a_full_disk_and_resumes_by_itself() {
    let mut disk = None;
    let rig = Rig::start_with(&[JsonRpc], &[FX], |recorder, _| {
        disk = Some(SmallDisk::under(recorder, 60))
    });
    let (disk, frames) = (disk.unwrap(), market(Profile::DEEP, 80, 90));
    rig.exchange.play(between(&frames, 0, 30), 100.0);
    rig.assert_holds(&between(&frames, 0, 30));
    assert_says(
        &rig.recorder.status()["warnings"].to_string(),
        &["the disk will be full in about 0 days"],
    );

    disk.fill_to(4 << 20);
    rig.exchange.play(between(&frames, 30, 60), 100.0);
    rig.recorder.wait_for_problem("shipping to this machine's InfluxDB has paused");
    rig.recorder.wait_for_board_messages(FX, oracle::board(&between(&frames, 0, 60), FX).count());

    disk.fill_to(0);
    rig.exchange.play(between(&frames, 60, 99), 100.0);
    wait_for("the full disk", || rig.recorder.log().contains("the disk is full"));
    disk.free();
    rig.assert_holds(&frames);
    assert_eq!(rig.recorder.gap_reasons(FX), [""; 0]);
}

#[test]
fn what_the_queue_cannot_hold_is_a_gap() {
    let exchange = Exchange::default();
    let mut recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
    let disk = SmallDisk::under(&mut recorder, 100);
    let _process = recorder.start();
    exchange.wait_for_subscribers(1, CHANNELS);
    let snapshot = Frame::board(0, Kind::Snapshot, FX, &[(1.0, 1.0)], &[]);
    exchange.publish(&snapshot);
    recorder.wait_for_board_messages(FX, 1);
    disk.fill_to(0);
    let payload = format!(r#"{{"padding":"{}"}}"#, "x".repeat(1 << 20));
    wait_for("the overflow", || {
        (0..4).for_each(|_| {
            assert!(exchange.publish(&Frame {
                kind: Kind::Ticker,
                payload: payload.clone(),
                ..snapshot.clone()
            }))
        });
        recorder.log().contains("messages are lost")
    });
    disk.free();
    wait_for("recording", || {
        exchange.publish(&snapshot) && recorder.ok(&["gaps"]).contains("the disk was full")
    });
}

#[test]
fn prune_works_on_a_full_disk() {
    let exchange = Exchange::default();
    let mut recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
    let disk = SmallDisk::under(&mut recorder, 40);
    recorder.import(&market(Profile::DEEP, 81, 1200));
    let process = recorder.start();
    wait_for("the ballast", || disk.path("ballast").exists());
    process.stop();
    disk.fill_to(0);
    assert_says(&recorder.ok(&["prune", "--before", &at(past() + 1000 * SECOND)]), &["freed"]);
    assert_eq!(recorder.gaps("board", FX)[0].2, "pruned");
}
