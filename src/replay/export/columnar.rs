//! Gathers rows into Parquet row groups of a bounded size.

use std::sync::Arc;

use anyhow::Result;
use parquet::basic::{Compression, Encoding, LogicalType, Repetition, Type as Physical, ZstdLevel};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type as Schema;

use super::cell::{Cell, Column, Type};
use super::sink::Sink;

/// A group is held in memory, and so is a little about each for the footer. So groups start small,
/// and grow once there are many.
const FEWEST_CELLS: usize = 1 << 20;
const MOST_CELLS: usize = 4 << 20;
const GROUPS_OF_ONE_SIZE: usize = 128;
const TEXTS_A_BATCH: usize = 4096;
/// Texts repeat, and one that is among this many recent ones is not stored again.
const RECENT_TEXTS: usize = 4;

pub struct Columnar {
    out: SerializedFileWriter<Sink>,
    buffers: Vec<Buffer>,
    rows: usize,
}

struct Buffer {
    kind: Type,
    /// 1 for a value and 0 for a null, as Parquet's definition levels.
    present: Vec<i16>,
    integers: Vec<i64>,
    numbers: Vec<f64>,
    flags: Vec<bool>,
    /// Indexes into `texts`.
    text_indexes: Vec<u32>,
    texts: Vec<ByteArray>,
}

impl Columnar {
    pub fn new(sink: Sink, columns: &[Column]) -> Result<Self> {
        let mut properties =
            WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?));
        let mut fields = Vec::new();
        for (name, kind) in columns {
            let (physical, logical) = match kind {
                Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
                Type::Integer => (Physical::INT64, None),
                Type::Flag => (Physical::BOOLEAN, None),
                Type::Number => (Physical::DOUBLE, None),
            };
            if *kind == Type::Integer {
                properties = properties
                    .set_column_dictionary_enabled(name.as_str().into(), false)
                    .set_column_encoding(name.as_str().into(), Encoding::DELTA_BINARY_PACKED);
            }
            let field = Schema::primitive_type_builder(name, physical).with_logical_type(logical);
            fields.push(Arc::new(field.with_repetition(Repetition::OPTIONAL).build()?));
        }
        let schema = Schema::group_type_builder("schema").with_fields(fields).build()?;
        let out = SerializedFileWriter::new(sink, schema.into(), properties.build().into())?;
        Ok(Self {
            out,
            buffers: columns.iter().map(|&(_, kind)| Buffer::new(kind)).collect(),
            rows: 0,
        })
    }

    pub fn row(&mut self, cells: &[Cell]) -> Result<()> {
        self.buffers.iter_mut().zip(cells).try_for_each(|(buffer, cell)| buffer.push(cell))?;
        self.rows += 1;
        let steps = 1 + self.out.flushed_row_groups().len() / GROUPS_OF_ONE_SIZE;
        if self.rows * cells.len() >= (FEWEST_CELLS * steps).min(MOST_CELLS) {
            self.write_group()
        } else {
            Ok(())
        }
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.out.next_row_group()?;
        for buffer in &mut self.buffers {
            let Buffer { kind, present, integers, numbers, flags, text_indexes, texts } =
                std::mem::replace(buffer, Buffer::new(buffer.kind));
            let mut column = group.next_column()?.expect("each buffer has a column");
            let levels = Some(&present[..]);
            match kind {
                Type::Integer => {
                    column.typed::<Int64Type>().write_batch(&integers, levels, None)?;
                }
                Type::Number => {
                    column.typed::<DoubleType>().write_batch(&numbers, levels, None)?;
                }
                Type::Flag => {
                    column.typed::<BoolType>().write_batch(&flags, levels, None)?;
                }
                Type::Text => {
                    let mut values =
                        text_indexes.iter().map(|&index| texts[index as usize].clone());
                    for levels in present.chunks(TEXTS_A_BATCH) {
                        let count = levels.iter().filter(|&&level| level == 1).count();
                        let batch: Vec<_> = values.by_ref().take(count).collect();
                        column.typed::<ByteArrayType>().write_batch(&batch, Some(levels), None)?;
                    }
                }
            }
            column.close()?;
        }
        self.rows = 0;
        Ok(group.close().map(drop)?)
    }

    pub fn finish(mut self) -> Result<Sink> {
        if self.rows > 0 {
            self.write_group()?;
        }
        Ok(self.out.into_inner()?)
    }
}

impl Buffer {
    fn new(kind: Type) -> Self {
        Self {
            kind,
            present: Vec::new(),
            integers: Vec::new(),
            numbers: Vec::new(),
            flags: Vec::new(),
            text_indexes: Vec::new(),
            texts: Vec::new(),
        }
    }

    #[inline]
    fn push(&mut self, cell: &Cell) -> Result<()> {
        self.present.push(i16::from(!matches!(cell, Cell::Empty)));
        match *cell {
            Cell::Text(text) => self.push_text(text.as_bytes()),
            Cell::Line(line) => self.push_text(line),
            Cell::Integer(number) => self.integers.push(number),
            Cell::Flag(flag) => self.flags.push(flag),
            Cell::Decimal(number) => self.numbers.push(number.to_f64()),
            Cell::Figure(text) => self.numbers.push(text.parse()?),
            Cell::Empty => {}
        }
        Ok(())
    }

    fn push_text(&mut self, text: &[u8]) {
        let mut recent = (0..self.texts.len()).rev().take(RECENT_TEXTS);
        let index = recent.find(|&index| self.texts[index].data() == text).unwrap_or_else(|| {
            self.texts.push(text.to_vec().into());
            self.texts.len() - 1
        });
        self.text_indexes.push(index as u32);
    }
}
