//! A system clock that is wrong, or steps.

use crate::support::*;

const BOARD: &str = "lightning_board_FX_BTC_JPY";

#[test]
fn three_hours_behind_and_stepping_later_it_stamps_true_times() {
    let rig = Rig::start_with(&[JsonRpc], &[FX], |recorder, _| recorder.set_clock(-3 * 3600));
    let mut sent = publish_snapshots(&rig, 6);
    wait_for("the warning", || {
        rig.recorder.status()["warnings"].to_string().contains("system clock is off by")
    });
    rig.recorder.step_clock(0);
    sent.append(&mut publish_snapshots(&rig, 6));
    assert_stamped_truly(&rig, &sent);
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

/// Publishes a snapshot every half second. Returns when each was sent.
fn publish_snapshots(rig: &Rig, count: usize) -> Vec<i64> {
    let publish = |_| {
        let sent = now();
        rig.exchange.publish(&Frame::board(0, Kind::Snapshot, FX, &[(1.0, 1.0)], &[]));
        sleep_ms(500);
        sent
    };
    (0..count).map(publish).collect()
}

#[track_caller]
fn assert_stamped_truly(rig: &Rig, sent: &[i64]) {
    wait_for("the points", || rig.influx.count("size", BOARD) == sent.len());
    for ((stamp, _), &sent) in rig.influx.stamped_board(FX).into_iter().zip(sent) {
        assert!((stamp - sent).abs() < 2 * SECOND, "{} was stamped {}", at(sent), at(stamp));
    }
}

/// It boots three hours behind, and only REST can tell it so.
fn behind_without_a_date(rest_faults: impl FnOnce(&Rest)) -> Rig {
    Rig::start_with(&[JsonRpc], &[FX], |recorder, exchange| {
        exchange.rest.state().dates_handshakes = false;
        rest_faults(&exchange.rest);
        recorder.set_clock(-3 * 3600);
    })
}

#[test]
fn messages_wait_for_their_times_when_the_first_rest_call_fails() {
    let rig = behind_without_a_date(|rest| rest.state().faults.push_back(Fault::Stall(2)));
    assert_stamped_truly(&rig, &publish_snapshots(&rig, 12));
}

#[test]
fn messages_that_wait_for_their_times_survive_a_kill() {
    let mut rig = behind_without_a_date(|rest| rest.state().lasting_fault = Some(Fault::Stall(0)));
    let mut sent = publish_snapshots(&rig, 6);
    wait_for("the warning", || {
        rig.recorder.status()["warnings"].to_string().contains("vouches for the clock")
    });
    sleep_ms(2500);
    assert_eq!(rig.influx.count("size", BOARD), 0);
    rig.process.end_with(Signal::KILL);
    rig.exchange.rest.state().lasting_fault = None;
    rig.process = rig.recorder.start();
    wait_for("the next connection", || {
        rig.exchange.attempts(0) == 2 && rig.exchange.subscriptions(0) == CHANNELS
    });
    // The ticker's stream must be past that time too.
    rig.exchange.publish(
        market(Profile::TINY, 62, 5).iter().find(|frame| frame.kind == Kind::Ticker).unwrap(),
    );
    sent.append(&mut publish_snapshots(&rig, 6));
    assert_stamped_truly(&rig, &sent);
}

#[test]
fn one_stale_date_changes_nothing() {
    for fault in [Fault::None, Fault::html(503)] {
        let rig = Rig::start_with(&[JsonRpc], &[FX], |_, exchange| {
            let mut rest = exchange.rest.state();
            rest.dates_handshakes = false;
            rest.date_ages.push_back(3600 * SECOND);
            rest.faults.push_back(fault);
        });
        assert_stamped_truly(&rig, &publish_snapshots(&rig, 8));
    }
}

/// Neither REST nor a handshake states the time, and the clock is this many seconds off.
fn without_any_date(offset_secs: i64) -> Rig {
    Rig::start_with(&[JsonRpc], &[FX], |recorder, exchange| {
        exchange.rest.state().tells_the_time = false;
        exchange.rest.state().dates_handshakes = false;
        recorder.set_clock(offset_secs);
    })
}

#[test]
fn a_step_back_while_no_link_is_up_changes_no_stamp() {
    // Nothing vouches for the clock until it has been set right.
    let rig = without_any_date(600);
    let mut sent = publish_snapshots(&rig, 6);
    rig.exchange.refuse(0, true);
    rig.exchange.cut(0);
    rig.recorder.step_clock(0);
    sleep_ms(2500);
    rig.exchange.rest.state().dates_handshakes = true;
    rig.exchange.refuse(0, false);
    rig.exchange.wait_for_subscribers(1, CHANNELS);
    sent.append(&mut publish_snapshots(&rig, 6));
    assert_stamped_truly(&rig, &sent);
}

#[test]
fn a_step_backwards_of_a_clock_that_nothing_vouches_for_overwrites_no_point() {
    let rig = without_any_date(0);
    let diff = |step: i64| {
        Frame::board(step * SECOND / 1000, Kind::Diff, FX, &[(step as f64 + 1.0, 1.0)], &[])
    };
    rig.exchange.publish(&diff(0));
    wait_for("the first point", || rig.influx.count("size", BOARD) == 1);
    rig.exchange.play((1..4000).map(diff), 1.0);
    rig.recorder.step_clock(-3);
    rig.exchange.play((4000..8000).map(diff), 1.0);
    wait_for("every point", || rig.influx.count("size", BOARD) == 8000);
    assert_says(&rig.recorder.ok(&["gaps"]), &["recorded twice"]);
}
