//! What both kinds of table share: going through the rows, and whose each of them is.

use anyhow::{Context, Result, anyhow, bail};

use super::bad_lines::BadLines;
use super::lines::{End, Lines, Unusable};
use super::recording::Recording;
use super::table::{Column, Table};
use crate::market::Product;

/// The reader of one kind of table.
pub trait RowReader {
    type Row;

    /// An error makes it a bad row.
    fn parse(&self, table: &Table) -> Result<Self::Row>;
    fn take(&mut self, product: &Product, row: Self::Row, recording: &mut Recording) -> Result<()>;
    /// A row of any product may be missing here.
    fn lose_a_row(&mut self, recording: &mut Recording) -> Result<()>;
    fn finish(&mut self, recording: &mut Recording) -> Result<()>;
}

pub fn read(
    mut reader: impl RowReader,
    table: &mut Table,
    lines: &mut Lines,
    recording: &mut Recording,
    bad_lines: &mut BadLines,
) -> Result<()> {
    let outcome = take_rows(&mut reader, table, lines, recording, bad_lines);
    match &outcome {
        Err(error) if error.is::<Unusable>() => {}
        // What came before a limit or a failed read is kept.
        Err(_) => reader.lose_a_row(recording).and_then(|()| reader.finish(recording))?,
        Ok(()) => reader.finish(recording)?,
    }
    outcome
}

fn take_rows(
    reader: &mut impl RowReader,
    table: &mut Table,
    lines: &mut Lines,
    recording: &mut Recording,
    bad_lines: &mut BadLines,
) -> Result<()> {
    let mut last_product = match (table.has(Column::Symbol), recording.importer.products) {
        (true, _) => None,
        (false, [only]) => Some(only.clone()),
        (false, _) => bail!("it does not say which product it is of: name one with --product"),
    };
    let mut other_exchange = None;
    while let Some(line) = lines.next_line()? {
        let number = line.number;
        if line.end == End::Cut {
            bad_lines.note_cut(number);
            reader.lose_a_row(recording)?;
            continue;
        }
        let row = table.read_row(line.text()).and_then(|is_row| {
            if is_row && !is_bitflyers(table)? {
                other_exchange.get_or_insert_with(|| table.text(Column::Exchange).into_owned());
                return Ok(None);
            }
            is_row
                .then(|| Ok((product(table, &mut last_product)?, reader.parse(table)?)))
                .transpose()
        });
        match row {
            Ok(None) => {}
            Ok(Some((product, row))) => {
                bad_lines.note_good();
                if recording.importer.wants(product.as_str()) {
                    reader
                        .take(&product, row, recording)
                        .with_context(|| format!("line {number}"))?;
                }
            }
            Err(error) => {
                reader.lose_a_row(recording)?;
                bad_lines.note_bad(number, error)?;
            }
        }
        recording.show_progress(lines.packed_bytes());
    }
    match other_exchange {
        Some(exchange) if !bad_lines.has_good_lines() => bad_lines
            .verdict(true)
            .and(Err(anyhow!("its rows are of `{exchange:.40}`, and none of bitFlyer"))),
        _ => Ok(()),
    }
}

fn is_bitflyers(table: &Table) -> Result<bool> {
    match table.bytes(Column::Exchange) {
        [] if table.has(Column::Exchange) => bail!("it names no exchange"),
        [] => Ok(true),
        name if !name.is_ascii() => Err(table.fault(Column::Exchange, "is not an exchange's name")),
        name => Ok(name.get(..8).is_some_and(|start| start.eq_ignore_ascii_case(b"bitflyer"))),
    }
}

/// `last` is that of the row before, or of all rows where there is no such column.
fn product(table: &Table, last: &mut Option<Product>) -> Result<Product> {
    let is_same = |last: &&Product| {
        !table.has(Column::Symbol) || last.as_str().as_bytes() == table.bytes(Column::Symbol)
    };
    if let Some(same) = last.as_ref().filter(is_same) {
        return Ok(same.clone());
    }
    Ok(last.insert(table.text(Column::Symbol).parse().map_err(anyhow::Error::msg)?).clone())
}
