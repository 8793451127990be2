//! bitFlyer's executions, paged down by id. Coverage of ids decides what is fetched, and the
//! coverage of times that `gaps` shows follows from it.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::value::RawValue;

use super::exchange::{self, Exchange};
use super::planner::holes;
use super::source::{Answer, Budget, Call, Progress, Source, Wanted};
use crate::archive::{Archive, State, Stream};
use crate::bitflyer::rest::{self, EXECUTIONS_KEPT, PAGE_ROWS, Refusal};
use crate::bitflyer::{Execution, Feed, Kind, Message};
use crate::http;
use crate::market::{Product, Span, Time};

/// REST may show an execution this much later than it happened.
const SETTLES_AFTER: Duration = Duration::from_secs(5);
/// Nearer to expiry than this, a short page may be short because it was cut.
const EXPIRY_MARGIN: Duration = Duration::from_secs(3600);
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

    fn dataset(&self) -> &str {
        Feed::Executions.name()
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
        Duration::from_secs(60)
    }

    fn plan(&mut self, archive: &Archive, wanted: &Wanted, now: Time) -> Result<Vec<Page>> {
        // Its ids are out of reach until it is recovered, and each would be stored a second time.
        ensure!(archive.directory().set_aside_files().is_empty(), "waiting for `boardd recover`");
        let cutoff =
            if wanted.behind_live.is_zero() { Time::MAX } else { now - wanted.behind_live };
        let mut pages = Vec::new();
        for product in self.0.products(wanted) {
            let coverage =
                archive.coverage(&Stream::execution_ids(product.as_str()), 0..i64::MAX)?;
            let is_settled = |(_, state): &(_, State)| {
                !(wanted.retry_empty && matches!(state, State::Empty | State::Expired))
            };
            let covered: Vec<_> =
                coverage.into_iter().filter(is_settled).map(|(ids, _)| ids).collect();
            for ids in holes(0..i64::MAX, &covered) {
                let since =
                    archive.execution_time_below(product.as_str(), ids.start)?.unwrap_or(Time::MIN);
                let above = archive.execution_from(product.as_str(), ids.end)?;
                let until = above.map_or(cutoff.min(now - SETTLES_AFTER), |(_, time)| time);
                if since < wanted.span.end && (until >= wanted.span.start || ids.end == i64::MAX) {
                    pages.push(Page {
                        product: product.clone(),
                        is_bounded: since > now - EXECUTIONS_KEPT + EXPIRY_MARGIN,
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
        archive: &Archive,
        page: &Page,
        answer: &Answer,
    ) -> Result<Progress<Page>> {
        let page =
            &Page { times: page.times.start..page.times.end.min(answer.received), ..page.clone() };
        match exchange::body(&answer.reply) {
            Ok(body) => page.take_rows(archive, body, answer.received),
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|refusal: &Refusal| refusal.status == Refusal::TOO_OLD) =>
            {
                Ok(Progress {
                    rows: 0,
                    next: Vec::from_iter(page.meet_the_limit(archive, answer.received)?),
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

    fn take_rows(&self, archive: &Archive, body: &[u8], received: Time) -> Result<Progress<Self>> {
        let rows = Execution::parse_all(body).context("the page is not a list of executions")?;
        ensure!(rows.iter().all(|row| row.id < self.ids.end), "the server ignored `before`");
        let too_new = rows.iter().filter(|row| row.exec_date > self.cutoff).map(|row| row.id).min();
        let past_newest = || rows.iter().map(|row| row.id + 1).max().unwrap_or(self.ids.start);
        let top = too_new
            .unwrap_or_else(|| if self.ids.end == i64::MAX { past_newest() } else { self.ids.end });
        let stored = self.store(archive, body, &rows, top, received)?;

        let Some(lowest) = rows.iter().min_by_key(|row| row.id) else {
            let state = if self.is_bounded { State::Have } else { State::Empty };
            return self
                .close(archive, top, state, received)
                .map(|()| Progress { rows: 0, next: Vec::new() });
        };
        let is_short = rows.len() < self.count;
        if lowest.id <= self.ids.start || (is_short && self.is_bounded) {
            self.cover(archive, self.ids.start..top, self.times.start, State::Have)?;
            return Ok(Progress { rows: stored, next: Vec::new() });
        }
        let until = lowest.exec_date.floor(MILLISECOND).min(self.times.end);
        self.cover(archive, lowest.id..top, until, State::Have)?;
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
        Ok(Progress {
            rows: stored,
            next: Vec::from_iter((until >= self.wanted_from).then_some(next)),
        })
    }

    /// Stores the rows below `top` that are new. Returns how many they were.
    fn store(
        &self,
        archive: &Archive,
        body: &[u8],
        rows: &[Execution],
        top: i64,
        received: Time,
    ) -> Result<usize> {
        let texts: Vec<&RawValue> = serde_json::from_slice(body)?;
        let taken: Vec<_> = texts
            .into_iter()
            .zip(rows)
            .filter(|(_, row)| row.id < top)
            .map(|(text, _)| text)
            .collect();
        let message = Message::text(Kind::Reply, serde_json::to_vec(&taken)?);
        let new = archive.claim_executions(self.product.as_str(), message)?;
        let Some(message) = new.message else { return Ok(0) };
        archive.add_reply(
            &Stream::of(Feed::Executions, &self.product),
            new.about,
            received,
            &message.body,
        )?;
        Ok(new.count)
    }

    fn meet_the_limit(&self, archive: &Archive, received: Time) -> Result<Option<Self>> {
        let (count, edge) = match self.edge {
            _ if self.is_bounded => return Ok(Some(Self { is_bounded: false, ..self.clone() })),
            Edge::Unseen => (1, Edge::Probing),
            Edge::Narrowing if self.count > 1 => (self.count.div_ceil(2), Edge::Narrowing),
            _ => {
                let top = if self.ids.end == i64::MAX { self.ids.start } else { self.ids.end };
                return self.close(archive, top, State::Expired, received).map(|()| None);
            }
        };
        Ok(Some(Self { count, edge, ..self.clone() }))
    }

    /// The server has no more rows in this hole. That says nothing about times that it has dropped.
    fn close(&self, archive: &Archive, top: i64, state: State, received: Time) -> Result<()> {
        self.cover(
            archive,
            self.ids.start..top,
            self.times.start.max(received - EXECUTIONS_KEPT),
            state,
        )
    }

    fn cover(&self, archive: &Archive, ids: Range<i64>, since: Time, state: State) -> Result<()> {
        archive.cover(&Stream::execution_ids(self.product.as_str()), ids, state)?;
        let since = if since == Time::MIN { self.oldest_wanted() } else { since };
        archive.cover_time(
            &Stream::of(Feed::Executions, &self.product),
            &(since..self.times.end),
            state,
        )
    }
}
