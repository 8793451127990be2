//! Turns an archived message into points. docs/influxdb.md has the schema.

use anyhow::Result;
use serde_json::value::RawValue;

use super::board_points;
use super::line::{Line, is_free_key};
use crate::archive::heartbeat::Heartbeat;
use crate::archive::{Entry, Row, Rows, number_in};
use crate::bitflyer::Channel;
use crate::market::{Dataset, Decimal, Execution, Kind, Stream, Taker, Time};
use crate::replay::Follower;

/// The measurement of a live stream's own messages.
pub fn measurement(stream: &Stream) -> String {
    let channel = match stream.dataset {
        Dataset::Board => Channel::Diffs,
        Dataset::Executions => Channel::Executions,
        _ => Channel::Ticker,
    };
    [channel.prefix(), stream.names().1].concat()
}

/// Appends all of an entry's points, or after an error none. `follower` has the book before it.
pub fn write(
    stream: &Stream,
    entry: &Entry,
    has_levels: bool,
    follower: &mut Follower,
    out: &mut Vec<u8>,
) -> Result<()> {
    let (start, product) = (out.len(), stream.names().1);
    let written = match entry.message.kind {
        Kind::Snapshot | Kind::Diff => {
            board_points::write(product, entry, has_levels, follower, out)
        }
        Kind::Executions => executions(product, entry, out),
        Kind::Ticker => ticker(product, entry, out),
        Kind::Reply if stream.dataset == Dataset::Executions => executions(product, entry, out),
        Kind::Reply if stream.dataset != Dataset::FullBoard => rows(&stream.dataset, entry, out),
        Kind::Reply | Kind::Unreadable => Ok(()),
    };
    written.inspect_err(|_| out.truncate(start))
}

fn latency_ms(received: Time, sent: Time) -> f64 {
    (received.micros() - sent.micros()) as f64 / 1000.0
}

fn executions(product: &str, entry: &Entry, out: &mut Vec<u8>) -> Result<()> {
    if entry.stamp.is_none() {
        return Ok(());
    }
    for execution in Execution::parse_all(&entry.message.body)? {
        let (side, sign) = match execution.taker() {
            Taker::Buy => ("buy", 1.0),
            Taker::Sell => ("sell", -1.0),
            Taker::None => ("none", 0.0),
        };
        let mut line = Line::new(out, &[Channel::Executions.prefix(), product, ",side=", side]);
        line.integer("id", execution.id);
        line.decimal("price", execution.price);
        line.decimal("size", execution.size);
        line.float("notional", notional(execution.price, execution.size));
        line.float("signed_size", sign * execution.size.to_f64());
        if let Some(order) = execution.taker_order_id() {
            line.text("taker_order_id", order);
        }
        if entry.message.kind == Kind::Executions {
            line.float("latency_ms", latency_ms(entry.received, execution.exec_date));
        }
        line.at(execution.stamp());
    }
    Ok(())
}

/// The float nearest to the exact product.
fn notional(price: Decimal, size: Decimal) -> f64 {
    let units = u128::from(price.units()) * u128::from(size.units());
    format!("{units}e-{}", 2 * Decimal::PLACES).parse().expect("digits and an exponent")
}

fn ticker(product: &str, entry: &Entry, out: &mut Vec<u8>) -> Result<()> {
    let Some(stamp) = entry.stamp else { return Ok(()) };
    let fields: indexmap::IndexMap<String, &RawValue> =
        serde_json::from_slice(&entry.message.body)?;
    let mut line = Line::new(out, &[Channel::Ticker.prefix(), product]);
    for (key, value) in fields.iter().filter(|(key, _)| is_free_key(key) && *key != "latency_ms") {
        match (&**key, value.get(), value.get().parse::<f64>()) {
            ("tick_id", _, Ok(id)) => line.integer(key, id as i64),
            (_, _, Ok(number)) => line.float(key, number),
            (_, word @ ("true" | "false"), _) => line.boolean(key, word == "true"),
            (_, json, _) => {
                if let Ok(text) = serde_json::from_str::<String>(json) {
                    line.text(key, &text);
                }
            }
        }
    }
    if let Some(Ok(sent)) = fields.get("timestamp").map(|time| serde_json::from_str(time.get())) {
        line.float("latency_ms", latency_ms(entry.received, sent));
    }
    line.at(stamp);
    Ok(())
}

fn rows(dataset: &Dataset, entry: &Entry, out: &mut Vec<u8>) -> Result<()> {
    let Rows { keys, rows } = serde_json::from_slice(&entry.message.body)?;
    for row in rows {
        let mut line = Line::new(out, &[dataset.name()]).tag(symbol_tag(dataset), &row.symbol);
        for (key, number) in row_fields(dataset, &keys, &row)? {
            line.float(&key, number);
        }
        line.at(row.time);
    }
    Ok(())
}

pub fn symbol_tag(dataset: &Dataset) -> &'static str {
    if *dataset == Dataset::FundingRate { "product" } else { "symbol" }
}

/// The values of a row that are shipped.
pub fn row_fields(dataset: &Dataset, keys: &[String], row: &Row) -> Result<Vec<(String, f64)>> {
    let field = |(key, value): (String, &RawValue)| {
        let number = number_in(value)?.parse().ok()?;
        let is_value = is_free_key(&key) && key != symbol_tag(dataset) && !keys.contains(&key);
        is_value.then_some((key, number))
    };
    Ok(row.values()?.into_iter().filter_map(field).collect())
}

/// The `boardd` point, which says what `boardd status` says.
pub fn health(heartbeat: &Heartbeat, disk: (u64, f64), now: Time, out: &mut Vec<u8>) {
    let host = rustix::system::uname();
    let mut line = Line::new(out, &["boardd"]).tag("host", &host.nodename().to_string_lossy());
    let feed = &heartbeat.feed;
    let (archive_bytes, days_left) = disk;
    let links_up = feed.links.iter().filter(|link| link.connected).count();
    for (key, count) in [
        ("links", feed.links.len() as u64),
        ("links_up", links_up as u64),
        ("connections", feed.links.iter().map(|link| link.connections).sum()),
        ("lag_ms", heartbeat.influx.as_ref().map_or(0, |influx| influx.lag_ms)),
        ("archive_bytes", archive_bytes),
        ("memory_bytes", heartbeat.memory_bytes),
        ("unreadable_frames", feed.unreadable_frames),
        ("uptime_s", heartbeat.uptime_secs),
    ] {
        line.integer(key, count as i64);
    }
    if let Some(oldest) = feed.products.iter().filter_map(|product| product.last_message_ms).max() {
        line.integer("last_message_ms", oldest as i64);
    }
    line.integer("clock_correction_ms", feed.clock_correction_ms.unwrap_or(0));
    line.float("disk_days_left", days_left.round());
    line.boolean("maintenance", feed.maintenance);
    line.at(now);
}
