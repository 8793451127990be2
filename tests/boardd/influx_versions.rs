//! InfluxDB 2, 3 and Cloud, as stand-ins that follow InfluxData's documentation. None is the real one.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::support::http::{Request, Response, Server};
use crate::support::*;

const CLOUD: &str = "cloud2";

#[derive(Default)]
struct State {
    created: Option<Value>,
    /// The token sees no bucket, though there is one.
    is_hidden: bool,
    /// A write with an older point is refused whole.
    oldest: i64,
    board_lines: usize,
    writes: usize,
    largest_write: usize,
    gzipped_writes: usize,
}

struct StandIn {
    server: Server,
    state: Arc<Mutex<State>>,
}

fn answer(version: &str, state: &mut State, request: &Request) -> Response {
    let authorization = request.headers.get("authorization").map(String::as_str);
    let is_allowed = matches!(authorization, Some("Basic Ym9hcmRkOnRva2Vu" | "Token token"));
    match (&*request.path, version.starts_with('3')) {
        ("/ping", false) => Response::new(204, ""),
        _ if !is_allowed => Response::new(401, r#"{"code":"unauthorized"}"#),
        ("/ping", true) => Response::new(200, "{}"),
        ("/api/v2/orgs", false) if request.query["org"] == "my home" => {
            Response::new(200, json!({"orgs": [{"id": "0a"}]}))
        }
        ("/api/v2/buckets", false) if state.created.is_some() => Response::new(422, "exists"),
        ("/api/v3/configure/database", true) if state.created.is_some() => Response::new(409, ""),
        ("/api/v2/buckets", false) | ("/api/v3/configure/database", true) => {
            state.created = serde_json::from_slice(&request.body).ok();
            Response::new(201, "{}")
        }
        ("/write", _)
            if version.starts_with('2') && (state.created.is_none() || state.is_hidden) =>
        {
            Response::new(404, r#"{"code":"not found","message":"no dbrp mapping found"}"#)
        }
        ("/write", _)
            if request.query["precision"] == "ns" && request.query["db"] == "bitflyer" =>
        {
            write(state, request)
        }
        _ => Response::new(404, "404 page not found"),
    }
}

fn write(state: &mut State, request: &Request) -> Response {
    state.created.get_or_insert(json!("by a write"));
    state.writes += 1;
    let lines = str::from_utf8(&request.body).unwrap();
    let time = |line: &str| line.rsplit(' ').next().unwrap().parse::<i64>().unwrap();
    if lines.lines().any(|line| time(line) < state.oldest) {
        return Response::new(403, r#"{"message":"data is outside of the retention period"}"#);
    }
    state.board_lines += lines.matches("lightning_board_").count();
    state.largest_write = state.largest_write.max(lines.len());
    state.gzipped_writes += usize::from(request.headers.contains_key("content-encoding"));
    Response::new(204, "")
}

impl StandIn {
    fn start(version: &'static str) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::start(0, None, move |request| {
            answer(version, &mut shared.lock().unwrap(), &request)
                .with("X-Influxdb-Version", version)
        });
        Self { server, state }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn recorder(&self, host: &str, settings: &str) -> Recorder {
        let mut recorder = recorder();
        std::fs::write(recorder.path("token"), "token\n").unwrap();
        let port = self.server.port;
        recorder.influx = format!(
            "url = 'http://{host}:{port}'\norg = 'my home'\nsecret_file = 'token'\n{settings}"
        );
        recorder
    }

    fn ship(&self, host: &str) -> Recorder {
        let (recorder, frames) = (self.recorder(host, "retention = '2d'"), ago(DAY, 60));
        assert_says(&recorder.import(&frames), &["InfluxDB is up to date"]);
        assert_eq!(self.state().board_lines, oracle::board_points(&frames, FX).len());
        recorder
    }
}

fn ago(age: i64, secs: i64) -> Vec<Frame> {
    Market::new(FX, Profile::DEEP, age as u64, (now() - age) / 100 * 100).run(secs)
}

#[test]
fn version_2_gets_its_bucket_and_no_gzip_on_loopback() {
    let server = StandIn::start("2.9.1");
    server.ship("127.0.0.1");
    let rules = json!([{"type": "expire", "everySeconds": 172_800}]);
    let bucket = json!({"orgID": "0a", "name": "bitflyer", "retentionRules": rules});
    assert_eq!(server.state().created, Some(bucket));
    assert_eq!(server.state().gzipped_writes, 0);
}

#[test]
fn a_token_for_another_bucket_leaves_the_cursor_where_it_is() {
    let (server, later) = (StandIn::start("2.9.1"), ago(DAY / 2, 10));
    let recorder = server.ship("127.0.0.1");
    *server.state() = State { created: Some(json!({})), is_hidden: true, ..State::default() };
    recorder.import(&later);
    assert_says(&recorder.fails(&["ship"]), &["though it exists", "that the token is for it"]);
    server.state().is_hidden = false;
    recorder.ok(&["ship"]);
    assert_eq!(server.state().board_lines, oracle::board_points(&later, FX).len());
}

#[test]
fn version_3_gets_its_database_and_gzip_at_another_host() {
    let server = StandIn::start("3.10.1");
    // The resolver takes this short form for 127.0.0.1, and boardd takes it for a host's name.
    let recorder = server.ship("127.1");
    let database = json!({"db": "bitflyer", "retention_period": "172800s"});
    assert_eq!(server.state().created, Some(database));
    assert!(server.state().gzipped_writes > 0);
    assert!(!recorder.ok(&["check"]).contains("retention"));
}

#[test]
fn check_creates_nothing_and_names_what_version_3_and_cloud_cannot_do() {
    for (version, settings, words) in [
        ("3.1.0", "retention = '2d'", "needs InfluxDB 3.2"),
        ("3.10.1", "retention = '2d'", "does not say whether `retention` is applied"),
        ("3.10.1", "levels_retention = '2d'", "cannot delete"),
        (CLOUD, "", "keeps points for 3 days"),
    ] {
        let server = StandIn::start(version);
        assert_says(&server.recorder("127.0.0.1", settings).ok(&["check"]), &[words]);
        assert_eq!(server.state().created, None);
    }
}

#[test]
fn version_3_catches_up_in_large_writes_within_its_limit() {
    let (server, frames) = (StandIn::start("3.10.1"), ago(DAY, 3600));
    server.recorder("127.0.0.1", "").import(&frames);
    let State { board_lines, writes, largest_write, .. } = *server.state();
    assert_eq!(board_lines, oracle::board_points(&frames, FX).len());
    assert!(board_lines / writes > 40_000 && largest_write < 10_000_000, "{writes} writes");
}

#[test]
fn cloud_is_not_sent_for_ever_what_is_older_than_its_retention() {
    let (server, recent) = (StandIn::start(CLOUD), ago(DAY, 10));
    server.state().oldest = now() - 3 * DAY;
    let recorder = server.recorder("127.0.0.1", "");
    assert_says(
        &recorder.import(ago(9 * DAY, 10).iter().chain(&recent)),
        &["InfluxDB is up to date"],
    );
    assert_eq!(server.state().board_lines, oracle::board_points(&recent, FX).len());
    assert_eq!(recorder.status()["refused"].to_string(), "[]");
}
