//! Speaks to InfluxDB 1, 2 and 3. All of them take version 1's `/write`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use serde_json::{Value, json};

use super::reply::{Meaning, meaning};
use crate::config;
use crate::http::{self, Reply, Secret, encode};

/// A Pi's InfluxDB can take this long during a compaction.
const TIMEOUT: Duration = Duration::from_secs(20);
const SLOW_RETRY: Duration = Duration::from_secs(30);

pub struct Client {
    http: http::Client,
    config: config::Influx,
    write_url: String,
    compresses: bool,
    /// Read again after a refusal, so that a corrected file needs no restart.
    secret: Option<Secret>,
    pub version: Option<String>,
}

pub enum WriteOutcome {
    All,
    /// With InfluxDB's reason for dropping the rest.
    Some(String),
    TooLarge,
    NoDatabase,
}

/// An error after which the next attempt should wait at least this long.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Wait {
    cause: String,
    pub at_least: Duration,
}

impl Client {
    pub fn new(config: &config::Influx) -> Self {
        Self {
            http: http::Client::new([config.url.as_str()], TIMEOUT),
            write_url: format!("{}/write?db={}&precision=ns", config.url, encode(&config.database)),
            compresses: !config.url.is_loopback(),
            config: config.clone(),
            secret: None,
            version: None,
        }
    }

