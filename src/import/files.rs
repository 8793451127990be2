//! Imports a list of inputs: archives first, and then the files of each kind in order of time.
//! One that fails does not stop the rest.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::tz::TimeZone;

use super::bad_lines::BadLines;
use super::book_rows::BookRows;
use super::content::{Content, identify, unknown_kind};
use super::execution_rows::ExecutionRows;
use super::importer::Importer;
use super::inputs::{Input, Place};
use super::lines::{Lines, Unusable};
use super::recording::{Progress, Recording};
use super::rows::RowReader;
use super::spelling::{self, Spelled};
use super::table::Column;
use super::{capture, rows};
use crate::archive::{Archive, is_foreign_database};
use crate::fill::{Beat, fill};
use crate::market::{Board, Time};

/// A file's first message is looked for in this many lines.
const LINES_SEARCHED: usize = 2000;

/// The kinds that say more come first, since what is held is never replaced.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Order {
    Frames(Time),
    Book(Time),
    Rest,
}

struct Listed {
    path: PathBuf,
    progress: Progress,
}

/// What has failed is in `importer.failures`. An error is one of the archive's own.
pub fn import_files(importer: &mut Importer, inputs: Vec<Input>) -> Result<()> {
    let (mut files, mut pipes) = (Vec::new(), Vec::new());
    for Input { name, place } in inputs {
        match place {
            Place::Archive(path) => import_archive(importer, &name, &path)
                .or_else(|error| importer.fail([&*name], error))?,
            Place::File { path, bytes } => files.push((
                order_of(&path, importer.zone).unwrap_or(Order::Rest),
                name,
                path,
                bytes,
            )),
            Place::Pipe(open) => pipes.push((name, open)),
        }
    }
    files.sort();
    let (mut read_bytes, all_bytes) = (0, files.iter().map(|(.., bytes)| bytes).sum());
    let list = |(_, name, path, bytes)| {
        read_bytes += bytes;
        (name, Listed { path, progress: Progress { bytes_before: read_bytes - bytes, all_bytes } })
    };
    let (names, files): (Vec<String>, Vec<Listed>) = files.into_iter().map(list).unzip();
    read_files(&mut Recording::new(importer, &names), &files)?;
    for (name, open) in pipes {
        let names = [name];
        let (mut recording, mut bad_lines) =
            (Recording::new(importer, &names), BadLines::default());
        let source = open().context("it cannot be read");
        let outcome = source.and_then(|source| {
            read(source, 0, Progress::default(), &mut recording, &mut bad_lines)
        });
        conclude(&mut recording, 0, &bad_lines, outcome)?;
        recording.finish()?;
    }
    Ok(())
}

fn import_archive(importer: &mut Importer, name: &str, path: &Path) -> Result<()> {
    match Archive::read_file(path) {
        Ok(archive) => fill(&importer.job(name, &archive), &mut importer.report),
        Err(_) if is_foreign_database(path) => {
            Err(unknown_kind("another program's SQLite database"))
        }
        Err(error) => Err(error),
    }
}

/// An error shows again when the file is read.
fn order_of(path: &Path, zone: Option<&TimeZone>) -> Result<Order> {
    let mut lines = Lines::new(File::open(path)?)?;
    let mut content = identify(&mut lines)?;
    for _ in 0..LINES_SEARCHED {
        let Some(line) = lines.next_line()? else { break };
        match &mut content {
            Content::Frames => {
                if let Ok(Spelled::Messages(time)) =
                    spelling::parse(line.text(), zone, &mut Board::default(), &mut Vec::new())
                {
                    return Ok(Order::Frames(time));
                }
            }
            Content::Table(table) if table.has(Column::IsSnapshot) => {
                if let Ok(true) = table.read_row(line.text())
                    && let Ok(row) = BookRows::new(table, zone)?.parse(table)
                {
                    return Ok(Order::Book(row.time));
                }
            }
            Content::Table(_) | Content::Nothing => break,
        }
    }
    Ok(Order::Rest)
}

fn read_files(recording: &mut Recording, files: &[Listed]) -> Result<()> {
    let read_file = |index: usize, recording: &mut Recording, bad_lines: &mut BadLines| {
        let Listed { path, progress } = &files[index];
        read(File::open(path).context("it cannot be read")?, index, *progress, recording, bad_lines)
    };
    for index in 0..files.len() {
        let mut bad_lines = BadLines::default();
        let outcome = read_file(index, recording, &mut bad_lines);
        let lost = conclude(recording, index, &bad_lines, outcome)?;
        for &earlier in &lost {
            // What is wrong with it has been said.
            read_file(earlier, recording, &mut BadLines::default()).ok();
        }
        if !lost.is_empty() {
            recording.finish()?;
        }
    }
    recording.finish()
}

/// Says what was wrong with a file. Returns the earlier ones that were thrown away with it.
fn conclude(
    recording: &mut Recording,
    index: usize,
    bad_lines: &BadLines,
    outcome: Result<()>,
) -> Result<Vec<usize>> {
    let (name, mut lost) = (recording.name_of(index), Vec::new());
    if outcome.as_ref().is_err_and(anyhow::Error::is::<Unusable>) {
        lost = recording.discard_file(index);
    } else {
        bad_lines
            .remarks(name)
            .iter()
            .for_each(|remark| recording.importer.observer.remark(remark));
    }
    outcome.or_else(|error| recording.importer.fail([name], error)).map(|()| lost)
}

/// After an error, what came before it stays in the recording.
fn read(
    source: impl Read,
    index: usize,
    progress: Progress,
    recording: &mut Recording,
    bad_lines: &mut BadLines,
) -> Result<()> {
    let (zone, now) = (recording.importer.zone, recording.importer.observer.now());
    let lines = &mut Lines::new(source)?;
    let content = identify(lines)?;
    let beat = match content {
        Content::Nothing => return Ok(()),
        Content::Frames => Beat::Unknown,
        Content::Table(_) => Beat::OrAfterOutages,
    };
    recording.begin_file(index, beat, progress)?;
    let outcome = match content {
        Content::Table(mut table) if table.has(Column::IsSnapshot) => BookRows::new(&table, zone)
            .and_then(|reader| rows::read(reader, &mut table, lines, recording, bad_lines)),
        Content::Table(mut table) => ExecutionRows::new(&table, zone, now)
            .and_then(|reader| rows::read(reader, &mut table, lines, recording, bad_lines)),
        Content::Frames | Content::Nothing => capture::read(lines, recording, bad_lines),
    };
    recording.end_file();
    if outcome.is_err() {
        recording.break_off()?;
    }
    outcome.and_then(|()| bad_lines.verdict(beat == Beat::OrAfterOutages))
}
