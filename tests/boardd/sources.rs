//! Sources that are declared in the config, against a server shaped like Tushare.

use jiff::civil::{Date, Weekday};
use jiff::{ToSpan, tz::TimeZone};

use crate::support::*;

fn today() -> Date {
    TimeZone::get("Asia/Shanghai").unwrap().to_datetime(timestamp(now())).date()
}

fn symbols(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{number:06}.SZ")).collect()
}

/// The shipped example, pointed at the server.
fn declare(recorder: &mut Recorder, server: &Tushare, symbols: &[String], from: Date) {
    std::fs::write(recorder.path("token"), format!("{}\n", Tushare::TOKEN)).unwrap();
    std::fs::write(recorder.path("symbols.txt"), symbols.join("\r\n")).unwrap();
    let example = std::fs::read_to_string(project_file("config/sources/tushare.toml")).unwrap();
    let adapt = |line: &str| match line.split(" = ").next().unwrap() {
        "url" => format!("url = '{}'", server.url()),
        "symbols" => "symbols_file = 'symbols.txt'".into(),
        "secret_file" => "secret_file = 'token'".into(),
        "from" => format!("from = {from}"),
        "row_limit" if server.state().row_limit < 5000 => {
            format!("row_limit = {}", server.state().row_limit)
        }
        "requests_per_minute" => "requests_per_minute = 5000".into(),
        _ => line.into(),
    };
    recorder.sources = Vec::from_iter(example.lines().map(adapt)).join("\n");
    recorder.products.clear();
}

/// Returns how many requests it took.
fn backfill(recorder: &Recorder, server: &Tushare, more: &[&str]) -> usize {
    let before = server.state().requests.len();
    recorder.ok(&[&["backfill", "daily"], more].concat());
    server.state().requests.len() - before
}

fn stored(recorder: &Recorder) -> Vec<(String, String, f64)> {
    let csv = recorder.ok(&["export", "daily", "all"]);
    let row = |row: &str| {
        let cells: Vec<_> = row.split(',').collect();
        (cells[0].to_owned(), cells[3].to_owned(), cells[4].parse().unwrap())
    };
    let mut rows: Vec<_> = csv.lines().skip(1).map(row).collect();
    rows.sort_by(|one, other| (&one.0, &one.1).cmp(&(&other.0, &other.1)));
    rows
}

fn served(server: &Tushare, symbols: &[String], from: Date) -> Vec<(String, String, f64)> {
    let state = server.state();
    let days = || from.series(1.day()).take_while(|&day| day <= state.published);
    let cells = symbols.iter().flat_map(|symbol| days().map(move |day| (symbol, day)));
    cells
        .filter_map(|(symbol, day)| {
            Some((symbol.clone(), day.strftime("%Y%m%d").to_string(), state.close(symbol, day)?))
        })
        .collect()
}

fn midnight(day: Date) -> String {
    format!("{day}T00:00:00+08:00")
}

#[test]
fn one_new_day_for_three_thousand_symbols_costs_one_request() {
    let (all, monday) =
        (symbols(3000), (today() - 14.days()).nth_weekday(-1, Weekday::Monday).unwrap());
    let (server, influx) = (Tushare::start(all.clone(), monday + 2.days()), Influx::default());
    let mut recorder = recorder().shipping(influx.url());
    declare(&mut recorder, &server, &all, monday);
    assert_eq!(backfill(&recorder, &server, &["--to", &midnight(monday + 2.days())]), 2);
    let to = midnight(monday + 3.days());
    assert_says(
        &recorder.ok(&["backfill", "daily", "--to", &to, "--dry-run"]),
        &["daily: 1 request", "all symbols at"],
    );
    assert_eq!(backfill(&recorder, &server, &["--to", &to]), 1);
    let expected = served(&server, &all, monday);
    assert_same("rows", &stored(&recorder), &expected);
    assert_eq!(influx.count("close", "daily"), expected.len());
    let first = &influx.query("SELECT * FROM daily WHERE symbol = '000000.SZ' LIMIT 1")[0];
    assert_eq!(first.number("close"), expected[0].2);
    assert!(!first.has("note") && !first.has("trade_date"));
}

