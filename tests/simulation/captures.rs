//! Real captures at their own pace. Their market makers repeat small diffs, in patterns that the
//! synthetic market does not have, and none of those may be taken for a twin.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use boardd::archive::{Archive, Interleave};
use boardd::market::{Dataset, Gap, Reason, Stream, Time};
use boardd_sim::{
    DAY, Frame, Gateway, Kind, SECOND, capture_text, oracle, read_capture, real_captures,
};

use crate::machine::Machine;
use crate::scenario::MS;
use crate::truth::{PRODUCT, START};

/// Which links are up, by the seconds since the trouble began. With none, the recorder is stopped.
type Plan = fn(i64) -> [bool; 2];

/// Each with the lag of the second link.
const PLANS: [(&str, i64, Plan); 7] = [
    ("both are cut in turn", MS, |secs| [!(0..4).contains(&secs), !(20..24).contains(&secs)]),
    ("one is cut, and the other for good", MS, |secs| [!(0..4).contains(&secs), secs < 9]),
    ("a restart", MS, |secs| [!(0..3).contains(&secs); 2]),
    ("a quick restart with the other link", MS, |secs| [secs < 0, secs >= 1]),
    ("a restart with the other link", MS, |secs| [secs < 0, secs >= 3]),
    ("a cut with a standby 4 s late", 4 * SECOND, |secs| [secs < 0, true]),
    ("a cut with a standby 20 s late", 20 * SECOND, |secs| [secs < 0, true]),
];

/// Tries each product's board with a trouble that begins at many different seconds.
fn try_everywhere(attempt: impl Fn(&[Frame], i64) -> Result<()>) {
    let mut failures = Vec::new();
    for frames in real_captures().iter().map(|path| read_capture(path)) {
        let rename = |frame: &Frame| Frame {
            time: START + frame.time - frames[0].time,
            product: PRODUCT.into(),
            ..frame.clone()
        };
        let length = (frames[frames.len() - 1].time - frames[0].time) / SECOND;
        for product in oracle::products(&frames) {
            let board = Vec::from_iter(oracle::board(&frames, product).map(rename));
            for from in (7..(length - 10).min(60)).step_by(4) {
                let failure = attempt(&board, from).err();
                failures.extend(failure.map(|error| format!("{product} at {from} s: {error:#}")));
            }
        }
    }
    assert!(failures.is_empty(), "{} runs failed:\n{}", failures.len(), failures.join("\n"));
}

#[test]
#[ignore = "needs real captures"]
fn what_the_links_bring_is_kept_once_and_an_import_adds_the_rest() {
    let influx = Gateway::sink();
    try_everywhere(|board, from| {
        // A handful of messages cannot show a lag or a skew.
        let is_dead = board.iter().filter(|frame| frame.kind == Kind::Diff).count() < 5;
        let mut plans = PLANS.into_iter().filter(|&(_, lag, _)| lag == MS || !is_dead);
        plans.try_for_each(|(name, lag, plan)| {
            let mut machine = Machine::new(2, false, &influx, START);
            let missed = record(&mut machine, board, lag, &|secs| plan(secs - from))?;
            let archive = Archive::open(&machine.directory)?;
            judge(&archive, board, &missed).context(name)?;
            import(&archive, board, if is_dead { 0 } else { -10 * SECOND })?;
            judge(&archive, board, &[]).context("once filled").context(name)
        })
    });
}

#[test]
#[ignore = "needs real captures"]
fn captures_that_share_nothing_are_kept_whole_at_their_own_times() {
    let influx = Gateway::sink();
    try_everywhere(|board, from| {
        let place = |secs: i64| board.partition_point(|frame| frame.time < START + secs * SECOND);
        let (early, late) = (&board[..place(from)], &board[place(from + 2)..]);
        for parts in [[early, late], [late, early]] {
            let machine = Machine::new(1, false, &influx, START);
            let archive = Archive::open(&machine.directory)?;
            parts.iter().try_for_each(|part| import(&archive, part, 0))?;
            let (kept, sent) = (kept_times(&archive)?, early.iter().chain(late));
            ensure!(
                kept.len() == sent.clone().count(),
                "{} of {} are kept",
                kept.len(),
                sent.count()
            );
            ensure!(kept.into_iter().eq(sent.map(|frame| Time(frame.time))), "times have moved");
        }
        Ok(())
    });
}

/// Returns the times of the messages that no link has brought.
fn record(
    machine: &mut Machine,
    board: &[Frame],
    lag: i64,
    plan: &dyn Fn(i64) -> [bool; 2],
) -> Result<Vec<Time>> {
    let on_both =
        |(index, frame): (usize, &Frame)| [(frame.time, 0, index), (frame.time + lag, 1, index)];
    let mut arrivals = BTreeSet::from_iter(board.iter().enumerate().flat_map(on_both));
    let (mut were_up, mut missed) = ([false; 2], BTreeSet::from_iter(0..board.len()));
    for secs in 0..=(board[board.len() - 1].time + lag - START) / SECOND {
        let are_up = plan(secs);
        machine.now = START + secs * SECOND;
        if are_up == [false; 2] {
            machine.stop()?;
        } else if machine.daemon.is_none() {
            machine.start()?;
            machine.hear_date(0, true);
        }
        for link in (0..2).filter(|&link| are_up[link] != were_up[link]) {
            machine.with_feed(|feed, now| match are_up[link] {
                true => feed.connected(link, now),
                false => feed.disconnected(link, "cut", false, now),
            });
        }
        were_up = are_up;
        machine.tick()?;
        let later = arrivals.split_off(&(machine.now + SECOND, 0, 0));
        for (time, link, index) in std::mem::replace(&mut arrivals, later) {
            if are_up[link] {
                machine.now = time;
                machine.deliver(link, &board[index]);
                missed.remove(&index);
            }
        }
    }
    machine.stop()?;
    Ok(missed.into_iter().map(|index| Time(board[index].time)).collect())
}

fn import(into: &Archive, frames: &[Frame], skew: i64) -> Result<()> {
    let skewed = |frame: &Frame| Frame { time: frame.time + skew, ..frame.clone() };
    let text = capture_text(&Vec::from_iter(frames.iter().map(skewed)));
    crate::importing::import_text(into, &text, START + DAY).map(drop)
}

fn stream() -> Stream {
    Stream::new(Dataset::Board, PRODUCT)
}

fn kept_times(archive: &Archive) -> Result<Vec<Time>> {
    let segments = archive.segments(&stream(), &Time::ALWAYS)?;
    let (mut messages, mut times) = (Interleave::new(archive, segments, Time::ALWAYS), Vec::new());
    while let Some(walk) = messages.next()? {
        times.push(walk.entry().received);
    }
    Ok(times)
}

fn judge(archive: &Archive, board: &[Frame], missed: &[Time]) -> Result<()> {
    let (kept, brought) = (kept_times(archive)?.len(), board.len() - missed.len());
    ensure!(kept == brought, "{kept} of {brought} messages are kept");
    let gaps: Vec<Gap> = archive.timeline(&stream(), &Time::ALWAYS, Time::MAX)?.gaps().collect();
    let is_in_a_gap = |time: &Time| gaps.iter().any(|(gap, _)| gap.contains(time));
    ensure!(missed.iter().all(is_in_a_gap), "messages are missing in covered time");
    let is_false = |(gap, reason): &&Gap| {
        gap.end < Time::MAX && !matches!(reason, Reason::NotRecorded | Reason::Stopped)
    };
    let false_gap = gaps.iter().find(is_false);
    ensure!(false_gap.is_none(), "there is a gap for nothing: {false_gap:?}");
    Ok(())
}
