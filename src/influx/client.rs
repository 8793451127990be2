//! Speaks to InfluxDB 1, 2, 3 and Cloud. All of them take version 1's `/write` and `/query`.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use base64::Engine;

use super::reply::{Meaning, meaning};
use crate::config;
use crate::http::{self, Reply, Secret, encode};

/// A Pi's InfluxDB can take this long during a compaction.
const TIMEOUT: Duration = Duration::from_secs(20);
const LONG_TIMEOUT: Duration = Duration::from_mins(5);
pub const SLOW_RETRY: Duration = Duration::from_secs(30);

pub struct Client {
    http: http::Client,
    pub config: config::Influx,
    write_path: String,
    compresses: bool,
    /// Read again after a refusal, so that a corrected file is used.
    secret: Option<Secret>,
    pub version: Option<String>,
    is_cloud: bool,
    /// How many queries in a row were answered with a server's error.
    pub(super) failed_queries: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edition {
    One,
    Two,
    Three,
    Cloud,
}

#[derive(Clone, Copy)]
pub enum Scheme {
    Basic,
    Token,
}

/// An error after which the next attempt should wait at least this long.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Wait {
    pub cause: String,
    pub at_least: Duration,
}

/// A write has found no database.
#[derive(Debug, thiserror::Error)]
#[error("InfluxDB does not find the database: {answer}")]
pub struct Missing {
    /// Else it may be there, and hidden from this token.
    pub is_certain: bool,
    pub answer: String,
}

impl Client {
    pub fn new(config: &config::Influx) -> Self {
        Self::with_timeout(config, TIMEOUT)
    }

    /// For checking and deleting, which no live point waits for.
    pub fn patient(config: &config::Influx) -> Self {
        Self::with_timeout(config, LONG_TIMEOUT)
    }

    fn with_timeout(config: &config::Influx, timeout: Duration) -> Self {
        Self {
            http: http::Client::new([config.url.as_str()], timeout),
            write_path: format!("/write?db={}&precision=ns", encode(&config.database)),
            compresses: !config.url.is_loopback(),
            config: config.clone(),
            secret: None,
            version: None,
            is_cloud: false,
            failed_queries: 0,
        }
    }

    pub fn edition(&self) -> Edition {
        match self.version.as_deref().and_then(|version| version.chars().next()) {
            _ if self.is_cloud => Edition::Cloud,
            Some('2') => Edition::Two,
            Some('3') => Edition::Three,
            _ => Edition::One,
        }
    }

    /// Whether it runs on version 3's engine, where any write creates a missing database, each
    /// write waits for a flush, and nothing can be deleted.
    pub fn has_third_engine(&self) -> bool {
        matches!(self.edition(), Edition::Three | Edition::Cloud)
    }

    pub fn connections(&self) -> u64 {
        self.http.connections()
    }

    pub(super) fn send(
        &mut self,
        path: &str,
        scheme: Scheme,
        header: Option<(&str, &str)>,
        body: Option<&[u8]>,
    ) -> Result<Reply> {
        if self.secret.is_none() {
            self.secret = self.config.secret_file.as_deref().map(Secret::read).transpose()?;
        }
        let authorization = self.secret.as_ref().map(|secret| match scheme {
            Scheme::Basic => {
                let user = self.config.username.as_deref().unwrap_or("boardd");
                let pair = format!("{user}:{}", secret.expose());
                format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(pair))
            }
            Scheme::Token => format!("Token {}", secret.expose()),
        });
        let authorization = authorization.as_deref().map(|value| ("authorization", value));
        let headers = Vec::from_iter(authorization.into_iter().chain(header));
        let url = &self.config.url;
        let reply = self.http.send(&format!("{url}{path}"), &headers, body).map_err(|error| {
            anyhow!("InfluxDB at {url} cannot be reached: {}", self.quote(&error.to_string()))
        })?;
        if let Some(version) = reply.header("x-influxdb-version") {
            let names = [version, reply.header("x-influxdb-build").unwrap_or_default()];
            self.is_cloud = names.iter().any(|name| name.to_lowercase().contains("cloud"));
            let version = version.trim_start_matches('v');
            if self.version.as_deref() != Some(version) {
                self.version = Some(self.quote(version));
            }
        }
        Ok(reply)
    }

    pub(super) fn brief(&self, reply: &Reply) -> String {
        reply.brief(self.secret.as_ref())
    }

    /// Any of the server's words must go through this, or through `brief`.
    pub(super) fn quote(&self, text: &str) -> String {
        http::quote(text, self.secret.as_ref())
    }

    pub fn ping(&mut self) -> Result<()> {
        let reply = self.send("/ping", Scheme::Basic, None, None)?;
        match reply.status {
            204 => Ok(()),
            200 if reply.header("x-influxdb-version").is_some() => Ok(()),
            401 | 403 => Err(self.denied(&reply)),
            _ => bail!("{} does not answer like InfluxDB: {}", self.config.url, self.brief(&reply)),
        }
    }

    /// Tries the right to write, with no points. Returns whether the database is found.
    pub(super) fn write_nothing(&mut self) -> Result<bool> {
        let reply = self.send(&self.write_path.clone(), Scheme::Basic, None, Some(b""))?;
        // Some versions refuse an empty write, once they have checked the rights.
        if reply.status == 400 && reply.header("x-influxdb-version").is_some() {
            return Ok(true);
        }
        match self.interpret(&reply) {
            Err(error) if error.is::<Missing>() => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    fn denied(&mut self, reply: &Reply) -> anyhow::Error {
        let (answer, advice) =
            (self.brief(reply), self.secret.take().map(|secret| secret.advice()));
        let cause = format!(
            "InfluxDB refuses the credentials ({answer}): check `username` and `secret_file`{}",
            advice.unwrap_or_default()
        );
        Wait { cause, at_least: SLOW_RETRY }.into()
    }

    /// What the answer says about these very lines, and its words. Any other trouble is an error.
    pub fn write(&mut self, lines: &[u8]) -> Result<(Meaning, String)> {
        let path = self.write_path.clone();
        let reply = if self.compresses {
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            gzip.write_all(lines)?;
            let encoding = ("content-encoding", "gzip");
            self.send(&path, Scheme::Basic, Some(encoding), Some(&gzip.finish()?))?
        } else {
            self.send(&path, Scheme::Basic, None, Some(lines))?
        };
        self.interpret(&reply)
    }

    fn interpret(&mut self, reply: &Reply) -> Result<(Meaning, String)> {
        match meaning(reply.status, &String::from_utf8_lossy(&reply.body)) {
            Meaning::Stored => Ok((Meaning::Stored, String::new())),
            found @ (Meaning::NoDatabase | Meaning::NotFound) => {
                let is_certain = found == Meaning::NoDatabase;
                Err(Missing { is_certain, answer: self.brief(reply) }.into())
            }
            Meaning::Denied => Err(self.denied(reply)),
            Meaning::Failed => {
                let answer = self.brief(reply);
                let cause = match reply.is_success() {
                    true => format!(
                        "a proxy or a sign-in page answers for InfluxDB ({answer}): check `url`"
                    ),
                    false => format!("InfluxDB stored nothing: {answer}"),
                };
                Err(Wait { cause, at_least: reply.retry_after().unwrap_or_default() }.into())
            }
            meaning => Ok((meaning, self.brief(reply))),
        }
    }
}
