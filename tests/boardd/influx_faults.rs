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
fn a_page_that_answers_200_stores_nothing() {
    let (influx, frames) = (Influx::default(), market(Profile::TINY, 54, 10));
    let gateway = Gateway::start(Some(influx.url()), None);
    let recorder = recorder();
    recorder.import(&frames);
    let recorder = recorder.shipping(gateway.url());
    for (mode, words) in [
        (Mode::Intercepting(200, "<html>Sign in</html>"), "does not answer like InfluxDB"),
        (Mode::Refusing(200, "{}"), "a proxy or a sign-in page"),
    ] {
        gateway.state().mode = mode;
        for command in ["check", "ship"] {
            assert_says(&recorder.fails(&[command]), &[words]);
        }
    }
    gateway.state().mode = Mode::Open;
    recorder.ok(&["ship"]);
    assert_holds(&influx, &frames);
}

#[test]
fn refused_points_are_remembered_until_they_are_stored() {
    let (influx, frames) = (Influx::default(), market(Profile::TINY, 55, 20));
    let gateway = Gateway::start(Some(influx.url()), None);
    let recorder = recorder().shipping(gateway.url());
    gateway.state().mode = Mode::RefusingMeasurement(BOARD);
    recorder.import(&frames);
    assert_eq!(influx.executions(FX).len(), oracle::executions(&frames, FX).len());
    let (from, to) = (at(past()), at(past() + 20 * SECOND));
    for mode in [Mode::RefusingMeasurement(BOARD), Mode::Refusing(401, "")] {
        gateway.state().mode = mode;
        recorder.fails(&["ship", "--from", &from, "--to", &to]);
        assert_says(&recorder.status()["refused"].to_string(), &[BOARD, "limit exceeded", &from]);
        assert_says(&recorder.fails(&["prune", "--before", &to]), &["nothing is deleted"]);
    }
    gateway.state().mode = Mode::Open;
    recorder.ok(&["ship", "--from", &from, "--to", &to]);
    assert_holds(&influx, &frames);
    assert_eq!(recorder.status()["refused"].to_string(), "[]");
    recorder.ok(&["prune", "--before", &to]);
}

#[test]
fn one_measurement_of_another_type_is_named_and_later_made_whole() {
    let (rig, frames) = (Rig::start(&[JsonRpc], &[FX]), market(Profile::DEEP, 58, 20));
    rig.influx.query("CREATE DATABASE bitflyer");
    rig.influx.write(b"quote,product=X bid=\"text\"");
    rig.exchange.play(&frames, 20.0);
    rig.assert_holds(&frames);
    rig.recorder.wait_for_problem("drop that measurement");
    assert_says(&rig.recorder.fails(&["ship"]), &["`quote` refuses points"]);
    rig.influx.query("DROP MEASUREMENT quote");
    wait_for("the quotes", || rig.recorder.status()["refused"] == serde_json::json!([]));
    assert_says(&rig.recorder.ok(&["ship", "--verify"]), &["lacks nothing"]);
    assert_eq!(rig.recorder.log().matches("`quote` refuses").count(), 1);
}

#[test]
fn points_older_than_the_retention_are_not_sent() {
    let (influx, old) = (Influx::default(), market(Profile::TINY, 59, 10));
    let recent = shifted(&market(Profile::TINY, 60, 10), (now() - DAY - past()) / 100 * 100);
    let recent = Vec::from_iter(oracle::board(&recent, FX).cloned());
    let gateway = Gateway::start(Some(influx.url()), None);
    let mut recorder = recorder();
    recorder.import(old.iter().chain(&recent));
    recorder = recorder.shipping(gateway.url());
    recorder.influx += "retention = '30d'";
    let output = recorder.output(&["ship"]);
    assert_says(&String::from_utf8_lossy(&output.stderr), &["are not sent, because"]);
    assert_eq!(influx.query("SHOW RETENTION POLICIES")[0].text("duration"), "720h0m0s");
    assert_eq!(gateway.state().board_lines, oracle::board_points(&recent, FX).len());
    assert_eq!(recorder.status()["refused"].to_string(), "[]");
    assert_says(&recorder.ok(&["ship", "--verify"]), &["lacks nothing"]);

    influx.query("ALTER RETENTION POLICY autogen ON bitflyer DURATION INF");
    assert_says(&recorder.ok(&["check"]), &["`retention` is not applied"]);
    recorder.ok(&["ship", "--verify"]);
    assert_holds(&influx, &[old, recent].concat());
}

