//! Links that are late or fall silent, at the real pace: twenty diffs a second, and a snapshot every five.

use crate::support::*;

fn with_a_late_standby(secs: u64) -> Rig {
    Rig::start_with(&[JsonRpc, SocketIo], &[FX], |_, exchange| exchange.delay(1, secs * 1000))
}

/// Plays the frames, and does each thing at its second.
fn play_with(rig: &Rig, frames: &[Frame], events: &[(u64, &(dyn Fn() + Sync))]) {
    std::thread::scope(|threads| {
        for &(secs, event) in events {
            threads.spawn(move || {
                sleep_ms(secs * 1000);
                event();
            });
        }
        rig.exchange.play(frames, 1.0);
    });
}

/// Every book of the archive, in order, is the exchange's.
#[track_caller]
fn assert_whole(rig: &Rig, frames: &[Frame]) {
    rig.assert_holds(frames);
    assert_eq!(rig.recorder.gap_reasons(FX), [""; 0]);
    let recorded = rig.recorder.frames(FX);
    assert_same("messages", &payloads(&recorded), &payloads(frames));
    let board = Vec::from_iter(oracle::board(&recorded, FX));
    for pair in board.windows(2).skip(60).step_by(20).filter(|pair| pair[0].time < pair[1].time) {
        assert_eq!(
            book_at(&rig.recorder, FX, pair[0].time),
            reference_at(&recorded, FX, pair[0].time)
        );
    }
}

#[test]
fn a_late_standby_fills_what_the_recorded_link_drops() {
    let (rig, frames) = (with_a_late_standby(3), busy_market(150, 20));
    play_with(
        &rig,
        &frames,
        &[(8, &|| rig.exchange.mute(0, true)), (11, &|| rig.exchange.mute(0, false))],
    );
    sleep_ms(6000);
    assert_whole(&rig, &frames);
}

fn cut_with_a_standby_that_is_late_by(secs: u64) {
    let (rig, frames) = (with_a_late_standby(secs), busy_market(151, 16 + secs as i64));
    let cut = || {
        rig.exchange.refuse(0, true);
        rig.exchange.cut(0);
    };
    play_with(&rig, &frames, &[(7 + secs, &cut)]);
    assert_whole(&rig, &frames);
}

#[test]
fn a_standby_that_is_4_seconds_late_takes_over_with_every_level_once() {
    cut_with_a_standby_that_is_late_by(4);
}

#[test]
fn a_standby_that_is_20_seconds_late_takes_over_with_every_level_once() {
    cut_with_a_standby_that_is_late_by(20);
}

#[test]
fn a_silence_on_every_link_is_a_gap() {
    let (rig, frames) = (Rig::start(&[JsonRpc, SocketIo], &[FX]), busy_market(152, 24));
    let mute = |is_muted| (0..2).for_each(|link| rig.exchange.mute(link, is_muted));
    let started = now();
    play_with(&rig, &frames, &[(4, &|| mute(true)), (16, &|| mute(false))]);
    for dataset in ["board", "ticker"] {
        let gaps = rig.recorder.gaps(dataset, FX);
        let (from, to, reason) = gaps.last().expect(dataset);
        assert!(
            *from < started + 5 * SECOND && *to > started + 15 * SECOND && reason == "silent",
            "{gaps:?}"
        );
    }
}

#[test]
fn time_without_diffs_is_filled_by_an_import() {
    let (rig, frames) = (Rig::start(&[JsonRpc], &[FX]), busy_market(153, 40));
    let is_dead = |frame: &Frame| {
        frame.kind == Kind::Diff && (8..33).contains(&((frame.time - past()) / SECOND))
    };
    let offset = now() - frames[0].time;
    rig.exchange.play(frames.iter().filter(|frame| !is_dead(frame)), 1.0);
    rig.process.stop();
    assert_eq!(rig.recorder.gap_reasons(FX), ["silent"]);
    assert_says(&rig.recorder.import(&shifted(&frames, offset / 100 * 100)), &["board: filled"]);
    assert_holds(&rig.influx, &frames);
    assert_eq!(rig.recorder.gap_reasons(FX), [""; 0]);
}
