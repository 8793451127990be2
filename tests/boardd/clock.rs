//! A system clock that is wrong, or steps.

use crate::support::*;

const BOARD: &str = "lightning_board_FX_BTC_JPY";

#[test]
fn three_hours_behind_and_stepping_later_it_stamps_true_times() {
    let rig = Rig::start_with(&[JsonRpc], &[FX], |recorder, _| recorder.set_clock(-3 * 3600));
    let mut sent = Vec::new();
    for step in 0..12 {
        if step == 6 {
            wait_for("the warning", || {
                rig.recorder.status()["warnings"].to_string().contains("system clock is off by")
            });
            rig.recorder.step_clock(0);
        }
        sent.push(now());
        rig.exchange.publish(&Frame::board(0, Kind::Snapshot, FX, &[(1.0, 1.0)], &[]));
        sleep_ms(500);
    }
    wait_for("the points", || rig.influx.count("size", BOARD) == sent.len());
    for ((stamp, _), sent) in rig.influx.stamped_board(FX).into_iter().zip(sent) {
        assert!((stamp - sent).abs() < 2 * SECOND, "{} was stamped {}", at(sent), at(stamp));
    }
    assert_eq!(rig.recorder.gap_reasons(FX), [""; 0]);
}

#[test]
fn the_hours_that_it_was_off_are_not_covered() {
    let recorder = recorder();
    let before =
        Market::new(FX, Profile::TINY, 60, (now() - 3 * 3600 * SECOND - 30 * SECOND) / 100 * 100)
            .run(20);
    recorder.import(&before);
    let exchange = Exchange::default();
    let mut recorder = recorder.recording(exchange.settings(&[JsonRpc]), &[FX]);
    recorder.set_clock(-3 * 3600);
    let process = recorder.start();
    exchange.wait_for_subscribers(1, CHANNELS);
    exchange.play(market(Profile::TINY, 61, 20), 20.0);
    process.stop();
    recorder.step_clock(0);
    let (from, to, _) = recorder.gaps("board", FX).pop().unwrap();
    assert!(to - from > 3 * 3600 * SECOND);
}

#[test]
fn a_step_backwards_overwrites_no_point() {
    let rig = Rig::start_with(&[JsonRpc], &[FX], |recorder, exchange| {
        exchange.rest.state().tells_the_time = false;
        recorder.set_clock(0);
    });
    let diff = |step: i64| {
        Frame::board(step * SECOND / 1000, Kind::Diff, FX, &[(step as f64 + 1.0, 1.0)], &[])
    };
    rig.exchange.play((0..4000).map(diff), 1.0);
    rig.recorder.step_clock(-3);
    rig.exchange.play((4000..8000).map(diff), 1.0);
    wait_for("every point", || rig.influx.count("size", BOARD) == 8000);
    assert_says(&rig.recorder.ok(&["gaps"]), &["recorded twice"]);
}
