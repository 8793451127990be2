//! `boardd serve`, as programs meet it.

use std::io::{Read, Write};

use crate::support::*;

fn with_a_gap() -> (Recorder, Vec<Frame>) {
    let (recorder, frames) = (recorder(), market(Profile::DEEP, 120, 200));
    recorder.import(between(&frames, 0, 80).iter().chain(&between(&frames, 120, 200)));
    (recorder, frames)
}

#[test]
fn the_api_answers_as_the_commands_do() {
    let (recorder, _) = with_a_gap();
    let (site, time) = (recorder.serve(), at(past() + 30 * SECOND));
    for (path, command) in [
        (format!("book/{FX}?at={time}&depth=3"), format!("book {FX} --json --at {time} --depth 3")),
        (
            "book/fx_btc_jpy?at=2026-03-02T21:00:30+09:00&depth=".into(),
            format!("book {FX} --json --at {time}"),
        ),
        ("gaps?min-duration=10s".into(), "gaps --json --min-duration 10s".into()),
        (format!("gaps?product={FX}&to={time}"), format!("gaps {FX} --json --to {time}")),
        (format!("export/book/{FX}.csv?from={time}"), format!("export book {FX} --from {time}")),
        (format!("export/snapshots/{FX}.csv?depth=2"), format!("export snapshots {FX} --depth 2")),
        (format!("export/raw/{FX}.log"), format!("export raw {FX}")),
    ] {
        let expected = recorder.ok(&Vec::from_iter(command.split(' ')));
        assert!(site.get(&format!("/api/{path}")).text().trim() == expected.trim(), "{path}");
    }
    assert_eq!(site.get("/api/status").json()["problems"], recorder.status()["problems"]);
    assert_says(&site.get("/metrics").text(), &["# TYPE boardd_healthy gauge\nboardd_healthy 0\n"]);

    let export = format!("/api/export/trades/{FX}");
    let rows = python(&recorder, &project_file("tests/python/read_url.py"), &[&site.url(&export)]);
    assert_eq!(rows.trim().parse(), Ok(recorder.ok(&["export", "trades", FX]).lines().count() - 1));
    // DuckDB would take any length for the file's.
    let head = site.ask("HEAD", &format!("/api/export/book/{FX}.parquet?from={time}"), &[]);
    assert!(head.status == 200 && !head.headers.contains_key("content-length"));
    assert_eq!(head.headers["boardd-gaps"], "1");
}

#[test]
fn a_request_that_cannot_be_answered_gets_its_cause() {
    let empty = recorder();
    assert_says(&empty.serve().get("/api/gaps").text(), &["there is no archive"]);
    // As it is for a moment, when the recorder first starts.
    std::fs::create_dir(empty.path("data")).unwrap();
    std::fs::write(empty.path("data/archive.sqlite"), "").unwrap();
    assert_eq!(empty.serve().get("/view/products").json()["products"], serde_json::json!([]));
    let (recorder, _) = with_a_gap();
    let site = recorder.serve();
    for (path, status, words) in [
        (
            format!("/api/book/{FX}?at={}", at(past() + 100 * SECOND)),
            404,
            "in a gap (capture_break",
        ),
        (format!("/api/book/{FX}?at=noon"), 400, "`at`: it is not a time"),
        (format!("/api/book/{FX}?dept=1"), 400, "no parameter `dept` here. It takes: at, depth"),
        (format!("/api/book/{FX}?depth=0"), 400, "must be from 1"),
        ("/api/book/%3Cb%3E".into(), 404, "only of FX_BTC_JPY"),
        ("/api/gaps?from=-1h&to=-2h".into(), 400, "is not before"),
        (format!("/api/export/book/{FX}.xlsx"), 400, "end the name in .csv"),
        (format!("/api/export/raw/{FX}.parquet"), 400, "not Parquet"),
        (format!("/api/export/bok/{FX}.csv"), 404, "no `bok`"),
        (format!("/view/heatmap/{FX}?from=-1h&to=now&columns=99999"), 400, "to 1000"),
        (format!("/view/heatmap/{FX}?from=-1h&to=now&low=NaN&high=1"), 400, "low price"),
        ("/..%2Fboardd.toml".into(), 404, "there is nothing here"),
    ] {
        let reply = site.get(&path);
        assert_says(&reply.text(), &[words]);
        assert_eq!(
            (reply.status, reply.headers["content-type"].as_bytes()),
            (status, &b"application/json"[..]),
            "{path}"
        );
    }
    for extremes in
        ["from=1678-01-01&to=2261-01-01&columns=1&rows=1", "from=-1s&to=now&low=0&high=1e300"]
    {
        assert_eq!(site.get(&format!("/view/heatmap/{FX}?{extremes}")).status, 200);
    }
    assert_eq!(site.ask("DELETE", "/api/status", &[]).status, 405);
}

