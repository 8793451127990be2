//! Reads back the board messages that an earlier recorder wrote as a point for each level. The
//! server stamped each write, so the levels of one message share a time.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::client::Client;
use super::points::measurement;
use super::prices::price_types;
use super::query::{Series, during, is_denied, name};
use crate::bitflyer::{Channel, MAX_LEVELS_A_SIDE};
use crate::config::PriceType;
use crate::market::{
    Board, Dataset, Decimal, Kind, Level, Message, Product, Side, Span, Stream, TICK, Time, packed,
};

/// About half of the longest reply that is read.
const POINTS_A_PAGE: usize = 200_000;
const FIRST_PAGE: Duration = Duration::from_mins(5);
const SHORTEST_PAGE: Duration = Duration::from_secs(1);
const LONGEST_PAGE: Duration = Duration::from_hours(24);
/// A page that keeps failing is not tried at its old length again for this many pages.
const PAGES_BEFORE_GROWING: u32 = 20;

pub struct RecordedBoard {
    pub product: Product,
    /// Some or all of its prices are stored as integers.
    pub has_integer_prices: bool,
}

pub struct Recorded {
    pub time: Time,
    /// `None` if some of its levels are missing, or cannot be read.
    pub message: Option<Message<'static>>,
}

pub struct HistoryPages<'a> {
    client: &'a mut Client,
    stream: &'a Stream,
    left: Span,
    length: Duration,
    pages_before_growing: u32,
}

#[derive(Clone, Copy)]
struct Point {
    time: Time,
    is_diff: bool,
    side: Side,
    index: u32,
    level: Option<Level>,
}

/// `None` for a value that is missing, or is no price or size.
struct Number(Option<Decimal>);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        Ok(Self(<&RawValue>::deserialize(json)?.get().parse().ok()))
    }
}

/// The products whose levels the database has.
pub fn recorded_boards(client: &mut Client) -> Result<Vec<RecordedBoard>> {
    let lists = client.query("SHOW MEASUREMENTS")?;
    let mut boards = Vec::new();
    for listed in
        lists.iter().flat_map(|list| list.values.iter().filter_map(|row| row.first()?.as_str()))
    {
        if let Some((Channel::Diffs, code)) = Channel::split(listed)
            && let Some(product) = Product::exactly(code)
        {
            let has_integer_prices = price_types(client, listed)?.contains(&PriceType::Integer);
            boards.push(RecordedBoard { product, has_integer_prices });
        }
    }
    Ok(boards)
}

fn outermost_level(
    client: &mut Client,
    stream: &Stream,
    span: &Span,
    order: &str,
) -> Result<Option<Time>> {
    let found = client.query(&format!(
        "SELECT \"size\" FROM {} WHERE {} ORDER BY time {order} LIMIT 1",
        name(&measurement(stream)),
        during(span)
    ))?;
    Ok(found.first().and_then(|series| series.values.first()?.first()?.as_i64()).map(Time))
}

/// The times of the first and the last level in `span`.
pub fn level_times(client: &mut Client, stream: &Stream, span: &Span) -> Result<Option<[Time; 2]>> {
    let Some(first) = outermost_level(client, stream, span, "ASC")? else { return Ok(None) };
    Ok(Some([first, outermost_level(client, stream, span, "DESC")?.unwrap_or(first)]))
}

impl RecordedBoard {
    pub fn stream(&self) -> Stream {
        Stream::new(Dataset::Board, &self.product)
    }

    /// From its first level in `span` to its last.
    pub fn extent(&self, client: &mut Client, span: &Span) -> Result<Option<Span>> {
        let times = level_times(client, &self.stream(), span)?;
        Ok(times.map(|[first, last]| first..last.just_after()))
    }
}

impl<'a> HistoryPages<'a> {
    pub fn new(client: &'a mut Client, stream: &'a Stream, span: Span) -> Self {
        Self { client, stream, left: span, length: FIRST_PAGE, pages_before_growing: 0 }
    }

