//! Funding rates and declared sources, with the source's own fields as columns.

use anyhow::Result;
use indexmap::IndexMap;

use super::files::{Files, Written};
use super::table::{Cell, Type};
use super::{Gap, Request};
use crate::archive::{ANY_PRODUCT, Found, Reason, Row, Rows, Stream};
use crate::market::{Span, Time};
use crate::replay::reorder::Reorder;

const OWN_COLUMNS: [(&str, Type); 2] = [("symbol", Type::Text), ("timestamp", Type::Integer)];

/// One symbol's rows come in order of time. With `ANY_PRODUCT` all come, reply by reply.
pub fn export(request: &Request, dataset: &str) -> Result<(Written, Vec<Gap>)> {
    let is_all = request.product == ANY_PRODUCT;
    let mut replies = Vec::new();
    for stream in request.archive.streams()? {
        let Stream { dataset: name, product } = &stream;
        if name == dataset && (is_all || product == request.product || product == ANY_PRODUCT) {
            replies.extend(request.archive.replies(&stream, &request.span)?);
        }
    }
    replies.sort_by_key(|(id, about)| (about.start, *id));

    let mut gaps = if is_all { Vec::new() } else { request.gaps(dataset)? };
    let fields = fields(request, &replies)?;
    let own = OWN_COLUMNS.map(|(name, kind)| (name.to_owned(), kind));
    let theirs = fields.iter().map(|(name, &kind)| {
        let is_taken = OWN_COLUMNS.iter().any(|(own, _)| own == name);
        (if is_taken { format!("source_{name}") } else { name.clone() }, kind)
    });
    let mut files = Files::new(request, own.into_iter().chain(theirs).collect())?.cut_around(&gaps);
    let mut write = |row: Row| write_row(&mut files, &fields, &row);
    let mut pending = Reorder::new();
    for (id, about) in replies {
        pending.release(about.start, &mut write)?;
        match wanted_rows(request, id)? {
            Some(rows) if is_all => rows.into_iter().try_for_each(&mut write)?,
            Some(rows) => rows.into_iter().for_each(|row| pending.push(row.time, 0, row)),
            None => gaps.push((about, Reason::Damaged)),
        }
    }
    pending.release(Time::MAX, &mut write)?;
    files.finish(gaps)
}

/// `None` if the reply is damaged.
fn wanted_rows(request: &Request, id: i64) -> Result<Option<Vec<Row>>> {
    let Some(Found::Record(record)) = request.archive.record(id)? else { return Ok(None) };
    let Rows { mut rows, .. } = serde_json::from_slice(&record.entry(0).message.body)?;
    let is_wanted = |symbol: &str| request.product == ANY_PRODUCT || symbol == request.product;
    rows.retain(|row| is_wanted(&row.symbol) && request.span.contains(&row.time));
    Ok(Some(rows))
}

/// Every field that occurs. It is a number unless some row has anything else there.
fn fields(request: &Request, replies: &[(i64, Span)]) -> Result<IndexMap<String, Type>> {
    let mut fields = IndexMap::new();
    for &(id, _) in replies {
        for row in wanted_rows(request, id)?.unwrap_or_default() {
            for (name, value) in row.values()? {
                let kind = fields.entry(name).or_insert(Type::Number);
                if value.get() != "null" && value.get().parse::<f64>().is_err() {
                    *kind = Type::Text;
                }
            }
        }
    }
    Ok(fields)
}

fn write_row(files: &mut Files, fields: &IndexMap<String, Type>, row: &Row) -> Result<()> {
    let values = row.values()?;
    let text = |name| {
        let json = values.get(name).map(|value| value.get()).filter(|json| *json != "null")?;
        Some(serde_json::from_str(json).unwrap_or_else(|_| json.to_owned()))
    };
    let texts: Vec<Option<String>> = fields.keys().map(text).collect();
    let theirs = texts.iter().zip(fields.values()).map(|(text, kind)| match (text, kind) {
        (Some(text), Type::Number) => Cell::Figure(text),
        (Some(text), _) => Cell::Text(text),
        (None, _) => Cell::Empty,
    });
    let own = [Cell::Text(&row.symbol), Cell::Integer(row.time.micros())];
    files.row(row.time, &own.into_iter().chain(theirs).collect::<Vec<_>>())
}
