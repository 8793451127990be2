//! CSV: finds the columns by their names, and reads the cells as recorders and spreadsheets write them.

use std::borrow::Cow;

use anyhow::{Context, Result, anyhow, bail, ensure};
use csv_core::{ReadRecordResult, Reader, ReaderBuilder};
use jiff::tz::TimeZone;

use super::times;
use crate::market::{Decimal, Time};

const DELIMITERS: [u8; 4] = *b",;\t|";
const MAX_COLUMNS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Exchange,
    Symbol,
    Id,
    Side,
    Price,
    Size,
    Time,
    ReceiveTime,
    IsSnapshot,
    BuyOrder,
    SellOrder,
}

/// Where a header has several names of one column, the first of these counts.
const NAMES: [(Column, &[&str]); 11] = [
    (Column::Exchange, &["exchange"]),
    (Column::Symbol, &["product_code", "symbol", "product"]),
    (Column::Id, &["trade_id", "execution_id", "exec_id", "id"]),
    (Column::Side, &["side"]),
    (Column::Price, &["price"]),
    (Column::Size, &["size", "amount", "quantity", "qty"]),
    (Column::Time, &["exec_date", "timestamp", "datetime", "time"]),
    (Column::ReceiveTime, &["local_timestamp"]),
    (Column::IsSnapshot, &["is_snapshot"]),
    (Column::BuyOrder, &["buy_child_order_acceptance_id"]),
    (Column::SellOrder, &["sell_child_order_acceptance_id"]),
];

/// A header, and the row that was read last.
pub struct Table {
    reader: Reader,
    delimiter: u8,
    header: Vec<u8>,
    names: Vec<String>,
    /// The index of each `Column`.
    places: [Option<usize>; NAMES.len()],
    cells: Vec<u8>,
    ends: [usize; MAX_COLUMNS],
    length: usize,
}

impl Table {
    /// `None` unless the line names a side, a price and a size.
    pub fn from_header(line: &[u8]) -> Result<Option<Self>> {
        // Making a reader costs far more than reading a line.
        let names_a_price = memchr::memmem::find(&line.to_ascii_lowercase(), b"price").is_some();
        if !names_a_price || line.contains(&b'{') {
            return Ok(None);
        }
        for delimiter in DELIMITERS {
            let mut table = Self {
                reader: ReaderBuilder::new().delimiter(delimiter).build(),
                delimiter,
                header: line.into(),
                names: Vec::new(),
                places: Default::default(),
                cells: Vec::new(),
                ends: [0; MAX_COLUMNS],
                length: 0,
            };
            if table.split(line).is_ok() && table.find_columns()? {
                return Ok(Some(table));
            }
        }
        Ok(None)
    }

    fn find_columns(&mut self) -> Result<bool> {
        let name = |index| {
            String::from_utf8_lossy(self.cell(index)).to_lowercase().replace([' ', '-'], "_")
        };
        self.names = (0..self.length).map(name).collect();
        while self.names.pop_if(|name| name.is_empty()).is_some() {}
        for (column, names) in NAMES {
            let place = |wanted: &&str| self.names.iter().position(|name| name == wanted);
            self.places[column as usize] = names.iter().find_map(place);
        }
        if ![Column::Side, Column::Price, Column::Size].iter().all(|&column| self.has(column)) {
            return Ok(false);
        }
        for name in self.places.iter().flatten().map(|&place| &self.names[place]) {
            let count = self.names.iter().filter(|other| *other == name).count();
            ensure!(count == 1, "its header has `{name}` twice");
        }
        Ok(true)
    }

    pub fn has(&self, column: Column) -> bool {
        self.places[column as usize].is_some()
    }

    /// Fails with the names that the column may have.
    pub fn require(&self, column: Column, what: &str) -> Result<()> {
        let names = NAMES[column as usize].1.join(", ");
        ensure!(self.has(column), "it seems to be {what}, but has none of the columns {names}");
        Ok(())
    }

    fn split(&mut self, line: &[u8]) -> Result<()> {
        self.cells.resize(self.cells.len().max(line.len() + 1), 0);
        self.reader.reset();
        let (_, read, bytes, ends) = self.reader.read_record(line, &mut self.cells, &mut self.ends);
        let (result, .., last) =
            self.reader.read_record(b"\n", &mut self.cells[bytes..], &mut self.ends[ends..]);
        ensure!(ends < MAX_COLUMNS, "it has over {MAX_COLUMNS} cells, which is the limit");
        ensure!(
            result == ReadRecordResult::Record && read == line.len(),
            "a cell runs on past the line's end"
        );
        self.length = ends + last;
        Ok(())
    }

    fn cell(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        let mut cell = &self.cells[start..self.ends[index]];
        // `'71` and `="71"` keep a spreadsheet from rounding.
        while let [b' ' | b'"' | b'\'' | b'=', rest @ ..] | [rest @ .., b' ' | b'"'] = cell {
            cell = rest;
        }
        cell
    }

