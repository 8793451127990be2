//! Frames that cannot be understood, and the stated limits.

use crate::support::*;

fn diff(payload: &str) -> String {
    Frame { time: 0, kind: Kind::Diff, product: FX.into(), payload: payload.into() }.json_rpc()
}

#[test]
fn an_unreadable_frame_is_kept_and_counted_and_the_next_is_recorded() {
    let rig = Rig::start(&[JsonRpc], &[FX]);
    let level =
        |price: &str| diff(&format!(r#"{{"bids":[{{"price":{price},"size":1}}],"asks":[]}}"#));
    let bad: Vec<Vec<u8>> = vec![
        "not json".into(),
        vec![0xFF, 0xFE],
        level("1e30").into(),
        level("0.000000001").into(),
        level("-1").into(),
        diff(r#"{"bids":[{"price":1}],"asks":[]}"#).into(),
        diff(&format!("{}{}", "[".repeat(100_000), "]".repeat(100_000))).into(),
        Frame::board(0, Kind::Diff, FX, &vec![(1.0, 1.0); 50_001], &[]).json_rpc().into(),
    ];
    let frames = market(Profile::TINY, 20, 40);
    rig.exchange.play(between(&frames, 0, 20), 100.0);
    bad.iter().for_each(|frame| rig.exchange.send_raw(0, frame.clone()));
    rig.exchange.play(between(&frames, 20, 50), 100.0);
    rig.assert_holds(&frames);
    let kept = rig.recorder.output(&["export", "unreadable", "all"]).stdout;
    assert!(kept.split(|&byte| byte == b'\n').filter_map(|line| line.get(29..)).eq(&bad));
    assert_eq!(rig.recorder.log().matches("cannot be read").count(), 1);
    assert_eq!(rig.recorder.gap_reasons(FX), ["unreadable"]);
    wait_for("the count", || {
        rig.recorder.status()["daemon"]["feed"]["unreadable_frames"] == bad.len()
    });
}

#[test]
fn new_fields_any_key_order_and_any_spelling_are_fine() {
    let rig = Rig::start(&[JsonRpc], &[FX]);
    let odd = "{\"params\": {\"message\": {\"asks\": [{\"size\": 15E-1, \"new\": [{}], \"price\": 1.01e2}],\n \
               \"bids\": [], \"more\": null}, \"channel\": \"lightning_board_FX_BTC_JPY\"}, \"method\": \"channelMessage\"}";
    rig.exchange.send_raw(0, odd);
    rig.assert_holds(&[Frame::board(0, Kind::Diff, FX, &[], &[(101.0, 1.5)])]);
    assert_eq!(&rig.recorder.ok(&["export", "raw", FX])[29..], odd.replace('\n', " ") + "\n");
}

#[test]
fn text_from_the_exchange_stays_text() {
    let influx = Influx::default();
    let recorder = recorder().shipping(influx.url());
    let payload =
        r#"{"tick_id":1,"state":"a\" b=1\nevil x=1 1\\","odd key,=":2,"time":3,"nested":{"a":1}}"#
            .into();
    recorder.import(&[Frame { time: past(), kind: Kind::Ticker, product: FX.into(), payload }]);
    let ticker = &influx.query("SELECT * FROM lightning_ticker_FX_BTC_JPY")[0];
    assert_eq!((&*ticker.text("state"), ticker.number("odd key,=")), ("a\" b=1 evil x=1 1\\", 2.0));
    assert_eq!(influx.query("SELECT * FROM evil"), []);
}

#[test]
fn a_frame_over_the_limit_ends_the_connection_with_its_cause() {
    let rig = Rig::start(&[JsonRpc], &[FX]);
    rig.exchange.send_raw(0, vec![b' '; 17 << 20]);
    wait_for("a new connection", || rig.exchange.attempts(0) == 2);
    assert_says(&rig.recorder.log(), &["over the limit of 16 MiB"]);
}

#[test]
fn a_reply_over_the_limit_is_refused() {
    let exchange = Exchange::default();
    exchange.rest.state().lasting_fault = Some(Fault::Reply(200, " ".repeat(17 << 20)));
    let recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
    assert_says(&recorder.fails(&["backfill", "executions"]), &["over the limit of 16 MiB"]);
}

#[test]
fn an_import_past_a_limit_is_refused_with_its_cause() {
    let recorder = recorder();
    let padded = [vec![b' '; 1 << 20], vec![b'\n']].concat().repeat(100);
    let frames = capture_text(&market(Profile::TINY, 1, 3));
    let book = "symbol,timestamp,is_snapshot,side,price,amount\n";
    let row = |product: &str| format!("{product},1772452800,true,bid,1,1\n");
    let products = String::from_iter((0..300).map(|number| row(&format!("P{number}"))));
    for (content, words) in [
        (vec![b'x'; 17 << 20], "line 1 is over the limit of 16 MiB"),
        (zstd::encode_all(&padded[..], 3).unwrap(), "unpacks to over 5000 times its size"),
        ((frames.clone() + &"a,b\n".repeat(5000)).into(), "1000 lines in a row cannot be read"),
        ((format!("{book}{}", "x\n".repeat(5000))).into(), "1000 lines in a row cannot be read"),
        ((format!("{book}{}", "x".repeat(17 << 20))).into(), "line 2 is over the limit of 16 MiB"),
        ((format!("{book}{}", ",x".repeat(2000))).into(), "over 1024 cells"),
        ((format!("{book}{}", row("X").repeat(50_001))).into(), "over 50000 levels"),
        ((format!("{book}{products}")).into(), "more than 256 products"),
    ] {
        std::fs::write(recorder.path("bad"), content).unwrap();
        assert_says(&recorder.fails(&["import", "bad"]), &[words]);
    }
}

#[test]
fn a_mistake_in_the_settings_names_its_file_and_line() {
    let mut recorder = recorder();
    recorder.top = "datadir = 'data'".into();
    assert_says(
        &recorder.fails(&["status"]),
        &["boardd.toml: line 2: unknown field `datadir`", "data_dir"],
    );
}