    fn send(
        &mut self,
        url: &str,
        scheme: Scheme,
        header: Option<(&str, &str)>,
        body: Option<&[u8]>,
    ) -> Result<Reply> {
        if self.secret.is_none() {
            self.secret = self.config.secret_file.as_deref().map(Secret::read).transpose()?;
        }
        let authorization = self.secret.as_ref().map(|secret| match scheme {
            Scheme::Basic => {
                let pair = format!(
                    "{}:{}",
                    self.config.username.as_deref().unwrap_or("boardd"),
                    secret.expose()
                );
                format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair))
            }
            Scheme::Token => format!("Token {}", secret.expose()),
        });
        let headers: Vec<_> = authorization
            .as_deref()
            .map(|value| ("authorization", value))
            .into_iter()
            .chain(header)
            .collect();
        let reply = self.http.send(url, &headers, body);
        let reply = reply.map_err(|error| {
            anyhow!("InfluxDB at {} cannot be reached: {error}", self.config.url)
        })?;
        if let Some(version) = reply.header("x-influxdb-version") {
            self.version = Some(http::quote(version.trim_start_matches('v'), None));
        }
        Ok(reply)
    }

    fn brief(&self, reply: &Reply) -> String {
        reply.brief(self.secret.as_ref())
    }

    pub fn ping(&mut self) -> Result<()> {
        let reply = self.send(&format!("{}/ping", self.config.url), Scheme::Basic, None, None)?;
        match meaning(reply.status, "") {
            Meaning::Stored => Ok(()),
            Meaning::Denied => Err(self.denied(&reply)),
            _ => bail!("{} does not answer like InfluxDB: {}", self.config.url, self.brief(&reply)),
        }
    }

    /// Tries the right to write, with no points. Returns whether the database exists.
    pub fn probe(&mut self) -> Result<bool> {
        let reply = self.send(&self.write_url.clone(), Scheme::Basic, None, Some(b""))?;
        match meaning(reply.status, &String::from_utf8_lossy(&reply.body)) {
            Meaning::NoDatabase => Ok(false),
            Meaning::Denied => Err(self.denied(&reply)),
            // Some versions refuse an empty write, once they have checked the rights.
            _ if reply.is_success() || reply.status == 400 => Ok(true),
            _ => bail!("InfluxDB takes no writes: {}", self.brief(&reply)),
        }
    }

    fn denied(&mut self, reply: &Reply) -> anyhow::Error {
        let cause = format!(
            "InfluxDB refuses the credentials: check `username` and `secret_file` ({})",
            self.brief(reply)
        );
        self.secret = None;
        Wait { cause, at_least: SLOW_RETRY }.into()
    }

    pub fn write(&mut self, lines: &[u8]) -> Result<WriteOutcome> {
        let url = self.write_url.clone();
        let reply = if self.compresses {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(lines)?;
            self.send(
                &url,
                Scheme::Basic,
                Some(("content-encoding", "gzip")),
                Some(&gzip.finish()?),
            )?
        } else {
            self.send(&url, Scheme::Basic, None, Some(lines))?
        };
        let wait = |cause, at_least| Err(Wait { cause, at_least }.into());
        match meaning(reply.status, &String::from_utf8_lossy(&reply.body)) {
            Meaning::Stored => Ok(WriteOutcome::All),
            Meaning::Partial => Ok(WriteOutcome::Some(self.brief(&reply))),
            Meaning::TooLarge => Ok(WriteOutcome::TooLarge),
            Meaning::NoDatabase => Ok(WriteOutcome::NoDatabase),
            Meaning::Denied => Err(self.denied(&reply)),
            Meaning::PriceConflict => {
                let advice = "set `price` under [influx] to match, or name a new `database`";
                wait(
                    format!(
                        "the database holds prices of another type: {advice} ({})",
                        self.brief(&reply)
                    ),
                    SLOW_RETRY,
                )
            }
            Meaning::Failed => wait(
                format!("InfluxDB stored nothing: {}", self.brief(&reply)),
                reply.retry_after().unwrap_or_default(),
            ),
        }
    }

    /// Version 3 makes a missing database by itself, but without the retention.
    pub fn creates_by_itself(&self) -> bool {
        self.version.as_ref().is_some_and(|version| version.starts_with('3'))
    }

    pub fn create_database(&mut self) -> Result<()> {
        let created = match self.version.as_deref().and_then(|version| version.chars().next()) {
            Some('2') => self.create_bucket(),
            Some('3') => self.create_on_version_3(),
            _ => self.create_by_statement(),
        };
        created.map_err(|error| {
            let cause = format!(
                "the database `{}` is missing, and cannot be created: {error:#}",
                self.config.database
            );
            Wait { cause, at_least: SLOW_RETRY }.into()
        })
    }

    fn retention_secs(&self) -> Option<u64> {
        self.config.retention.map(|retention| retention.0.as_secs())
    }

    fn create_by_statement(&mut self) -> Result<()> {
        let name = self.config.database.replace('\\', "\\\\").replace('"', "\\\"");
        let duration =
            self.retention_secs().map(|secs| format!(" WITH DURATION {secs}s")).unwrap_or_default();
        let form = format!("q={}", encode(&format!("CREATE DATABASE \"{name}\"{duration}")));
        let content = ("content-type", "application/x-www-form-urlencoded");
        let reply = self.send(
            &format!("{}/query", self.config.url),
            Scheme::Basic,
            Some(content),
            Some(form.as_bytes()),
        )?;
        let result: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        ensure!(
            reply.is_success() && result.pointer("/results/0/error").is_none(),
            "{}",
            self.brief(&reply)
        );
        Ok(())
    }

    fn create_bucket(&mut self) -> Result<()> {
        let filter =
            self.config.org.as_ref().map(|org| format!("?org={}", encode(org))).unwrap_or_default();
        let reply = self.send(
            &format!("{}/api/v2/orgs{filter}", self.config.url),
            Scheme::Token,
            None,
            None,
        )?;
        ensure!(reply.is_success(), "{}", self.brief(&reply));
        let orgs: Value = serde_json::from_slice(&reply.body)?;
        let only = orgs.pointer("/orgs/0/id").filter(|_| orgs.pointer("/orgs/1").is_none());
        let rules = Vec::from_iter(
            self.retention_secs().map(|secs| json!({"type": "expire", "everySeconds": secs})),
        );
        let bucket = json!({
            "orgID": only.context("set `org` under [influx]")?,
            "name": self.config.database,
            "retentionRules": rules,
        });
        self.post_json("/api/v2/buckets", &bucket, 422)
    }

    fn create_on_version_3(&mut self) -> Result<()> {
        let mut database = json!({"db": self.config.database});
        if let Some(secs) = self.retention_secs() {
            database["retention_period"] = format!("{secs}s").into();
        }
        self.post_json("/api/v3/configure/database", &database, 409)
    }

    fn post_json(&mut self, path: &str, body: &Value, status_if_it_exists: u16) -> Result<()> {
        let (url, content) =
            (format!("{}{path}", self.config.url), ("content-type", "application/json"));
        let reply =
            self.send(&url, Scheme::Token, Some(content), Some(body.to_string().as_bytes()))?;
        ensure!(
            reply.is_success() || reply.status == status_if_it_exists,
            "{}",
            self.brief(&reply)
        );
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Scheme {
    Basic,
    Token,
}
