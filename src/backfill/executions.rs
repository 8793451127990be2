//! bitFlyer's executions, paged down by id. Coverage of ids decides what is fetched, and the
//! coverage of times that `gaps` shows follows from it.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rangemap::RangeSet;

use super::exchange::{self, Exchange};
use super::execution_rows::ExecutionRows;
use super::planner::holes;
use super::source::{Absorbed, Answer, Budget, Call, Source, Wanted};
use crate::archive::{Archive, Entry, State, Transaction};
use crate::bitflyer::rest::{self, PAGE_ROWS, Refusal};
use crate::http;
use crate::market::{Dataset, EXECUTIONS_KEPT, Product, Span, Stream, Time};

/// REST may show an execution this much later than it happened.
const SETTLES_AFTER: Duration = Duration::from_secs(5);
/// Nearer to expiry than this, a short page may be short because it was cut.
const EXPIRY_MARGIN: Duration = Duration::from_hours(1);
/// How long FX_BTC_JPY took to fill a page in 2026: the guess until a page has been seen.
const USUAL_PAGE_TIME: Duration = Duration::from_secs(1360);
const MILLISECOND: Duration = Duration::from_millis(1);

pub struct Executions(pub Exchange);

#[derive(Clone, Debug)]
pub struct Page {
    product: Product,
    /// The hole's ids. It ends at `i64::MAX` until the newest page has been seen.
    ids: Range<i64>,
    /// The hole's time. It starts at `Time::MIN` if nothing older is stored.
    times: Span,
    /// Paging stops here.
    wanted_from: Time,
    oldest_kept: Time,
    /// Newer rows are left to the stream.
    cutoff: Time,
    /// Whether the request names the hole's lower end, so that a short page closes the hole.
    is_bounded: bool,
    /// Whether the hole may be that of rows which could not be read before.
    is_retry: bool,
    count: usize,
    edge: Edge,
    page_time: Duration,
}

/// What is known about the 31-day limit. A page across it may be cut, or refused whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Edge {
    Unseen,
    /// A page was refused. One row is asked for, to see whether any is left.
    Probing,
    /// Rows are left, and the count is halved to get them all.
    Narrowing,
    /// The last page was short.
    Reached,
}

impl Source for Executions {
    type Request = Page;

    fn dataset(&self) -> Dataset {
        Dataset::Executions
    }

    /// A long backfill leaves room for the uncut boards, which cannot be fetched later.
    fn budget(&self) -> Budget {
        let Budget { requests, .. } = self.0.budget;
        let left_over = (self.0.products.len() as u32 + 1).min(requests / 4);
        Budget { requests: requests - left_over, ..self.0.budget.clone() }
    }

    fn client(&self) -> &http::Client {
        &self.0.client
    }

    fn sweep_every(&self) -> Duration {
        Duration::from_mins(1)
    }

    fn plan(&mut self, archive: &Archive, wanted: &Wanted, now: Time) -> Result<Vec<Page>> {
        // Its ids are out of reach until it is recovered, and each would be stored a second time.
        ensure!(archive.directory().set_aside_files().is_empty(), "waiting for `boardd recover`");
        let cutoff =
            if wanted.behind_live.is_zero() { Time::MAX } else { now - wanted.behind_live };
        let mut pages = Vec::new();
        for product in self.0.products(wanted) {
            let coverage = archive.id_coverage(product.as_str())?;
            let is_settled = |(_, state): &(_, State)| {
                !(wanted.retry_empty && matches!(state, State::Empty | State::Expired))
            };
            let covered: Vec<_> =
                coverage.into_iter().filter(is_settled).map(|(ids, _)| ids).collect();
            for ids in holes(0..i64::MAX, &covered) {
                let since =
                    archive.execution_time_below(product.as_str(), ids.start)?.unwrap_or(Time::MIN);
                let above = archive.execution_time_from(product.as_str(), ids.end)?;
                let until = above.unwrap_or(cutoff.min(now - SETTLES_AFTER));
                if since < wanted.span.end && (until >= wanted.span.start || ids.end == i64::MAX) {
                    pages.push(Page {
                        product: product.clone(),
                        is_bounded: since > now - EXECUTIONS_KEPT + EXPIRY_MARGIN,
                        is_retry: wanted.retry_empty && above.is_some(),
                        ids,
                        times: since..until,
                        wanted_from: wanted.span.start,
                        oldest_kept: now - EXECUTIONS_KEPT,
                        cutoff,
                        count: PAGE_ROWS,
                        edge: Edge::Unseen,
                        page_time: USUAL_PAGE_TIME,
                    });
                }
            }
        }
        // The newest page first, which is one request as a rule, and then what expires soonest.
        pages.sort_by_key(|page| (page.ids.end != i64::MAX, page.times.start));
        Ok(pages)
    }

