//! Executions, which have one shape on the stream and on REST.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::decimal::Decimal;
use super::time::Time;

/// How long the exchange can be asked for an execution.
pub const EXECUTIONS_KEPT: Duration = Duration::from_hours(31 * 24);
/// An execution is received within this time of its own.
pub const EXECUTION_LATENCY: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub enum Taker {
    #[serde(rename = "BUY")]
    Buy,
    #[serde(rename = "SELL")]
    Sell,
    /// An auction has no taker.
    #[default]
    #[serde(other)]
    None,
}

impl Taker {
    /// As Tardis.dev spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Buy => "buy",
            Self::Sell => "sell",
            Self::None => "unknown",
        }
    }
}

#[derive(Debug, serde::Deserialize)]
pub struct Execution<'a> {
    pub id: i64,
    #[serde(default)]
    side: Option<Taker>,
    pub price: Decimal,
    pub size: Decimal,
    pub exec_date: Time,
    #[serde(default, borrow)]
    buy_child_order_acceptance_id: Option<Cow<'a, str>>,
    #[serde(default, borrow)]
    sell_child_order_acceptance_id: Option<Cow<'a, str>>,
}

impl<'a> Execution<'a> {
    pub fn parse_all(json: &'a [u8]) -> Result<Vec<Self>> {
        let executions: Vec<Self> = serde_json::from_slice(json)?;
        executions.iter().try_for_each(Self::check)?;
        Ok(executions)
    }

    pub fn parse(json: &'a str) -> Result<Self> {
        let execution: Self = serde_json::from_str(json)?;
        execution.check().map(|()| execution)
    }

    fn check(&self) -> Result<()> {
        ensure!((0..i64::MAX).contains(&self.id), "an execution id is out of range");
        Ok(())
    }

    pub fn taker(&self) -> Taker {
        self.side.unwrap_or_default()
    }

    pub fn taker_order_id(&self) -> Option<&str> {
        match self.taker() {
            Taker::Buy => self.buy_child_order_acceptance_id.as_deref(),
            Taker::Sell => self.sell_child_order_acceptance_id.as_deref(),
            Taker::None => None,
        }
    }

    /// Many executions share a time, so the id fills the nanoseconds of its millisecond.
    pub fn stamp(&self) -> Time {
        let millisecond = self.exec_date.floor(Duration::from_millis(1));
        millisecond + Duration::from_nanos(self.id.unsigned_abs() % 1_000_000)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rest_times_and_auction_sides_are_read() {
        let page = br#"[
            {"id":3000000007,"side":"","price":1,"size":1,"exec_date":"2026-01-01T00:00:04"},
            {"id":8,"side":"BUY","price":1,"size":0.5,"exec_date":"2026-01-01T00:00:34.72",
             "buy_child_order_acceptance_id":"b","sell_child_order_acceptance_id":"s"}]"#;
        let rows = Execution::parse_all(page).unwrap();
        assert_eq!((rows[0].taker(), rows[0].taker_order_id()), (Taker::None, None));
        assert_eq!(rows[0].stamp().to_string(), "2026-01-01T00:00:04.000000007Z");
        assert_eq!(rows[1].exec_date.to_string(), "2026-01-01T00:00:34.72Z");
        assert_eq!(rows[1].taker_order_id(), Some("b"));
    }
}
