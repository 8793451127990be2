//! Funding rates and declared sources, with the source's own fields as columns.

use anyhow::Result;
use indexmap::IndexMap;

use super::cell::{Cell, Type};
use super::files::{Files, Written};
use super::request::Request;
use crate::archive::{Row, Rows, StoredReply, number_in};
use crate::market::{Dataset, Gap, Time};
use crate::replay::reorder::Reorder;

const OWN_COLUMNS: [(&str, Type); 2] = [("symbol", Type::Text), ("timestamp", Type::Integer)];

/// One symbol's rows come in order of time. Without a symbol all come, reply by reply.
pub fn export(
    request: &Request,
    dataset: &Dataset,
    symbol: Option<&str>,
) -> Result<(Written, Vec<Gap>)> {
    let mut replies = Vec::new();
    for stream in request.archive.streams()? {
        if stream.dataset == *dataset
            && stream.product().zip(symbol).is_none_or(|(own, wanted)| own == wanted)
        {
            replies.extend(request.archive.replies(&stream, &request.span)?);
        }
    }
    replies.sort_by_key(|reply| (reply.about.start, reply.record));

    let mut gaps = symbol.map_or(Ok(Vec::new()), |symbol| request.gaps(dataset.clone(), symbol))?;
    let fields = fields(request, symbol, &replies)?;
    let own = OWN_COLUMNS.map(|(name, kind)| (name.to_owned(), kind));
    let theirs = fields.iter().map(|(name, &kind)| {
        let is_taken = OWN_COLUMNS.iter().any(|(own, _)| own == name);
        (if is_taken { format!("source_{name}") } else { name.clone() }, kind)
    });
    let mut files = Files::new(request, own.into_iter().chain(theirs).collect())?.cut_around(&gaps);
    let mut write = |row: Row| write_row(&mut files, &fields, &row);
    let mut pending = Reorder::new();
    for reply in replies {
        pending.release(reply.about.start, &mut write)?;
        for row in wanted_rows(request, symbol, &reply, &mut gaps)?.rows {
            match symbol {
                Some(_) => pending.push(row.time, 0, row),
                None => write(row)?,
            }
        }
    }
    pending.release(Time::MAX, &mut write)?;
    files.finish(gaps)
}

fn wanted_rows(
    request: &Request,
    symbol: Option<&str>,
    reply: &StoredReply,
    gaps: &mut Vec<Gap>,
) -> Result<Rows> {
    let Some(record) = request.archive.read_reply(reply, gaps)? else { return Ok(Rows::default()) };
    let Rows { mut rows, keys } = serde_json::from_slice(&record.entry(0).message.body)?;
    rows.retain(|row| {
        symbol.is_none_or(|symbol| row.symbol == symbol) && request.span.contains(&row.time)
    });
    Ok(Rows { keys, rows })
}

/// Every field that occurs. It is a number unless some row has anything else there. A symbol or a
/// date in a string stays text, though it may look like a number.
fn fields(
    request: &Request,
    symbol: Option<&str>,
    replies: &[StoredReply],
) -> Result<IndexMap<String, Type>> {
    let mut fields = IndexMap::new();
    for reply in replies {
        let Rows { keys, rows } = wanted_rows(request, symbol, reply, &mut Vec::new())?;
        for row in rows {
            for (name, value) in row.values()? {
                let is_label = value.get().starts_with('"') && keys.contains(&name);
                let kind = fields.entry(name).or_insert(Type::Number);
                if !matches!(value.get(), "null" | r#""""#)
                    && (is_label || number_in(value).is_none())
                {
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
        (Some(text), Type::Number) if text.is_empty() => Cell::Empty,
        (Some(text), Type::Number) => Cell::Figure(text),
        (Some(text), _) => Cell::Text(text),
        (None, _) => Cell::Empty,
    });
    let own = [Cell::Text(&row.symbol), Cell::Integer(row.time.micros())];
    files.row(row.time, &own.into_iter().chain(theirs).collect::<Vec<_>>())
}