#[test]
fn an_echo_of_the_credentials_leaves_no_trace() {
    let (exchange, gateway) = (Exchange::default(), Gateway::sink());
    let mut recorder =
        recorder().recording(exchange.settings(&[JsonRpc]), &[FX]).shipping(gateway.url());
    recorder.influx += "username = 'me'\nsecret_file = 'secret'";
    std::fs::write(recorder.path("secret"), "hunter2!").unwrap();
    gateway.state().mode =
        Mode::Intercepting(502, "bad gateway for Authorization: {authorization}");
    let process = recorder.start();
    recorder.wait_for_problem("HTTP 502");
    let mut texts = Vec::from(["status", "check"].map(|command| recorder.fails(&[command])));
    recorder.ok(&["backup", "copy"]);
    process.stop();
    let files = ["log", "data/archive.sqlite", "data/archive.sqlite-wal", "copy/archive.sqlite"];
    texts.extend(
        files.map(|file| {
            String::from_utf8_lossy(&std::fs::read(recorder.path(file)).unwrap()).into()
        }),
    );
    assert!(texts.iter().all(|text| !text.contains("bWU6aHVudGVyMiE")));
}

#[test]
fn a_copy_from_systemd_is_never_taken_for_another_file_of_its_name() {
    let (influx, frames) = (Influx::start(Some("own")), market(Profile::TINY, 61, 5));
    let mut recorder = recorder().shipping(influx.url());
    recorder.influx += "username = 'admin'\nsecret_file = 'token'";
    std::fs::write(recorder.path("token"), "own").unwrap();
    std::fs::write(recorder.path("secrets_token"), "another server's").unwrap();
    recorder.environment.push(("CREDENTIALS_DIRECTORY", recorder.path("").into()));
    assert_says(&recorder.import(&frames), &["InfluxDB is up to date"]);
}

#[test]
fn a_resend_beside_the_daemon_cannot_hide_a_lost_database() {
    let (mut rig, frames) = (Rig::start(&[JsonRpc], &[FX]), market(Profile::DEEP, 62, 20));
    rig.exchange.play(&frames, 100.0);
    rig.assert_holds(&frames);
    rig.influx.restart_empty();
    let last = rig.recorder.frames(FX).last().unwrap().time;
    assert_says(
        &rig.recorder.ok(&["ship", "--from", &at(last)]),
        &["the recorder has sent it again"],
    );
    rig.assert_holds(&frames);
}

#[test]
fn live_points_pass_a_backlog_and_status_gives_both() {
    let (exchange, sink) = (Exchange::default(), Gateway::sink());
    let recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
    let old = market(Profile::DEEP, 63, 1200);
    recorder.import(&old);
    sink.state().mode = Mode::Slow { millis: 300 };
    sink.state().kept = Some(Vec::new());
    let recorder = recorder.shipping(sink.url());
    let _process = recorder.start();
    exchange.wait_for_subscribers(1, CHANNELS);
    wait_for("the backlog to be under way", || sink.state().board_lines > 0);
    exchange.publish(&Frame::board(0, Kind::Diff, FX, &[(123.25, 1.0)], &[]));
    let has_it =
        || memchr::memmem::find(sink.state().kept.as_ref().unwrap(), b"price=123.25,").is_some();
    wait_for("the live point", has_it);
    let levels = oracle::board_points(&old, FX).len();
    assert!(sink.state().board_lines < levels / 2);
    wait_for("an estimate", || recorder.status()["daemon"]["influx"]["backlog_secs"].is_u64());
    let said = String::from_utf8(recorder.output(&["status"]).stdout).unwrap();
    assert_says(&said, &["live points", "a backlog of about", "will take about"]);
    sink.state().mode = Mode::Open;
    wait_for("the backlog", || sink.state().board_lines > levels);
    wait_for("status", || recorder.status()["daemon"]["influx"]["backlog_points"] == 0);
}

#[test]
fn check_says_when_influxdb_is_open_to_the_network() {
    let (open, locked) = (Influx::default(), Influx::start(Some("secret")));
    let says_so = |url: String| {
        let output = recorder().shipping(url).output(&["check"]);
        String::from_utf8(output.stdout).unwrap().contains("open to the network")
    };
    // The resolver takes this short form for 127.0.0.1, and boardd takes it for another host.
    let elsewhere = |influx: &Influx| influx.url().replace("127.0.0.1", "127.1");
    assert_eq!(
        [open.url(), elsewhere(&open), elsewhere(&locked)].map(says_so),
        [false, true, false]
    );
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
