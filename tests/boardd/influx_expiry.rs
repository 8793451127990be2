//! `levels_retention` deletes old levels that can be sent again, and nothing else.

use crate::support::*;

const BOARD: &str = "lightning_board_FX_BTC_JPY";
const RETENTION: &str = "levels_retention = '14d'";

/// A minute that is covered from its first message on.
fn minute(seed: u64, start: i64) -> Vec<Frame> {
    let mut frames = Market::new(FX, Profile::DEEP, seed, start / 100 * 100).run(60);
    frames.drain(..frames.iter().position(|frame| frame.kind == Kind::Snapshot).unwrap());
    frames
}

fn the_rest(influx: &Influx) -> Vec<Row> {
    influx.query("SELECT count(*) FROM /^(lightning_[et]|quote|depth|coverage)/")
}

fn levels(frames: &[Frame]) -> usize {
    oracle::board_points(frames, FX).len()
}

#[test]
fn only_our_own_old_levels_go_and_a_range_comes_back_for_a_day() {
    let influx = Influx::default();
    let [old, doubled, recent] = [(210, past()), (211, past() + DAY), (212, now() - DAY)]
        .map(|(seed, start)| minute(seed, start));
    let mut recorder = recorder().shipping(influx.url());
    recorder.import(old.iter().chain(&doubled).chain(&recent));
    // An earlier recorder's points: before the archive, in its gap, and beside its own.
    for time in [past() - DAY, past() + 600 * SECOND, past() + DAY + 30 * SECOND + 7] {
        influx.write(format!("{BOARD},type=update price=1,size=1 {time}").as_bytes());
    }
    let (rest, kept) = (the_rest(&influx), levels(&doubled) + levels(&recent) + 3);
    recorder.influx += RETENTION;
    assert!(!recorder.ok(&["check"]).contains("do not expire"));
    assert_says(&recorder.ok(&["ship"]), &["expired"]);
    assert_eq!((influx.count("price", BOARD), &the_rest(&influx)), (kept, &rest));
    assert_says(&recorder.ok(&["ship", "--verify"]), &["lacks nothing"]);

    recorder.ok(&["ship", "--from", &at(past()), "--to", &at(past() + 100 * SECOND)]);
    recorder.ok(&["ship"]);
    assert_eq!(influx.count("price", BOARD), kept + levels(&old));
    recorder.set_clock(25 * 3600);
    recorder.ok(&["ship"]);
    assert_eq!((influx.count("price", BOARD), &the_rest(&influx)), (kept, &rest));

    let recorder = recorder.shipping(influx.url());
    recorder.ok(&["ship", "--verify"]);
    assert_eq!(influx.count("price", BOARD), kept + levels(&old));
}

#[test]
fn levels_that_the_archive_cannot_send_again_stay() {
    let influx = Influx::default();
    let [pruned, damaged] =
        [(213, past()), (214, past() + DAY)].map(|(seed, start)| minute(seed, start));
    let mut recorder = recorder().shipping(influx.url());
    recorder.import(pruned.iter().chain(&damaged));
    recorder.ok(&["prune", "--before", &at(past() + DAY / 2)]);
    tamper(&recorder, "UPDATE records SET body = x'00' WHERE dataset = 'board'");
    recorder.influx += RETENTION;
    recorder.ok(&["ship"]);
    assert_eq!(influx.count("price", BOARD), levels(&pruned) + levels(&damaged));
}

#[test]
fn old_levels_are_not_sent_and_the_daemon_expires_those_that_are_there() {
    let (exchange, influx) = (Exchange::default(), Influx::default());
    let mut recorder =
        recorder().recording(exchange.settings(&[JsonRpc]), &[FX]).shipping(influx.url());
    let [shipped, imported] =
        [(215, past()), (216, past() + DAY)].map(|(seed, start)| minute(seed, start));
    recorder.import(&shipped);
    let quotes = influx.count("mid", "quote");
    recorder.influx += RETENTION;
    recorder.import(&imported);
    assert_eq!(influx.count("price", BOARD), levels(&shipped));
    assert!(influx.count("mid", "quote") > quotes);
    let _process = recorder.start();
    wait_for("the levels to expire", || influx.count("price", BOARD) == 0);
}

#[test]
fn a_user_that_may_only_write_expires_levels_too() {
    let (influx, frames) = (Influx::start(Some("admin")), minute(217, past()));
    influx.query("CREATE DATABASE bitflyer");
    influx.query("CREATE USER writer WITH PASSWORD 'hunter2'");
    influx.query("GRANT WRITE ON bitflyer TO writer");
    let mut recorder = recorder().shipping(influx.url());
    recorder.influx += "username = 'writer'\nsecret_file = 'secret'\n";
    std::fs::write(recorder.path("secret"), "hunter2").unwrap();
    recorder.import(&frames);
    assert_eq!(influx.count("price", BOARD), levels(&frames));
    recorder.influx += RETENTION;
    recorder.ok(&["ship"]);
    assert_eq!(influx.count("price", BOARD), 0);
}
