//! From the socket to InfluxDB: every level once, with its exact value.

use crate::support::*;

fn is_stored_exactly(frames: &[Frame], transport: Transport) {
    let rig = Rig::start(&[transport], &oracle::products(frames));
    rig.exchange.play(frames, 100.0);
    rig.assert_holds(frames);
    rig.process.stop();
    for product in oracle::products(frames) {
        assert_eq!(rig.recorder.gap_reasons(product), [""; 0], "{product}");
    }
    assert!(!rig.recorder.log().contains("error"), "{}", rig.recorder.log());
}

#[test]
fn synthetic_markets_are_stored_exactly_over_each_transport() {
    is_stored_exactly(&several_markets(1, 40), JsonRpc);
    is_stored_exactly(&several_markets(2, 40), SocketIo);
}

#[test]
#[ignore = "needs real captures"]
fn real_captures_are_stored_exactly_over_each_transport() {
    for frames in captures() {
        is_stored_exactly(&frames, JsonRpc);
        is_stored_exactly(&frames, SocketIo);
    }
}

#[test]
fn three_thousand_identical_diffs_in_one_burst_are_all_stored() {
    let rig = Rig::start(&[JsonRpc, SocketIo], &[FX]);
    let frames = vec![Frame::board(0, Kind::Diff, FX, &[(99.0, 1.0), (98.0, 0.5)], &[]); 3000];
    rig.exchange.play(&frames, 1.0);
    rig.assert_holds(&frames);
}

#[test]
fn a_side_of_five_thousand_levels_keeps_the_series_bounded() {
    let rig = Rig::start(&[JsonRpc], &[FX]);
    let side = |first: f64, step: f64| {
        Vec::from_iter((0..5000).map(|index| (first + step * f64::from(index), 0.5)))
    };
    let (bids, asks) = (side(1.0, 1.0), side(20_000.0, -1.0));
    let frames = [Kind::Snapshot, Kind::Diff].map(|kind| Frame::board(0, kind, FX, &bids, &asks));
    rig.exchange.play(&frames, 1.0);
    rig.assert_holds(&frames);
    assert_eq!(rig.influx.query("SHOW SERIES FROM lightning_board_FX_BTC_JPY").len(), 2048);
    let best = rig.influx.query(
        "SELECT first(price) FROM lightning_board_FX_BTC_JPY WHERE type = 'snapshot' AND uniq = '0' GROUP BY bid_or_ask",
    );
    assert_eq!([best[0].number("first"), best[1].number("first")], [15_001.0, 5000.0]);
}

#[test]
fn executions_at_one_time_are_all_stored_in_three_series() {
    let rig = Rig::start(&[JsonRpc, SocketIo], &[FX]);
    let execution = |id: i64| {
        let side = ["BUY", "SELL", ""][id as usize % 3];
        Execution {
            id: 3_000_000_000 + id,
            side,
            price: 100.5,
            size: [1.0, 0.5][id as usize % 2],
            time: past(),
        }
        .on_stream()
    };
    let payload =
        format!("[{}]", Vec::from_iter((0..3000).map(execution)).join(",")).replace(":1.0,", ":1,");
    let frames = [Frame { time: 0, kind: Kind::Executions, product: FX.into(), payload }];
    rig.exchange.play(&frames, 1.0);
    rig.assert_holds(&frames);
    assert_eq!(rig.influx.query("SHOW SERIES FROM lightning_executions_FX_BTC_JPY").len(), 3);
    let sell =
        &rig.influx.query("SELECT * FROM lightning_executions_FX_BTC_JPY WHERE id = 3000000001")[0];
    assert_eq!(
        (sell.integer("time"), sell.text("taker_order_id")),
        (past() + 1, "JRF-S3000000001".into())
    );
    assert_eq!((sell.number("notional"), sell.number("signed_size")), (50.25, -0.5));
    assert!(sell.number("latency_ms") > 0.0);
}

