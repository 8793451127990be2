//! A database that has, or has had, another writer: the Node baseline, a second boardd, or an
//! archive that is gone.

use crate::support::*;

const BOARD: &str = "lightning_board_FX_BTC_JPY";
const EXECUTIONS: &str = "lightning_executions_FX_BTC_JPY";

fn price_types(influx: &Influx, measurement: &str) -> Vec<String> {
    let fields = influx.query(&format!("SHOW FIELD KEYS FROM {measurement}"));
    fields
        .iter()
        .filter(|row| row.text("fieldKey") == "price")
        .map(|row| row.text("fieldType"))
        .collect()
}

fn with_points(lines: &str) -> Influx {
    let influx = Influx::default();
    influx.query("CREATE DATABASE bitflyer");
    influx.write(lines.as_bytes());
    influx
}

#[test]
fn each_measurement_keeps_its_type_of_price_whatever_the_key_says() {
    // In a shard of its own, InfluxDB would take either type.
    let (earlier, frames) = (past() - 30 * DAY, market(Profile::DEEP, 220, 10));
    let node = format!("{BOARD},type=old price=1i,size=1 {earlier}\n");
    let mixed = format!("{node}{EXECUTIONS} price=1.5 {earlier}");
    for (lines, key, expected) in [
        (&node, "", "float"),
        (&node, "price = 'integer'", "integer"),
        (&mixed, "price = 'integer'", "float"),
    ] {
        let influx = with_points(lines);
        let mut recorder = recorder().shipping(influx.url());
        recorder.influx += key;
        assert_says(&recorder.import(&frames), &["InfluxDB is up to date"]);
        assert_eq!(
            [BOARD, EXECUTIONS].map(|name| price_types(&influx, name)),
            [["integer"], [expected]]
        );
        influx.query(&format!("DELETE WHERE time <= {earlier}"));
        assert_holds(&influx, &frames);
    }
}

#[test]
fn a_measurement_whose_shards_have_both_types_gets_every_level() {
    let starts = [past(), past() + 14 * DAY];
    let influx = with_points(&format!(
        "{BOARD},type=old price=1i {}\n{BOARD},type=old price=1 {}",
        starts[0] - SECOND,
        starts[1] - SECOND
    ));
    let parts = starts.map(|start| Market::new(FX, Profile::DEEP, start as u64, start).run(6));
    let frames = Vec::from_iter(oracle::board(&parts.concat(), FX).cloned());
    assert_says(&recorder().shipping(influx.url()).import(&frames), &["InfluxDB is up to date"]);
    assert_eq!(influx.count("size", BOARD), oracle::board_points(&frames, FX).len());
}

#[test]
fn a_fraction_is_never_cut_and_stops_no_other_measurement() {
    let influx = with_points(&format!("{BOARD},type=old price=1i {}", past() - 30 * DAY));
    let mut frames = market(Profile::DEEP, 221, 10);
    let whole = oracle::board_points(&frames, FX).len();
    frames.push(Frame::board(past() + 10 * SECOND, Kind::Diff, FX, &[(1.5, 1.0), (1.0, 1.0)], &[]));
    let recorder = recorder().shipping(influx.url());
    recorder.import(&frames);
    assert_says(
        &recorder.fails(&["ship"]),
        &[BOARD, "takes integer prices", "name a new `database`"],
    );
    assert_eq!(influx.count("size", BOARD), whole);
    assert_eq!(influx.executions(FX).len(), oracle::executions(&frames, FX).len());
    influx.query(&format!("DROP MEASUREMENT {BOARD}"));
    recorder.ok(&["ship"]);
    assert_holds(&influx, &frames);
}

