//! `import --influx`: an earlier recorder's database becomes archive, and stays as it is.

use std::process::Command;

use crate::support::*;
use boardd_sim::forms::baseline_points;

const LEVELS: &str = "lightning_board_FX_BTC_JPY";

/// The Node baseline, recording into a real InfluxDB.
struct Baseline<'a> {
    process: Process,
    exchange: &'a Exchange,
    gateway: Gateway,
}

impl<'a> Baseline<'a> {
    fn start(exchange: &'a Exchange, influx: &Influx, products: &[&str]) -> Self {
        influx.query("CREATE DATABASE bitflyer");
        let (gateway, authority) = (Gateway::start(Some(influx.url()), None), Authority::default());
        let mut node = Command::new("node");
        node.arg(project_file("benches/peers/node-baseline.js"));
        node.args([exchange.rest_url(), gateway.url()]).arg(authority.file()).args(products);
        let process = Process::spawn(&mut node);
        exchange.wait_for_subscribers(1, 2 * products.len());
        Self { process, exchange, gateway }
    }

    /// One at a time, because its writes overtake each other when they come faster than the market's.
    fn record(&self, frames: &[Frame]) {
        for frame in frames.iter().filter(|frame| frame.is_board()) {
            let expected = self.gateway.state().board_lines + oracle::sides(frame).concat().len();
            self.exchange.publish(frame);
            let started = std::time::Instant::now();
            while self.gateway.state().board_lines < expected {
                assert!(started.elapsed().as_secs() < 60, "the baseline has not written {frame:?}");
                sleep_ms(1);
            }
        }
    }
}

fn with_levels(frames: &[Frame], product: &str) -> Vec<(Kind, [Vec<oracle::Level>; 2])> {
    let messages = oracle::board(frames, product).map(|frame| (frame.kind, oracle::sides(frame)));
    messages.filter(|(_, sides)| sides.iter().any(|side| !side.is_empty())).collect()
}

fn all_points(influx: &Influx) -> String {
    influx.query_json("bitflyer", "SELECT * FROM /^lightning_board/", "ns")
}

fn the_baseline_records_and_boardd_goes_on(before: &[Frame], after: &[Frame]) {
    let (exchange, influx, frames) =
        (Exchange::default(), Influx::default(), [before, after].concat());
    let products = oracle::products(&frames);
    let baseline = Baseline::start(&exchange, &influx, &products);
    baseline.record(before);
    let outage = now();
    sleep_ms(8000);
    baseline.record(after);
    baseline.process.end_with(Signal::KILL);
    let old_points = all_points(&influx);

    let exchange = Exchange::default();
    let recorder =
        recorder().recording(exchange.settings(&[JsonRpc]), &[FX]).shipping(influx.url());
    let output = recorder.output(&["import", "--influx"]);
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
    let named = Vec::from_iter(said.split(':').next().unwrap().split(", "));
    for product in products {
        let mut levels =
            oracle::board(&frames, product).flat_map(|frame| oracle::sides(frame).concat());
        let has_fractions = levels.any(|(price, _)| price.fract() != 0.0);
        assert_eq!(named.contains(&product), has_fractions, "{product}: {said}");
        if has_fractions {
            assert_says(&recorder.fails(&["book", product]), &["the archive has no"]);
            continue;
        }
        let held = recorder.frames(product);
        assert_same(product, &with_levels(&held, product), &with_levels(&frames, product));
        let mut gaps = recorder.gaps("board", product);
        gaps.retain(|gap| gap.2 != "not_recorded");
        let is_the_outage =
            |gap: &(i64, i64, _)| gap.0 < outage + SECOND && outage + 8 * SECOND < gap.1;
        let crosses =
            [before, after].iter().all(|frames| oracle::board(frames, product).count() > 0);
        assert!(
            gaps.len() == usize::from(crosses) && gaps.iter().all(is_the_outage),
            "{product}: {gaps:?}"
        );
        let last = held.last().unwrap().time;
        assert_eq!(book_at(&recorder, product, last), reference_at(&held, product, last));
    }
    assert!(all_points(&influx) == old_points);
    let of_fx = |field, name| influx.count(field, &format!("{name} WHERE product = '{FX}'"));
    assert_eq!(
        of_fx("snapshot_ms", "depth"),
        oracle::board(&frames, FX).filter(|frame| frame.kind == Kind::Snapshot).count()
    );
    assert!(of_fx("mid", "quote") > 0 && of_fx("covered", "coverage") > 0);

    let (levels, later) = (influx.count("size", LEVELS), market(Profile::DEEP, 150, 12));
    let daemon = recorder.start();
    exchange.wait_for_subscribers(1, CHANNELS);
    exchange.play(&later, 20.0);
    let expected = levels + oracle::board_points(&later, FX).len();
    wait_for("the new levels", || influx.count("size", LEVELS) >= expected);
    daemon.stop();
    let verified = recorder.ok(&["ship", "--verify"]);
    assert!(
        influx.count("size", LEVELS) == expected && !verified.contains("surplus"),
        "{verified}"
    );
}

