//! bitFlyer's REST datasets: only what is missing, once, and within the budget.

use crate::support::*;

const EXECUTIONS: &str = "getexecutions";

/// Sparse ids, some of them against the order of time.
fn executions(count: i64, newest: i64, spacing: i64) -> Vec<Execution> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    let execution = |index: i64| Execution {
        id: 2_500_000_000 + index * 7 + random.i64(0..7),
        side: ["BUY", "SELL", ""][random.usize(..3)],
        price: 100.0 + index as f64 / 4.0,
        size: 0.01,
        time: newest
            - (count - index) * spacing
            - random.i64(0..SECOND) / 100 * 100
            - i64::from(index % 97 == 0) * 143 * SECOND,
    };
    (0..count).map(execution).collect()
}

fn on_stream(executions: &[Execution]) -> Vec<Frame> {
    let frame = |row: &Execution| Frame {
        time: row.time,
        kind: Kind::Executions,
        product: FX.into(),
        payload: format!("[{}]", row.on_stream()),
    };
    executions.iter().map(frame).collect()
}

fn serving(executions: &[Execution]) -> (Exchange, Recorder) {
    let exchange = Exchange::default();
    exchange.rest.add_executions(FX, executions.to_vec());
    let recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
    (exchange, recorder)
}

fn exported_ids(recorder: &Recorder) -> Vec<i64> {
    let csv = String::from_utf8(recorder.output(&["export", "trades", FX]).stdout).unwrap();
    let mut ids: Vec<i64> =
        csv.lines().skip(1).map(|row| row.split(',').nth(4).unwrap().parse().unwrap()).collect();
    ids.sort();
    ids
}

fn ids(executions: &[Execution]) -> Vec<i64> {
    executions.iter().map(|execution| execution.id).collect()
}

#[test]
fn six_thousand_executions_are_stored_once_through_a_kill() {
    let (all, influx) = (executions(6000, now() - 60 * SECOND, SECOND), Influx::default());
    let (exchange, recorder) = serving(&all);
    let recorder = recorder.shipping(influx.url());
    recorder.import(on_stream(&all[5000..5400]).iter().step_by(3));
    exchange.rest.state().faults.extend([
        Fault::None,
        Fault::None,
        Fault::None,
        Fault::None,
        Fault::Stall(10),
    ]);
    let killed = Process::spawn(&mut recorder.command(&["backfill", "executions"]));
    wait_for("five requests", || exchange.rest.requests(EXECUTIONS) == 5);
    killed.end_with(Signal::KILL);
    assert_says(
        &recorder.ok(&["backfill", "executions"]),
        &["boardd import", "InfluxDB is up to date"],
    );
    assert_holds(&influx, &on_stream(&all));
    let requests = exchange.rest.requests(EXECUTIONS);
    assert!(requests <= 16, "{requests} requests");
    assert_eq!(influx.count("latency_ms", "lightning_executions_FX_BTC_JPY"), 134);
    recorder.ok(&["backfill", "executions"]);
    assert_eq!(exchange.rest.requests(EXECUTIONS), requests + 1);
    assert_eq!(recorder.gaps("executions", FX), []);
}

#[test]
fn twelve_hundred_new_rows_are_all_fetched() {
    let all = executions(1500, now() - 60 * SECOND, SECOND);
    let (exchange, recorder) = serving(&all[..300]);
    recorder.ok(&["backfill", "executions"]);
    let before = exchange.rest.requests(EXECUTIONS);
    exchange.rest.add_executions(FX, all.clone());
    assert_says(&recorder.ok(&["backfill", "executions"]), &["1,200 new rows in 3 requests"]);
    assert_eq!(exchange.rest.requests(EXECUTIONS), before + 3);
    assert_eq!(exported_ids(&recorder), ids(&all));
}