#[test]
fn only_this_machine_or_the_password_gets_in() {
    let mut recorder = recorder();
    let site = recorder.serve();
    let status =
        |site: &Site, headers: &[(&str, &str)]| site.ask("GET", "/api/status", headers).status;
    for (host, expected) in [
        ("localhost:9", 200),
        ("[::1]:8420", 200),
        ("other.test", 403),
        ("localhost.other.test", 403),
        ("127.0.0.1.other.test", 403),
    ] {
        assert_eq!(status(&site, &[("host", host)]), expected, "{host}");
    }
    assert_eq!(
        status(&site, &[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "image")]),
        403
    );
    assert_eq!(
        status(&site, &[("sec-fetch-site", "cross-site"), ("sec-fetch-dest", "document")]),
        200
    );
    let page = site.ask("GET", "/", &[("origin", "http://other.test")]);
    assert_says(page.headers["content-security-policy"].to_str().unwrap(), &["default-src 'none'"]);
    assert!(!page.headers.contains_key("access-control-allow-origin"));

    recorder.sources = "[web]\nlisten = '0.0.0.0:0'\n".into();
    for command in ["serve", "check"] {
        assert_says(&recorder.fails(&[command]), &["needs a password: set `secret_file`"]);
    }
    recorder.sources += "secret_file = 'password'";
    assert_says(&recorder.fails(&["serve"]), &["cannot read the secret"]);
    std::fs::write(recorder.path("password"), "\u{feff}a:b\r\n").unwrap();
    assert_says(&recorder.ok(&["check"]), &["with a password"]);
    let site = recorder.serve();
    for path in
        ["/", "/main.js", "/metrics", "/view/products", "/api/export/book/A.csv", "/nothing"]
    {
        assert!(site.get(path).headers.contains_key("www-authenticate"), "{path}");
    }
    // `me:a:b`, `:a:b`, `me:a:`, `a:b`
    for (given, expected) in [
        ("Basic bWU6YTpi", 200),
        ("basic OmE6Yg==", 200),
        ("Basic bWU6YTo=", 401),
        ("Basic YTpi", 401),
        ("Basic", 401),
    ] {
        assert_eq!(
            status(&site, &[("authorization", given), ("host", "pi.test")]),
            expected,
            "{given}"
        );
    }
}

#[test]
fn stalled_clients_hold_up_neither_the_others_nor_the_wal() {
    let exchange = Exchange::default();
    let recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
    recorder.import(&market(Profile::DEEP, 121, 1200));
    let (process, site) = (recorder.start(), recorder.serve());
    exchange.wait_for_subscribers(1, CHANNELS);
    let export = format!("/api/export/book/{FX}.csv");
    let heatmap =
        format!("/view/heatmap/{FX}?from={}&to={}", at(past()), at(past() + 1200 * SECOND));
    let mut stalled =
        vec![site.stall(&export), std::net::TcpStream::connect(&site.address).unwrap()];
    stalled[0].read_exact(&mut [0; 1000]).unwrap();
    stalled[1].write_all(b"GET / HT").unwrap();
    stalled.extend([&export; 3].into_iter().chain([&heatmap; 20]).map(|path| site.stall(path)));

    exchange.play(market(Profile::TINY, 122, 20), 10.0);
    let book = format!("/api/book/{FX}?at={}", at(past() + 60 * SECOND));
    wait_for("an answer", || site.get(&book).status == 200);
    assert_says(&site.get("/metrics").text(), &["boardd_link_up{link=\"json-rpc\"} "]);
    // No reader may keep a snapshot open.
    let sql = rusqlite::Connection::open(recorder.path("data/archive.sqlite")).unwrap();
    let is_blocked =
        || sql.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0));
    wait_for("an empty WAL", || is_blocked().is_ok_and(|is_blocked| !is_blocked));
    drop(stalled);
    process.stop();
    assert!(site.get(&export).text() == recorder.ok(&["export", "book", FX]));
}
