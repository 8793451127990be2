//! InfluxDB is compared with the archive, and gets what it lacks.

use boardd::archive::Directory;
use boardd::config::Config;
use boardd::influx::Checker;
use boardd::market::Time;

use crate::support::*;

const BOARD: &str = "lightning_board_FX_BTC_JPY";
const HOUR: i64 = 3600 * SECOND;

fn everything(influx: &Influx) -> Vec<Row> {
    let mut rows = influx.query("SELECT * FROM /^(lightning|quote|depth|coverage|funding)/");
    rows.sort_by(|one, other| one.0.cmp(&other.0));
    rows
}

fn delete(influx: &Influx, from: &str, span: std::ops::Range<i64>) {
    influx
        .query(&format!("DELETE FROM {from} WHERE time >= {} AND time < {}", span.start, span.end));
}

#[test]
fn verify_sends_only_what_is_missing_and_names_a_surplus() {
    let (exchange, influx) = (Exchange::default(), Influx::default());
    let gateway = Gateway::start(Some(influx.url()), None);
    let frames = market(Profile { diffs_a_second: 0.2, ..Profile::TINY }, 200, 2 * 3600);
    let recorder =
        recorder().recording(exchange.settings(&[JsonRpc]), &[FX]).shipping(gateway.url());
    recorder.import(&frames);
    recorder.ok(&["backfill", "funding_rate", "--from", "-3d"]);
    let (whole, sent) = (everything(&influx), gateway.state().board_lines);
    assert_says(&recorder.ok(&["ship", "--verify"]), &["lacks nothing"]);
    assert_eq!(gateway.state().board_lines, sent);

    let executions = "lightning_executions_FX_BTC_JPY";
    let measurements =
        [BOARD, "quote", "depth", executions, "lightning_ticker_FX_BTC_JPY", "coverage"];
    for (measurement, place) in measurements.into_iter().zip(0..) {
        let start = past() + HOUR + place * 300 * SECOND;
        delete(&influx, measurement, start..start + 100 * SECOND);
    }
    influx.query("DROP MEASUREMENT funding_rate");
    let first_hour = ["ship", "--verify", "--to", &at(past() + HOUR)];
    assert_says(&recorder.ok(&first_hour), &["compared 1 hour: InfluxDB lacks nothing"]);
    let said = recorder.ok(&["ship", "--verify"]);
    assert_says(
        &said,
        &["13:00:00+00:00  FX_BTC_JPY board lacked", "executions lacked", "funding_rate lacked"],
    );
    assert!(everything(&influx) == whole);
    assert!(gateway.state().board_lines - sent < sent / 5);

    let (time, (id, _)) = (past() + 600 * SECOND + 7, &influx.executions(FX)[0]);
    let first_trade =
        influx.query(&format!("SELECT id FROM {executions} LIMIT 1"))[0].integer("time");
    influx
        .write(format!("{BOARD},uniq=a price=1 {time}\n{BOARD},uniq=b price=1 {time}").as_bytes());
    influx.write(format!("{executions},side=buy id={id}i {}", first_trade + 3_000_000).as_bytes());
    let said = recorder.ok(&["ship", "--verify"]);
    assert_says(&said, &["board has a surplus of 2 points", "executions has a surplus of 1 point"]);
    assert_says(&recorder.status()["warnings"].to_string(), &["a surplus of 2 points"]);
}

#[test]
#[ignore = "needs real captures"]
fn real_captures_have_nothing_missing_and_no_surplus() {
    for frames in captures() {
        let influx = Influx::default();
        let recorder = recorder().shipping(influx.url());
        recorder.import(&frames);
        assert_eq!(recorder.ok(&["ship", "--verify"]).lines().count(), 1);
        influx.query("DROP SERIES FROM /.*/");
        assert_says(&recorder.ok(&["ship", "--verify"]), &["that InfluxDB lacked"]);
        assert_holds(&influx, &frames);
    }
}

#[test]
fn the_daemon_mends_an_influxdb_that_is_restored_from_a_backup() {
    let (mut rig, frames) = (Rig::start(&[JsonRpc], &[FX]), market(Profile::DEEP, 201, 40));
    rig.exchange.play(between(&frames, 0, 20), 100.0);
    rig.assert_holds(&between(&frames, 0, 20));
    rig.influx.back_up();
    rig.exchange.play(between(&frames, 20, 50), 100.0);
    rig.assert_holds(&frames);
    rig.influx.restore();
    rig.assert_holds(&frames);
    assert_says(&rig.recorder.log(), &["InfluxDB lacks", "sending them again"]);
}