    fn call(&self, page: &Page) -> Result<Call> {
        let after = page.is_bounded.then(|| page.ids.start - 1);
        let before = (page.ids.end != i64::MAX).then_some(page.ids.end);
        Ok(self.0.get(&rest::executions_path(&page.product, page.count, after, before)))
    }

    fn absorb(
        &mut self,
        transaction: &Transaction,
        page: &Page,
        answer: &Answer,
    ) -> Result<Absorbed<Page>> {
        let page =
            &Page { times: page.times.start..page.times.end.min(answer.as_of), ..page.clone() };
        match exchange::body(&answer.reply) {
            Ok(body) => page.take_reply(transaction, ExecutionRows::parse(body)?, answer),
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|refusal: &Refusal| refusal.status == Refusal::TOO_OLD) =>
            {
                Ok(Absorbed {
                    rows: 0,
                    next: Vec::from_iter(page.meet_the_limit(transaction, answer.as_of)?),
                })
            }
            Err(error) => Err(error),
        }
    }

    fn describe(&self, page: &Page) -> String {
        format!(
            "{} from {} back to {}",
            page.product,
            page.times.end.local(),
            page.oldest_wanted().local()
        )
    }

    fn expected_requests(&self, page: &Page) -> u64 {
        page.times.end.since(page.oldest_wanted()).div_duration_f64(page.page_time) as u64 + 1
    }
}

impl Page {
    fn oldest_wanted(&self) -> Time {
        self.times.start.max(self.wanted_from).max(self.oldest_kept)
    }

    /// The stream or an import may have brought an execution among `ids` that REST must have too.
    fn held_among(
        &self,
        transaction: &Transaction,
        rows: &ExecutionRows,
        ids: Range<i64>,
    ) -> Result<Option<i64>> {
        let settled = if self.ids.end == i64::MAX { self.times.end } else { Time::MAX };
        let held = transaction.last_execution_among(self.product.as_str(), ids, settled)?;
        // It may also be one of the rows that cannot be read.
        let is_due = |(_, time): &(i64, Time)| {
            *time > self.oldest_kept + EXPIRY_MARGIN && rows.unreadable.is_empty()
        };
        Ok(held.filter(is_due).map(|(id, _)| id))
    }

    /// A reply that stops short of what is held is no evidence for the ids above its newest row.
    fn take_reply(
        &self,
        transaction: &Transaction,
        rows: ExecutionRows,
        answer: &Answer,
    ) -> Result<Absorbed<Self>> {
        let newest = rows.readable.iter().map(|(row, _)| (row.id + 1, row.exec_date)).max();
        let above = newest.map_or(self.ids.start, |(id, _)| id.max(self.ids.start))..self.ids.end;
        let Some(held) = self.held_among(transaction, &rows, above.clone())? else {
            return self.take_rows(transaction, rows, answer);
        };
        let Some((_, time)) = newest.filter(|_| above.start > self.ids.start) else {
            bail!(
                "the reply lacks execution {held}, which the archive holds, and so confirms nothing"
            );
        };
        let time = time.min(self.times.end).max(self.times.start);
        let lower = Self {
            ids: self.ids.start..above.start,
            times: self.times.start..time,
            ..self.clone()
        };
        let upper =
            Self { ids: above, times: time..self.times.end, is_bounded: true, ..self.clone() };
        let mut absorbed = lower.take_rows(transaction, rows, answer)?;
        absorbed.next.push(upper);
        Ok(absorbed)
    }

