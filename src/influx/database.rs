//! The database as a whole: creating it, its retention, and what its server can do.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::client::{Client, Edition, Scheme};
use super::query::{Unanswered, if_answered, name};
use crate::archive::Archive;
use crate::config::Period;
use crate::http::encode;
use crate::market::{Time, brief_duration};

/// What is known about how long the database keeps points.
#[derive(Clone, Debug, Default)]
pub struct Database {
    /// By the server's own word. `Duration::MAX` is for ever.
    pub stated: Option<Duration>,
    /// By the settings.
    wanted: Option<Duration>,
}

fn creation_note(client: &Client) -> String {
    format!("created with retention {}", client.config.destination())
}

impl Database {
    pub fn ask(client: &mut Client) -> Result<Self> {
        let policies = if_answered(client.query("SHOW RETENTION POLICIES"))?.unwrap_or_default();
        let stated = policies.first().and_then(|policies| {
            let is_default =
                |row: &&Vec<Value>| policies.cell(row, "default") == Some(&json!(true));
            let row = policies.values.iter().find(is_default)?;
            let Period(duration) = policies.cell(row, "duration")?.as_str()?.parse().ok()?;
            Some(if duration.is_zero() { Duration::MAX } else { duration })
        });
        Ok(Self { stated, wanted: client.wanted_retention() })
    }

    /// Points before this time would be dropped.
    pub fn oldest(&self, now: Time) -> Time {
        let retention = self.stated.or(self.wanted).filter(|&retention| retention != Duration::MAX);
        retention.map_or(Time::MIN, |retention| now - retention)
    }

    /// Says so if the retention is not what the settings lead a user to expect.
    pub fn remark(&self, client: &Client, archive: Option<&Archive>) -> Result<Option<String>> {
        let note = archive.map(|archive| archive.note::<Option<Duration>>(&creation_note(client)));
        let created_with = note.transpose()?.flatten().map(|given| given.unwrap_or(Duration::MAX));
        let advice = "boardd sets it only on a database that it creates, so set it in InfluxDB";
        Ok(Some(match (self.wanted, self.stated.or(created_with)) {
            (Some(wanted), Some(actual)) if wanted.as_secs() == actual.as_secs() => return Ok(None),
            (Some(_), _) if client.lacks_retention() => {
                "`retention` is not applied, because that needs InfluxDB 3.2 or later".into()
            }
            (Some(_), Some(Duration::MAX)) => {
                format!("`retention` is not applied, and the database keeps its points for ever: {advice}")
            }
            (Some(_), Some(actual)) => format!(
                "`retention` is not applied, and the database keeps its points for {}: {advice}",
                brief_duration(actual)
            ),
            (Some(_), None) => format!("InfluxDB does not say whether `retention` is applied: {advice}"),
            (None, None) if client.edition() == Edition::Cloud => {
                "a bucket that InfluxDB Cloud has made by itself keeps points for 3 days: see to its \
                 retention there, and give that as `retention`"
                    .into()
            }
            (None, _) => return Ok(None),
        }))
    }
}

impl Client {
    fn wanted_retention(&self) -> Option<Duration> {
        self.config.retention.map(|retention| retention.0).filter(|wanted| !wanted.is_zero())
    }

    fn lacks_retention(&self) -> bool {
        let minor = self.version.as_deref().and_then(|version| version.split('.').nth(1));
        self.edition() == Edition::Three && matches!(minor, Some("0" | "1"))
    }

    /// Whether the database takes writes, or is missing. `None` if only a write, which would create
    /// it, could tell.
    pub fn probe(&mut self) -> Result<Option<bool>> {
        if self.has_third_engine() {
            let Some(lists) = if_answered(self.query("SHOW DATABASES"))? else { return Ok(None) };
            let mut cells = lists.iter().flat_map(|list| list.values.iter().flatten());
            if !cells.any(|cell| *cell == self.config.database) {
                return Ok(Some(false));
            }
        }
        self.write_nothing().map(Some)
    }

    /// Why the server would not delete levels, if it would not.
    pub fn why_it_cannot_delete(&mut self) -> Result<Option<String>> {
        if self.has_third_engine() {
            return Ok(Some("InfluxDB 3 and Cloud cannot delete points".into()));
        }
        match self.query("DELETE FROM \"boardd.nothing\" WHERE time < 0") {
            Ok(_) => Ok(None),
            Err(error) => {
                Ok(Some(format!("InfluxDB will not delete ({})", error.downcast::<Unanswered>()?)))
            }
        }
    }

    /// Returns false if it was there already, which version 1 never says.
    pub(super) fn create_database(&mut self, archive: &Archive) -> Result<bool> {
        let retention = self.wanted_retention().filter(|_| !self.lacks_retention());
        let secs = retention.map(|retention| retention.as_secs());
        let is_new = match self.edition() {
            Edition::One => self.create_by_statement(secs),
            Edition::Two | Edition::Cloud => self.create_bucket(secs),
            Edition::Three => self.create_on_version_3(secs),
        }?;
        if is_new {
            archive.write(|transaction| transaction.put_note(&creation_note(self), &retention))?;
        }
        Ok(is_new)
    }

    fn create_by_statement(&mut self, secs: Option<u64>) -> Result<bool> {
        let duration = secs.map(|secs| format!(" WITH DURATION {secs}s")).unwrap_or_default();
        self.query(&format!("CREATE DATABASE {}{duration}", name(&self.config.database)))?;
        Ok(true)
    }

    fn create_bucket(&mut self, secs: Option<u64>) -> Result<bool> {
        let filter =
            self.config.org.as_ref().map(|org| format!("?org={}", encode(org))).unwrap_or_default();
        let reply = self.send(&format!("/api/v2/orgs{filter}"), Scheme::Token, None, None)?;
        ensure!(reply.is_success(), "{}", self.brief(&reply));
        let orgs: Value = serde_json::from_slice(&reply.body)?;
        let only = orgs.pointer("/orgs/0/id").filter(|_| orgs.pointer("/orgs/1").is_none());
        let rules =
            Vec::from_iter(secs.map(|secs| json!({"type": "expire", "everySeconds": secs})));
        let bucket = json!({
            "orgID": only.context("set `org` under [influx]")?,
            "name": self.config.database,
            "retentionRules": rules,
        });
        self.post_json("/api/v2/buckets", &bucket, 422)
    }

    fn create_on_version_3(&mut self, secs: Option<u64>) -> Result<bool> {
        let mut database = json!({"db": self.config.database});
        if let Some(secs) = secs {
            database["retention_period"] = format!("{secs}s").into();
        }
        self.post_json("/api/v3/configure/database", &database, 409)
    }

    fn post_json(&mut self, path: &str, body: &Value, status_if_it_exists: u16) -> Result<bool> {
        let content = ("content-type", "application/json");
        let reply =
            self.send(path, Scheme::Token, Some(content), Some(body.to_string().as_bytes()))?;
        ensure!(
            reply.is_success() || reply.status == status_if_it_exists,
            "{}",
            self.brief(&reply)
        );
        Ok(reply.is_success())
    }
}
