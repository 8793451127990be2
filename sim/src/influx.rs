//! A real InfluxDB of its own, from the `influxd` on the path.

use std::collections::{BTreeMap, HashMap};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};

use base64::Engine;
use serde_json::value::RawValue;

use crate::oracle::Point;
use crate::{Kind, Process, wait_for};

/// One row of a result: each column's and tag's JSON, by name.
#[derive(Clone, Debug, PartialEq)]
pub struct Row(pub BTreeMap<String, String>);

impl Row {
    pub fn text(&self, name: &str) -> String {
        serde_json::from_str(&self.0[name]).unwrap()
    }

    #[track_caller]
    pub fn number(&self, name: &str) -> f64 {
        self.0[name].parse().unwrap_or_else(|_| panic!("`{name}` in {self:?}"))
    }

    pub fn integer(&self, name: &str) -> i64 {
        self.0[name].parse().unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|json| json != "null")
    }
}

pub struct Influx {
    directory: tempfile::TempDir,
    port: u16,
    pub process: Option<Process>,
    /// As `user:password`.
    admin: Option<String>,
}

impl Default for Influx {
    fn default() -> Self {
        Self::start(None)
    }
}

/// Below the range that the kernel hands out, so that nothing takes it during a restart.
fn spare_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let port = || {
        10_000
            + (std::process::id() % 100) as u16 * 200
            + TAKEN.fetch_add(1, Ordering::Relaxed) % 2000
    };
    std::iter::repeat_with(port)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

pub(crate) fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

impl Influx {
    /// With a password, it asks for credentials and has the user `admin`.
    pub fn start(password: Option<&str>) -> Self {
        let (directory, port) = (tempfile::tempdir().unwrap(), spare_port());
        let (data, rpc_port, asks) =
            (directory.path().join("data"), spare_port(), password.is_some());
        let data = data.display();
        let settings = format!(
            "reporting-enabled = false\nbind-address = '127.0.0.1:{rpc_port}'\n[meta]\ndir = '{data}/meta'\n\
             [data]\ndir = '{data}/data'\nwal-dir = '{data}/wal'\n[monitor]\nstore-enabled = false\n\
             [http]\nbind-address = '127.0.0.1:{port}'\nlog-enabled = false\nauth-enabled = {asks}\n"
        );
        std::fs::write(directory.path().join("influxdb.conf"), settings).unwrap();
        let mut influx = Self { directory, port, process: None, admin: None };
        influx.restart();
        if let Some(password) = password {
            influx.query(&format!(
                "CREATE USER admin WITH PASSWORD '{password}' WITH ALL PRIVILEGES"
            ));
            influx.admin = Some(format!("admin:{password}"));
        }
        influx
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn data_directory(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        self.restart_with(&[]);
    }

    pub fn restart_empty(&mut self) {
        self.kill();
        std::fs::remove_dir_all(self.data_directory()).unwrap();
        self.restart();
    }

    /// This restarts it, and so does `restore`.
    pub fn back_up(&mut self) {
        self.copy("data", "backup");
    }

    pub fn restore(&mut self) {
        self.copy("backup", "data");
    }

    fn copy(&mut self, from: &str, to: &str) {
        self.kill();
        let [from, to] = [from, to].map(|name| self.directory.path().join(name));
        std::fs::remove_dir_all(&to).ok();
        assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
        self.restart();
    }

    /// With settings as environment variables.
    pub fn restart_with(&mut self, settings: &[(&str, &str)]) {
        self.kill();
        let mut command = Command::new("influxd");
        command
            .arg("-config")
            .arg(self.directory.path().join("influxdb.conf"))
            .envs(settings.iter().copied());
        self.process = Some(Process::spawn(command.stdout(Stdio::null()).stderr(Stdio::null())));
        wait_for("InfluxDB", || agent().get(format!("{}/ping", self.url())).call().is_ok());
    }

    pub fn write(&self, lines: &[u8]) {
        let reply = agent()
            .post(format!("{}/write?db=bitflyer&precision=ns", self.url()))
            .send(lines)
            .unwrap();
        assert_eq!(reply.status(), 204);
    }

    /// The reply as it came. `epoch` is the unit of its times.
    pub fn query_json(&self, database: &str, statement: &str, epoch: &str) -> String {
        let mut request = agent().post(format!("{}/query", self.url()));
        if let Some(admin) = &self.admin {
            request = request.header(
                "authorization",
                format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(admin)),
            );
        }
        let reply =
            request.send_form([("db", database), ("epoch", epoch), ("q", statement)]).unwrap();
        reply.into_body().with_config().limit(u64::MAX).read_to_string().unwrap()
    }