    fn take_rows(
        &self,
        transaction: &Transaction,
        rows: ExecutionRows,
        answer: &Answer,
    ) -> Result<Absorbed<Self>> {
        let readable = || rows.readable.iter().map(|(row, _)| row);
        ensure!(readable().all(|row| row.id < self.ids.end), "the server ignored `before`");
        ensure!(rows.unreadable.len() < PAGE_ROWS, "no row of the page is an execution");
        let too_new = readable().filter(|row| row.exec_date > self.cutoff).map(|row| row.id).min();
        let past_rows =
            readable().map(|row| row.id + 1).chain(rows.unreadable.iter().map(|row| row.ids.end));
        let past_newest = past_rows.filter(|&id| id < i64::MAX).fold(self.ids.start, i64::max);
        let top =
            too_new.unwrap_or(if self.ids.end == i64::MAX { past_newest } else { self.ids.end });
        let taken: Vec<_> =
            rows.readable.iter().filter(|(row, _)| row.id < top).map(|(_, text)| text).collect();
        let json = serde_json::to_vec(&taken)?;
        let stored = transaction
            .add_executions(self.product.as_str(), Entry::reply(answer.received, &json))?;

        let is_short = rows.len() < self.count;
        let cover =
            |ids, since, state| self.cover(transaction, ids, since, state, Some((&rows, answer)));
        let Some(lowest) = readable().min_by_key(|row| row.id) else {
            let state = if self.is_bounded { State::Have } else { State::Empty };
            cover(self.ids.start..top, self.kept_from(answer.as_of), state)?;
            return Ok(Absorbed { rows: 0, next: Vec::new() });
        };
        let closes_the_hole = is_short
            && self.is_bounded
            && self.held_among(transaction, &rows, self.ids.start..lowest.id)?.is_none();
        if lowest.id <= self.ids.start || closes_the_hole {
            cover(self.ids.start..top, self.times.start, State::Have)?;
            return Ok(Absorbed { rows: stored, next: Vec::new() });
        }
        let until = lowest.exec_date.floor(MILLISECOND).min(self.times.end);
        cover(lowest.id..top, until, State::Have)?;
        let (count, edge) = match self.edge {
            Edge::Probing => (PAGE_ROWS / 2, Edge::Narrowing),
            Edge::Narrowing => (self.count.div_ceil(2), Edge::Narrowing),
            _ => (PAGE_ROWS, if is_short { Edge::Reached } else { Edge::Unseen }),
        };
        let page_time = (self.page_time * 3 + self.times.end.since(until)) / 4 + MILLISECOND;
        let next = Self {
            ids: self.ids.start..lowest.id,
            times: self.times.start..until,
            count,
            edge,
            page_time,
            ..self.clone()
        };
        Ok(Absorbed {
            rows: stored,
            next: Vec::from_iter((until >= self.wanted_from).then_some(next)),
        })
    }

    fn meet_the_limit(&self, transaction: &Transaction, now: Time) -> Result<Option<Self>> {
        let (count, edge) = match self.edge {
            _ if self.is_bounded => return Ok(Some(Self { is_bounded: false, ..self.clone() })),
            Edge::Unseen => (1, Edge::Probing),
            Edge::Narrowing if self.count > 1 => (self.count.div_ceil(2), Edge::Narrowing),
            _ => {
                let top = if self.ids.end == i64::MAX { self.ids.start } else { self.ids.end };
                return self
                    .cover(
                        transaction,
                        self.ids.start..top,
                        self.kept_from(now),
                        State::Expired,
                        None,
                    )
                    .map(|()| None);
            }
        };
        Ok(Some(Self { count, edge, ..self.clone() }))
    }

    /// That the server has no more rows in this hole says nothing about times that it has dropped.
    fn kept_from(&self, now: Time) -> Time {
        self.times.start.max(now - EXECUTIONS_KEPT)
    }

    /// Covers the ids and their times, apart from the rows of the `page` that cannot be read.
    fn cover(
        &self,
        transaction: &Transaction,
        ids: Range<i64>,
        since: Time,
        state: State,
        page: Option<(&ExecutionRows, &Answer)>,
    ) -> Result<()> {
        let (product, stream) =
            (self.product.as_str(), Stream::new(Dataset::Executions, &self.product));
        let times = if since == Time::MIN { self.oldest_wanted() } else { since }..self.times.end;
        if self.is_retry && state == State::Have {
            transaction.uncover(
                &stream,
                &(times.start..times.end.just_after()),
                State::Unreadable,
            )?;
        }
        let mut unreadable = RangeSet::new();
        if let Some((rows, answer)) = page {
            // Those below `ids` come again with the next page.
            for row in rows
                .unreadable
                .iter()
                .filter(|row| row.ids.end > ids.start && row.ids.start <= ids.end)
            {
                let latest = if self.ids.end == i64::MAX { answer.as_of } else { times.end };
                let gap = row.times.start.max(times.start)..row.times.end.min(latest.just_after());
                transaction.cover(&stream, &gap, State::Unreadable)?;
                let own = row.ids.start.max(ids.start)..row.ids.end.min(ids.end);
                if !own.is_empty() {
                    row.keep(transaction, answer.received)?;
                    unreadable.insert(own);
                }
            }
        }
        // As if there were nothing, so that `--retry-empty` asks again.
        unreadable
            .iter()
            .try_for_each(|ids| transaction.cover_ids(product, ids.clone(), State::Empty))?;
        unreadable.gaps(&ids).try_for_each(|ids| transaction.cover_ids(product, ids, state))?;
        transaction.cover(&stream, &times, state)
    }
}
