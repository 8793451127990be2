//! A table that is declared in the config: fills its templates and finds the rows in its replies.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};

use super::exchange::TIMEOUT;
use super::grid::Calendar;
use super::planner::Ways;
use super::source::{Budget, Call};
use super::table::{Asking, Dialect, Layout, Table};
use crate::archive::{Row, Rows};
use crate::config::{Columns, DeclaredSource};
use crate::http::{self, Reply, Secret};
use crate::market::{Dataset, Stream, Time};

/// A minute, and a margin for a request that reaches the server late.
const WINDOW: Duration = Duration::from_secs(62);

type Fields<'a> = IndexMap<String, &'a RawValue>;

struct Declared(DeclaredSource);

pub fn table(name: &str, source: &DeclaredSource) -> Result<Table> {
    let templates = [&source.by_symbol, &source.by_time, &source.by_day];
    let urls = templates.into_iter().flatten().map(|template| &*template.url);
    let calendar = Calendar { zone: source.time_zone.clone(), day_starts: source.day_starts };
    let (weekdays, dates) =
        (source.closed_weekdays.clone(), HashSet::<_>::from_iter(source.closed_dates.clone()));
    let layout = Layout {
        dataset: Dataset::named(name),
        budget: Budget {
            name: format!("source {name}"),
            requests: source.requests_per_minute,
            window: WINDOW,
        },
        client: http::Client::new(urls, 2 * TIMEOUT),
        symbols: symbols(source, &calendar).with_context(|| format!("[sources.{name}]"))?,
        ways: Ways {
            by_symbol: source.by_symbol.is_some() || source.by_day.is_some(),
            by_time: source.by_time.is_some(),
            reach: source.row_limits.iter().copied().fold(1 << 30, usize::min) as i64 - 1,
        },
        asking: asking(name, source),
        row_limits: source.row_limits.clone(),
        from: source.from,
        calendar,
        spacing: source.spacing.0,
        is_open: Box::new(move |date| {
            !weekdays.contains(&date.weekday()) && !dates.contains(&date)
        }),
        settles_after: source.settles_after.0,
        rows_are_final: source.rows_are_final,
    };
    Table::new(layout, Box::new(Declared(source.clone())))
}

fn asking(name: &str, source: &DeclaredSource) -> Asking {
    let Some(template) = &source.by_symbol else {
        return if source.by_day.is_some() { Asking::Days } else { Asking::Ranges };
    };
    // What one request has shown says nothing about another, whose text may hold a key.
    let request = (&template.url, &template.body, source.spacing.0);
    let digest = BuildHasherDefault::<DefaultHasher>::default().hash_one(request);
    Asking::UnprovenRanges { note: format!("reach of source {name} {digest:x}") }
}

fn symbols(source: &DeclaredSource, calendar: &Calendar) -> Result<Vec<(String, Time)>> {
    let read = |path| {
        std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", std::path::Path::display(path)))
    };
    let file = source.symbols_file.as_deref().map(read).transpose()?.unwrap_or_default();
    let listed = file.trim_start_matches('\u{feff}').split(['\r', '\n']);
    let mut symbols = IndexMap::new();
    for line in source.symbols.iter().map(String::as_str).chain(listed).map(str::trim) {
        let (symbol, date) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if symbol.is_empty() || symbol.starts_with('#') {
            continue;
        }
        let is_odd = |letter: char| letter.is_control() || matches!(letter, '\\' | '"' | ',');
        ensure!(
            Stream::named("", symbol).product().is_some() && !symbol.contains(is_odd),
            "`{}` is not one symbol",
            symbol.escape_debug()
        );
        let since = match date.trim() {
            "" => Time::MIN,
            date => {
                let date = date
                    .parse()
                    .map_err(|_| anyhow!("`{line:.60}` is not a symbol and its listing date"))?;
                calendar.start_of(date)?
            }
        };
        symbols.insert(symbol.to_owned(), since);
    }
    Ok(symbols.into_iter().collect())
}

impl Declared {
    fn secret(&self) -> Result<Option<Secret>> {
        self.0.secret_file.as_deref().map(Secret::read).transpose()
    }

    fn check_code(&self, root: &RawValue, secret: Option<&Secret>) -> Result<()> {
        let Some(code) = self.0.error_code.as_ref().and_then(|path| find(root, path)).map(text)
        else {
            return Ok(());
        };
        let success = self
            .0
            .success_code
            .as_ref()
            .map_or("0".into(), |code| code.as_str().map_or(code.to_string(), str::to_owned));
        let message = self
            .0
            .error_message
            .as_ref()
            .and_then(|path| find(root, path))
            .map(text)
            .unwrap_or_default();
        ensure!(
            code == success || code == "null",
            "error {}",
            http::quote(&format!("{code}: {message}"), secret)
        );
        Ok(())
    }

    fn row(&self, fields: &Fields, asked: Option<&str>) -> Result<Row> {
        let field = |name: &String| {
            fields
                .get(name)
                .map(|value| text(value))
                .with_context(|| format!("a row has no `{name}`"))
        };
        let symbol = match (&self.0.symbol_field, asked) {
            (Some(name), _) => field(name)?,
            (None, asked) => asked.unwrap_or_default().into(),
        };
        let time = self.0.time_format.read(&field(&self.0.time_field)?, &self.0.time_zone)?;
        Ok(Row { symbol, time, fields: to_raw_value(fields)? })
    }

