//! The book at any instant.

use std::io::BufRead;

use boardd::market::Time;

use crate::support::*;

fn equals_the_reference_after_every_message(frames: &[Frame]) {
    let recorder = recorder();
    recorder.import(frames);
    let archive = open_archive(&recorder);
    for product in oracle::products(frames) {
        let (mut reference, messages) =
            (oracle::Book::default(), Vec::from_iter(oracle::board(frames, product)));
        for same_time in messages.chunk_by(|one, next| one.time == next.time) {
            same_time.iter().for_each(|frame| reference.apply(frame));
            let book = boardd::replay::book_at(&archive, product, Time(same_time[0].time));
            let expected = reference.has_snapshot.then(|| reference.levels());
            assert!(
                book.ok().map(|book| plain_levels(&book)) == expected,
                "{product} at {}",
                at(same_time[0].time)
            );
        }
        let last = messages.last().unwrap().time;
        assert_eq!(book_at(&recorder, product, last), reference.levels());
    }
}

#[test]
fn synthetic_books_equal_the_reference_after_every_message() {
    equals_the_reference_after_every_message(&several_markets(21, 60));
    equals_the_reference_after_every_message(&market(Profile::DEEP, 22, 420));
}

#[test]
#[ignore = "needs real captures"]
fn real_books_equal_the_reference_after_every_message() {
    captures().for_each(|frames| equals_the_reference_after_every_message(&frames));
}

#[test]
fn a_level_whose_removal_is_never_sent_is_gone_by_the_next_snapshot() {
    let recorder = recorder();
    recorder.import(&[
        Frame::board(past(), Kind::Snapshot, FX, &[(99.0, 1.0)], &[(101.0, 1.0)]),
        Frame::board(past() + SECOND, Kind::Diff, FX, &[(102.0, 1.0)], &[(103.0, 1.0)]),
        Frame::board(past() + 2 * SECOND, Kind::Snapshot, FX, &[(102.0, 1.0)], &[(103.0, 1.0)]),
    ]);
    assert_eq!(book_at(&recorder, FX, past() + 2 * SECOND - 1)[1], [(101.0, 1.0), (103.0, 1.0)]);
    assert_eq!(
        recorder.ok(&["book", "fx_btc_jpy", "--json", "--at", "2026-03-02 12:00:02"]),
        "{\"product\":\"FX_BTC_JPY\",\"time\":\"2026-03-02T12:00:02Z\",\"bids\":[[102,1]],\"asks\":[[103,1]]}\n"
    );
}

#[test]
fn an_uncovered_instant_names_its_gap_and_the_nearest_covered_times() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 23, 100));
    let (before, after) = (between(&frames, 0, 20), between(&frames, 60, 100));
    recorder.import(before.iter().chain(&after));
    let until = oracle::board(&before, FX).last().unwrap().time;
    let from = after.iter().find(|frame| frame.kind == Kind::Snapshot).unwrap().time;
    assert_says(
        &recorder.fails(&["book", FX, "--at", &at(past() + 40 * SECOND)]),
        &["capture_break", &shown(until), &shown(from)],
    );
    assert_says(&recorder.fails(&["book", FX]), &["is not known"]);
    assert_says(&recorder.fails(&["book", "BTC_JPY"]), &["only of FX_BTC_JPY"]);
}

#[test]
fn the_ladder_marks_where_a_cut_snapshot_ends() {
    let recorder = recorder();
    let asks = Vec::from_iter((0..300).map(|index| (101.0 + f64::from(index), 1.0)));
    recorder.import(&[
        Frame::board(past(), Kind::Snapshot, FX, &[(99.5, 0.25)], &asks),
        Frame::board(past() + SECOND, Kind::Diff, FX, &[(1.0, 1.0)], &[(999.0, 1.0)]),
    ]);
    let ladder = recorder.ok(&["book", FX, "--at", &at(past() + SECOND), "--depth", "400"]);
    let rows: Vec<_> = ladder.lines().skip(2).map(str::trim).collect();
    assert!(
        rows[0].starts_with("999.0")
            && rows[1].contains("incomplete")
            && rows[2].starts_with("400.0"),
        "{ladder:.500}"
    );
    assert_eq!(ladder.matches("incomplete").count(), 1);
}

#[test]
fn watch_follows_the_recorder_and_names_a_gap() {
    let rig = Rig::start(&[JsonRpc], &[FX]);
    let snapshot = |price| Frame::board(0, Kind::Snapshot, FX, &[(price, 1.0)], &[]);
    rig.exchange.publish(&snapshot(1.0));
    rig.recorder.wait_for_board_messages(FX, 1);
    let mut watch = rig.recorder.command(&["book", FX, "--watch", "--json"]);
    let mut watch = Process::spawn(watch.stdout(std::process::Stdio::piped()));
    let mut lines =
        std::io::BufReader::new(watch.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_says(&lines.next().unwrap(), &["[[1,1]]"]);
    rig.exchange.publish(&snapshot(2.0));
    assert_says(&lines.next().unwrap(), &["[[2,1]]"]);
    rig.process.stop();
    assert_says(&lines.next().unwrap(), &["stopped"]);
}

#[test]
fn times_are_shown_in_the_users_zone_and_can_be_typed_back() {
    let (mut recorder, start) = (recorder(), past() + 123_456_700);
    let snapshot = Frame::board(start, Kind::Snapshot, FX, &[(1.0, 1.0)], &[(3.0, 1.0)]);
    let diff = |after, price| Frame::board(start + after, Kind::Diff, FX, &[(price, 1.0)], &[]);
    recorder.import(&[snapshot, diff(SECOND, 2.0), diff(2 * SECOND, 2.5)]);
    recorder.environment.push(("TZ", "Asia/Tokyo".into()));
    let words = ["at 2026-03-02 20:58:00+09:00", "covered from 2026-03-02 21:00:00.1234567+09:00"];
    assert_says(&recorder.fails(&["book", FX, "--at", "2026-03-02 20:58"]), &words);
    let ladder = recorder.ok(&["book", FX, "--at", "2026-03-02 21:00:00.1234567+09:00"]);
    assert_says(&ladder, &["at 2026-03-02 21:00:00.1234567+09:00"]);
    let exported = ((start + SECOND) / 1000).to_string();
    assert_says(&recorder.ok(&["export", "book", FX]), &[&exported]);
    assert_says(&recorder.ok(&["book", FX, "--json", "--at", &exported]), &["[[2,1],[1,1]]"]);
}
