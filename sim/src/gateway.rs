//! Stands in front of InfluxDB to make it misbehave, or in its place as a sink that answers at once.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::http::{Request, Response, Server, Tls};
use crate::{Store, sleep_ms};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Mode {
    #[default]
    Open,
    /// Holds each request until the mode changes, and then drops it.
    Hung,
    Slow {
        millis: u64,
    },
    /// Answers every write like this, and stores nothing.
    Refusing(u16, &'static str),
    /// Answers everything like this. `{authorization}` stands for that header.
    Intercepting(u16, &'static str),
    /// Refuses a write that has this measurement, and stores nothing of it.
    RefusingMeasurement(&'static str),
    /// Takes writes, and answers each query with this status.
    FailingQueries(u16),
    /// Stores a write, and hangs up before the answer.
    Mute,
    TooLarge {
        over_bytes: usize,
    },
}

#[derive(Default)]
pub struct State {
    pub mode: Mode,
    /// How many writes met a mode other than `Open`.
    pub troubled_writes: usize,
    pub failed_queries: usize,
    /// The lines that were let through, but for claims, and those of them that are of the board.
    pub lines: usize,
    pub board_lines: usize,
    /// Set it to have those lines kept.
    pub kept: Option<Vec<u8>>,
    /// Set it to have a sink keep the points, and answer queries.
    pub store: Option<Store>,
}

pub struct Gateway {
    server: Server,
    state: Arc<Mutex<State>>,
}

impl Gateway {
    pub fn sink() -> Self {
        Self::start(None, None)
    }

    pub fn start(influx_url: Option<String>, tls: Tls) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Self {
            server: Server::start(0, tls, move |request| {
                answer(&shared, influx_url.as_deref(), &request)
            }),
            state,
        }
    }

    pub fn url(&self) -> String {
        self.server.url("http")
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

fn answer(state: &Mutex<State>, influx_url: Option<&str>, request: &Request) -> Response {
    let is_write = request.path.ends_with("/write");
    let mode = state.lock().unwrap().mode.clone();
    state.lock().unwrap().troubled_writes += usize::from(is_write && mode != Mode::Open);
    match mode {
        Mode::Hung => {
            while state.lock().unwrap().mode == Mode::Hung {
                sleep_ms(50);
            }
            return Response::Nothing;
        }
        Mode::Slow { millis } => sleep_ms(millis),
        Mode::Refusing(status, body) if is_write => {
            return Response::new(status, body).with("Retry-After", 1);
        }
        Mode::Intercepting(status, body) => {
            let authorization = request.headers.get("authorization").map_or("", String::as_str);
            return Response::new(status, body.replace("{authorization}", authorization));
        }
        Mode::RefusingMeasurement(name)
            if is_write
                && request
                    .body
                    .split(|&byte| byte == b'\n')
                    .any(|line| line.starts_with(name.as_bytes())) =>
        {
            return Response::new(400, "partial write: max-series-per-database limit exceeded");
        }
        Mode::FailingQueries(status) if request.path == "/query" => {
            state.lock().unwrap().failed_queries += 1;
            return Response::new(status, "no");
        }
        Mode::TooLarge { over_bytes } if request.body.len() > over_bytes => {
            return Response::new(413, "");
        }
        _ => {}
    }
    let response = match influx_url {
        Some(url) => forward(url, request),
        None => Some(
            state
                .lock()
                .unwrap()
                .store
                .as_mut()
                .map_or(Response::new(204, ""), |store| store.answer(request)),
        ),
    };
    if is_write && matches!(response, Some(Response::Plain { status: 204, .. })) {
        // A claim names its recorder and the present, and so differs from run to run.
        let is_data = |line: &&[u8]| !line.starts_with(b"boardd_shipper");
        let lines = || request.body.split_inclusive(|&byte| byte == b'\n').filter(is_data);
        let state = &mut *state.lock().unwrap();
        state.lines += lines().count();
        state.board_lines += lines().filter(|line| line.starts_with(b"lightning_board_")).count();
        if let Some(kept) = &mut state.kept {
            lines().for_each(|line| kept.extend(line));
        }
    }
    let response = response.filter(|_| !(is_write && mode == Mode::Mute));
    response.map_or(Response::Nothing, |response| response.with("X-Influxdb-Version", "1.6.7"))
}

/// `None` if InfluxDB cannot be reached.
pub fn forward(url: &str, request: &Request) -> Option<Response> {
    if request.path == "/ping" {
        return Some(Response::new(204, ""));
    }
    let mut call = crate::influx::agent().post(format!("{url}{}", request.target));
    for (name, value) in request
        .headers
        .iter()
        .filter(|(name, _)| matches!(&***name, "authorization" | "content-type"))
    {
        call = call.header(name, value);
    }
    let reply = call.send(&request.body[..]).ok()?;
    Some(Response::new(
        reply.status().as_u16(),
        reply.into_body().with_config().limit(u64::MAX).read_to_string().ok()?,
    ))
}