    fn read_rows(
        &self,
        json: &str,
        symbol: Option<&str>,
        secret: Option<&Secret>,
    ) -> Result<Vec<Row>> {
        let root: &RawValue = serde_json::from_str(json).context("the reply is not JSON")?;
        self.check_code(root, secret)?;
        let list = |path: &str| -> Result<Vec<&RawValue>> {
            let list = find(root, path).and_then(|list| serde_json::from_str(list.get()).ok());
            list.with_context(|| {
                format!("the reply has no list at `{path}`: {}", http::quote(json, secret))
            })
        };
        let columns = match &self.0.columns {
            Some(Columns::InTheReply(path)) => Some(list(path)?.into_iter().map(text).collect()),
            Some(Columns::Named(names)) => Some(names.clone()),
            None => None,
        };
        let row = |row: &RawValue| {
            let Some(columns) = &columns else {
                ensure!(!row.get().starts_with('['), "a row is a list: name its `columns`");
                return self.row(&serde_json::from_str(row.get())?, symbol);
            };
            let values: Vec<&RawValue> = serde_json::from_str(row.get())?;
            ensure!(
                values.len() == columns.len(),
                "a row has {} values for {} columns",
                values.len(),
                columns.len()
            );
            self.row(&columns.iter().cloned().zip(values).collect(), symbol)
        };
        list(&self.0.rows)?.into_iter().map(row).collect()
    }
}

impl Dialect for Declared {
    fn call(&self, symbol: Option<&str>, times: RangeInclusive<Time>) -> Result<Call> {
        let source = &self.0;
        let template = if symbol.is_some() { &source.by_symbol } else { &source.by_time };
        let template = template.as_ref().or(source.by_day.as_ref());
        let template = template.expect("the planner uses only declared ways");
        let day = source.day_of(*times.start())?;
        let (from, to) = (
            source.time_format.write(*times.start(), &source.time_zone)?,
            source.time_format.write(*times.end(), &source.time_zone)?,
        );
        let secret = self.secret()?;
        let values = [
            ("{symbol}", symbol.unwrap_or_default()),
            ("{from}", &from),
            ("{time}", &from),
            ("{to}", &to),
            ("{day}", &day),
            ("{secret}", secret.as_ref().map_or("", Secret::expose)),
        ];
        let fill_header = |(name, value): (&String, &String)| {
            (name.to_lowercase(), fill(value, &values, str::to_owned))
        };
        let mut headers: IndexMap<_, _> = source.headers.iter().map(fill_header).collect();
        let body = template.body.as_ref().map(|body| {
            let is_json = body.trim_start().starts_with(['{', '[']);
            let content =
                if is_json { "application/json" } else { "application/x-www-form-urlencoded" };
            headers.entry("content-type".into()).or_insert(content.into());
            fill(body, &values, if is_json { http::escape_json } else { http::encode })
        });
        Ok(Call {
            url: fill(&template.url, &values, http::encode),
            headers: headers.into_iter().collect(),
            body,
        })
    }

    fn rows(&self, reply: &Reply, symbol: Option<&str>) -> Result<Rows> {
        let secret = self.secret()?;
        let advice = secret.as_ref().map(Secret::advice).unwrap_or_default();
        if !reply.is_success() {
            bail!("{}{advice}", reply.brief(secret.as_ref()));
        }
        let json = str::from_utf8(&reply.body)
            .context("the reply is not UTF-8")?
            .trim_start_matches('\u{feff}');
        let rows = self.read_rows(json, symbol, secret.as_ref());
        let mut rows = rows.map_err(|error| {
            anyhow!("{}{advice}", http::quote(&format!("{error:#}"), secret.as_ref()))
        })?;
        // A server that echoes the request must not put the secret into the archive.
        if let Some(secret) = secret.filter(|secret| secret.shows_in(json)) {
            rows.iter_mut().try_for_each(|row| hide(&secret, row))?;
        }
        Ok(Rows {
            keys: self.0.symbol_field.iter().chain([&self.0.time_field]).cloned().collect(),
            rows,
        })
    }
}

/// Drops the fields that are named by the secret, and blanks the texts that hold it.
fn hide(secret: &Secret, row: &mut Row) -> Result<()> {
    let mut fields = row.values()?;
    fields.retain(|key, _| !secret.shows_in(key));
    for value in fields.values_mut() {
        if value.get().starts_with(['"', '{', '[']) && secret.shows_in(value.get()) {
            *value = RawValue::NULL;
        }
    }
    row.fields = to_raw_value(&fields)?;
    Ok(())
}

/// In one pass, so that a value which looks like a placeholder stays text.
fn fill(template: &str, values: &[(&str, &str)], escape: fn(&str) -> String) -> String {
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match values.iter().find_map(|(name, value)| Some((value, piece.strip_prefix(&name[1..])?)))
        {
            Some((value, rest)) => filled.extend([&*escape(value), rest]),
            None => filled.extend(["{", piece]),
        }
    }
    filled
}

/// Follows a path like `/data/items`, and keeps the source's own spelling of what it finds.
fn find<'a>(root: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    path.split('/').filter(|step| !step.is_empty()).try_fold(root, |value, step| {
        match value.get().as_bytes() {
            [b'[', ..] => serde_json::from_str::<Vec<_>>(value.get())
                .ok()?
                .get(step.parse::<usize>().ok()?)
                .copied(),
            _ => serde_json::from_str::<Fields>(value.get()).ok()?.get(step).copied(),
        }
    })
}

/// A string without its quotes, and anything else as it is spelled.
fn text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
}
