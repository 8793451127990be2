//! Recordings of one board, pushed in as the feed and a fill push them. Times are in milliseconds.

use std::time::Duration;

use rangemap::RangeSet;

use super::*;
use crate::market::{Board, Decimal, Kind, Level, Message, Offset, Reason, Shared, Time, packed};

type Run = Vec<(i64, Shared)>;

const LENGTH: i64 = 60_000;
const BEAT: i64 = 5000;

fn time(millis: i64) -> Time {
    Time::from_secs(1_800_000_000) + Offset::from_millis(millis)
}

fn message(kind: Kind, levels: impl IntoIterator<Item = (i64, i64)>) -> Shared {
    let number = |whole: i64| Decimal::parse(whole.to_string().as_bytes()).unwrap();
    let level = |(price, size)| Level { price: number(price), size: number(size) };
    let board = Board { bids: levels.into_iter().map(level).collect(), ..Board::default() };
    Message::plain(kind, packed::pack(&board)).into()
}

/// Ten diffs a second, each of one level, and a snapshot of the book on the beat.
fn market_with(level_at: impl Fn(i64) -> (i64, i64), snapshot_phase: i64) -> Run {
    let (mut book, mut run) = (std::collections::BTreeMap::new(), Run::new());
    for now in (0..LENGTH).step_by(50) {
        if now % 100 == 50 {
            let (price, size) = level_at(now);
            book.insert(price, size);
            run.push((now, message(Kind::Diff, [(price, size)])));
        } else if now % BEAT == snapshot_phase {
            run.push((now, message(Kind::Snapshot, book.clone().into_iter().rev())));
        }
    }
    run
}

fn unique_level(now: i64) -> (i64, i64) {
    (1 + now / 100 % 97, now)
}

fn market() -> Run {
    market_with(unique_level, 0)
}

fn without(run: &Run, lost: std::ops::Range<i64>) -> Run {
    run.iter().filter(|(sent, _)| !lost.contains(sent)).cloned().collect()
}

fn later(run: &Run, millis: i64) -> Run {
    run.iter().map(|(sent, message)| (sent + millis, message.clone())).collect()
}

fn marks(run: &Run) -> Vec<Mark> {
    run.iter().map(|(sent, message)| Mark::new(time(*sent), message.clone())).collect()
}

/// What the archive would make of the steps.
#[derive(Default)]
struct Outcome {
    /// By stamp.
    added: Vec<(Time, Shared)>,
    covered: RangeSet<Time>,
}

impl Outcome {
    fn take(&mut self, splicer: &mut Splicer) {
        for step in splicer.take_steps() {
            match step {
                Step::Message { stamp: Some(stamp), message, .. } => {
                    self.added.push((stamp, message))
                }
                Step::Cover { span, .. } => {
                    assert!(!self.covered.overlaps(&span), "{span:?} is covered twice");
                    self.covered.insert(span);
                }
                Step::Withdraw { span, .. } => self.covered.remove(span),
                _ => {}
            }
        }
        self.added.sort_by_key(|(stamp, _)| *stamp);
    }

    fn gaps(&self) -> Vec<(i64, i64)> {
        let millis = |at: Time| at.offset_from(time(0)).millis();
        let whole = self.covered.first().unwrap().start..self.covered.last().unwrap().end;
        self.covered.gaps(&whole).map(|gap| (millis(gap.start), millis(gap.end))).collect()
    }

    #[track_caller]
    fn assert_is_exactly(&self, run: &Run) {
        assert_eq!(self.added.len(), run.len());
        assert!(self.added.iter().map(|(_, message)| message).eq(run.iter().map(|(_, sent)| sent)));
        assert_eq!(self.gaps(), []);
    }
}

/// Each link is cut after its last message.
fn record(links: &[Run]) -> Outcome {
    let (mut splicer, mut outcome) = (Splicer::default(), Outcome::default());
    let open = |link| splicer.open(Provenance::Link(link), Origin::new(Way::Link, "link"), 4096);
    let ids = Vec::from_iter((0..links.len()).map(open));
    let mut waiting = Vec::from_iter(links.iter().map(|run| run.iter().peekable()));
    for now in (0..LENGTH + 150_000).step_by(10) {
        for (&id, run) in ids.iter().zip(&mut waiting) {
            while let Some((_, message)) = run.next_if(|(arrival, _)| *arrival <= now) {
                splicer.push(id, Incoming::new(time(now), message.clone()));
                if run.peek().is_none() {
                    splicer.close(id, Reason::Disconnected);
                }
            }
        }
        if now % 1000 == 0 {
            splicer.advance(time(now));
            outcome.take(&mut splicer);
        }
    }
    outcome
}

/// Fills an archive with a segment whose clock has been measured.
fn fill(mut archive: Outcome, segment: &Run) -> Outcome {
    let mut held = Held::default();
    held.covered = archive.covered.clone();
    for (stamp, message) in &archive.added {
        held.load(*stamp, Mark::new(*stamp, message.clone()));
    }
    let mut splicer = Splicer::new(held);
    let origin = Origin::new(Way::Import, "file");
    let id = splicer.open(Provenance::Segment(Timing::Measured), origin, segment.len());
    for (sent, message) in segment {
        splicer.push(id, Incoming::new(time(*sent), message.clone()));
    }
    splicer.close(id, Reason::CaptureBreak);
    splicer.drain(time(LENGTH));
    archive.take(&mut splicer);
    archive
}

