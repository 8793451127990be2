//! bitFlyer's funding rates, as a table with a row every eight hours.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use serde_json::value::RawValue;

use super::exchange::{self, Exchange};
use super::grid::Calendar;
use super::planner::Ways;
use super::source::Call;
use super::table::{Asking, Dialect, Layout, Table};
use crate::archive::{Row, Rows};
use crate::bitflyer::rest::{self, FUNDED_PRODUCT, FUNDING_PERIOD, FUNDING_SINCE, PAGE_ROWS};
use crate::http::Reply;
use crate::market::{Dataset, Time};

/// Which date the bounds filter, and whether inclusively, is unknown. So more is asked for.
const PADDING_PERIODS: u32 = 2;

struct Funding(Exchange);

pub fn table(exchange: Exchange) -> Result<Table> {
    let reach = (PAGE_ROWS - 2 * PADDING_PERIODS as usize - 2) as i64;
    let layout = Layout {
        dataset: Dataset::FundingRate,
        budget: exchange.budget.clone(),
        client: exchange.client.clone(),
        symbols: vec![(FUNDED_PRODUCT.into(), FUNDING_SINCE)],
        ways: Ways { by_symbol: true, by_time: false, reach },
        asking: Asking::Ranges,
        row_limits: vec![PAGE_ROWS],
        from: TimeZone::UTC.to_datetime(FUNDING_SINCE.timestamp()).date(),
        calendar: Calendar::from_midnight(TimeZone::UTC),
        spacing: FUNDING_PERIOD,
        is_open: Box::new(|_| true),
        settles_after: Duration::from_hours(1),
        rows_are_final: true,
    };
    Table::new(layout, Box::new(Funding(exchange)))
}

impl Dialect for Funding {
    fn call(&self, _: Option<&str>, times: RangeInclusive<Time>) -> Result<Call> {
        let padding = PADDING_PERIODS * FUNDING_PERIOD;
        Ok(self.0.get(&rest::funding_path(
            FUNDED_PRODUCT,
            *times.start() - padding,
            *times.end() + padding,
        )))
    }

    fn rows(&self, reply: &Reply, _: Option<&str>) -> Result<Rows> {
        #[derive(serde::Deserialize)]
        struct Settlement {
            settlement_date: Time,
        }
        let row = |fields: Box<RawValue>| -> serde_json::Result<Row> {
            let Settlement { settlement_date } = serde_json::from_str(fields.get())?;
            Ok(Row { symbol: FUNDED_PRODUCT.into(), time: settlement_date, fields })
        };
        let rows = serde_json::from_slice(exchange::body(reply)?)
            .and_then(|rows: Vec<_>| rows.into_iter().map(row).collect());
        Ok(Rows {
            keys: Vec::new(),
            rows: rows.context("the reply is not a list of funding rates")?,
        })
    }
}
