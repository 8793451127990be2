//! Executions in CSV, in any order. Those with a receive time are stored as the stream's are, and
//! the others as REST's are.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use jiff::tz::TimeZone;
use serde_json::json;

use super::lines::Unusable;
use super::recording::Recording;
use super::rows::RowReader;
use super::table::{Column, Table};
use crate::archive::Entry;
use crate::bitflyer::rest::PAGE_ROWS;
use crate::fill::FUTURE_TOLERANCE;
use crate::market::{Dataset, Kind, Message, Product, Stream, Time};

const SIDES: [(&str, &str); 5] =
    [("buy", "BUY"), ("sell", "SELL"), ("unknown", ""), ("none", ""), ("", "")];
const ORDERS: [(Column, &str); 2] = [
    (Column::BuyOrder, "buy_child_order_acceptance_id"),
    (Column::SellOrder, "sell_child_order_acceptance_id"),
];
/// This much is sorted at a time.
const MOST_WAITING_BYTES: usize = 4 << 20;

pub struct ExecutionRows<'a> {
    zone: Option<&'a TimeZone>,
    now: Time,
    waiting: BTreeMap<Product, Vec<ExecutionRow>>,
    waiting_bytes: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ExecutionRow {
    received: Option<Time>,
    executed: Time,
    id: i64,
    /// In the exchange's own shape.
    json: String,
}

impl<'a> ExecutionRows<'a> {
    pub fn new(table: &Table, zone: Option<&'a TimeZone>, now: Time) -> Result<Self> {
        table.require(Column::Id, "executions")?;
        table.require(Column::Time, "executions")?;
        Ok(Self { zone, now, waiting: BTreeMap::new(), waiting_bytes: 0 })
    }
}

/// Some recorders put the exchange's name before it, and pandas may add `.0`.
fn id(table: &Table) -> Result<i64> {
    let text = table.text(Column::Id).to_ascii_lowercase();
    let digits = text
        .strip_prefix("bitflyer")
        .map_or(&*text, |rest| rest.trim_start_matches(['-', '_', ':']));
    let id = digits
        .strip_suffix(".0")
        .unwrap_or(digits)
        .parse()
        .ok()
        .filter(|id| (0..i64::MAX).contains(id));
    id.ok_or_else(|| table.fault(Column::Id, "is not a whole number with all its digits"))
}

fn list(rows: &[ExecutionRow]) -> Vec<u8> {
    format!("[{}]", Vec::from_iter(rows.iter().map(|row| &*row.json)).join(",")).into()
}

impl RowReader for ExecutionRows<'_> {
    type Row = ExecutionRow;

    fn parse(&self, table: &Table) -> Result<ExecutionRow> {
        let (id, side) = (id(table)?, table.choice(Column::Side, &SIDES)?);
        let (price, size) = (table.number(Column::Price)?, table.number(Column::Size)?);
        let executed = table.time(Column::Time, self.zone)?;
        let received = match table.bytes(Column::ReceiveTime) {
            [] => None,
            // An export says so of one that was backfilled.
            _ => Some(table.time(Column::ReceiveTime, self.zone)?).filter(|&time| time != executed),
        };
        let mut json = format!(
            r#"{{"id":{id},"side":"{side}","price":{price},"size":{size},"exec_date":"{executed}""#
        );
        for (column, key) in
            ORDERS.into_iter().filter(|&(column, _)| !table.bytes(column).is_empty())
        {
            json += &format!(r#","{key}":{}"#, json!(table.text(column)));
        }
        Ok(ExecutionRow { received, executed, id, json: json + "}" })
    }

    fn take(
        &mut self,
        product: &Product,
        row: ExecutionRow,
        recording: &mut Recording,
    ) -> Result<()> {
        let latest = row.executed.max(row.received.unwrap_or(Time::MIN));
        if latest > self.now + FUTURE_TOLERANCE {
            bail!(Unusable(format!(
                "{} is in the future (times in Japan need --zone Asia/Tokyo, and no Z)",
                latest.local()
            )));
        }
        recording.admit(product.as_str())?;
        self.waiting_bytes += size_of::<ExecutionRow>() + row.json.len();
        self.waiting.entry(product.clone()).or_default().push(row);
        if self.waiting_bytes >= MOST_WAITING_BYTES { self.finish(recording) } else { Ok(()) }
    }

    fn lose_a_row(&mut self, _: &mut Recording) -> Result<()> {
        Ok(())
    }

    fn finish(&mut self, recording: &mut Recording) -> Result<()> {
        self.waiting_bytes = 0;
        for (product, mut rows) in std::mem::take(&mut self.waiting) {
            rows.sort_unstable();
            let (stream, staging) =
                (Stream::new(Dataset::Executions, &product), recording.staging()?);
            let (fetched, streamed) =
                rows.split_at(rows.partition_point(|row| row.received.is_none()));
            for page in fetched.chunks(PAGE_ROWS) {
                let times = Vec::from_iter(page.iter().map(|row| row.executed));
                staging.add_executions(&stream, &times, &Entry::reply(self.now, &list(page)))?;
            }
            for message in streamed.chunk_by(|one, next| one.received == next.received) {
                let received = message[0].received.expect("it was streamed");
                let message = Message::plain(Kind::Executions, list(message));
                staging.add(&stream, Entry::new(received, Some(received), message))?;
            }
            staging.end_run(&stream)?;
        }
        Ok(())
    }
}
