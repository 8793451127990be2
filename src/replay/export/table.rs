//! Spells rows as CSV or Parquet, or as the lines of a capture.

use std::fmt::NumBuffer;
use std::io::{BufWriter, Write};

use anyhow::{Result, ensure};

use super::cell::{Cell, Column};
use super::columnar::Columnar;
use super::sink::{FileType, Sink};

const BUFFER_BYTES: usize = 256 << 10;

pub enum TableWriter {
    Csv { out: Box<csv::Writer<Sink>>, record: csv::ByteRecord, field: Vec<u8> },
    Parquet(Box<Columnar>),
    Lines(Box<BufWriter<Sink>>),
}

impl TableWriter {
    pub fn new(sink: Sink, columns: &[Column]) -> Result<Self> {
        let is_parquet = sink.file_type == FileType::Parquet;
        ensure!(
            !(is_parquet && columns.is_empty()),
            "a capture is text, not Parquet: end the name in .log, .log.gz or .log.zst"
        );
        if is_parquet {
            return Ok(Self::Parquet(Columnar::new(sink, columns)?.into()));
        }
        if columns.is_empty() {
            return Ok(Self::Lines(BufWriter::with_capacity(BUFFER_BYTES, sink).into()));
        }
        let out = csv::WriterBuilder::new().buffer_capacity(BUFFER_BYTES).from_writer(sink).into();
        let mut table = Self::Csv { out, record: csv::ByteRecord::new(), field: Vec::new() };
        table.row(&columns.iter().map(|(name, _)| Cell::Text(name)).collect::<Vec<_>>())?;
        Ok(table)
    }

    pub fn row(&mut self, cells: &[Cell]) -> Result<()> {
        match self {
            Self::Csv { out, record, field } => {
                record.clear();
                cells.iter().for_each(|cell| cell.spell(record, field));
                Ok(out.write_byte_record(record).map_err(io_error)?)
            }
            Self::Parquet(columnar) => columnar.row(cells),
            Self::Lines(out) => cells.iter().try_for_each(|cell| match cell {
                Cell::Line(line) => Ok(out.write_all(line)?),
                _ => unreachable!("a capture has only lines"),
            }),
        }
    }

    pub fn finish(self) -> Result<()> {
        let sink = match self {
            Self::Csv { out, .. } => out.into_inner().map_err(|error| error.into_error())?,
            Self::Parquet(columnar) => columnar.finish()?,
            Self::Lines(out) => out.into_inner().map_err(|error| error.into_error())?,
        };
        sink.finish()
    }
}

/// The caller must be able to tell a closed pipe.
fn io_error(error: csv::Error) -> std::io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => std::io::Error::other(format!("{other:?}")),
    }
}

impl Cell<'_> {
    #[inline]
    fn spell(&self, record: &mut csv::ByteRecord, field: &mut Vec<u8>) {
        match *self {
            // A spreadsheet would run it as a formula.
            Self::Text(text) if is_formula(text) => {
                record.push_field(format!("'{text}").as_bytes())
            }
            Self::Text(text) | Self::Figure(text) => record.push_field(text.as_bytes()),
            Self::Integer(number) => {
                record.push_field(number.format_into(&mut NumBuffer::new()).as_bytes())
            }
            Self::Flag(flag) => record.push_field(if flag { b"true" } else { b"false" }),
            Self::Decimal(number) => {
                field.clear();
                number.write(field);
                record.push_field(field);
            }
            Self::Line(line) => record.push_field(line),
            Self::Empty => record.push_field(b""),
        }
    }
}

fn is_formula(text: &str) -> bool {
    matches!(text.as_bytes(), [b'=' | b'+' | b'-' | b'@' | b'\t' | b'\r', _, ..])
        && text.parse::<f64>().is_err()
}
