//! What one recording of a board shows about itself: a snapshot that misses its beat, or one that
//! the diffs do not explain.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::mark::Mark;
use crate::market::{Book, Decimal, Kind, Shared, Side, Span, Time};

/// Snapshots come every 5 s, and have been seen 6.1 s apart.
pub const LONGEST_BEAT: Duration = Duration::from_millis(7500);
/// A silence that begins later after a snapshot cannot be what swallowed the next.
const SNAPSHOT_DUE: Duration = Duration::from_millis(5100);
const SILENCE: Duration = Duration::from_secs(1);
/// Only after this long without a diff is a snapshot held against the diffs.
const SUSPECT_SILENCE: Duration = Duration::from_secs(2);
/// A snapshot can be this far ahead of the diffs, or behind them.
const MISALIGNMENT: Duration = Duration::from_secs(2);
/// Single levels go astray now and then.
const TELLING_LEVELS: usize = 3;
const MOST_DIFFS_A_BEAT: usize = 4096;
const DIFFS_BEFORE_A_SNAPSHOT: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Messages may be missing in this time. It runs to `Time::MAX` while the trouble lasts.
    Doubt(Span),
    /// The lasting trouble is over, from this snapshot on.
    Recovered(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Sound,
    AwaitingSnapshot,
    AwaitingDiff,
}

pub struct Evidence {
    state: State,
    snapshot: Option<Mark>,
    /// When the last snapshot came, or the recording began.
    beat: Time,
    last_message: Time,
    /// The last message before the first silence since the snapshot.
    fell_silent: Option<Time>,
    /// The last diff, or a later snapshot that shows that there was none to send.
    diffs_whole_at: Time,
    /// The same time, as it was before the first long silence of the diffs since the snapshot.
    diffs_fell_silent: Option<Time>,
    /// Those since the snapshot, and the last few before it.
    diffs: Vec<Mark>,
    suspicion: Option<Suspicion>,
    /// Levels that earlier snapshots changed while the diffs were silent, too few to tell by.
    unexplained_levels: usize,
    findings: Vec<Finding>,
}

/// A snapshot's changes, which diffs may yet explain.
struct Suspicion {
    since: Time,
    snapshot: Time,
    prices: HashSet<(Side, Decimal)>,
    diffs_were_back: bool,
}

impl Evidence {
    pub fn new(start: Time) -> Self {
        Self {
            state: State::Sound,
            snapshot: None,
            beat: start,
            last_message: start,
            fell_silent: None,
            diffs_whole_at: start,
            diffs_fell_silent: None,
            diffs: Vec::new(),
            suspicion: None,
            unexplained_levels: 0,
            findings: Vec::new(),
        }
    }

    pub fn take_findings(&mut self) -> impl Iterator<Item = Finding> {
        self.findings.drain(..)
    }

    /// Whether snapshots keep changing while no diff comes.
    pub fn diffs_are_dead(&self) -> bool {
        self.state == State::AwaitingDiff
    }

    /// The time of a snapshot that will be found unexplained, unless more diffs come.
    pub fn undecided_from(&self) -> Option<Time> {
        let is_telling = |suspicion: &&Suspicion| {
            self.unexplained_levels + suspicion.prices.len() >= TELLING_LEVELS
        };
        self.suspicion.as_ref().filter(is_telling).map(|suspicion| suspicion.snapshot)
    }

    pub fn see(&mut self, time: Time, message: &Shared) {
        self.pass_time(time);
        self.last_message = time;
        let mark = Mark::new(time, message.clone());
        if mark.kind() == Kind::Snapshot { self.see_snapshot(mark) } else { self.see_diff(mark) }
    }

    /// No message has come until now.
    pub fn pass_time(&mut self, now: Time) {
        if self.last_message + SILENCE < now && self.last_message <= self.beat + SNAPSHOT_DUE {
            self.fell_silent.get_or_insert(self.last_message);
        }
        if self.suspicion.as_ref().is_some_and(|suspicion| suspicion.snapshot + MISALIGNMENT < now)
        {
            self.conclude();
        }
        if self.beat + LONGEST_BEAT < now && self.state == State::Sound {
            let since = self.fell_silent.unwrap_or(self.beat);
            self.findings.push(Finding::Doubt(since.just_after()..Time::MAX));
            self.state = State::AwaitingSnapshot;
        }
    }

