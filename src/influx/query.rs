//! InfluxQL: asking, and reading the answers.

use std::collections::HashMap;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::{Client, Scheme};
use crate::http::encode;
use crate::market::{Span, Time};

/// A server that takes writes and keeps failing at queries must not stop the shipping.
const FAILURES_TO_GIVE_UP: u32 = 3;
pub const STATEMENTS_A_REQUEST: usize = 100;

#[derive(Debug, Deserialize)]
pub struct Series<Row = Vec<Value>> {
    #[serde(default)]
    pub tags: HashMap<String, String>,
    #[serde(default)]
    columns: Vec<String>,
    #[serde(default = "Vec::new")]
    pub values: Vec<Row>,
    #[serde(default)]
    partial: bool,
}

#[derive(Deserialize)]
struct Answer<Row> {
    results: Vec<Outcome<Row>>,
}

#[derive(Deserialize)]
struct Outcome<Row> {
    #[serde(default = "Vec::new")]
    series: Vec<Series<Row>>,
    error: Option<String>,
}

/// The server will not answer this, however often it is asked.
#[derive(Debug, thiserror::Error)]
pub enum Unanswered {
    #[error("its user lacks the right ({0})")]
    Denied(String),
    #[error("{0}")]
    Unable(String),
}

pub fn is_denied(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Unanswered::Denied(_)))
}

pub fn if_answered<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.is::<Unanswered>() => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A name in a statement.
pub fn name(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

/// A string in a statement.
pub fn text(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

pub fn during(span: &Span) -> String {
    format!("time >= {} AND time < {}", span.start.0, span.end.0)
}

impl Series {
    pub fn cell<'a>(&self, row: &'a [Value], column: &str) -> Option<&'a Value> {
        row.get(self.columns.iter().position(|name| name == column)?)
    }
}

/// The rows of statements that select one integer.
pub fn integers(series: &[Series]) -> impl Iterator<Item = (Time, i64)> {
    let rows = series.iter().flat_map(|series| &series.values);
    rows.filter_map(|row| Some((Time(row.first()?.as_i64()?), row.get(1)?.as_i64()?)))
}

impl Client {
    /// A database or a measurement that is missing has no rows.
    pub fn query(&mut self, statement: &str) -> Result<Vec<Series>> {
        Ok(self.query_all(&[statement.into()])?.remove(0))
    }

    /// The series of each statement, from one request.
    pub fn query_all(&mut self, statements: &[String]) -> Result<Vec<Vec<Series>>> {
        self.query_rows(statements)
    }

    /// Like `query_all`, with rows of a known shape.
    pub fn query_rows<Row: DeserializeOwned>(
        &mut self,
        statements: &[String],
    ) -> Result<Vec<Vec<Series<Row>>>> {
        let outcomes = self.post(&statements.join(";"))?;
        // After one error the other statements are not run, and version 1 can lose its cause.
        if statements.len() > 1 && outcomes.iter().any(|outcome| outcome.error.is_some()) {
            let alone = |statement| Ok(self.query_rows(std::slice::from_ref(statement))?.remove(0));
            return statements.iter().map(alone).collect();
        }
        if outcomes.len() != statements.len() {
            bail!(Unanswered::Unable("it gives no result".into()));
        }
        let series = |Outcome { series, error }| match error {
            Some(error) if error.contains("not found") => Ok(Vec::new()),
            Some(error) => bail!(Unanswered::Unable(self.quote(&error))),
            None if series.iter().any(|series| series.partial) => {
                bail!(Unanswered::Unable(
                    "it cuts its results short: raise its `max-row-limit`".into()
                ))
            }
            None => Ok(series),
        };
        outcomes.into_iter().map(series).collect()
    }

    fn post<Row: DeserializeOwned>(&mut self, statements: &str) -> Result<Vec<Outcome<Row>>> {
        let path = format!("/query?db={}&epoch=ns", encode(&self.config.database));
        let content = ("content-type", "application/x-www-form-urlencoded");
        let form = format!("q={}", encode(statements));
        let reply = self.send(&path, Scheme::Basic, Some(content), Some(form.as_bytes()))?;
        if let (200, Ok(Answer { results })) = (reply.status, serde_json::from_slice(&reply.body)) {
            self.failed_queries = 0;
            return Ok(results);
        }
        if matches!(reply.status, 401 | 403) {
            bail!(Unanswered::Denied(self.brief(&reply)));
        }
        self.failed_queries = self.failed_queries.saturating_add(1);
        let may_pass = matches!(reply.status, 200 | 408 | 429 | 500 | 502..);
        if may_pass && self.failed_queries < FAILURES_TO_GIVE_UP {
            bail!("InfluxDB fails at a query: {}", self.brief(&reply));
        }
        bail!(Unanswered::Unable(self.brief(&reply)))
    }
}
