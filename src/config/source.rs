//! A REST source that is declared in the config. docs/backfill.md explains each key.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use jiff::civil::{self, Date, Weekday};
use jiff::tz::TimeZone;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::values::{Period, check_url};
use crate::market::Time;

/// Datasets, export kinds and measurements that boardd has of its own.
const RESERVED: [&str; 15] = [
    "board",
    "executions",
    "ticker",
    "funding_rate",
    "full_board",
    "unreadable",
    "book",
    "snapshots",
    "trades",
    "raw",
    "quote",
    "depth",
    "coverage",
    "boardd",
    "boardd_shipper",
];
const DAY_SECS: u64 = 86_400;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredSource {
    #[serde(default)]
    pub symbols: Vec<String>,
    pub symbols_file: Option<PathBuf>,
    #[serde(deserialize_with = "date")]
    pub from: Date,
    pub by_symbol: Option<Template>,
    pub by_time: Option<Template>,
    pub by_day: Option<Template>,
    #[serde(default = "compact_date")]
    pub day_format: String,
    #[serde(default, deserialize_with = "time_of_day")]
    pub day_starts: civil::Time,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    pub secret_file: Option<PathBuf>,

    #[serde(default)]
    pub rows: String,
    pub columns: Option<Columns>,
    pub error_code: Option<String>,
    pub error_message: Option<String>,
    pub success_code: Option<toml::Value>,
    pub symbol_field: Option<String>,
    pub time_field: String,
    pub time_format: TimeFormat,
    #[serde(default = "utc", deserialize_with = "zone")]
    pub time_zone: TimeZone,

    pub spacing: Period,
    pub settles_after: Period,
    #[serde(default)]
    pub rows_are_final: bool,
    /// The lengths at which a reply may have been cut, shortest first.
    #[serde(default, rename = "row_limit", deserialize_with = "row_limits")]
    pub row_limits: Vec<usize>,
    pub requests_per_minute: u32,
    #[serde(default, deserialize_with = "weekdays")]
    pub closed_weekdays: Vec<Weekday>,
    #[serde(default, deserialize_with = "dates")]
    pub closed_dates: Vec<Date>,
}

/// The names of the values, where a row is a list.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "a path like /data/fields, or a list of names")]
pub enum Columns {
    InTheReply(String),
    Named(Vec<String>),
}

/// A request with placeholders. With a body it is a POST.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Template {
    pub url: String,
    pub body: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeFormat {
    Rfc3339,
    Unix,
    UnixMs,
    #[serde(untagged)]
    Pattern(String),
}

impl DeclaredSource {
    pub(super) fn check(&self, name: &str) -> Result<()> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        ensure!(
            !name.is_empty() && name.bytes().all(is_plain),
            "a name has letters, digits and _ only"
        );
        ensure!(
            !RESERVED.contains(&name) && !name.starts_with("lightning_"),
            "boardd uses this name itself"
        );
        ensure!(
            !self.symbols.is_empty() || self.symbols_file.is_some(),
            "give `symbols` or `symbols_file`"
        );
        ensure!(
            (self.by_symbol.is_some() || self.by_time.is_some()) != self.by_day.is_some(),
            "give `by_symbol`, `by_time` or both, or else `by_day`"
        );
        ensure!(
            self.by_time.is_none() || self.symbol_field.is_some(),
            "`by_time` needs `symbol_field`"
        );
        ensure!(!self.row_limits.is_empty() || self.by_day.is_some(), "give `row_limit`");
        ensure!(self.row_limits.iter().all(|&limit| limit >= 2), "`row_limit` must be 2 or more");
        ensure!(self.requests_per_minute >= 1, "`requests_per_minute` must be 1 or more");
        let spacing = self.spacing.0;
        ensure!(
            spacing >= Duration::from_secs(1)
                && spacing.subsec_nanos() == 0
                && DAY_SECS.is_multiple_of(spacing.as_secs()),
            "`spacing` must be 1d, or whole seconds that divide a day"
        );
        let columns = match &self.columns {
            Some(Columns::InTheReply(path)) => Some(path),
            Some(Columns::Named(names)) => self.check_names(names).map(|()| None)?,
            None => None,
        };
        let pointers =
            [Some(&self.rows), columns, self.error_code.as_ref(), self.error_message.as_ref()];
        for pointer in pointers.into_iter().flatten() {
            ensure!(
                pointer.is_empty() || pointer.starts_with('/'),
                "`{pointer}` is not a path like /data/items"
            );
        }
        self.check_template("by_symbol", &self.by_symbol, &["{symbol}", "{from}", "{to}"])?;
        self.check_template("by_time", &self.by_time, &["{time}"])?;
        self.check_template("by_day", &self.by_day, &["{symbol}", "{day}"])?;
        self.day_of(Time(0)).map_err(|error| anyhow!("`day_format`: {error}"))?;
        let sample = self.time_format.write(Time::from_secs(1_700_000_000), &self.time_zone)?;
        self.time_format.read(&sample, &self.time_zone).map(drop)
    }

    fn check_names(&self, names: &[String]) -> Result<()> {
        let distinct = BTreeSet::from_iter(names);
        ensure!(distinct.len() == names.len(), "`columns` has a name twice");
        for key in self.symbol_field.iter().chain([&self.time_field]) {
            ensure!(distinct.contains(key), "`columns` lacks `{key}`");
        }
        Ok(())
    }

    /// What stands for `{day}`, for the day that starts at this time.
    pub fn day_of(&self, start: Time) -> Result<String> {
        TimeFormat::Pattern(self.day_format.clone()).write(start, &self.time_zone)
    }

    fn check_template(
        &self,
        key: &str,
        template: &Option<Template>,
        needed: &[&str],
    ) -> Result<()> {
        let Some(Template { url, body }) = template else { return Ok(()) };
        let bare = url.replace(['{', '}'], "");
        check_url(&bare, ["http", "https"]).map_err(|error| anyhow!("`{key}`: {error}"))?;
        ensure!(
            !url.contains("{secret}"),
            "`{key}`: a secret goes in the body or a header, never in the URL"
        );
        let has = |name: &str| {
            url.contains(name) || body.as_ref().is_some_and(|body| body.contains(name))
        };
        if let Some(missing) = needed.iter().find(|name| !has(name)) {
            anyhow::bail!("`{key}` lacks {missing}");
        }
        let uses_secret =
            has("{secret}") || self.headers.values().any(|value| value.contains("{secret}"));
        ensure!(!uses_secret || self.secret_file.is_some(), "{{secret}} needs `secret_file`");
        Ok(())
    }
}

