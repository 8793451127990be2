//! Links that fail, with and without a standby.

use crate::support::*;

/// The recorded link is cut, and later the other one is muted with its socket open.
fn survives_a_cut_and_a_mute(frames: &[Frame]) {
    let products = oracle::products(frames);
    let rig = Rig::start(&[JsonRpc, SocketIo], &products);
    let pace = (frames[frames.len() - 1].time - frames[0].time) as f64 / 1e9 / 15.0;
    let parts: Vec<_> = frames.chunks(frames.len().div_ceil(5)).collect();
    rig.exchange.play(parts[0], pace);
    rig.exchange.cut(0);
    rig.exchange.play(parts[1], pace);
    rig.exchange.wait_for_subscribers(2, CHANNELS * products.len());
    rig.exchange.play(parts[2], pace);
    rig.exchange.mute(1, true);
    rig.exchange.play(parts[3..].concat(), pace);
    // Were it left running, the silence after the last frame would be a gap.
    sleep_ms(500);
    rig.process.stop();
    rig.recorder.ok(&["ship"]);
    assert_holds(&rig.influx, frames);
    for product in products {
        assert_eq!(rig.recorder.gap_reasons(product), [""; 0], "{product}");
    }
}

#[test]
fn a_standby_takes_over_without_a_gap() {
    survives_a_cut_and_a_mute(&several_markets(8, 100));
}

#[test]
#[ignore = "needs real captures"]
fn a_standby_takes_over_real_captures_without_a_gap() {
    captures().for_each(|frames| survives_a_cut_and_a_mute(&frames));
}

#[test]
fn a_dead_channel_on_the_recorded_link_is_covered_by_the_standby() {
    let rig = Rig::start(&[JsonRpc, SocketIo], &[FX]);
    let frames = market(Profile::DEEP, 9, 50);
    rig.exchange.play(between(&frames, 0, 20), 5.0);
    rig.exchange.kill_channel(0, "lightning_board_FX_BTC_JPY");
    rig.exchange.play(between(&frames, 20, 60), 5.0);
    rig.assert_holds(&frames);
    assert_eq!(rig.recorder.gap_reasons(FX), [""; 0]);
}

#[test]
fn a_cut_without_a_standby_is_a_gap_with_its_cause() {
    let rig = Rig::start(&[JsonRpc], &[FX]);
    let frames = market(Profile::TINY, 10, 60);
    let (before, after) = (between(&frames, 0, 20), between(&frames, 40, 60));
    rig.exchange.play(&before, 50.0);
    rig.exchange.refuse(0, true);
    rig.exchange.cut(0);
    let cut = now();
    rig.recorder.wait_for_problem("no link to bitFlyer is up");
    sleep_ms(21_000);
    rig.exchange.refuse(0, false);
    rig.exchange.wait_for_subscribers(1, CHANNELS);
    rig.exchange.play(&after, 50.0);
    rig.assert_holds(&[before, after].concat());
    let (from, to, reason) = rig.recorder.gaps("board", FX).pop().unwrap();
    assert!(reason == "disconnected" && from < cut + SECOND && to > cut + 21 * SECOND);
    assert_says(
        &rig.recorder.fails(&["book", FX, "--at", &at(cut + 5 * SECOND)]),
        &["disconnected", &shown(to)],
    );
    assert_says(&rig.recorder.ok(&["gaps"]), &["no link was connected", "boardd import"]);
    assert!(rig.exchange.attempts(0) < 15, "reconnecting is polite");
    let uncovered = "SELECT * FROM coverage WHERE dataset = 'board' AND covered = 0 AND reason = 'disconnected'";
    wait_for("the gap in InfluxDB", || !rig.influx.query(uncovered).is_empty());
}

#[test]
fn a_half_open_socket_is_noticed() {
    let rig = Rig::start(&[JsonRpc], &[FX]);
    rig.exchange.play(market(Profile::TINY, 11, 10), 100.0);
    rig.exchange.freeze(0);
    rig.exchange.wait_for_subscribers(1, CHANNELS);
    assert_says(&rig.recorder.log(), &["no answer to a ping"]);
}

#[test]
fn a_product_that_does_not_exist_is_named() {
    let rig = Rig::start_with(&[JsonRpc], &[FX, "NOPE_JPY"], |_, exchange| {
        exchange.rest.state().listed.retain(|product| product != "NOPE_JPY");
    });
    rig.recorder.wait_for_problem("bitFlyer does not list NOPE_JPY");
    assert_says(&rig.recorder.log(), &["does not list NOPE_JPY", "ETH_EUR"]);
    assert_says(&rig.recorder.fails(&["check"]), &["does not list NOPE_JPY"]);
    rig.recorder.wait_for_problem("lightning_board_snapshot_NOPE_JPY");
}

