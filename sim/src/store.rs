//! InfluxDB 1 in memory, for runs that are too many for the real one. It knows the statements that
//! boardd sends, and panics at any other.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use serde_json::{Value, json};

use crate::SECOND;
use crate::http::{Request, Response};

/// By time and series. The value is the fields, as they were written.
pub type Points = BTreeMap<(i64, String), String>;

#[derive(Clone, Debug, Default)]
pub struct Store {
    /// By measurement. `None` until the database is created.
    pub database: Option<HashMap<String, Points>>,
    /// The time of a level that was written again with other values.
    pub overwritten_level: Option<i64>,
}

fn field<'a>(fields: &'a str, name: &str) -> Option<&'a str> {
    fields.split(',').find_map(|field| field.strip_prefix(name)?.strip_prefix('='))
}

/// The word after `words`, without its quotes.
fn after<'a>(statement: &'a str, words: &str) -> Option<&'a str> {
    let rest = statement.split_once(words)?.1;
    Some(rest.split([' ', ')']).next()?.trim_matches(['"', '\'']))
}

impl Store {
    pub fn answer(&mut self, request: &Request) -> Response {
        match &*request.path {
            "/write" => self.write(str::from_utf8(&request.body).unwrap()),
            "/query" => {
                let statements = request.statements();
                let results = statements.split(';').map(|statement| self.run(statement));
                Response::new(200, json!({"results": Vec::from_iter(results)}))
            }
            _ => Response::new(204, ""),
        }
    }

    /// Loses every point in a span.
    pub fn lose(&mut self, span: &Range<i64>) {
        for points in self.database.iter_mut().flat_map(HashMap::values_mut) {
            points.retain(|(time, _), _| !span.contains(time));
        }
    }

    fn write(&mut self, lines: &str) -> Response {
        let Some(database) = &mut self.database else {
            return Response::new(404, r#"{"error":"database not found: \"bitflyer\""}"#);
        };
        for line in lines.lines() {
            let (series, rest) = line.split_once(' ').unwrap();
            let (fields, time) = rest.rsplit_once(' ').unwrap();
            let (measurement, time) = (series.split(',').next().unwrap(), time.parse().unwrap());
            let points = database.entry(measurement.into()).or_default();
            let old = points.insert((time, series.into()), fields.into());
            if measurement.starts_with("lightning_board") && old.is_some_and(|old| old != fields) {
                self.overwritten_level = Some(time);
            }
        }
        Response::new(204, "")
    }

    fn run(&mut self, statement: &str) -> Value {
        if statement.starts_with("CREATE DATABASE") {
            self.database.get_or_insert_default();
        }
        let Some(database) = &mut self.database else {
            return json!({"error": "database not found"});
        };
        if statement.starts_with("CREATE") || statement.starts_with("SHOW") {
            return json!({});
        }
        let points = database.entry(after(statement, " FROM ").unwrap().into()).or_default();
        let [start, end] =
            ["time >= ", "time < "].map(|words| after(statement, words).unwrap().parse().unwrap());
        if statement.starts_with("DELETE") {
            points.retain(|(time, _), _| !(start..end).contains(time));
            return json!({});
        }
        let has_tags = |series: &str| {
            let wanted = |tag| after(statement, &format!(" {tag} = ")).map(|value| (tag, value));
            ["product", "dataset"]
                .into_iter()
                .filter_map(wanted)
                .all(|(tag, value)| field(series, tag) == Some(value))
        };
        let selected = points.range((start, String::new())..(end, String::new()));
        let selected = selected.filter(|((_, series), _)| has_tags(series));
        json!({"series": select(statement, selected.map(|((time, series), fields)| (*time, &**series, &**fields)))})
    }
}

fn select<'a>(
    statement: &str,
    points: impl Iterator<Item = (i64, &'a str, &'a str)>,
) -> Vec<Value> {
    if let Some(counted) = after(statement, "count(") {
        let step = after(statement, "time(")
            .map_or(i64::MAX, |secs| secs.trim_end_matches('s').parse::<i64>().unwrap() * SECOND);
        let mut counts = BTreeMap::<i64, u64>::new();
        for (time, ..) in points.filter(|(.., fields)| field(fields, counted).is_some()) {
            *counts.entry(time / step * step).or_default() += 1;
        }
        return vec![json!({"values": Vec::from_iter(counts)})];
    }
    if statement.starts_with("SELECT \"id\"") {
        let id =
            |fields| field(fields, "id").unwrap().trim_end_matches('i').parse::<i64>().unwrap();
        return vec![
            json!({"values": Vec::from_iter(points.map(|(time, _, fields)| (time, id(fields))))}),
        ];
    }
    assert!(statement.starts_with("SELECT last(host), archive, has_left "), "{statement}");
    let latest = BTreeMap::from_iter(points.map(|(time, series, fields)| (series, (time, fields))));
    let claim = |(series, (time, fields))| {
        let text = |name| field(fields, name).unwrap().trim_matches('"');
        json!({
            "tags": {"product": field(series, "product"), "recorder": field(series, "recorder")},
            "values": [[time, text("host"), text("archive"), text("has_left") == "t"]],
        })
    };
    latest.into_iter().map(claim).collect()
}
