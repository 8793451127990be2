//! What the page asks for beside the chart. Unlike `/api`, these change with the page.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::json;

use super::heatmap::{millis, plain_gaps};
use super::parameters::Parameters;
use super::reply::{Content, bad_request};
use super::site::Site;
use crate::archive::{Archive, Duty};
use crate::config::parse_instant;
use crate::health::{GapReport, StreamGaps, TimeRange};
use crate::market::{Dataset, Reason, Side, Time};
use crate::replay::{BookJson, Uncovered, message_after, message_before, shown_book, trades_until};
use crate::splice::REACH;

const LADDER_DEPTH: usize = 50;
const TRADES_LISTED: usize = 20;
const BAR_PARTS: u32 = 120;
const GAPS_LISTED: usize = 200;

/// The boards that can be shown. An archive that is not there yet has none.
pub fn products(site: &Site, parameters: Parameters, _: &str) -> Result<Content> {
    parameters.finish()?;
    let (mut products, mut now) = (Vec::new(), Time::now());
    if let Some(archive) = Archive::read_if_any(&site.directory)? {
        now = archive.true_now()?;
        for stream in archive.streams()?.iter().filter(|stream| stream.dataset == Dataset::Board) {
            let extent = archive.extent(stream)?.unwrap_or(now..now);
            let place = site.config.recorded().position(|recorded| recorded == *stream);
            let (name, from, to) = (stream.product(), millis(extent.start), millis(extent.end));
            let latest = archive.timeline(stream, &(extent.end - REACH..Time::MAX), now)?;
            let product = json!({
                "name": name, "from": from, "to": to, "is_recorded": place.is_some(),
                "arriving_from": latest.arriving_at(extent.end + REACH).map(millis),
            });
            products.push((place.unwrap_or(usize::MAX), product));
        }
    }
    products.sort_by_key(|(place, _)| *place);
    let products: Vec<_> = products.into_iter().map(|(_, product)| product).collect();
    let is_running = site.directory.is_locked(Duty::Recorder);
    Content::json(&json!({"products": products, "now": millis(now), "is_running": is_running}))
}

pub fn coverage(site: &Site, parameters: Parameters, _: &str) -> Result<Content> {
    parameters.finish()?;
    let Some(archive) = Archive::read_if_any(&site.directory)? else {
        return Content::json(&json!([]));
    };
    let report =
        GapReport::read(&archive, &site.config, None, TimeRange::default(), Duration::ZERO)?;
    let describe = |found: &StreamGaps| {
        let ((dataset, product), [covered, unconfirmed]) = (found.stream.names(), found.shares());
        let parts = Vec::from_iter(found.parts(BAR_PARTS));
        json!({
            "dataset": dataset, "product": product,
            "from": millis(found.span.start), "to": millis(found.span.end),
            "covered": covered, "unconfirmed": unconfirmed, "parts": parts,
            "gap_count": found.gaps.len(),
            "gaps": plain_gaps(&found.gaps[found.gaps.len().saturating_sub(GAPS_LISTED)..]),
        })
    };
    Content::json(&Vec::from_iter(report.streams.iter().map(describe)))
}

#[derive(Serialize)]
struct Ladder<'a> {
    time: Time,
    /// Either the book, or the reason of its gap, or neither if it is not recorded yet.
    book: Option<BookJson<'a>>,
    reason: Option<Reason>,
    cuts: [Option<f64>; 2],
    /// The latest first: the time, the taker, the price and the size.
    trades: Vec<(f64, &'static str, f64, f64)>,
}

/// The book and the latest trades: now, `at` an instant, or a `step` of one message from it.
pub fn ladder(site: &Site, mut parameters: Parameters, product: &str) -> Result<Content> {
    let (at, step) = (parameters.take_time("at", parse_instant)?, parameters.take::<i8>("step")?);
    parameters.finish()?;
    let archive = site.archive()?;
    let (product, now) = (&archive.find_board(product)?, archive.true_now()?);
    let at = match step {
        Some(step) => {
            let from = at.context("a step needs `at`").map_err(bad_request)?;
            let neighbour = if step < 0 { message_before } else { message_after };
            neighbour(&archive, product, from)?.or(at)
        }
        None => at,
    };
    let (time, book, reason) = match shown_book(&archive, product, at) {
        Ok((time, book)) => (time, Some(book), None),
        Err(error) => (at.unwrap_or(now), None, error.downcast::<Uncovered>()?.reason),
    };
    let cut = |side| Some(book.as_ref()?.cut(side)?.to_f64());
    Content::json(&Ladder {
        time,
        book: book.as_ref().map(|book| BookJson::new(product, time, book, Some(LADDER_DEPTH))),
        reason,
        cuts: Side::BOTH.map(cut),
        trades: latest_trades(&archive, product, time)?,
    })
}

fn latest_trades(
    archive: &Archive,
    product: &str,
    time: Time,
) -> Result<Vec<(f64, &'static str, f64, f64)>> {
    let trades = trades_until(archive, product, time, TRADES_LISTED)?.into_iter();
    Ok(trades
        .map(|trade| {
            (millis(trade.received), trade.taker.name(), trade.price.to_f64(), trade.size.to_f64())
        })
        .collect())
}
