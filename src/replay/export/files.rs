//! Where an export goes: to one output, or to a file for each unbroken stretch.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::cell::{Cell, Column};
use super::request::{Request, Target};
use super::sink::Sink;
use super::table::TableWriter;
use crate::market::{Gap, Time};

const ROWS_A_REPORT: u64 = 4096;

#[derive(Debug, Default)]
pub struct Written {
    pub rows: u64,
    pub files: Vec<PathBuf>,
}

pub struct Files<'a> {
    request: &'a Request<'a>,
    /// Empty for a capture, whose rows are lines.
    columns: Vec<Column>,
    table: Option<TableWriter>,
    /// Times at which a new stretch begins, the latest first.
    cuts: Vec<Time>,
    written: Written,
}

impl<'a> Files<'a> {
    pub fn new(request: &'a Request, columns: Vec<Column>) -> Result<Self> {
        let mut files =
            Self { request, columns, table: None, cuts: Vec::new(), written: Written::default() };
        // A name that cannot be written is refused before the work.
        if !matches!(request.target, Target::Stretches(_)) {
            files.open(Time::MIN)?;
        }
        Ok(files)
    }

    /// For rows that also come inside gaps.
    pub fn cut_around(mut self, gaps: &[Gap]) -> Self {
        self.cuts = gaps.iter().rev().flat_map(|(gap, _)| [gap.end, gap.start]).collect();
        self
    }

    /// Ends the stretch. Returns whether what follows goes to another file.
    pub fn cut(&mut self) -> Result<bool> {
        let splits = matches!(self.request.target, Target::Stretches(_));
        self.table.take_if(|_| splits).map(TableWriter::finish).transpose()?;
        Ok(splits)
    }

    #[inline]
    pub fn row(&mut self, time: Time, cells: &[Cell]) -> Result<()> {
        while self.cuts.pop_if(|cut| *cut <= time).is_some() {
            self.cut()?;
        }
        if self.written.rows.is_multiple_of(ROWS_A_REPORT) {
            (self.request.progress)(time);
        }
        self.written.rows += 1;
        match &mut self.table {
            Some(table) => table.row(cells),
            None => self.open(time)?.row(cells),
        }
    }

    fn open(&mut self, time: Time) -> Result<&mut TableWriter> {
        let sink = match &self.request.target {
            Target::Open(output, file_type) => Sink::new(output.try_clone()?.into(), *file_type)?,
            Target::File(path) => self.create(path.clone())?,
            Target::Stretches(path) => {
                // Stretches may begin within one second, or overlap after a clock step.
                let mut names = (0..).map(|repeat| stretch_path(path, time, repeat));
                let name = names.find(|name| !self.written.files.contains(name));
                self.create(name.expect("the names have no end"))?
            }
        };
        Ok(self.table.insert(TableWriter::new(sink, &self.columns)?))
    }

    fn create(&mut self, path: PathBuf) -> Result<Sink> {
        self.request.archive.directory().refuse_as_output(&path)?;
        Sink::create(self.written.files.push_mut(path))
    }

    pub fn finish(self, gaps: Vec<Gap>) -> Result<(Written, Vec<Gap>)> {
        self.table.map(TableWriter::finish).transpose()?;
        Ok((self.written, gaps))
    }
}

/// `book.csv.gz` becomes `book-20210405T172849Z.csv.gz`.
fn stretch_path(path: &Path, time: Time, repeat: u32) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, extensions) = name.split_at(name.find('.').unwrap_or(name.len()));
    let repeat = if repeat == 0 { String::new() } else { format!("_{repeat}") };
    let time = time.timestamp().strftime("%Y%m%dT%H%M%SZ");
    path.with_file_name(format!("{stem}-{time}{repeat}{extensions}"))
}