#[test]
fn maintenance_is_labelled_and_a_channel_that_stays_dead_is_subscribed_to_again() {
    let rig = Rig::start(&[JsonRpc], &[FX]);
    let frames = market(Profile::DEEP, 12, 100);
    rig.exchange.play(between(&frames, 0, 10), 50.0);
    rig.exchange.close_for_maintenance();
    wait_for("maintenance", || rig.recorder.status()["maintenance"] == true);
    sleep_ms(3000);
    assert_says(&rig.recorder.ok(&["status"]), &["healthy, in bitFlyer's daily maintenance"]);
    assert!(!rig.recorder.log().contains("warning"), "{}", rig.recorder.log());

    rig.exchange.refuse(0, false);
    rig.exchange.wait_for_subscribers(1, CHANNELS);
    let auction = Frame::board(
        0,
        Kind::Snapshot,
        FX,
        &[(0.0, 3.0), (101.0, 1.0)],
        &[(99.0, 2.0), (0.0, 1.0)],
    );
    rig.exchange.publish(&auction);
    rig.assert_holds(&[between(&frames, 0, 10), vec![auction]].concat());
    assert_eq!(book_at(&rig.recorder, FX, now()), [[(101.0, 1.0)], [(99.0, 2.0)]]);
    assert_says(&rig.recorder.ok(&["book", FX]), &["crossed"]);
    assert_eq!(rig.recorder.gap_reasons(FX), ["maintenance"]);

    // Without the orders that open the market, its first snapshot would show that diffs were lost.
    let mut reopened = between(&frames, 10, 20);
    let first = reopened.iter().find(|frame| frame.kind == Kind::Snapshot).unwrap();
    reopened.insert(0, Frame { time: reopened[0].time, kind: Kind::Diff, ..first.clone() });
    rig.exchange.play(reopened, 20.0);
    rig.exchange.kill_channel(0, "lightning_board_FX_BTC_JPY");
    rig.exchange.play(between(&frames, 20, 50), 20.0);
    rig.exchange.wait_for_subscribers(1, CHANNELS);
    rig.exchange.play(between(&frames, 50, 70), 20.0);
    rig.process.stop();
    assert_eq!(rig.recorder.gap_reasons(FX), ["maintenance", "silent"]);
}

#[test]
fn a_standby_that_is_down_costs_only_a_line_in_status() {
    let exchange = Exchange::default();
    exchange.refuse(1, true);
    let recorder = recorder().recording(exchange.settings(&[JsonRpc, SocketIo]), &[FX]);
    let _process = recorder.start();
    exchange.wait_for_subscribers(1, CHANNELS);
    exchange.play(market(Profile::TINY, 13, 20), 4.0);
    assert_says(&recorder.ok(&["status"]), &["socket-io   down", "from json-rpc"]);
    assert_eq!(recorder.log().matches("socket-io is down").count(), 1);
}

#[test]
fn fifty_reconnects_leave_no_threads_or_descriptors_behind() {
    let rig = Rig::start(&[JsonRpc; 10], &[FX]);
    let frames = market(Profile::TINY, 14, 10);
    rig.exchange.play(&frames, 100.0);
    rig.assert_holds(&frames);
    let before = rig.process.usage();
    for round in 0..5 {
        rig.exchange.refuse(0, round == 0);
        (0..10).for_each(|link| rig.exchange.cut(link));
        wait_for("an attempt", || rig.exchange.attempts(0) > round + 1);
        rig.exchange.refuse(0, false);
        rig.exchange.wait_for_subscribers(10, CHANNELS);
    }
    wait_for("flat counts", || {
        let after = rig.process.usage();
        after.threads <= before.threads && after.descriptors <= before.descriptors + 1
    });
}

#[test]
fn a_restart_of_the_standbys_server_is_no_maintenance() {
    let (rig, frames) = (Rig::start(&[JsonRpc, SocketIo], &[FX]), busy_market(14, 20));
    rig.exchange.play(between(&frames, 0, 2), 1.0);
    rig.exchange.refuse(1, true);
    rig.exchange.restart_server(1);
    rig.exchange.play(between(&frames, 2, 8), 1.0);
    rig.exchange.refuse(0, true);
    rig.exchange.cut(0);
    wait_for("the links", || {
        rig.recorder.status()["daemon"]["feed"]["links"][0]["connected"] == false
    });
    // From 19:00 to 19:15 UTC it cannot be told from the real thing.
    let status = rig.recorder.status();
    assert!(
        status["healthy"] == false || (now() % DAY / SECOND / 60 - 19 * 60).abs() <= 15,
        "{status}"
    );
}

#[test]
fn a_connection_that_brings_nothing_is_soon_replaced() {
    let rig = Rig::start(&[JsonRpc], &[FX]);
    wait_for("another connection", || rig.exchange.attempts(0) > 1);
    wait_for("the verdict", || {
        let status = rig.recorder.status();
        status["healthy"] == false || status["maintenance"] == true
    });
}
