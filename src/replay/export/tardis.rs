//! Books and trades in the columns of Tardis.dev, which backtesters load.

use anyhow::Result;

use super::cell::{Cell, Column, Type};
use super::files::{Files, Written};
use super::request::Request;
use crate::bitflyer::rest;
use crate::market::{Book, Dataset, Gap, Level, Side, Stream, Time};
use crate::replay::playback::{Change, Event, play};
use crate::replay::trades;

const EXCHANGE: Cell = Cell::Text("bitflyer");
const LEVEL_COLUMNS: [(&str, Type); 4] = [
    ("is_snapshot", Type::Flag),
    ("side", Type::Text),
    ("price", Type::Number),
    ("amount", Type::Number),
];

fn columns<N: Into<String>>(further: impl IntoIterator<Item = (N, Type)>) -> Vec<Column> {
    let common = [
        ("exchange", Type::Text),
        ("symbol", Type::Text),
        ("timestamp", Type::Integer),
        ("local_timestamp", Type::Integer),
    ];
    let further = further.into_iter().map(|(name, kind)| (name.into(), kind));
    common.into_iter().map(|(name, kind)| (name.into(), kind)).chain(further).collect()
}

#[inline]
fn level_row(
    files: &mut Files,
    product: &str,
    time: Time,
    is_snapshot: bool,
    (side, level): (Side, Level),
) -> Result<()> {
    let micros = Cell::Integer(time.micros());
    let (price, size) = (Cell::Decimal(level.price), Cell::Decimal(level.size));
    let (product, side) = (Cell::Text(product), Cell::Text(side.name()));
    files
        .row(time, &[EXCHANGE, product, micros, micros, Cell::Flag(is_snapshot), side, price, size])
}

/// `incremental_book_L2`. Only a stretch's first snapshot is written as one: converters mishandle
/// later ones, so those become the diffs that correct the book.
pub fn book(request: &Request, product: &str) -> Result<(Written, Vec<Gap>)> {
    let Request { archive, span, .. } = request;
    let (mut files, mut gaps) = (Files::new(request, columns(LEVEL_COLUMNS))?, Vec::new());
    // A reader sees a snapshot end only at a diff row. If none follows, its last row is repeated as one.
    let mut unclosed = None;
    let close = |files: &mut Files, unclosed: Option<(Time, (Side, Level))>| {
        unclosed.map_or(Ok(()), |(time, level)| level_row(files, product, time, false, level))
    };
    play(archive, product, span, &mut |event| {
        let (time, book, change) = match event {
            Event::Book { time, book, change } => (time, book, change),
            Event::Gap(gap) => {
                gaps.push(gap);
                return close(&mut files, unclosed.take()).and_then(|()| files.cut().map(drop));
            }
        };
        let is_snapshot = matches!(change, Change::Opened);
        let row = |level| {
            unclosed = is_snapshot.then_some((time, level));
            level_row(&mut files, product, time, is_snapshot, level)
        };
        match change {
            Change::Opened => book.levels().try_for_each(row),
            Change::Diff(diff) => {
                diff.levels().filter(|(_, level)| !level.price.is_zero()).try_for_each(row)
            }
            Change::Replaced { before } => book.changes_since(before).try_for_each(row),
        }
    })?;
    close(&mut files, unclosed)?;
    files.finish(gaps)
}

/// `book_snapshot_25` and its like: a row whenever one of the best `depth` levels has changed.
pub fn snapshots(request: &Request, product: &str, depth: usize) -> Result<(Written, Vec<Gap>)> {
    let names = (0..depth).flat_map(|index| {
        [("asks", "price"), ("asks", "amount"), ("bids", "price"), ("bids", "amount")]
            .map(|(side, field)| (format!("{side}[{index}].{field}"), Type::Number))
    });
    let (mut last, mut cells) = ([Vec::new(), Vec::new()], Vec::new());
    let (mut files, mut gaps) = (Files::new(request, columns(names))?, Vec::new());
    play(request.archive, product, &request.span, &mut |event| {
        let (time, book, change) = match event {
            Event::Book { time, book, change } => (time, book, change),
            Event::Gap(gap) => {
                gaps.push(gap);
                return files.cut().map(drop);
            }
        };
        let top = [Side::Ask, Side::Bid].map(|side| book.top(side, depth));
        if top == last && !matches!(change, Change::Opened) {
            return Ok(());
        }
        top.iter().zip(&mut last).for_each(|(top, last)| (*top).clone_into(last));
        let micros = Cell::Integer(time.micros());
        cells.clear();
        cells.extend([EXCHANGE, Cell::Text(product), micros, micros]);
        for level in (0..depth).flat_map(|index| top.map(|side| side.get(index))) {
            cells
                .extend(level.map_or([Cell::Empty; 2], |level| {
                    [level.price, level.size].map(Cell::Decimal)
                }));
        }
        files.row(time, &cells)
    })?;
    files.finish(gaps)
}

pub fn trades(request: &Request, product: &str) -> Result<(Written, Vec<Gap>)> {
    let further = [
        ("id", Type::Integer),
        ("side", Type::Text),
        ("price", Type::Number),
        ("amount", Type::Number),
    ];
    let mut gaps = request.gaps(Dataset::Executions, product)?;
    let mut files = Files::new(request, columns(further))?.cut_around(&gaps);
    gaps.extend(trades::trades(request.archive, product, &request.span, &mut |trade| {
        let side = trade.taker.name();
        let [executed, received, id] =
            [trade.executed.micros(), trade.received.micros(), trade.id].map(Cell::Integer);
        let [price, size] = [trade.price, trade.size].map(Cell::Decimal);
        let product = Cell::Text(product);
        files.row(
            trade.received,
            &[EXCHANGE, product, executed, received, id, Cell::Text(side), price, size],
        )
    })?);
    files.finish(gaps)
}

/// Each uncut board as snapshot rows, best first.
pub fn full_board(request: &Request, product: &str) -> Result<(Written, Vec<Gap>)> {
    let mut gaps = request.gaps(Dataset::FullBoard, product)?;
    let mut files = Files::new(request, columns(LEVEL_COLUMNS))?.cut_around(&gaps);
    let mut book = Book::default();
    for reply in
        request.archive.replies(&Stream::new(Dataset::FullBoard, product), &request.span)?
    {
        let Some(record) = request.archive.read_reply(&reply, &mut gaps)? else { continue };
        book.replace(&rest::parse_board(&record.entry(0).message.body)?);
        book.levels()
            .try_for_each(|level| level_row(&mut files, product, reply.about.start, true, level))?;
    }
    files.finish(gaps)
}