    /// Asks the database `bitflyer`. If that is missing, there are no rows.
    #[track_caller]
    pub fn query(&self, statement: &str) -> Vec<Row> {
        #[derive(serde::Deserialize)]
        struct Reply {
            results: Vec<Outcome>,
        }
        #[derive(serde::Deserialize)]
        struct Outcome {
            error: Option<String>,
            #[serde(default)]
            series: Vec<Series>,
        }
        #[derive(serde::Deserialize)]
        struct Series {
            #[serde(default)]
            tags: HashMap<String, Box<RawValue>>,
            columns: Vec<String>,
            #[serde(default)]
            values: Vec<Vec<Box<RawValue>>>,
        }
        let json = self.query_json("bitflyer", statement, "ns");
        let Ok(Reply { mut results }) = serde_json::from_str(&json) else {
            panic!("{statement}: {json}")
        };
        let Outcome { error, series } = results.remove(0);
        assert!(
            error.as_ref().is_none_or(|error| error.contains("database not found")),
            "{statement}: {error:?}"
        );
        let mut rows = Vec::new();
        for Series { tags, columns, values } in series {
            for values in values {
                let cells = columns.iter().zip(&values).chain(&tags);
                rows.push(Row(cells
                    .map(|(name, json)| (name.clone(), json.get().into()))
                    .collect()));
            }
        }
        rows
    }

    /// How many points have the field, in a measurement or a regular expression for several.
    pub fn count(&self, field: &str, from: &str) -> usize {
        self.query(&format!("SELECT count({field}) FROM {from}"))
            .iter()
            .map(|row| row.integer("count") as usize)
            .sum()
    }

    /// A product's board points with their message's stamp, in the order that they were sent.
    pub fn stamped_board(&self, product: &str) -> Vec<(i64, Point)> {
        let point = |row: Row| {
            let (time, uniq) = (row.integer("time"), row.text("uniq").parse::<usize>().unwrap());
            let kind = if row.text("type") == "snapshot" { Kind::Snapshot } else { Kind::Diff };
            let (is_bid, index) =
                (row.text("bid_or_ask") == "bid", (time % 100) as usize * 512 + uniq);
            (
                time - time % 100,
                Point { kind, is_bid, index, price: row.number("price"), size: row.number("size") },
            )
        };
        let rows =
            self.query(&format!("SELECT price, size FROM lightning_board_{product} GROUP BY *"));
        let mut points: Vec<_> = rows.into_iter().map(point).collect();
        points.sort_by_key(|(stamp, point)| (*stamp, !point.is_bid, point.index));
        points
    }

    pub fn board(&self, product: &str) -> Vec<Point> {
        self.stamped_board(product).into_iter().map(|(_, point)| point).collect()
    }

    /// A product's executions in order of id, with any that is stored twice listed twice.
    pub fn executions(&self, product: &str) -> Vec<(i64, (String, f64, f64))> {
        let execution = |row: Row| {
            (row.integer("id"), (row.text("side"), row.number("price"), row.number("size")))
        };
        let rows = self.query(&format!("SELECT * FROM lightning_executions_{product}"));
        let mut executions: Vec<_> = rows.into_iter().map(execution).collect();
        executions.sort_by_key(|(id, _)| *id);
        executions
    }
}
