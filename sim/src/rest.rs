//! bitFlyer's REST API: it pages, cuts, expires and limits as the real one is documented to.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard};

use serde_json::json;

use crate::frame::spell;
use crate::http::{self, Request, Response};
use crate::{DAY, Frame, Kind, SECOND, nanos, now, timestamp};

const PAGE_ROWS: usize = 500;
const FUNDING_PERIOD: i64 = DAY / 3;
const WINDOW: i64 = 300 * SECOND;

#[derive(Clone, Debug)]
pub struct Execution {
    pub id: i64,
    pub side: &'static str,
    pub price: f64,
    pub size: f64,
    pub time: i64,
}

impl Execution {
    pub fn on_stream(&self) -> String {
        self.json(&format!("{:.7}", timestamp(self.time)))
    }

    /// REST rounds to 1/300 s, and writes no zone and no trailing zeros.
    fn on_rest(&self) -> String {
        let millis = (self.time as f64 / 1e9 * 300.0).round() as i64 * 10 / 3;
        self.json(timestamp(millis * 1_000_000).to_string().trim_end_matches('Z'))
    }

    fn json(&self, date: &str) -> String {
        let (Self { id, side, .. }, price, size) = (self, spell(self.price), spell(self.size));
        format!(
            r#"{{"id":{id},"side":"{side}","price":{price},"size":{size},"exec_date":"{date}","buy_child_order_acceptance_id":"JRF-B{id}","sell_child_order_acceptance_id":"JRF-S{id}"}}"#
        )
    }
}

#[derive(Clone, Debug)]
pub enum Fault {
    /// Lets one request through.
    None,
    Reply(u16, String),
    /// Answers nothing for this many seconds, and then hangs up.
    Stall(u64),
}

impl Fault {
    pub fn html(status: u16) -> Self {
        Self::Reply(status, "<html><body>A timeout occurred</body></html>".into())
    }

    pub fn refusal(http_status: u16, status: i32, message: &str) -> Self {
        Self::Reply(
            http_status,
            json!({"status": status, "error_message": message, "data": null}).to_string(),
        )
    }

    pub(crate) fn response(self) -> Option<Response> {
        match self {
            Self::None => None,
            Self::Reply(status, body) => Some(Response::new(status, body)),
            Self::Stall(secs) => {
                crate::sleep_ms(secs * 1000);
                Some(Response::Nothing)
            }
        }
    }
}

#[derive(Default)]
pub struct State {
    pub executions: HashMap<String, BTreeMap<i64, Execution>>,
    /// Each request's time and target.
    pub requests: Vec<(i64, String)>,
    /// For the next requests, in order, and then for all.
    pub faults: VecDeque<Fault>,
    pub lasting_fault: Option<Fault>,
    /// A page that reaches past 31 days is refused whole, instead of being cut.
    pub refuses_straddling_pages: bool,
    /// Requests that others at the same address have made in this window.
    pub spent_by_others: usize,
    /// Whether replies carry a `Date` header, and whether a link's handshake does.
    pub tells_the_time: bool,
    pub dates_handshakes: bool,
    /// How old the `Date` of the next replies is, in order.
    pub date_ages: VecDeque<i64>,
    pub listed: Vec<String>,
    boards: HashMap<String, String>,
}

pub struct Rest(Mutex<State>);

impl Default for Rest {
    fn default() -> Self {
        let listed = crate::products().map(|(product, _)| product.into()).into();
        Self(Mutex::new(State {
            tells_the_time: true,
            dates_handshakes: true,
            listed,
            ..State::default()
        }))
    }
}

impl Rest {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn add_executions(&self, product: &str, executions: impl IntoIterator<Item = Execution>) {
        let by_id = executions.into_iter().map(|execution| (execution.id, execution));
        self.state().executions.entry(product.into()).or_default().extend(by_id);
    }

    /// How many requests had this in their target.
    pub fn requests(&self, part: &str) -> usize {
        self.state().requests.iter().filter(|(_, target)| target.contains(part)).count()
    }

    /// Each settlement up to the one that is still to come, with its rate.
    pub fn funding() -> impl DoubleEndedIterator<Item = (i64, f64)> {
        let first = nanos("2024-03-28T05:00:00Z");
        let count = (now() - first) / FUNDING_PERIOD + 2;
        (0..count).map(move |index| {
            (first + index * FUNDING_PERIOD, (index % 41 - 15) as f64 / 100_000.0)
        })
    }