    /// Takes the next line. Returns false for an empty one, and for the header where files were joined.
    pub fn read_row(&mut self, line: &[u8]) -> Result<bool> {
        let is_filler = |byte: &u8| matches!(byte, b' ' | b'"') || *byte == self.delimiter;
        if line.iter().all(is_filler) || line == self.header {
            return Ok(false);
        }
        self.split(line)?;
        let (cells, columns) = (self.length, self.names.len());
        ensure!(
            cells >= columns && (columns..cells).all(|index| self.cell(index).is_empty()),
            "it has {cells} cells for {columns} columns"
        );
        Ok(true)
    }

    /// Empty if there is no such column.
    pub fn bytes(&self, column: Column) -> &[u8] {
        self.places[column as usize].map_or(&[], |index| self.cell(index))
    }

    pub fn text(&self, column: Column) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes(column))
    }

    /// The value of the word that the cell has, in any case.
    pub fn choice<T: Copy>(&self, column: Column, words: &[(&str, T)]) -> Result<T> {
        let found =
            words.iter().find(|(word, _)| word.as_bytes().eq_ignore_ascii_case(self.bytes(column)));
        let unknown =
            || self.fault(column, format_args!("is neither {} nor {}", words[0].0, words[1].0));
        found.map(|&(_, value)| value).ok_or_else(unknown)
    }

    /// The error for a cell.
    pub fn fault(&self, column: Column, what: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("its {} `{:.40}` {what}", self.name(column), self.text(column))
    }

    fn name(&self, column: Column) -> &str {
        self.places[column as usize].map_or("", |index| &self.names[index])
    }

    /// bitFlyer's `exec_date` is UTC without saying so.
    pub fn time(&self, column: Column, zone: Option<&TimeZone>) -> Result<Time> {
        let utc = TimeZone::UTC;
        let zone = zone.or((self.name(column) == "exec_date").then_some(&utc));
        times::read(&self.text(column), zone).with_context(|| format!("its {}", self.name(column)))
    }

    pub fn number(&self, column: Column) -> Result<Decimal> {
        let cell = self.bytes(column);
        let has_decimal_commas = || {
            self.delimiter == b';'
                && [Column::Price, Column::Size]
                    .iter()
                    .any(|&column| self.bytes(column).contains(&b','))
        };
        let number = match cell.contains(&b',') || has_decimal_commas() {
            true => without_commas(&self.text(column), self.delimiter == b';')
                .and_then(|plain| Ok(plain.parse()?)),
            false => Decimal::parse(cell).map_err(Into::into),
        };
        number.map_err(|error| self.fault(column, error))
    }
}

/// A comma sets off the thousands or the decimals. Spreadsheets that use it for decimals put
/// semicolons between their cells, unless they are told otherwise.
fn without_commas(text: &str, has_semicolons: bool) -> Result<String> {
    let is_grouped = |whole: &str, mark: char| {
        let mut groups = whole.split(mark);
        groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
            && groups.all(|group| group.len() == 3)
            && whole.contains(mark)
    };
    let before = |mark: char| text.split(mark).next().unwrap_or(text);
    let commas = text.matches(',').count();
    if is_grouped(before('.'), ',') && (commas > 1 || text.contains('.')) {
        return Ok(text.replace(',', ""));
    }
    if is_grouped(before(','), '.') {
        return Ok(text.replace('.', "").replace(',', "."));
    }
    if is_grouped(text, ',') && !has_semicolons {
        bail!("may have a decimal comma or a thousands separator: save it without either");
    }
    Ok(text.replace(',', "."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_in_either_convention_or_refused() {
        for (row, expected) in [
            ("b,\"5,867,768\",1E-08", Some(["5867768", "0.00000001"])),
            ("b,\"1,234.5\",\"0,250\"", Some(["1234.5", "0.25"])),
            ("b,501.000,'2", Some(["501", "2"])),
            ("b;5.867.768,5;1,234", Some(["5867768.5", "1.234"])),
            ("b;499.500;0,5", Some(["499500", "0.5"])),
            ("b;499.500;0.5", Some(["499.5", "0.5"])),
            ("b,\"1,234\",1", None),
            ("b,\"1,2,3\",1", None),
            ("b,1,0,5", None),
        ] {
            let header = ["side", "price", "size"].join(&row[1..2]);
            let mut table = Table::from_header(header.as_bytes()).unwrap().unwrap();
            let read = table
                .read_row(row.as_bytes())
                .and_then(|_| Ok([table.number(Column::Price)?, table.number(Column::Size)?]));
            assert_eq!(
                read.ok(),
                expected.map(|both| both.map(|text| text.parse().unwrap())),
                "{row}"
            );
        }
    }
}
