//! What the exchange has stated about the time. Each statement is kept as the times at which the
//! machine can have booted, since those do not move on.
//!
//! Caches and a lagging feed only make a stated time older. So any statement shows a clock to be
//! behind, and only several fresh replies can show it to be fast.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use crate::market::{Span, Time, Uptime, overlap, widen};

/// With a `Date` header's own half second of doubt, the 2 s beyond which a clock counts as wrong.
const TOLERANCE: Duration = Duration::from_millis(1500);
/// A `Date` is cut to the second, and a message may well take as long to arrive.
const SECOND: Duration = Duration::from_secs(1);
/// The monotonic clock gains at most one part in this many.
const DRIFT: u32 = 10_000;
const WITNESSES: usize = 3;
const RECENT: usize = 16;
const REPLIES_COUNT_FOR: Duration = Duration::from_mins(10);
/// Fresh replies overrule what was stated repeatedly only once it has not been for this long.
const OVERRULED_AFTER: Duration = Duration::from_mins(1);

#[derive(Clone, Debug)]
struct Statement {
    time: Time,
    /// The end holds only if the statement was fresh.
    boots: Span,
    heard: Uptime,
}

#[derive(Debug, Default)]
pub struct Statements {
    /// The one that puts the boot latest.
    highest: Option<Statement>,
    /// When another last bore it out.
    restated: Option<Uptime>,
    recent: VecDeque<Statement>,
    fresh_replies: VecDeque<Statement>,
}

impl Statement {
    fn earliest_boot(&self, now: Uptime) -> Time {
        self.boots.start - now.since(self.heard) / DRIFT
    }

    fn agrees(&self, boot: Time) -> bool {
        widen(&self.boots, TOLERANCE).contains(&boot)
    }
}

fn remember(list: &mut VecDeque<Statement>, statement: Statement, most: usize) {
    if list.iter().all(|known| known.time != statement.time) {
        list.push_back(statement);
        list.drain(..list.len().saturating_sub(most));
    }
}

impl Statements {
    /// `time` was heard at the end of `during`. A fresh one was written within it.
    pub fn hear(&mut self, time: Time, during: Range<Uptime>, is_fresh: bool) {
        let boots = during.end.boot_if(time)..during.start.boot_if(time) + SECOND;
        let new = Statement { time, boots, heard: during.end };
        let earliest =
            self.highest.as_ref().map(|highest| (highest.time, highest.earliest_boot(new.heard)));
        match earliest {
            Some((stated, _)) if stated == time => {}
            Some((_, earliest)) if new.agrees(earliest) => self.restated = Some(new.heard),
            Some((_, earliest)) if new.boots.start < earliest => {}
            _ => self.restated = None,
        }
        if earliest.is_none_or(|(_, earliest)| earliest < new.boots.start) {
            self.highest = Some(new.clone());
        }
        if is_fresh {
            remember(&mut self.fresh_replies, new.clone(), WITNESSES);
        }
        remember(&mut self.recent, new, RECENT);
    }

    pub fn rules_out(&self, boot: Time, now: Uptime) -> bool {
        self.highest.as_ref().is_some_and(|highest| boot + TOLERANCE < highest.earliest_boot(now))
    }

    pub fn confirms(&self, boot: Time, now: Uptime) -> bool {
        let mut statements = self.highest.iter().chain(&self.recent).chain(&self.fresh_replies);
        !self.rules_out(boot, now) && statements.any(|statement| statement.agrees(boot))
    }

    /// The best guess, for a clock that is ruled out.
    pub fn estimate(&self) -> Option<Time> {
        Some(self.highest.as_ref()?.boots.start)
    }

    /// Whether the latest fresh reply speaks against `boot`.
    pub fn questions(&self, boot: Time) -> bool {
        self.fresh_replies.back().is_some_and(|reply| !reply.agrees(boot))
    }

    /// What several fresh replies agree on, unless it is ruled out: the first of `candidates` that
    /// fits, or else their own middle.
    pub fn settle(&self, candidates: &[Time], now: Uptime) -> Option<Time> {
        let boots = self.agreed_boots(now).filter(|boots| !self.rules_out(boots.end, now))?;
        let fits =
            |boot: &Time| widen(&boots, SECOND).contains(boot) && !self.rules_out(*boot, now);
        let middle = boots.start + boots.end.since(boots.start) / 2;
        candidates
            .iter()
            .copied()
            .find(fits)
            .or(Some(middle).max(self.estimate().filter(|boot| boots.contains(boot))))
    }

    fn agreed_boots(&self, now: Uptime) -> Option<Span> {
        let replies =
            self.fresh_replies.iter().filter(|reply| now < reply.heard + REPLIES_COUNT_FOR);
        if replies.clone().count() < WITNESSES {
            return None;
        }
        replies
            .map(|reply| widen(&reply.boots, SECOND / 2))
            .try_fold(Time::ALWAYS, |all, one| overlap(&all, &one))
    }

    /// Forgets a time from the future, which no working server states: one that later statements
    /// about `believed` contradict, or fresh replies do. The system clock can bear it out.
    pub fn dismiss_outlier(&mut self, believed: Time, system: Time, now: Uptime) {
        let Some(highest) = self.highest.clone().filter(|highest| !highest.agrees(system)) else {
            return;
        };
        let later = self
            .recent
            .iter()
            .filter(|later| later.heard > highest.heard && later.agrees(believed));
        let is_outvoted =
            self.restated.is_none() && self.rules_out(believed, now) && later.count() >= WITNESSES;
        let is_overruled = self.restated.is_none_or(|restated| restated + OVERRULED_AFTER < now)
            && self.agreed_boots(now).is_some_and(|boots| self.rules_out(boots.end, now));
        if is_outvoted || is_overruled {
            for list in [&mut self.recent, &mut self.fresh_replies] {
                list.retain(|other| !highest.agrees(other.boots.start));
            }
            let rest = self.recent.iter().chain(&self.fresh_replies);
            self.highest = rest.max_by_key(|other| other.earliest_boot(now)).cloned();
            self.restated = None;
        }
    }
}
