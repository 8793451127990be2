//! A server shaped like Tushare's `daily`: one POST, asked by symbol or by day, cut at a row limit.

use std::collections::{BTreeSet, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::civil::{Date, Weekday};
use serde_json::{Value, json};

use crate::Fault;
use crate::http::{Request, Response, Server};

pub struct State {
    pub symbols: Vec<String>,
    /// The last day whose rows have been published.
    pub published: Date,
    pub row_limit: usize,
    /// Weekdays without rows.
    pub holidays: BTreeSet<Date>,
    pub faults: VecDeque<Fault>,
    /// Each request's `params`.
    pub requests: Vec<Value>,
}

pub struct Tushare {
    server: Server,
    state: Arc<Mutex<State>>,
}

impl Tushare {
    pub const TOKEN: &str = "t0ken/\"secret";

    pub fn start(symbols: Vec<String>, published: Date) -> Self {
        let (holidays, faults, requests) = Default::default();
        let state = Arc::new(Mutex::new(State {
            symbols,
            published,
            row_limit: 5000,
            holidays,
            faults,
            requests,
        }));
        let shared = state.clone();
        Self { server: Server::start(0, None, move |request| answer(&shared, &request)), state }
    }

    pub fn url(&self) -> String {
        self.server.url("http")
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    /// A symbol's closing price, unless the market was closed or the symbol suspended.
    pub fn close(&self, symbol: &str, day: Date) -> Option<f64> {
        let number = symbol
            .bytes()
            .fold(i64::from(day.year()) * 400 + i64::from(day.day_of_year()), |sum, byte| {
                (sum * 31 + i64::from(byte)) % 99_991
            });
        let is_open = !matches!(day.weekday(), Weekday::Saturday | Weekday::Sunday)
            && !self.holidays.contains(&day);
        (is_open && day <= self.published && number % 50 != 0).then_some(number as f64 / 100.0)
    }
}

fn answer(state: &Mutex<State>, request: &Request) -> Response {
    let body: Value = serde_json::from_slice(&request.body).unwrap();
    let params = &body["params"];
    state.lock().unwrap().requests.push(params.clone());
    let fault = state.lock().unwrap().faults.pop_front();
    if let Some(response) = fault.and_then(Fault::response) {
        return response;
    }
    if body["token"] != Tushare::TOKEN {
        return Response::new(
            200,
            json!({"code": 40101, "msg": format!("bad token {}", body["token"]), "data": null}),
        );
    }
    let date = |name: &str| {
        Date::strptime("%Y%m%d", params[name].as_str().or(params["trade_date"].as_str()).unwrap())
            .unwrap()
    };
    let (first, last, state) = (date("start_date"), date("end_date"), state.lock().unwrap());
    let is_asked =
        |symbol: &&String| params["ts_code"].as_str().is_none_or(|asked| asked == *symbol);
    let symbols: Vec<_> = state.symbols.iter().filter(is_asked).collect();
    let days = last.series(jiff::Span::new().days(-1)).take_while(|&day| day >= first);
    let rows = days.flat_map(|day| symbols.iter().map(move |symbol| (symbol, day))).filter_map(
        |(symbol, day)| {
            Some(json!([
                symbol,
                day.strftime("%Y%m%d").to_string(),
                state.close(symbol, day)?,
                null,
                "=1+1, \"so\""
            ]))
        },
    );
    let items: Vec<_> = rows.take(state.row_limit).collect();
    let data = json!({"fields": ["ts_code", "trade_date", "close", "vol", "note"], "items": items});
    Response::new(200, json!({"code": 0, "msg": "", "data": data}))
}