    /// The next messages in order of time, or `None` at the end.
    pub fn next_page(&mut self) -> Result<Option<Vec<Recorded>>> {
        while !self.left.is_empty() {
            let end = (self.left.start + self.length).floor(SHORTEST_PAGE).min(self.left.end);
            let series = match self.ask(&(self.left.start..end)) {
                Ok(series) => series,
                Err(error) if self.length <= SHORTEST_PAGE || is_denied(&error) => {
                    return Err(error);
                }
                // It may have been too long for the server's limits, or for ours.
                Err(_) => {
                    self.length = (self.length / 2).max(SHORTEST_PAGE);
                    self.pages_before_growing = PAGES_BEFORE_GROWING;
                    continue;
                }
            };
            let points = to_points(series)?;
            self.left.start = end;
            if !points.is_empty() {
                self.fit_length(points.len());
                return Ok(Some(to_messages(points)));
            }
            if !self.left.is_empty() {
                let next = outermost_level(self.client, self.stream, &self.left, "ASC")?;
                self.left.start = next.unwrap_or(self.left.end);
            }
        }
        Ok(None)
    }

    fn ask(&mut self, span: &Span) -> Result<Vec<Series<(i64, Number, Number)>>> {
        let select = format!("SELECT \"price\", \"size\" FROM {}", name(&measurement(self.stream)));
        // By series, so that the server need not merge them. Where `max-row-limit` cuts the answer
        // between two series, only the lack of a second result shows it.
        let statements = [
            format!("{select} WHERE {} GROUP BY *", during(span)),
            format!("{select} WHERE {}", during(&(Time(0)..Time(1)))),
        ];
        Ok(self.client.query_rows(&statements)?.remove(0))
    }

    fn fit_length(&mut self, points: usize) {
        self.pages_before_growing = self.pages_before_growing.saturating_sub(1);
        let most = if self.pages_before_growing > 0 { 1.0 } else { 2.0 };
        let factor = (POINTS_A_PAGE as f64 / points as f64).min(most);
        self.length = self.length.mul_f64(factor).clamp(SHORTEST_PAGE, LONGEST_PAGE);
    }
}

fn to_points(series: Vec<Series<(i64, Number, Number)>>) -> Result<Vec<Point>> {
    let mut points = Vec::with_capacity(series.iter().map(|series| series.values.len()).sum());
    for Series { tags, values, .. } in series {
        let tag = |key: &str| tags.get(key).map_or("", String::as_str);
        let is_diff = match tag("type") {
            "snapshot" => false,
            "diff" | "update" => true,
            other => bail!("a level's `type` is {other:.40?}, and not snapshot, diff or update"),
        };
        let side = match tag("bid_or_ask") {
            "bid" | "bids" => Side::Bid,
            "ask" | "asks" => Side::Ask,
            other => bail!("a level's `bid_or_ask` is {other:.40?}, and not bid or ask"),
        };
        let index = tag("uniq").parse().ok().context("a level's `uniq` is not its index")?;
        points.extend(values.into_iter().map(|(time, Number(price), Number(size))| {
            let level = price.zip(size).map(|(price, size)| Level { price, size });
            Point { time: Time(time), is_diff, side, index, level }
        }));
    }
    Ok(points)
}

fn to_messages(mut points: Vec<Point>) -> Vec<Recorded> {
    points.sort_unstable_by_key(|point| (point.time, point.is_diff, point.index));
    // boardd itself puts the levels of a long side a few nanoseconds apart.
    let is_one_message =
        |one: &Point, next: &Point| one.is_diff == next.is_diff && next.time < one.time + TICK / 10;
    let recorded =
        |points: &[Point]| Recorded { time: points[0].time, message: to_message(points) };
    points.chunk_by(is_one_message).map(recorded).collect()
}

fn to_message(points: &[Point]) -> Option<Message<'static>> {
    let (mut board, mut last) = (Board::default(), [None::<Point>; 2]);
    for &point in points {
        let before = last[point.side as usize].replace(point);
        if before.is_some_and(|before| {
            before.time == point.time && before.index.wrapping_add(1) != point.index
        }) {
            return None;
        }
        board.push(point.side, point.level?);
    }
    let kind = if points[0].is_diff { Kind::Diff } else { Kind::Snapshot };
    let fits = board.bids.len().max(board.asks.len()) <= MAX_LEVELS_A_SIDE;
    fits.then(|| Message::plain(kind, packed::pack(&board)))
}