#[test]
fn a_new_archive_that_backfills_stores_no_execution_twice() {
    let (exchange, influx) = (Exchange::default(), Influx::default());
    let start = (now() - 600 * SECOND) / 100 * 100;
    let execution =
        |id| Execution { id, side: "BUY", price: 1.0, size: 1.0, time: start + id * 501_234_500 };
    exchange.rest.add_executions(FX, (1..=300).map(execution));
    let streamed = (1..=200).map(execution).map(|execution| Frame {
        time: execution.time,
        kind: Kind::Executions,
        product: FX.into(),
        payload: format!("[{}]", execution.on_stream()),
    });
    let [first, second] = [(); 2].map(|()| {
        recorder().recording(exchange.settings(&[JsonRpc]), &[FX]).shipping(influx.url())
    });
    first.import(&Vec::from_iter(streamed));
    second.ok(&["backfill", "executions"]);
    assert!(influx.executions(FX).iter().map(|(id, _)| *id).eq(1..=300));
    assert_eq!(second.ok(&["ship", "--verify"]).lines().count(), 1);
}

fn stands_by(recorder: &Recorder) -> bool {
    recorder.status()["warnings"].to_string().contains("another recorder, on")
}

#[test]
fn of_two_recorders_one_ships_the_board_and_the_other_takes_over() {
    let (exchange, influx) = (Exchange::default(), Influx::default());
    let recorders = ["/0/", "/1/"].map(|link| {
        let settings = exchange.settings(&[JsonRpc]).replace("/0/", link);
        recorder().recording(settings, &[FX]).shipping(influx.url())
    });
    let mut processes = recorders.each_ref().map(|recorder| Some(recorder.start()));
    exchange.wait_for_subscribers(2, CHANNELS);
    let frames = market(Profile::DEEP, 222, 60);
    exchange.play(between(&frames, 0, 20), 10.0);
    wait_for("one to stand by", || recorders.iter().any(stands_by));
    assert_holds(&influx, &between(&frames, 0, 20));
    let standby = recorders.iter().position(stands_by).unwrap();
    assert!(!stands_by(&recorders[1 - standby]));

    processes[1 - standby].take().unwrap().stop();
    exchange.play(between(&frames, 20, 99), 10.0);
    assert_holds(&influx, &frames);
    wait_for("the warning to go", || !stands_by(&recorders[standby]));
    assert_eq!(recorders[standby].ok(&["ship", "--verify"]).lines().count(), 1);
    assert_holds(&influx, &frames);
}

#[test]
fn a_recorder_that_stands_by_goes_on_doing_so_while_its_queries_fail() {
    let (rig, frames) = (Rig::start(&[JsonRpc], &[FX]), market(Profile::DEEP, 224, 40));
    rig.exchange.play(between(&frames, 0, 10), 100.0);
    rig.assert_holds(&between(&frames, 0, 10));
    let gateway = Gateway::start(Some(rig.influx.url()), None);
    let settings = rig.exchange.settings(&[JsonRpc]).replace("/0/", "/1/");
    let second = recorder().recording(settings, &[FX]).shipping(gateway.url());
    let process = second.start();
    rig.exchange.wait_for_subscribers(2, CHANNELS);
    rig.exchange.play(between(&frames, 10, 20), 10.0);
    wait_for("it to stand by", || stands_by(&second));
    gateway.state().mode = Mode::FailingQueries(400);
    rig.exchange.play(between(&frames, 20, 99), 1.3);
    assert!(gateway.state().failed_queries > 0 && stands_by(&second));
    process.stop();
    assert_eq!(gateway.state().board_lines, 0);
    rig.assert_holds(&frames);
}

#[test]
fn a_second_archive_adds_only_the_time_that_the_first_has_not_shipped() {
    let (influx, frames) = (Influx::default(), market(Profile::DEEP, 223, 120));
    let [first, second] = [(); 2].map(|()| recorder().shipping(influx.url()));
    first.import(&between(&frames, 0, 40));
    let later = between(&frames, 50, 999);
    second.import(&shifted(&[between(&frames, 0, 40), later.clone()].concat(), 7_000_000));
    assert_holds(&influx, &[between(&frames, 0, 40), later].concat());
}