impl TimeFormat {
    pub fn write(&self, time: Time, zone: &TimeZone) -> Result<String> {
        Ok(match self {
            Self::Rfc3339 => time.to_string(),
            Self::Unix => time.timestamp().as_second().to_string(),
            Self::UnixMs => time.millis().to_string(),
            Self::Pattern(pattern) => jiff::fmt::strtime::format(
                pattern,
                &time.timestamp().to_zoned_datetime(zone.clone()),
            )?,
        })
    }

    pub fn read(&self, text: &str, zone: &TimeZone) -> Result<Time> {
        let read = || -> Result<Time> {
            let timestamp = match self {
                Self::Rfc3339 => return Time::parse_in(text, zone).map_err(anyhow::Error::msg),
                Self::Unix => jiff::Timestamp::from_second(text.parse()?)?,
                Self::UnixMs => jiff::Timestamp::from_millisecond(text.parse()?)?,
                Self::Pattern(pattern) => match jiff::fmt::strtime::parse(pattern, text)? {
                    parts if parts.offset().is_some() => parts.to_timestamp()?,
                    parts => zone.to_timestamp(parts.to_datetime()?)?,
                },
            };
            timestamp.try_into().map_err(anyhow::Error::msg)
        };
        read().map_err(|error| anyhow!("`{text:.40}` does not fit `time_format`: {error}"))
    }
}

fn compact_date() -> String {
    "%Y%m%d".into()
}

fn row_limits<'de, D: Deserializer<'de>>(toml: D) -> Result<Vec<usize>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a number of rows, or a list of them")]
    enum Limits {
        One(usize),
        Several(BTreeSet<usize>),
    }
    Ok(match Limits::deserialize(toml)? {
        Limits::One(limit) => vec![limit],
        Limits::Several(limits) => Vec::from_iter(limits),
    })
}

fn time_of_day<'de, D: Deserializer<'de>>(toml: D) -> Result<civil::Time, D::Error> {
    let text = unquoted(toml::Value::deserialize(toml)?);
    text.parse().map_err(|_| D::Error::custom(format!("`{text:.40}` is not a time like 06:00")))
}

fn utc() -> TimeZone {
    TimeZone::UTC
}

fn zone<'de, D: Deserializer<'de>>(toml: D) -> Result<TimeZone, D::Error> {
    TimeZone::get(&String::deserialize(toml)?).map_err(D::Error::custom)
}

/// TOML's own dates and times, and quoted ones, are both taken.
fn unquoted(value: toml::Value) -> String {
    match value {
        toml::Value::String(text) => text,
        toml::Value::Datetime(date) => date.to_string(),
        other => other.to_string(),
    }
}

fn to_date<E: Error>(value: toml::Value) -> Result<Date, E> {
    let text = unquoted(value);
    let date = text.parse().ok().filter(|date: &Date| (1900..2200).contains(&date.year()));
    date.ok_or_else(|| E::custom(format!("`{text:.40}` is not a date like 2024-01-31")))
}

fn date<'de, D: Deserializer<'de>>(toml: D) -> Result<Date, D::Error> {
    to_date(toml::Value::deserialize(toml)?)
}

fn dates<'de, D: Deserializer<'de>>(toml: D) -> Result<Vec<Date>, D::Error> {
    Vec::deserialize(toml)?.into_iter().map(to_date).collect()
}

fn weekdays<'de, D: Deserializer<'de>>(toml: D) -> Result<Vec<Weekday>, D::Error> {
    let weekday = |name: String| {
        let parts = jiff::fmt::strtime::parse("%A", &name)
            .or_else(|_| jiff::fmt::strtime::parse("%a", &name));
        let weekday = parts.ok().and_then(|parts| parts.weekday());
        weekday.ok_or_else(|| D::Error::custom(format!("`{name:.20}` is not a weekday like sat")))
    };
    Vec::deserialize(toml)?.into_iter().map(weekday).collect()
}