#[test]
fn a_link_covers_from_its_first_snapshot() {
    let run = without(&market(), 0..1000);
    let outcome = record(std::slice::from_ref(&run));
    outcome.assert_is_exactly(&run);
    assert_eq!(outcome.covered.first().unwrap().start, time(BEAT));
}

#[test]
fn a_healthy_standby_adds_nothing_however_late_it_is() {
    for lag in [0, 30, 3000, 30_000] {
        record(&[market(), later(&market(), lag)]).assert_is_exactly(&market());
    }
}

#[test]
fn a_standby_takes_over_after_a_cut_however_late_it_is() {
    for lag in [0, 30, 4000, 20_000, 30_000] {
        let cut = without(&market(), 42_300..LENGTH);
        record(&[cut, later(&market(), lag)]).assert_is_exactly(&market());
    }
}

#[test]
fn a_late_standby_fills_a_lapse_that_heals_by_itself() {
    for lapse in [21_000..21_200, 21_000..24_000, 23_000..27_000] {
        record(&[without(&market(), lapse), later(&market(), 3000)]).assert_is_exactly(&market());
    }
}

#[test]
fn identical_messages_are_all_kept_across_a_change_of_links() {
    let level_at = |now| if (29_000..32_000).contains(&now) { (7, 7) } else { unique_level(now) };
    let run = market_with(level_at, 0);
    record(&[without(&run, 30_500..LENGTH), later(&run, 200)]).assert_is_exactly(&run);
}

#[test]
fn a_standby_that_joins_diffs_adds_nothing() {
    let joined = |pair: &[(i64, Shared)]| match pair {
        [(first, _), (second, _)] => {
            (*second, message(Kind::Diff, [unique_level(*first), unique_level(*second)]))
        }
        _ => pair[0].clone(),
    };
    let in_one_diff =
        |one: &(i64, Shared), next: &(i64, Shared)| one.0 % 200 == 50 && next.0 == one.0 + 100;
    let rebatched = Vec::from_iter(market().chunk_by(in_one_diff).map(joined));
    assert!(rebatched.len() < market().len() * 2 / 3);
    record(&[market(), later(&rebatched, 300)]).assert_is_exactly(&market());
}

#[test]
fn a_standby_on_another_beat_adds_only_its_first_snapshot() {
    let standby = without(&market_with(unique_level, 2000), 55_000..LENGTH);
    // Until it has passed over one of ours, its snapshot looks like one that we have lost.
    let mut expected = market();
    expected.extend(standby.iter().find(|(sent, _)| *sent == 2000).cloned());
    expected.sort_by_key(|(sent, _)| *sent);
    record(&[market(), later(&standby, 300)]).assert_is_exactly(&expected);
}

#[test]
fn what_no_link_has_is_a_gap_until_the_next_snapshot() {
    let outcome = record(&[without(&market(), 21_000..LENGTH), without(&market(), 0..27_000)]);
    assert_eq!(outcome.gaps(), [(20_950, 30_000)]);
    assert_eq!(outcome.added.len(), without(&market(), 21_000..27_000).len());
}

#[test]
fn a_segment_fills_a_gap_and_changes_nothing_the_second_time() {
    let archive = record(&[without(&market(), 21_000..LENGTH), without(&market(), 0..33_000)]);
    let filled = fill(archive, &later(&market(), 20));
    filled.assert_is_exactly(&market());
    fill(filled, &later(&market(), 20)).assert_is_exactly(&market());
}

#[test]
fn a_segment_mends_a_lapse_in_covered_time() {
    let archive = record(&[without(&market(), 21_000..22_000)]);
    assert_eq!(archive.gaps(), []);
    fill(archive, &market()).assert_is_exactly(&market());
}

#[test]
fn a_clock_is_measured_by_the_messages_that_are_shared() {
    let measured = |theirs: &Run| {
        measure(&marks(&market()), &marks(theirs), Offset::ZERO, Duration::from_mins(10))
    };
    for skew in [0, -10_000, 240_000] {
        let offset = Offset::from_millis(-skew);
        assert_eq!(measured(&later(&market(), skew)), Measurement::Agree(offset));
    }
    let other = market_with(|now| (200 + now % 89, now), 0);
    assert_eq!(measured(&without(&other, 0..1)), Measurement::Disagree);
    assert_eq!(measured(&later(&without(&other, 0..1), 2 * LENGTH)), Measurement::Unknown);
}

fn findings(run: &Run) -> Vec<Finding> {
    let mut evidence = Evidence::new(time(0));
    for (sent, message) in run {
        evidence.see(time(*sent), message);
    }
    evidence.conclude();
    evidence.take_findings().collect()
}

#[test]
fn a_missed_beat_is_doubted_from_the_last_message_to_the_next_snapshot() {
    assert_eq!(findings(&market()), []);
    assert_eq!(
        findings(&without(&market(), 21_000..33_000)),
        [Finding::Doubt(time(20_950).just_after()..Time::MAX), Finding::Recovered(time(35_000))]
    );
}

#[test]
fn snapshots_that_change_without_diffs_are_doubted_from_the_last_diff() {
    let mut run = market();
    run.retain(|(sent, message)| {
        message.kind == Kind::Snapshot || !(21_000..46_000).contains(sent)
    });
    assert_eq!(
        findings(&run),
        [Finding::Doubt(time(20_950).just_after()..Time::MAX), Finding::Recovered(time(50_000))]
    );
}