    /// Judges the last snapshot without waiting for more diffs.
    pub fn conclude(&mut self) {
        let Some(suspicion) = self.suspicion.take() else { return };
        let unexplained = self.unexplained_levels + suspicion.prices.len();
        let has_had_a_diff = self.diffs_whole_at > suspicion.snapshot;
        self.unexplained_levels =
            if suspicion.diffs_were_back || has_had_a_diff || unexplained >= TELLING_LEVELS {
                0
            } else {
                unexplained
            };
        if unexplained < TELLING_LEVELS {
            return;
        }
        let until = if suspicion.diffs_were_back { suspicion.snapshot } else { Time::MAX };
        self.findings.push(Finding::Doubt(suspicion.since.just_after()..until));
        if !suspicion.diffs_were_back {
            self.state = if has_had_a_diff { State::AwaitingSnapshot } else { State::AwaitingDiff };
        }
    }

    fn see_diff(&mut self, diff: Mark) {
        if self.diffs_whole_at + SUSPECT_SILENCE <= diff.time {
            self.diffs_fell_silent.get_or_insert(self.diffs_whole_at);
        }
        self.diffs_whole_at = diff.time;
        if self.state == State::AwaitingDiff {
            self.state = State::AwaitingSnapshot;
        }
        if let Some(suspicion) = &mut self.suspicion {
            for (side, level) in diff.board().levels() {
                suspicion.prices.remove(&(side, level.price));
            }
        }
        if self.diffs.len() < MOST_DIFFS_A_BEAT {
            self.diffs.push(diff);
        }
    }

    fn see_snapshot(&mut self, snapshot: Mark) {
        self.conclude();
        let time = snapshot.time;
        match self.state {
            State::Sound => self.compare(&snapshot),
            State::AwaitingSnapshot => {
                self.findings.push(Finding::Recovered(time));
                self.state = State::Sound;
            }
            State::AwaitingDiff => {}
        }
        let recent = self.diffs.iter().rev().take_while(|diff| time <= diff.time + MISALIGNMENT);
        self.diffs.drain(..self.diffs.len() - recent.take(DIFFS_BEFORE_A_SNAPSHOT).count());
        (self.beat, self.snapshot) = (time, Some(snapshot));
        (self.fell_silent, self.diffs_fell_silent) = (None, None);
    }

    fn compare(&mut self, snapshot: &Mark) {
        let Some(before) = &self.snapshot else { return };
        let had_no_diff = self.diffs_whole_at <= before.time;
        if before.message.body == snapshot.message.body {
            if had_no_diff && self.unexplained_levels == 0 {
                self.diffs_whole_at = snapshot.time;
            }
            return;
        }
        let is_silent = had_no_diff || self.diffs_whole_at + SUSPECT_SILENCE <= snapshot.time;
        let since = self.diffs_fell_silent.or(is_silent.then_some(self.diffs_whole_at));
        if let Some(since) = since.filter(|_| self.diffs.len() < MOST_DIFFS_A_BEAT) {
            let prices = unexplained(before, snapshot, &self.diffs);
            let diffs_were_back = !is_silent;
            self.suspicion =
                Some(Suspicion { since, snapshot: snapshot.time, prices, diffs_were_back });
        } else {
            self.unexplained_levels = 0;
        }
    }
}

/// The prices that have a new size in `after`, and that no diff names. Removals do not count,
/// because some are never sent, nor does what lay beyond the reach of `before`.
fn unexplained(before: &Mark, after: &Mark, diffs: &[Mark]) -> HashSet<(Side, Decimal)> {
    let mut book = Book::default();
    book.replace(&before.board());
    let sizes: HashMap<_, _> =
        book.levels().map(|(side, level)| ((side, level.price), level.size)).collect();
    let mut prices = HashSet::new();
    for (side, level) in after.board().levels().filter(|(_, level)| level.rests()) {
        let was_in_reach =
            book.cut(side).is_none_or(|cut| side.rank(level.price) <= side.rank(cut));
        if was_in_reach && sizes.get(&(side, level.price)) != Some(&level.size) {
            prices.insert((side, level.price));
        }
    }
    for diff in diffs {
        for (side, level) in diff.board().levels() {
            prices.remove(&(side, level.price));
        }
    }
    prices
}