#[test]
fn the_whole_market_costs_one_request_unless_the_account_cuts_it() {
    let (all, monday) =
        (symbols(5400), (today() - 14.days()).nth_weekday(-1, Weekday::Monday).unwrap());
    let wanted = [&all[..3], &all[5397..]].concat();
    for (limit, requests) in [(6000, 1), (5000, 4)] {
        let (server, mut recorder) = (Tushare::start(all.clone(), monday), recorder());
        server.state().row_limit = limit;
        declare(&mut recorder, &server, &wanted, monday);
        let suspended =
            wanted[..3].iter().filter(|symbol| server.state().close(symbol, monday).is_none());
        let requests = requests + if limit == 5000 { suspended.count() } else { 0 };
        assert_eq!(backfill(&recorder, &server, &["--to", &midnight(monday + 1.day())]), requests);
        assert_same("rows", &stored(&recorder), &served(&server, &wanted, monday));
    }
}

#[test]
fn ten_years_of_one_new_symbol_cost_one_request() {
    let (all, from, to) = (symbols(4), today() - 10.years(), midnight(today() - 2.days()));
    let server = Tushare::start(all.clone(), today() - 3.days());
    let mut recorder = recorder();
    declare(&mut recorder, &server, &all[..3], from);
    // A first or last day without a row may be asked for again.
    let requests = |symbols: &[String]| {
        let is_open = |day: &Date| day.weekday().to_monday_one_offset() <= 5;
        let ends = [(from, 1), (today() - 3.days(), -1)]
            .map(|(day, step)| day.series(step.days()).find(is_open).unwrap());
        let ends =
            symbols.iter().flat_map(|symbol| ends.map(|day| server.state().close(symbol, day)));
        symbols.len() + ends.filter(Option::is_none).count()
    };
    assert!(backfill(&recorder, &server, &["--to", &to]) <= requests(&all[..3]));
    declare(&mut recorder, &server, &all, from);
    assert!(backfill(&recorder, &server, &["--to", &to]) <= requests(&all[3..]));
    assert_same("rows", &stored(&recorder), &served(&server, &all, from));
    assert_eq!(backfill(&recorder, &server, &["--to", &to]), 0);
    assert_eq!(backfill(&recorder, &server, &["--to", &to, "--retry-empty"]), 4);
    assert_same("rows", &stored(&recorder), &served(&server, &all, from));
    let one = recorder.ok(&["export", "daily", "000001.sz"]);
    assert!(
        one.lines().skip(1).is_sorted()
            && one.lines().nth(1).unwrap().ends_with(r#",,"'=1+1, ""so""""#),
        "{one:.300}"
    );
}

#[test]
fn a_bar_that_is_not_published_yet_is_asked_for_again() {
    let (all, from) = (symbols(30), today() - 9.days());
    let server = Tushare::start(all.clone(), today() - 6.days());
    let mut recorder = recorder();
    declare(&mut recorder, &server, &all, from);
    recorder.sources =
        recorder.sources.replace(r#"settles_after = "6h""#, r#"settles_after = "6d""#);
    backfill(&recorder, &server, &[]);
    server.state().published = today();
    backfill(&recorder, &server, &[]);
    assert_same("rows", &stored(&recorder), &served(&server, &all, from));
}

#[test]
fn an_error_inside_http_200_covers_nothing_and_shows_no_secret() {
    let (all, from) = (symbols(1), today() - 20.days());
    let server = Tushare::start(all.clone(), today());
    let mut recorder = recorder();
    declare(&mut recorder, &server, &all, from);
    std::fs::write(recorder.path("token"), "wrong-hunter2").unwrap();
    let said = recorder.fails(&["backfill"]);
    assert!(said.contains("40101") && !said.contains("hunter2"), "{said}");
    declare(&mut recorder, &server, &all, from);
    backfill(&recorder, &server, &[]);
    assert_same("rows", &stored(&recorder), &served(&server, &all, from));
}

#[test]
fn after_any_requests_and_faults_the_rows_are_the_servers_each_once() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (all, from) = (symbols(random.usize(1..25)), today() - 70.days());
        let server = Tushare::start(all.clone(), today() - 3.days());
        server.state().row_limit = random.usize(5..40);
        server.state().holidays.extend((0..5).map(|_| from + random.i64(0..60).days()));
        let mut recorder = recorder();
        declare(&mut recorder, &server, &all, from);
        for _ in 0..4 {
            let faults = [
                Fault::html(524),
                Fault::Stall(0),
                Fault::Reply(200, r#"{"code":40203,"msg":"slow down"}"#.into()),
            ];
            server.state().faults = [Fault::None, random.choice(faults).unwrap()].into();
            let start = from + random.i64(0..50).days();
            let (start, end) = (midnight(start), midnight(start + random.i64(1..15).days()));
            let products =
                Vec::from_iter((0..random.usize(1..6)).map(|_| &*all[random.usize(..all.len())]))
                    .join(",");
            let request = ["--from", &start, "--to", &end, "--product", &products];
            backfill(&recorder, &server, &request);
            assert_eq!(backfill(&recorder, &server, &request), 0, "seed {seed}");
        }
        let to = midnight(today() - 2.days());
        backfill(&recorder, &server, &["--to", &to]);
        assert_same(&format!("seed {seed}"), &stored(&recorder), &served(&server, &all, from));
        assert_eq!(backfill(&recorder, &server, &["--to", &to]), 0, "seed {seed}");
    }
}

#[test]
fn a_source_can_be_asked_by_get_and_answer_with_objects() {
    let server = http::Server::start(0, None, |request| {
        assert_eq!((&*request.query["s"], &*request.headers["x-key"]), ("A&B=1", "key"));
        let minute = request.query["from"].parse::<i64>().unwrap();
        http::Response::new(
            200,
            format!(r#"{{"bars":[{{"t":{minute},"last price":1.5,"n":2,"text":"x"}}]}}"#),
        )
    });
    let influx = Influx::default();
    let mut recorder = recorder().shipping(influx.url());
    std::fs::write(recorder.path("key"), "key").unwrap();
    recorder.sources = format!(
        r#"[sources.bars]
        symbols = ["A&B=1"]
        from = 2026-03-02
        secret_file = "key"
        headers = {{ X-Key = "{{secret}}" }}
        by_symbol.url = "{}/bars?s={{symbol}}&from={{from}}&to={{to}}"
        rows = "/bars"
        time_field = "t"
        time_format = "unix"
        spacing = "1m"
        settles_after = "1m"
        row_limit = 100
        requests_per_minute = 60"#,
        server.url("http")
    );
    recorder.ok(&["backfill", "bars", "--from", &at(past()), "--to", &at(past() + 60 * SECOND)]);
    let rows = influx.query("SELECT * FROM bars");
    let values = rows.iter().map(|row| {
        (row.integer("time"), row.text("symbol"), row.number("last price"), row.number("n"))
    });
    assert_eq!(Vec::from_iter(values), [(past(), "A&B=1".into(), 1.5, 2.0)]);
}

#[test]
fn a_secret_that_a_source_echoes_in_another_spelling_is_kept_nowhere() {
    const ESCAPED: &str = r"hunter2\/\u003c\u0026more";
    let server = http::Server::start(0, None, |request| match &*request.query["s"] {
        "bad" => http::Response::new(500, format!(r#"{{"error":"{ESCAPED}"}}"#)),
        _ => http::Response::new(
            200,
            format!(r#"[{{"t":{},"n":2,"key":"{ESCAPED}","{ESCAPED}":1}}]"#, request.query["from"]),
        ),
    });
    let mut recorder = recorder();
    std::fs::write(recorder.path("key"), "hunter2/<&more").unwrap();
    recorder.sources = format!(
        r#"[sources.bars]
        symbols = ["good", "bad"]
        from = 2026-03-02
        secret_file = "key"
        headers = {{ X-Key = "{{secret}}" }}
        by_symbol.url = "{}/bars?s={{symbol}}&from={{from}}&to={{to}}"
        rows = "/"
        time_field = "t"
        time_format = "unix"
        spacing = "1m"
        settles_after = "1m"
        row_limit = 100
        requests_per_minute = 6000"#,
        server.url("http")
    );
    let (from, to) = (at(past()), at(past() + 60 * SECOND));
    let backfill = |symbol| ["backfill", "bars", "--product", symbol, "--from", &from, "--to", &to];
    recorder.ok(&backfill("good"));
    let (said, stored) =
        (recorder.fails(&backfill("bad")), recorder.ok(&["export", "bars", "good"]));
    assert!(said.contains("HTTP 500") && !said.contains("hunter2"), "{said}");
    assert!(stored.lines().count() == 2 && !stored.contains("hunter2"), "{stored}");
}