#[test]
fn everything_inside_31_days_is_fetched_however_the_last_page_is_answered() {
    for refuses_straddling_pages in [false, true] {
        let all = executions(1000, now() - 1800 * SECOND, 3600 * SECOND);
        let (exchange, recorder) = serving(&all);
        exchange.rest.state().refuses_straddling_pages = refuses_straddling_pages;
        recorder.ok(&["backfill", "executions"]);
        let kept: Vec<_> = all.iter().filter(|row| row.time > now() - 31 * DAY).cloned().collect();
        assert_eq!(exported_ids(&recorder), ids(&kept));
        let gaps = recorder.ok(&["gaps", "--json", "--from", "-40d", "--to", "-32d"]);
        assert_says(&gaps, &[r#""dataset":"executions""#, "expired"]);
        assert_says(&recorder.ok(&["backfill", "executions"]), &["0 new rows in 1 request"]);
    }
}

#[test]
fn an_error_never_covers() {
    let all = executions(700, now() - 60 * SECOND, SECOND);
    for (fault, words) in [
        (Fault::html(524), "HTTP 524"),
        (Fault::html(200), "not a list of executions"),
        (Fault::refusal(200, -500, "Something broke"), "Something broke"),
        (Fault::Stall(0), "cannot be reached"),
    ] {
        let (exchange, recorder) = serving(&all);
        exchange.rest.state().faults.push_back(Fault::None);
        exchange.rest.state().lasting_fault = Some(fault);
        assert_says(&recorder.fails(&["backfill", "executions"]), &["still missing", words]);
        let from = at(all[0].time);
        assert_says(
            &recorder.ok(&["gaps", "--from", &from, "--to", &at(all[150].time)]),
            &[" 0.00% covered", "boardd backfill"],
        );
        exchange.rest.state().lasting_fault = None;
        recorder.ok(&["backfill", "executions"]);
        assert_eq!(exported_ids(&recorder), ids(&all));
    }
}

#[test]
fn a_timeout_and_an_error_page_are_retried() {
    let all = executions(700, now() - 60 * SECOND, SECOND);
    let (exchange, recorder) = serving(&all);
    exchange.rest.state().faults.extend([Fault::None, Fault::Stall(20), Fault::html(524)]);
    recorder.ok(&["backfill", "executions"]);
    assert_eq!(exported_ids(&recorder), ids(&all));
}

#[test]
fn the_budget_holds_across_restarts_and_between_the_daemon_and_the_command() {
    let (exchange, mut recorder) = serving(&executions(30_000, now() - 60 * SECOND, SECOND));
    recorder.bitflyer += "requests_per_5min = 20\n";
    recorder.backfills = true;
    for _ in 0..2 {
        let _processes = [recorder.start(), Process::spawn(&mut recorder.command(&["backfill"]))];
        wait_for("requests", || exchange.rest.requests("") >= 18);
        sleep_ms(2500);
    }
    assert!(exchange.rest.requests("") <= 20, "{} requests", exchange.rest.requests(""));
}

#[test]
fn it_leaves_the_last_of_the_address_limit_to_others() {
    let (exchange, recorder) = serving(&executions(30_000, now() - 60 * SECOND, SECOND));
    exchange.rest.state().spent_by_others = 445;
    let _process = Process::spawn(&mut recorder.command(&["backfill", "executions"]));
    wait_for("requests", || exchange.rest.requests("") >= 5);
    sleep_ms(2000);
    assert_eq!(exchange.rest.requests(""), 5);
}

#[test]
fn the_daemon_fetches_what_the_stream_dropped_and_samples_the_full_board() {
    let all = executions(800, now() - 120 * SECOND, SECOND);
    let board = Frame::board(0, Kind::Snapshot, FX, &[(98.0, 2.0), (99.0, 1.0)], &[(101.0, 0.5)]);
    let rig = Rig::start_with(&[JsonRpc], &[FX], |recorder, exchange| {
        recorder.backfills = true;
        exchange.rest.add_executions(FX, all.clone());
        exchange.publish(&board);
    });
    rig.exchange.play(on_stream(&all).iter().step_by(2), 1e6);
    rig.assert_holds(&on_stream(&all));
    let csv = rig.recorder.ok(&["export", "full_board", FX]);
    let rows = Vec::from_iter(csv.lines().skip(1).map(|row| row.splitn(5, ',').last().unwrap()));
    assert_eq!(rows, ["true,bid,99,1", "true,bid,98,2", "true,ask,101,0.5"]);
    assert_says(
        &rig.recorder.ok(&["backfill", "executions"]),
        &["0 new rows in 1 request", "up to date"],
    );
}

#[test]
fn funding_rates_are_fetched_once() {
    let (influx, (exchange, recorder)) = (Influx::default(), serving(&[]));
    let recorder = recorder.shipping(influx.url());
    recorder.ok(&["backfill", "funding_rate"]);
    let stored = influx.query("SELECT rate FROM funding_rate WHERE product = 'FX_BTC_JPY'");
    let stored = Vec::from_iter(stored.iter().map(|row| (row.integer("time"), row.number("rate"))));
    assert_same(
        "rates",
        &stored,
        &Vec::from_iter(Rest::funding().take_while(|&(time, _)| time <= now())),
    );
    let requests = exchange.rest.requests("");
    assert!(requests <= stored.len() / 490 + 1);
    recorder.ok(&["backfill", "funding_rate"]);
    assert!(
        exchange.rest.requests("") <= requests + 1,
        "only the present period may be asked again"
    );
    let csv = recorder.ok(&["export", "funding_rate", FX]);
    assert_eq!(csv.lines().count(), stored.len() + 1);
    assert!(
        csv.starts_with(
            "symbol,timestamp,calculation_date,rate,settlement_date\nFX_BTC_JPY,1711602000000000,"
        ),
        "{csv:.200}"
    );
}

#[test]
fn a_dry_run_fetches_and_writes_nothing() {
    let (exchange, recorder) = serving(&[]);
    assert_says(
        &recorder.ok(&["backfill", "--dry-run"]),
        &["executions: about", "funding_rate: ", "requests"],
    );
    assert_says(&recorder.fails(&["backfill", "board"]), &["cannot be fetched", "boardd import"]);
    assert_says(&recorder.fails(&["backfill", FX]), &["--product"]);
    assert_eq!(exchange.rest.requests(""), 0);
    assert!(!recorder.path("data").exists());
}

#[test]
fn status_warns_before_a_hole_expires() {
    let (_exchange, recorder) = serving(&[]);
    recorder.import(&on_stream(&executions(5, now() - 29 * DAY, SECOND)));
    assert_says(
        &recorder.fails(&["status"]),
        &["bitFlyer drops them in 1d 23h", "boardd backfill"],
    );
}

#[test]
fn an_execution_that_cannot_be_read_makes_a_gap_and_blocks_no_other() {
    let mut rows = executions(1200, now() - 60 * SECOND, 10 * SECOND);
    let (good, bad) = (rows[700].clone(), Execution { price: -1.0, ..rows[700].clone() });
    rows[700] = bad;
    let (exchange, recorder) = serving(&rows);
    recorder.ok(&["backfill", "executions"]);
    rows.remove(700);
    assert_eq!(exported_ids(&recorder), ids(&rows));
    let unreadable = |recorder: &Recorder| {
        Vec::from_iter(
            recorder
                .gaps("executions", FX)
                .into_iter()
                .filter(|(.., reason)| reason == "unreadable"),
        )
    };
    let [(from, to, _)] = unreadable(&recorder)[..] else { panic!("it is not one gap") };
    assert!((from..to).contains(&good.time) && to - from < 30 * SECOND);
    assert_says(&recorder.ok(&["export", "unreadable", "all"]), &[&good.id.to_string()]);

    exchange.rest.add_executions(FX, [good.clone()]);
    recorder.ok(&["backfill", "executions", "--retry-empty"]);
    assert!(exported_ids(&recorder).contains(&good.id) && unreadable(&recorder).is_empty());
}

#[test]
fn a_reply_that_lacks_streamed_executions_confirms_nothing_about_them() {
    let all = executions(90, now() - 60 * SECOND, 300 * SECOND);
    // What REST shows at first: nothing new, only the older of the new, and only the newer.
    for shown in [0..0, 30..45, 75..90] {
        let (exchange, recorder) = serving(&all[..30]);
        recorder.ok(&["backfill", "executions"]);
        recorder.import(on_stream(&all[58..60]).iter());
        exchange.rest.add_executions(FX, all[shown].to_vec());
        assert_says(&recorder.fails(&["backfill", "executions"]), &["which the archive holds"]);
        exchange.rest.add_executions(FX, all.clone());
        recorder.ok(&["backfill", "executions"]);
        assert_eq!(exported_ids(&recorder), ids(&all));
    }
}
