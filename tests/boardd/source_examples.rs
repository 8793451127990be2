//! The shipped examples of one-minute bars, against stand-ins in the shapes that their APIs document.

use std::ops::Range;

use serde_json::{Value, json};

use crate::support::*;

const MINUTE_MS: i64 = 60_000;
const DAY_MS: i64 = 1440 * MINUTE_MS;

/// The opening times of the bars that there are. Some minutes have no trade.
fn bars(millis: Range<i64>) -> impl Iterator<Item = i64> {
    millis.step_by(MINUTE_MS as usize).filter(|time| time / MINUTE_MS % 50 != 7)
}

fn close(time: i64) -> String {
    format!("{}.50", time / MINUTE_MS % 9973)
}

fn day(date: &str, offset_hours: i64) -> Range<i64> {
    let start = nanos(&format!("{date}T000000Z")) / 1_000_000 + offset_hours * 60 * MINUTE_MS;
    start..start + DAY_MS
}

fn gmo_coin(request: &http::Request) -> Value {
    assert_eq!((&*request.path, &*request.query["interval"]), ("/public/v1/klines", "1min"));
    let bar = |time: i64| json!({"openTime": time.to_string(), "open": "1", "high": "9999", "low": "0", "close": close(time), "volume": "0.0001"});
    json!({"status": 0, "data": Vec::from_iter(bars(day(&request.query["date"], -3)).map(bar))})
}

fn bitbank(request: &http::Request) -> Value {
    let (_, date) = request.path.split_once("/candlestick/1min/").unwrap();
    let bar = |time| json!(["1", "9999", "0", close(time), "0.0001", time]);
    let ohlcv = Vec::from_iter(bars(day(date, 0)).map(bar));
    json!({"success": 1, "data": {"candlestick": [{"type": "1min", "ohlcv": ohlcv}]}})
}

fn binance(request: &http::Request) -> Value {
    assert_eq!((&*request.path, &*request.query["interval"]), ("/api/v3/klines", "1m"));
    let number = |name: &str| request.query.get(name).map(|text| text.parse::<i64>().unwrap());
    let bar = |time: i64| {
        json!([
            time,
            "1",
            "9999",
            "0",
            close(time),
            "0.0001",
            time + MINUTE_MS - 1,
            "2",
            3,
            "0",
            "0",
            "0"
        ])
    };
    let asked = bars(number("startTime").unwrap()..number("endTime").unwrap() + 1);
    asked.take(number("limit").unwrap_or(500) as usize).map(bar).collect()
}

/// A recorder with the example, pointed at a stand-in.
fn declare(example: &str, answer: fn(&http::Request) -> Value) -> (Recorder, http::Server) {
    let server =
        http::Server::start(0, None, move |request| http::Response::new(200, answer(&request)));
    let text =
        std::fs::read_to_string(project_file(&format!("config/sources/{example}.toml"))).unwrap();
    let (before, address) = text.split_once("url = \"https://").unwrap();
    let mut recorder = recorder();
    recorder.sources =
        format!("{before}url = \"{}/{}", server.url("http"), address.split_once('/').unwrap().1);
    recorder.products.clear();
    (recorder, server)
}

fn ten_days() -> Range<i64> {
    day("20261202", 0).start..day("20261212", 0).start
}

fn backfill(recorder: &Recorder, name: &str, symbol: &str) -> std::process::Output {
    let [from, to] = [ten_days().start, ten_days().end].map(|millis| at(millis * 1_000_000));
    recorder.output(&["backfill", name, "--product", symbol, "--from", &from, "--to", &to])
}

#[track_caller]
fn assert_has_ten_days(recorder: &Recorder, name: &str, symbol: &str) {
    let output = backfill(recorder, name, symbol);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let csv = recorder.ok(&["export", name, symbol]);
    let mut rows = csv.lines().map(|row| Vec::from_iter(row.split(',')));
    let column = rows.next().unwrap().iter().position(|name| *name == "close").unwrap();
    let rows = rows.map(|row| (row[1].parse::<i64>().unwrap() / 1000, row[column].to_owned()));
    let expected = Vec::from_iter(bars(ten_days()).map(|time| (time, close(time))));
    assert_same(
        name,
        &Vec::from_iter(rows.filter(|(time, _)| ten_days().contains(time))),
        &expected,
    );
    assert_eq!(recorder.gaps(name, symbol), []);
    assert_says(
        &String::from_utf8_lossy(&backfill(recorder, name, symbol).stdout),
        &["in 0 requests"],
    );
}

#[test]
fn each_example_brings_every_bar_with_numbers_as_numbers() {
    let influx = Influx::default();
    for (example, symbol, answer) in [
        ("gmo-coin", "BTC", gmo_coin as fn(&http::Request) -> Value),
        ("bitbank", "btc_jpy", bitbank),
        ("binance", "BTCUSDT", binance),
    ] {
        let (name, (recorder, _server)) = (&example.replace('-', "_"), declare(example, answer));
        let recorder = recorder.shipping(influx.url());
        assert_has_ten_days(&recorder, name, symbol);
        let start = ten_days().start;
        let point = &influx.query(&format!("SELECT * FROM {name} WHERE time = {start}ms"))[0];
        assert_eq!(
            (point.text("symbol"), point.number("close")),
            (symbol.into(), close(start).parse().unwrap())
        );
        recorder.ok(&["export", name, symbol, "-o", "bars.parquet"]);
        let script = "import pandas; print(pandas.read_parquet('bars.parquet').close.dtype)";
        assert_eq!(python(&recorder, "-c".as_ref(), &[script]), "float64\n");
    }
}

#[test]
fn a_source_that_ignores_the_end_of_the_range_is_asked_until_it_has_given_every_day() {
    let (recorder, _server) = declare("binance", |request| {
        let from: i64 = request.query["startTime"].parse().unwrap();
        let bar = |time| json!([time, "1", "1", "1", close(time), "1", 0, "0", 0, "0", "0", "0"]);
        bars(from..from / DAY_MS * DAY_MS + DAY_MS).take(300).map(bar).collect()
    });
    assert_has_ten_days(&recorder, "binance", "BTCUSDT");
}

#[test]
fn a_day_that_begins_elsewhere_is_refused_and_covers_nothing() {
    let (mut recorder, _server) = declare("gmo-coin", gmo_coin);
    recorder.sources = recorder.sources.replace("day_starts", "# day_starts");
    let output = backfill(&recorder, "gmo_coin", "BTC");
    assert!(!output.status.success());
    assert_says(&String::from_utf8_lossy(&output.stderr), &["`day_starts`"]);
    assert_says(&recorder.ok(&["gaps"]), &["Nothing has been recorded"]);
}
