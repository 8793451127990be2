//! A chart for the page: a line of JSON, and then two bytes for each cell. Times are milliseconds.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::StatusCode;
use serde::Serialize;

use super::parameters::Parameters;
use super::reply::{Content, Refusal, bad_request};
use super::site::Site;
use crate::archive::FINEST_SAMPLING;
use crate::market::{Dataset, Gap, Reason, Stream, Time, Uptime};
use crate::replay::chart::{Chart, Query, price_range};

const MOST_COLUMNS: usize = 1000;
const MOST_ROWS: usize = 500;
/// Beyond this span, columns are made wide enough for the archive's samples of the book.
const SAMPLED_FROM: Duration = Duration::from_hours(13);
const MOST_TRADES: usize = 300_000;
const LONGEST_WORK: Duration = Duration::from_secs(15);
/// A cell holds the logarithm of its size, in so many steps to a doubling, from the smallest on.
const STEPS_A_DOUBLING: f32 = 512.0;
const DOUBLINGS_BELOW_ONE: f32 = 32.0;

#[derive(Serialize)]
struct Head {
    start: f64,
    step: f64,
    /// The middle of the first row.
    low: f64,
    tick: f64,
    rows: usize,
    brightest: f32,
    /// For each column, null or the bid, the ask, and the two cuts.
    quotes: Vec<Option<[Option<f64>; 4]>>,
    /// For each column, null or the sizes bought and sold, their mean prices, the low and the high.
    trades: Vec<Option<[Option<f32>; 6]>>,
    gaps: Vec<(f64, f64, Reason)>,
    trade_gaps: Vec<(f64, f64, Reason)>,
    unread_trades: Vec<(f64, f64)>,
}

pub fn millis(time: Time) -> f64 {
    time.millis() as f64 + time.0.rem_euclid(1_000_000) as f64 / 1e6
}

pub fn plain_gaps(gaps: &[Gap]) -> Vec<(f64, f64, Reason)> {
    gaps.iter().map(|(gap, reason)| (millis(gap.start), millis(gap.end), *reason)).collect()
}

pub fn heatmap(site: &Site, mut parameters: Parameters, product: &str) -> Result<Content> {
    let range = parameters.take_range()?;
    let prices = parameters.take("low")?.zip(parameters.take("high")?);
    let prices = prices.map(price_range).transpose().map_err(bad_request)?;
    let columns = parameters.take_count("columns", 1..=MOST_COLUMNS)?.unwrap_or(MOST_COLUMNS);
    let most_rows = parameters.take_count("rows", 1..=MOST_ROWS)?.unwrap_or(MOST_ROWS);
    parameters.finish()?;
    let (from, to) =
        range.from.zip(range.to).context("it needs `from` and `to`").map_err(bad_request)?;
    let (archive, deadline) = (site.archive()?, Uptime::now() + LONGEST_WORK);
    let (product, now) = (&archive.find_board(product)?, archive.true_now()?);
    let query = Query {
        product,
        span: from..to,
        prices,
        most_columns: affordable(columns, to.since(from)),
        most_rows,
        most_trades: MOST_TRADES,
        progress: &|| {
            let advice = "this view takes too long to read: choose a shorter time";
            ensure!(
                Uptime::now() < deadline,
                Refusal(StatusCode::SERVICE_UNAVAILABLE, advice.into())
            );
            Ok(())
        },
    };
    let chart = Chart::read(&archive, &query, now)?;
    let Chart { columns, resting, traded, .. } = &chart;
    let executions = Stream::new(Dataset::Executions, product);
    let trade_gaps = columns.join(archive.timeline(&executions, &columns.span(), now)?.gaps());
    let quotes = resting.quotes.iter().map(|quote| {
        quote.map(|quote| [quote.best[0], quote.best[1], quote.cuts[0], quote.cuts[1]])
    });
    let trades = traded.flows.iter().map(|flow| {
        let ([bought, sold], [buying, selling]) = (flow.sizes.map(Some), flow.mean_prices());
        let numbers = [bought, sold, buying, selling, Some(flow.low), Some(flow.high)];
        (!flow.is_empty()).then(|| numbers.map(|number| number.map(|number| number as f32)))
    });
    let head = Head {
        start: millis(columns.start),
        step: columns.step.as_millis() as f64,
        low: resting.rows.price(0),
        tick: resting.rows.tick(),
        rows: resting.rows.count,
        brightest: resting.brightest(),
        quotes: quotes.collect(),
        trades: trades.collect(),
        gaps: plain_gaps(&chart.visible_gaps()),
        trade_gaps: plain_gaps(&trade_gaps),
        unread_trades: traded
            .unread
            .iter()
            .map(|span| (millis(span.start), millis(span.end)))
            .collect(),
    };
    let mut bytes = serde_json::to_vec(&head)?;
    bytes.push(b'\n');
    bytes.extend(resting.sizes.iter().flat_map(|&size| cell(size).to_le_bytes()));
    Ok(Content { media_type: "application/octet-stream", bytes })
}

fn affordable(columns: usize, span: Duration) -> usize {
    match span > SAMPLED_FROM {
        true => columns.min(span.div_duration_f64(FINEST_SAMPLING) as usize + 2),
        false => columns,
    }
}

/// 0 stands for nothing.
fn cell(size: f32) -> u16 {
    match size > 0.0 {
        true => ((size.log2() + DOUBLINGS_BELOW_ONE) * STEPS_A_DOUBLING + 0.5) as u16,
        false => 0,
    }
}