#[test]
fn the_baselines_synthetic_history_is_taken_over() {
    let markets = [(FX, Profile::DEEP), ("ETH_BTC", Profile::TINY)];
    let frames =
        interleave(markets.map(|(product, profile)| Market::new(product, profile, 151, past())));
    let frames = Vec::from_iter(frames.take_while(|frame| frame.time < past() + 60 * SECOND));
    the_baseline_records_and_boardd_goes_on(&between(&frames, 0, 22), &between(&frames, 33, 60));
}

#[test]
#[ignore = "needs real captures"]
fn the_baselines_history_of_both_real_captures_is_taken_over() {
    let [first, second] = Vec::from_iter(captures()).try_into().unwrap();
    the_baseline_records_and_boardd_goes_on(&first, &second);
}

fn recording_from(exchange: &Exchange, link: usize) -> Recorder {
    let (rest, url) = (exchange.rest_url(), exchange.link_url(link, JsonRpc));
    let settings = format!(
        "[bitflyer]\nrest_url = '{rest}'\nlinks = [{{ transport = 'json-rpc', url = '{url}' }}]"
    );
    recorder().recording(settings, &[FX])
}

#[track_caller]
fn assert_whole_and_each_level_once(recorder: &Recorder, influx: &Influx, frames: &[Frame]) {
    assert_eq!(recorder.gap_reasons(FX), [""; 0]);
    assert_same("messages", &with_levels(&recorder.frames(FX), FX), &with_levels(frames, FX));
    assert_eq!(influx.count("size", LEVELS), baseline_points(frames).lines().count());
}

/// The steps of docs/switching.md.
#[test]
fn a_temporary_recorder_bridges_the_switch() {
    let (exchange, influx, frames) =
        (Exchange::default(), Influx::default(), market(Profile::DEEP, 154, 100));
    let (bridge, service) =
        (recording_from(&exchange, 1), recording_from(&exchange, 2).shipping(influx.url()));
    let baseline = Baseline::start(&exchange, &influx, &[FX]);
    baseline.record(&between(&frames, 0, 18));
    let temporary = bridge.start();
    wait_for("the bridge", || exchange.subscriptions(1) == CHANNELS);
    baseline.record(&between(&frames, 18, 42));
    baseline.process.end_with(Signal::KILL);
    exchange.play(between(&frames, 42, 60), 20.0);
    let _service = service.start();
    wait_for("the service", || exchange.subscriptions(2) == CHANNELS);
    exchange.play(between(&frames, 60, 80), 20.0);
    bridge.wait_for_board_messages(FX, oracle::board(&between(&frames, 18, 80), FX).count());
    temporary.stop();
    exchange.play(between(&frames, 80, 199), 20.0);
    service.wait_for_board_messages(FX, oracle::board(&between(&frames, 60, 199), FX).count());
    service.ok(&["import", "--influx", "--from", "-1h"]);
    service.ok(&["import", bridge.path("data").to_str().unwrap()]);
    service.ok(&["import", "--influx"]);
    assert_whole_and_each_level_once(&service, &influx, &frames);
}

#[test]
fn what_boardd_recorded_beside_the_baseline_is_shipped_from_where_that_stopped() {
    let (exchange, influx, frames) =
        (Exchange::default(), Influx::default(), market(Profile::DEEP, 152, 60));
    let baseline = Baseline::start(&exchange, &influx, &[FX]);
    baseline.record(&between(&frames, 0, 18));
    let mut recorder = recording_from(&exchange, 1).shipping(influx.url());
    recorder.influx += "enabled = false";
    let daemon = recorder.start();
    wait_for("boardd", || exchange.subscriptions(1) == CHANNELS);
    baseline.record(&between(&frames, 18, 42));
    baseline.process.end_with(Signal::KILL);
    exchange.play(between(&frames, 42, 99), 20.0);
    recorder.wait_for_board_messages(FX, oracle::board(&between(&frames, 18, 99), FX).count());
    daemon.stop();
    recorder.ok(&["import", "--influx"]);
    let recorder = recorder.shipping(influx.url());
    recorder.ok(&["ship"]);
    assert_whole_and_each_level_once(&recorder, &influx, &frames);
}

/// A quiet market in whole yen.
fn history(secs: i64) -> (Influx, Vec<Frame>) {
    history_of(0.5, secs)
}

fn history_of(diffs_a_second: f64, secs: i64) -> (Influx, Vec<Frame>) {
    let (influx, profile) =
        (Influx::default(), Profile { diffs_a_second, depth: 8, ..Profile::DEEP });
    let frames = market(profile, 153, secs);
    influx.query("CREATE DATABASE bitflyer");
    frames.chunks(5000).for_each(|frames| influx.write(baseline_points(frames).as_bytes()));
    (influx, frames)
}

