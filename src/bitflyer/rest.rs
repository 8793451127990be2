//! The public REST API: its paths, limits and reply shapes.

use std::time::Duration;

use anyhow::Result;

use super::frame::read_board;
use crate::market::{Board, Product, Time};

pub const MARKET_LISTS: [&str; 3] = ["/v1/getmarkets", "/v1/getmarkets/usa", "/v1/getmarkets/eu"];
/// Requests are limited per address in a window of this length.
pub const RATE_WINDOW: Duration = Duration::from_mins(5);
pub const RATE_LIMIT: u32 = 500;
/// A larger `count` is silently cut to this.
pub const PAGE_ROWS: usize = 500;
pub const FUNDED_PRODUCT: &str = "FX_BTC_JPY";
/// 2024-03-28, when funding began.
pub const FUNDING_SINCE: Time = Time::from_secs(1_711_584_000);
pub const FUNDING_PERIOD: Duration = Duration::from_hours(8);

/// An error reply. Its HTTP status is not documented, so the body decides.
#[derive(Debug, serde::Deserialize, thiserror::Error)]
#[error("bitFlyer answered {status}: {error_message:.200}")]
pub struct Refusal {
    pub status: i64,
    #[serde(default)]
    error_message: String,
}

impl Refusal {
    pub const OVER_THE_LIMIT: i64 = -1;
    pub const MAINTENANCE: i64 = -2;
    pub const INVALID_PRODUCT: i64 = -100;
    pub const TOO_OLD: i64 = -156;

    pub fn find(body: &[u8]) -> Option<Self> {
        let is_object = body.trim_ascii_start().starts_with(b"{");
        serde_json::from_slice(body).ok().filter(|refusal: &Self| is_object && refusal.status < 0)
    }
}

#[derive(Debug, serde::Deserialize)]
pub struct ListedProduct {
    pub product_code: String,
}

/// The newest executions with ids strictly between `after` and `before`.
pub fn executions_path(
    product: &Product,
    count: usize,
    after: Option<i64>,
    before: Option<i64>,
) -> String {
    let bound = |name, id: Option<i64>| id.map(|id| format!("&{name}={id}")).unwrap_or_default();
    let (before, after) = (bound("before", before), bound("after", after));
    format!("/v1/getexecutions?product_code={product}&count={count}{before}{after}")
}

pub fn funding_path(product: &str, from: Time, to: Time) -> String {
    let [from, to] = [from, to].map(|time| time.timestamp().strftime("%FT%T"));
    format!(
        "/v1/getfundingratehistory?product_code={product}&count={PAGE_ROWS}&from={from}&to={to}"
    )
}

pub fn board_path(product: &Product) -> String {
    format!("/v1/getboard?product_code={product}")
}

pub fn parse_board(body: &[u8]) -> Result<Board> {
    let mut board = Board::default();
    read_board(body, &mut board)?;
    Ok(board)
}