/// A few seconds of board in each of these hours, which are shipped, and the daemon's checker.
struct Checked {
    influx: Influx,
    recorder: Recorder,
    checker: Checker,
    levels: usize,
}

impl Checked {
    fn new(starts: &[i64]) -> Self {
        let influx = Influx::default();
        let part = |(&start, seed)| Market::new(FX, Profile::TINY, seed, start).run(20);
        // Executions would bring weeks of `coverage` points, and so hours to check.
        let frames =
            Vec::from_iter(starts.iter().zip(204..).flat_map(part).filter(Frame::is_board));
        let recorder = recorder().shipping(influx.url());
        recorder.import(&frames);
        let config = std::fs::read_to_string(recorder.path("boardd.toml")).unwrap();
        let config = Config::parse(&config).unwrap().influx;
        let checker = Checker::new(&Directory::new(recorder.path("data")), &config);
        Self { influx, recorder, checker, levels: oracle::board_points(&frames, FX).len() }
    }

    fn levels_after(&mut self, time: i64) -> usize {
        self.checker.verify(&mut || Ok(Time(time))).unwrap();
        self.recorder.ok(&["ship"]);
        self.influx.count("price", BOARD)
    }
}

#[test]
fn a_loss_in_a_finished_hour_is_followed_back_at_once() {
    let hour = now() / HOUR * HOUR;
    let mut checked = Checked::new(&[hour - 40 * DAY, hour - 9 * DAY, hour - 600 * SECOND]);
    checked.levels_after(hour - 200 * SECOND);
    checked.influx.query(&format!("DROP MEASUREMENT {BOARD}"));
    assert_eq!(checked.levels_after(hour + 299 * SECOND), 0);
    assert_eq!(checked.levels_after(hour + 301 * SECOND), checked.levels);
}

#[test]
fn older_hours_are_checked_slowly_but_without_rest_where_points_are_missing() {
    let hour = now() / HOUR * HOUR;
    let starts = [40, 39, 38, 9].map(|days| hour - days * DAY + 60 * SECOND);
    let mut checked = Checked::new(&starts);
    delete(&checked.influx, BOARD, 0..hour - 30 * DAY);
    let (left, mut time) = (checked.influx.count("price", BOARD), hour);
    for _ in 0..20 {
        time += DAY;
        if checked.levels_after(time) > left {
            break;
        }
    }
    assert!(time > hour + 2 * DAY);
    assert_eq!(checked.influx.count("price", BOARD), checked.levels);
}

#[test]
fn with_a_user_that_may_only_write_it_says_once_that_it_cannot_check() {
    let (exchange, mut influx) = (Exchange::default(), Influx::start(Some("admin")));
    influx.query("CREATE DATABASE bitflyer");
    influx.query("CREATE USER writer WITH PASSWORD 'hunter2'");
    influx.query("GRANT WRITE ON bitflyer TO writer");
    let mut recorder =
        recorder().recording(exchange.settings(&[JsonRpc]), &[FX]).shipping(influx.url());
    recorder.influx += "username = 'writer'\nsecret_file = 'secret'";
    std::fs::write(recorder.path("secret"), "hunter2").unwrap();
    let (_process, frames) = (recorder.start(), market(Profile::TINY, 202, 20));
    exchange.wait_for_subscribers(1, CHANNELS);
    exchange.play(between(&frames, 0, 10), 100.0);
    wait_for("the warning", || recorder.status()["warnings"].to_string().contains("cannot check"));
    influx.restart();
    exchange.play(between(&frames, 10, 30), 1.5);
    assert_holds(&influx, &frames);
    assert_says(&recorder.fails(&["ship", "--verify"]), &["lacks the right"]);
    assert_eq!(recorder.log().matches("cannot check").count(), 1);
}

#[test]
fn another_recorders_copy_of_pruned_time_is_sent_only_where_influxdb_has_none() {
    let (influx, frames) = (Influx::default(), market(Profile::DEEP, 203, 300));
    let recorder = recorder().shipping(influx.url());
    recorder.import(&frames);
    recorder.ok(&["prune", "--before", &at(past() + 150 * SECOND)]);
    let jitter = |(frame, index): (&Frame, i64)| Frame {
        time: frame.time + index / 100 * 2_000_000,
        ..frame.clone()
    };
    assert_says(
        &recorder.import(&Vec::from_iter(frames.iter().zip(0..).map(jitter))),
        &["board: filled"],
    );
    assert_holds(&influx, &frames);
    influx.query("DROP SERIES FROM /.*/");
    recorder.ok(&["ship", "--verify"]);
    assert_holds(&influx, &frames);
}