#[test]
fn an_import_that_is_interrupted_goes_on_where_it_was() {
    let (mut influx, frames) = history(4 * 3600);
    // Pages must shrink to fit.
    influx.restart_with(&[("INFLUXDB_HTTP_MAX_ROW_LIMIT", "3000")]);
    let gateway = Gateway::start(Some(influx.url()), None);
    let recorder = recorder().shipping(gateway.url());
    let all = indicatif::HumanCount(with_levels(&frames, FX).len() as u64);
    assert_says(
        &recorder.ok(&["import", "--influx", "--dry-run"]),
        &[&format!("would add {all} messages, and skip 0")],
    );
    gateway.state().mode = Mode::Slow { millis: 200 };
    let import = Process::spawn(&mut recorder.command(&["import", "--influx"]));
    wait_for("the second hour", || {
        recorder.output(&["book", FX, "--at", &at(past() + 3700 * SECOND)]).status.success()
    });
    // Ctrl-C's own signal is ignored where the tests run in the background.
    assert!(!import.end_with(Signal::KILL).success());
    gateway.state().mode = Mode::Open;
    let resumed = recorder.ok(&["import", "--influx"]);
    assert!(!resumed.contains(&format!("{all}")), "{resumed}");
    assert_same("messages", &with_levels(&recorder.frames(FX), FX), &with_levels(&frames, FX));
    assert_eq!(recorder.gap_reasons(FX), [""; 0]);
    let again = recorder.ok(&["import", "--influx"]);
    let skipped =
        again.split("added 0 messages, skipped ").nth(1).and_then(|rest| rest.split(' ').next());
    assert!(skipped.unwrap().parse::<u32>().unwrap() < 30, "{again}");
    assert_eq!(influx.count("size", LEVELS), baseline_points(&frames).lines().count());
}

#[test]
fn a_market_that_stands_still_keeps_its_times_from_hour_to_hour() {
    for diffs_a_second in [0.0002, 0.01] {
        let (influx, frames) = history_of(diffs_a_second, 3 * 3600 + 100);
        let recorder = recorder().shipping(influx.url());
        recorder.ok(&["import", "--influx"]);
        let times = |frames: &[Frame]| {
            let with_levels =
                oracle::board(frames, FX).filter(|frame| !oracle::sides(frame).concat().is_empty());
            Vec::from_iter(with_levels.map(|frame| frame.time))
        };
        assert_same("times", &times(&recorder.frames(FX)), &times(&frames));
        assert_eq!(recorder.gap_reasons(FX), [""; 0]);
    }
}

#[test]
fn ranges_that_are_imported_apart_join_up() {
    let (influx, frames) = history(300);
    let (recorder, middle) = (recorder().shipping(influx.url()), at(past() + 152 * SECOND));
    recorder.ok(&["import", "--influx", "--from", &middle]);
    assert_same(
        "messages",
        &with_levels(&recorder.frames(FX), FX),
        &with_levels(&between(&frames, 152, 400), FX),
    );
    recorder.ok(&["import", "--influx"]);
    assert_same("messages", &with_levels(&recorder.frames(FX), FX), &with_levels(&frames, FX));
    assert_eq!(recorder.gap_reasons(FX), [""; 0]);
    assert_says(
        &recorder.fails(&["import", "--influx", "--database", "typo"]),
        &["`typo`", "--database"],
    );
    assert_says(
        &recorder.fails(&["import", "--influx", "--product", "BTC_JPY"]),
        &["no board of it"],
    );
}

#[test]
fn old_levels_go_only_where_they_are_not_and_are_never_touched() {
    let (influx, frames) = history(300);
    let (old_points, mut recorder) = (all_points(&influx), recorder().shipping(influx.url()));
    recorder.influx += "\nlevels_retention = '1d'";
    recorder.ok(&["import", "--influx"]);
    recorder.ok(&["backup", "copy"]);
    let whole_range = ["ship", "--from", &at(past()), "--to", &at(past() + DAY)];
    for arguments in [&["ship", "--verify"][..], &whole_range, &["ship", "--data-dir", "copy"]] {
        assert!(!recorder.ok(arguments).contains("surplus"));
    }
    let gateway = Gateway::start(Some(influx.url()), None);
    let mut recorder = recorder.shipping(gateway.url());
    recorder.ok(&["ship"]);
    recorder.ok(&["ship", "--data-dir", "copy"]);
    assert!(all_points(&influx) == old_points);

    let levels = oracle::board_points(&frames, FX).len();
    let count_in_new =
        || influx.query_json("new", &format!("SELECT count(size) FROM {LEVELS}"), "ns");
    recorder.influx += "\ndatabase = 'new'";
    recorder.ok(&["ship"]);
    assert_says(&count_in_new(), &[&format!(",{levels}]")]);
}

#[test]
fn a_message_that_lacks_levels_is_left_out_and_is_a_gap() {
    let (influx, frames) = history(60);
    let snapshot = oracle::board(&frames, FX)
        .filter(|frame| frame.kind == Kind::Snapshot)
        .nth(4)
        .unwrap()
        .time;
    influx.query(&format!("DELETE FROM {LEVELS} WHERE uniq = '3' AND time = {}", snapshot + 37));
    let recorder = recorder().shipping(influx.url());
    let output = recorder.output(&["import", "--influx"]);
    assert_says(
        &String::from_utf8_lossy(&output.stderr),
        &["left out 1 message with missing levels"],
    );
    assert_says(&recorder.fails(&["book", FX, "--at", &at(snapshot + SECOND)]), &["capture_break"]);
}
