//! What boardd is not held to, because nothing that reaches it could show it. docs/gaps.md lists these.

use std::ops::Range;

use boardd_sim::{Kind, SECOND};

use super::{LONGEST_WAIT, Oracle};
use crate::scenario::{MS, Outage, Route, Trouble};
use crate::truth::{START, Truth};

/// How far off a clock that is vouched for can be.
const CLOCK_SLACK: i64 = 2600 * MS;
/// A link is whole after two snapshots.
const WARM_UP: i64 = 14 * SECOND;

impl Oracle<'_> {
    /// Whether there may be too little to line a late link up by: in a market so quiet that its
    /// snapshots repeat, or after a restart with only late links to go by. Then a message may be
    /// there twice and a gap may stay, but the book is right and nothing is silently missing.
    pub fn is_hard_to_line_up(&self) -> bool {
        let (routes, has_restarted) = (&self.scenario.routes, self.history.runs.len() > 1);
        let later_than = |secs| routes.iter().filter(|route| route.lag > secs * SECOND).count();
        let is_quiet = self.scenario.diffs_a_second < 1.0;
        (is_quiet && later_than(2) > 0)
            || (has_restarted && is_quiet && self.scenario.longest_delay() > 2 * SECOND)
            || (has_restarted && (later_than(2) > 1 || later_than(31) > 0))
    }

    /// A server that joins diffs may keep only a price's last size, so such a diff is not missed.
    pub(super) fn may_be_batched_away(&self, index: usize) -> bool {
        let Truth { frames, sides, .. } = self.truth;
        let is_near = |&other: &usize| {
            other != index
                && frames[other].kind == Kind::Diff
                && frames[other].time.abs_diff(frames[index].time) <= SECOND as u64
        };
        let is_set_again = |side: usize, price: f64| {
            (0..frames.len())
                .filter(is_near)
                .any(|other| sides[other][side].iter().any(|level| level.0 == price))
        };
        !self.scenario.batches_equally()
            && frames[index].kind == Kind::Diff
            && (0..2).all(|side| sides[index][side].iter().all(|level| is_set_again(side, level.0)))
    }

    /// The times at which the archive may have what was sent in a span.
    pub(super) fn window(&self, from: i64, until: i64) -> Range<i64> {
        let delay = self.scenario.longest_delay();
        // A clock that is set by a late link's tickers is behind by as much. And the lag of a
        // very late link may be measured during a stall.
        let early = if self.scenario.has_ticker
            || self.scenario.routes.iter().any(|route| route.lag > 31 * SECOND)
        {
            delay
        } else {
            0
        };
        let beats = if self.is_hard_to_line_up() { WARM_UP } else { 0 };
        from - early - CLOCK_SLACK..until.saturating_add(delay + CLOCK_SLACK + beats)
    }

    /// Whether a link brought all that was sent around a span, to one run of the recorder.
    pub(super) fn is_healthy(&self, route: &Route, span: Range<i64>) -> bool {
        let (start, end) = (span.start - WARM_UP, span.end + WARM_UP);
        let is_apart = |outage: &Outage| {
            START + outage.during.end < start || end < START + outage.during.start
        };
        let spans_it = |run: &Range<i64>| {
            let wait = if self.history.kills.contains(&run.end) { LONGEST_WAIT } else { 0 };
            run.start <= span.start.min(start + route.lag) && end + route.lag + wait <= run.end
        };
        self.scenario.routes.iter().all(|route| route.lag <= 31 * SECOND)
            && route.outages.iter().all(is_apart)
            && self.history.runs.iter().any(spans_it)
    }

    /// From the start of each lapse that nothing can show, to the next snapshot.
    pub(super) fn excused(&self) -> Vec<Range<i64>> {
        let snapshots = Vec::from_iter(
            self.truth
                .frames
                .iter()
                .filter(|frame| frame.kind == Kind::Snapshot)
                .map(|frame| frame.time),
        );
        let mut excused = Vec::new();
        for (route, Outage { trouble, during }) in self
            .scenario
            .routes
            .iter()
            .flat_map(|route| route.outages.iter().map(move |outage| (route, outage)))
        {
            let during = START + during.start..START + during.end;
            let within = |&index: &usize| {
                self.truth.frames[index].kind == Kind::Snapshot
                    && during.contains(&self.truth.frames[index].time)
            };
            let within = Vec::from_iter(
                (0..self.truth.frames.len())
                    .filter(within)
                    .map(|index| self.truth.sides[index].concat()),
            );
            let is_new = |pair: &[Vec<(f64, f64)>]| {
                pair[1].iter().filter(|level| level.1 > 0.0 && !pair[0].contains(level)).count()
            };
            let changed_levels: usize = within.windows(2).map(is_new).sum();
            let is_invisible = match trouble {
                Trouble::Lapse => within.is_empty(),
                Trouble::DeadDiffs => changed_levels < 8,
                _ => false,
            };
            // The next snapshot would have shown it, had the connection lasted.
            let cuts = route
                .outages
                .iter()
                .filter(|later| matches!(later.trouble, Trouble::Cut | Trouble::Mute));
            let mut ends = self
                .history
                .runs
                .iter()
                .map(|run| run.end - route.lag)
                .chain(cuts.map(|cut| START + cut.during.start));
            let is_silent =
                matches!(trouble, Trouble::Lapse | Trouble::DeadDiffs | Trouble::DeadSnapshots);
            let is_cut_short = is_silent
                && ends.any(|end| (during.start..during.start + 12 * SECOND).contains(&end));
            if (is_invisible || is_cut_short)
                && !self.scenario.routes.iter().any(|route| self.is_healthy(route, during.clone()))
            {
                excused.push(
                    during.start
                        ..snapshots
                            .iter()
                            .copied()
                            .find(|&time| time > during.end)
                            .unwrap_or(i64::MAX),
                );
            }
        }
        excused
    }
}
