//! Whatever InfluxDB does, nothing is lost and nothing is doubled.

use crate::support::*;

const BOARD: &str = "lightning_board_FX_BTC_JPY";

#[test]
fn killed_for_a_third_of_a_run() {
    let (mut rig, frames) =
        (Rig::start(&[JsonRpc, SocketIo], &[FX]), market(Profile::DEEP, 50, 90));
    rig.exchange.play(between(&frames, 0, 30), 10.0);
    rig.influx.kill();
    rig.exchange.play(between(&frames, 30, 60), 10.0);
    rig.recorder.wait_for_problem("cannot be reached");
    rig.influx.restart();
    rig.exchange.play(between(&frames, 60, 99), 10.0);
    rig.assert_holds(&frames);
}

#[test]
fn restarted_empty() {
    let (mut rig, frames) = (Rig::start(&[JsonRpc], &[FX]), market(Profile::DEEP, 51, 40));
    rig.exchange.play(between(&frames, 0, 20), 100.0);
    rig.assert_holds(&between(&frames, 0, 20));
    rig.influx.restart_empty();
    rig.exchange.play(between(&frames, 20, 50), 100.0);
    rig.assert_holds(&frames);
}

#[test]
fn hung_slow_mute_or_refusing() {
    let (exchange, influx) = (Exchange::default(), Influx::default());
    let gateway = Gateway::start(Some(influx.url()), None);
    let recorder =
        recorder().recording(exchange.settings(&[JsonRpc]), &[FX]).shipping(gateway.url());
    let _process = recorder.start();
    exchange.wait_for_subscribers(1, CHANNELS);
    let (mut market, mut frames) = (Market::new(FX, Profile::DEEP, 52, past()), Vec::new());
    for mode in [
        Mode::Open,
        Mode::Hung,
        Mode::Slow { millis: 1500 },
        Mode::Mute,
        Mode::TooLarge { over_bytes: 20_000 },
        Mode::Refusing(400, "the WAL is full"),
        Mode::Refusing(404, "404 page not found"),
        Mode::Refusing(429, "quota"),
        Mode::Refusing(500, "timeout"),
        Mode::Refusing(503, "cache full"),
    ] {
        let troubled = gateway.state().troubled_writes;
        gateway.state().mode = mode.clone();
        let part = market.run(6);
        exchange.play(&part, f64::INFINITY);
        frames.extend(part);
        wait_for("a write", || mode == Mode::Open || gateway.state().troubled_writes > troubled);
        recorder.wait_for_board_messages(FX, oracle::board(&frames, FX).count());
        gateway.state().mode = Mode::Open;
        assert_holds(&influx, &frames);
    }
}

#[test]
fn credentials_are_used_and_never_shown() {
    let influx = Influx::start(Some("pass word"));
    influx.query("CREATE USER writer WITH PASSWORD 'hunter2'");
    let (mut recorder, frames) = (recorder(), market(Profile::TINY, 53, 10));
    recorder.import(&frames);
    recorder.influx =
        format!("url = '{}'\nusername = 'writer'\nsecret_file = 'secret'", influx.url());
    assert_says(&recorder.fails(&["check"]), &["cannot read the secret"]);
    std::fs::write(recorder.path("secret"), "wrong-hunter2\n").unwrap();
    for command in ["ship", "check"] {
        let said = recorder.fails(&[command]);
        assert!(said.contains("refuses the credentials") && !said.contains("hunter2"), "{said}");
    }
    std::fs::write(recorder.path("secret"), "\u{feff}hunter2\r\n").unwrap();
    assert_says(&recorder.fails(&["ship"]), &["`bitflyer` is missing, and cannot be created"]);
    influx.query("CREATE DATABASE bitflyer");
    assert_says(&recorder.fails(&["check"]), &["HTTP 403"]);
    influx.query("GRANT WRITE ON bitflyer TO writer");
    assert_says(&recorder.ok(&["check"]), &["takes writes to `bitflyer`"]);
    recorder.ok(&["ship"]);
    assert_holds(&influx, &frames);
}

#[test]
fn a_database_of_integer_prices_stops_shipping_until_the_key_is_set() {
    let (influx, frames) = (Influx::default(), market(Profile::DEEP, 54, 10));
    influx.query("CREATE DATABASE bitflyer");
    influx.write(format!("{BOARD},type=old price=1i,size=1 {}", past()).as_bytes());
    let mut recorder = recorder();
    recorder.import(&frames);
    recorder = recorder.shipping(influx.url());
    assert_says(&recorder.fails(&["ship"]), &["set `price` under [influx]"]);
    recorder.influx += "price = 'integer'";
    influx.query("DROP MEASUREMENT lightning_executions_FX_BTC_JPY");
    recorder.ok(&["ship"]);
    assert_eq!(influx.count("price", BOARD), oracle::board_points(&frames, FX).len() + 1);

    recorder.import(&[Frame::board(past() + DAY, Kind::Diff, FX, &[(1.5, 1.0)], &[])]);
    assert_says(&recorder.fails(&["ship"]), &["the price 1.5", "cannot hold"]);
}

#[test]
fn points_beyond_the_retention_are_reported_and_can_be_sent_again() {
    let (influx, frames) = (Influx::default(), market(Profile::TINY, 55, 10));
    let mut recorder = recorder().shipping(influx.url());
    recorder.influx += "retention = '30d'";
    recorder.import(&frames);
    assert_eq!(influx.query("SHOW RETENTION POLICIES")[0].text("duration"), "720h0m0s");
    assert_says(
        &recorder.fails(&["status"]),
        &["InfluxDB dropped points from 2026-03-02", "retention"],
    );
    influx.query("ALTER RETENTION POLICY autogen ON bitflyer DURATION INF");
    recorder.ok(&["ship", "--from", "2026-03-01", "--to", "2026-03-03"]);
    assert_holds(&influx, &frames);
    assert_eq!(recorder.status()["refused"].to_string(), "[]");
}

#[test]
fn each_database_has_its_own_cursor_and_any_name_stays_a_name() {
    let (influx, frames) = (Influx::default(), market(Profile::TINY, 56, 10));
    let mut recorder = recorder().shipping(influx.url());
    recorder.import(&frames);
    let name = r#"a "b"; DROP DATABASE bitflyer&x"#;
    recorder.influx += &format!("database = '{name}'");
    recorder.ok(&["ship"]);
    let count =
        |database| influx.query_json(database, &format!("SELECT count(size) FROM {BOARD}"), "ns");
    assert_eq!(count(name), count("bitflyer"));
    assert_holds(&influx, &frames);
}