#[test]
fn quotes_and_depth_follow_the_book() {
    let influx = Influx::default();
    let recorder = recorder().shipping(influx.url());
    let asks = Vec::from_iter((0..300).map(|index| (10_001.0 + f64::from(index), 1.0)));
    recorder.import(&[
        Frame::board(past(), Kind::Diff, FX, &[(1.0, 1.0)], &[]),
        Frame::board(
            past() + SECOND,
            Kind::Snapshot,
            FX,
            &[(9000.0, 4.0), (9995.0, 2.0), (9999.0, 1.0)],
            &asks,
        ),
        Frame::board(past() + 2 * SECOND, Kind::Diff, FX, &[(9995.0, 3.0), (0.0, 7.0)], &[]),
        Frame::board(past() + 3 * SECOND, Kind::Diff, FX, &[(9999.0, 0.0)], &[]),
    ]);
    let fields = ["bid", "bid_size", "ask", "mid", "spread", "spread_bp"];
    let quotes = Vec::from_iter(
        influx.query("SELECT * FROM quote").iter().map(|row| fields.map(|name| row.number(name))),
    );
    assert_eq!(
        quotes,
        [[9999.0, 1.0, 10_001.0, 10_000.0, 2.0, 2.0], [9995.0, 3.0, 10_001.0, 9998.0, 6.0, 6.0012]]
    );
    let depth = &influx.query("SELECT * FROM depth")[0];
    let bands = ["bid_5bp", "bid_500bp", "bid_1000bp", "ask_5bp", "ask_200bp", "ask_reach_bp"];
    assert_eq!(bands.map(|name| depth.number(name)), [3.0, 3.0, 7.0, 5.0, 200.0, 300.0]);
    assert!(!depth.has("ask_500bp"), "a band beyond a cut snapshot is left out");
    assert_eq!(depth.integer("snapshot_ms"), (past() + SECOND) / 1_000_000);
}

#[test]
fn it_records_without_rest_and_without_influxdb_and_says_so_once() {
    let (exchange, mut influx) = (Exchange::default(), Influx::default());
    influx.kill();
    exchange.rest.state().lasting_fault = Some(Fault::Stall(60));
    let recorder =
        recorder().recording(exchange.settings(&[JsonRpc]), &[FX]).shipping(influx.url());
    let process = recorder.start();
    exchange.wait_for_subscribers(1, CHANNELS);
    let frames = market(Profile::DEEP, 3, 40);
    exchange.play(&frames, 10.0);
    recorder.wait_for_board_messages(FX, oracle::board(&frames, FX).count());
    process.stop();
    assert_eq!(recorder.log().matches("cannot be reached").count(), 1, "{}", recorder.log());
    assert_says(&recorder.fails(&["ship"]), &["cannot be reached", &influx.url()]);
    influx.restart();
    recorder.ok(&["ship"]);
    assert_holds(&influx, &frames);
    assert_says(&recorder.ok(&["ship"]), &["sent 0 points"]);
}

#[test]
fn a_signal_commits_what_was_received_although_influxdb_hangs() {
    for signal in [Signal::TERM, Signal::INT] {
        let gateway = Gateway::sink();
        gateway.state().mode = Mode::Hung;
        let exchange = Exchange::default();
        let recorder =
            recorder().recording(exchange.settings(&[JsonRpc]), &[FX]).shipping(gateway.url());
        let process = recorder.start();
        exchange.wait_for_subscribers(1, CHANNELS);
        let frames = market(Profile::TINY, 4, 20);
        exchange.play(&frames, 10.0);
        sleep_ms(200);
        assert!(process.end_with(signal).success());
        assert_eq!(recorder.frames(FX).len(), frames.len());
    }
}

#[test]
fn a_second_recorder_on_one_archive_is_refused() {
    let rig = Rig::start(&[JsonRpc], &[FX]);
    assert_says(&rig.recorder.fails(&["run"]), &["already recording"]);
}

#[test]
fn a_kill_loses_only_the_end_and_reports_it() {
    let mut rig = Rig::start(&[JsonRpc], &[FX]);
    let frames = market(Profile::TINY, 5, 60);
    let (before, after) = (between(&frames, 0, 20), between(&frames, 40, 60));
    rig.exchange.play(&before, 100.0);
    rig.assert_holds(&before);
    rig.process.signal(Signal::KILL);
    rig.exchange.cut(0);
    rig.process.0.wait().unwrap();
    rig.process = rig.recorder.start();
    rig.exchange.wait_for_subscribers(1, CHANNELS);
    rig.exchange.play(&after, 100.0);
    rig.assert_holds(&[before, after].concat());
    assert_eq!(rig.recorder.gap_reasons(FX), ["crashed"]);
}
