//! InfluxDB 2 and 3, as stand-ins that follow InfluxData's documentation. Neither is the real one.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::http::{Request, Response, Server};
use crate::support::*;

#[derive(Default)]
struct Store {
    created: Option<Value>,
    board_lines: usize,
    gzipped_writes: usize,
}

fn answer(version: &str, store: &mut Store, request: &Request) -> Response {
    let authorization = request.headers.get("authorization").map(String::as_str);
    let is_allowed = matches!(authorization, Some("Basic Ym9hcmRkOnRva2Vu" | "Token token"));
    match (&*request.path, version.starts_with('3')) {
        ("/ping", false) => Response::new(204, ""),
        _ if !is_allowed => Response::new(401, r#"{"code":"unauthorized"}"#),
        ("/ping", true) => Response::new(200, "{}"),
        ("/api/v2/orgs", false) if request.query["org"] == "my home" => {
            Response::new(200, json!({"orgs": [{"id": "0a"}]}))
        }
        ("/api/v2/buckets", false) | ("/api/v3/configure/database", true) => {
            store.created = serde_json::from_slice(&request.body).ok();
            Response::new(201, "{}")
        }
        ("/write", false) if store.created.is_none() => {
            Response::new(404, r#"{"code":"not found","message":"no dbrp mapping found"}"#)
        }
        ("/write", _)
            if request.query["precision"] == "ns" && request.query["db"] == "bitflyer" =>
        {
            store.board_lines +=
                String::from_utf8_lossy(&request.body).matches("lightning_board_").count();
            store.gzipped_writes += usize::from(request.headers.contains_key("content-encoding"));
            Response::new(204, "")
        }
        _ => Response::new(404, "404 page not found"),
    }
}

fn ship_to(version: &'static str, host: &str) -> Store {
    let store = Arc::<Mutex<Store>>::default();
    let shared = store.clone();
    let server = Server::start(0, None, move |request| {
        answer(version, &mut shared.lock().unwrap(), &request).with("X-Influxdb-Version", version)
    });
    let (mut recorder, frames) = (recorder(), market(Profile::DEEP, 57, 60));
    std::fs::write(recorder.path("token"), "token\n").unwrap();
    recorder.influx = format!(
        "url = 'http://{host}:{}'\norg = 'my home'\nsecret_file = 'token'\nretention = '2d'",
        server.port
    );
    assert_says(&recorder.import(&frames), &["InfluxDB is up to date"]);
    let store = std::mem::take(&mut *store.lock().unwrap());
    assert_eq!(store.board_lines, oracle::board_points(&frames, FX).len());
    store
}

#[test]
fn version_2_gets_its_bucket_and_no_gzip_on_loopback() {
    let store = ship_to("2.9.1", "127.0.0.1");
    let rules = json!([{"type": "expire", "everySeconds": 172_800}]);
    assert_eq!(
        store.created,
        Some(json!({"orgID": "0a", "name": "bitflyer", "retentionRules": rules}))
    );
    assert_eq!(store.gzipped_writes, 0);
}

#[test]
fn version_3_gets_its_database_and_gzip_at_another_host() {
    // The resolver takes this short form for 127.0.0.1, and boardd takes it for a host's name.
    let store = ship_to("3.10.1", "127.1");
    assert_eq!(store.created, Some(json!({"db": "bitflyer", "retention_period": "172800s"})));
    assert!(store.gzipped_writes > 0);
}