    pub(crate) fn see(&self, frame: &Frame) {
        if frame.kind == Kind::Snapshot {
            self.state().boards.insert(frame.product.clone(), frame.payload.clone());
        }
    }

    pub(crate) fn answer(&self, request: &Request) -> Response {
        let mut state = self.state();
        state.requests.push((now(), request.target.clone()));
        let fault = state.faults.pop_front().or(state.lasting_fault.clone());
        let spent = state.spent_by_others
            + state.requests.iter().filter(|(time, _)| *time > now() - WINDOW).count();
        let usual = if spent > 500 {
            Err(Fault::refusal(429, -1, "Over API limit per period"))
        } else {
            state.route(request)
        };
        let (tells_the_time, age) =
            (state.tells_the_time, state.date_ages.pop_front().unwrap_or(0));
        drop(state);
        let response = fault.and_then(Fault::response).unwrap_or_else(|| match usual {
            Ok(body) => Response::new(200, body),
            Err(fault) => fault.response().unwrap(),
        });
        let response = response
            .with("X-RateLimit-Remaining", 500usize.saturating_sub(spent))
            .with("X-RateLimit-Period", 300);
        if tells_the_time { response.with("Date", http::date(now() - age)) } else { response }
    }
}

impl State {
    fn route(&self, request: &Request) -> Result<String, Fault> {
        let product = request.query.get("product_code").map_or("BTC_JPY", String::as_str);
        let number =
            |name: &str| request.query.get(name).map(|number| number.parse::<i64>().unwrap());
        let count = number("count").map_or(100, |count| PAGE_ROWS.min(count as usize));
        let list = |rows: Vec<String>| Ok(format!("[{}]", rows.join(",")));
        if let Some(region) =
            request.path.strip_prefix("/v1/getmarkets").or(request.path.strip_prefix("/v1/markets"))
        {
            let region_of = |code: &str| {
                [("USD", "/usa"), ("EUR", "/eu")].into_iter().find(|(end, _)| code.ends_with(end))
            };
            let codes = self
                .listed
                .iter()
                .filter(|code| region_of(code).map_or("", |(_, path)| path) == region);
            let kind = |code: &str| if code.starts_with("FX") { "FX" } else { "Spot" };
            return list(
                codes
                    .map(|code| {
                        json!({"product_code": code, "market_type": kind(code)}).to_string()
                    })
                    .collect(),
            );
        }
        if !self.listed.iter().any(|listed| listed == product) {
            return Err(Fault::refusal(400, -100, "Invalid product"));
        }
        match &*request.path {
            "/v1/getboard" => Ok(self
                .boards
                .get(product)
                .cloned()
                .unwrap_or(r#"{"mid_price":0.0,"bids":[],"asks":[]}"#.into())),
            "/v1/getexecutions" => {
                list(self.page(product, count, number("after"), number("before"))?)
            }
            "/v1/getfundingratehistory" => {
                let bound =
                    |name: &str| request.query.get(name).map(|time| nanos(&format!("{time}Z")));
                let asked = bound("from").unwrap_or(0)..=bound("to").unwrap_or(i64::MAX);
                let rows = Rest::funding()
                    .rev()
                    .filter(|(time, _)| asked.contains(&(time - FUNDING_PERIOD)));
                let date = |time| timestamp(time).strftime("%FT%T").to_string();
                let row = |(time, rate)| json!({"calculation_date": date(time - FUNDING_PERIOD), "settlement_date": date(time), "rate": rate});
                list(rows.take(count).map(|rate| row(rate).to_string()).collect())
            }
            _ => Err(Fault::html(404)),
        }
    }

    fn page(
        &self,
        product: &str,
        count: usize,
        after: Option<i64>,
        before: Option<i64>,
    ) -> Result<Vec<String>, Fault> {
        let all = self.executions.get(product).into_iter();
        let older =
            all.flat_map(|all| all.range(..before.unwrap_or(i64::MAX)).rev().map(|(_, row)| row));
        let page: Vec<_> =
            older.take_while(|row| row.id > after.unwrap_or(-1)).take(count).collect();
        let kept: Vec<_> = page
            .iter()
            .filter(|row| row.time > now() - 31 * DAY)
            .map(|row| row.on_rest())
            .collect();
        if kept.len() < page.len() && (kept.is_empty() || self.refuses_straddling_pages) {
            return Err(Fault::refusal(
                400,
                -156,
                "Execution history is limited to the most recent 31 days.",
            ));
        }
        Ok(kept)
    }
}
