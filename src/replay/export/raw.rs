//! A product's frames as a capture, with an empty line wherever the board breaks off.

use anyhow::Result;

use super::cell::Cell;
use super::files::{Files, Written};
use super::request::Request;
use crate::archive::{Archive, Entry, Interleave, Next, Segment, SegmentId, Walk};
use crate::bitflyer::{capture, write_frame};
use crate::market::{Board, Dataset, Gap, Kind, Stream, Time};

pub fn capture(request: &Request, product: &str) -> Result<(Written, Vec<Gap>)> {
    let Request { archive, span, .. } = request;
    let mut lines = Lines::new(request, product)?;
    let (mut gaps, mut breaks) = (request.gaps(Dataset::Board, product)?, Breaks::default());
    let boards = archive.segments(&Stream::new(Dataset::Board, product), span)?;
    // The book at the start needs the snapshot before it.
    let start = boards
        .first()
        .map_or(Ok(span.start), |first| snapshot_before(archive, first, span.start))?;
    let boards = archive.segments(&Stream::new(Dataset::Board, product), &(start..span.end))?;
    let mut others = archive.segments(&Stream::new(Dataset::Executions, product), span)?;
    others.extend(archive.segments(&Stream::new(Dataset::Ticker, product), span)?);
    let mut others = Interleave::new(archive, others, span.start..span.end);

    // Segments that overlap after a clock step follow each other, and are not interleaved.
    for run in boards.chunk_by(|one, next| one.layer == next.layer) {
        let mut boards = Interleave::new(archive, run.to_vec(), start..span.end);
        breaks.is_due = true;
        let mut known_gaps = 0;
        while boards.next()?.is_some() {
            breaks.is_due |=
                std::mem::replace(&mut known_gaps, boards.gaps.len()) < boards.gaps.len();
            let walk = boards.current();
            let (entry, segment) = (walk.entry(), walk.segment.id);
            let time = entry.received;
            while let Some(other) = others.next_before(time)? {
                lines.write(&other.entry())?;
            }
            if breaks.comes_before(&entry, segment, &gaps) {
                lines.write_break(time)?;
            }
            lines.write(&entry)?;
        }
        gaps.append(&mut boards.gaps);
        gaps.sort_by_key(|(gap, _)| gap.start);
    }
    while let Some(other) = others.next()? {
        lines.write(&other.entry())?;
    }
    gaps.append(&mut others.gaps);
    gaps.retain(|_| !boards.is_empty());
    lines.files.finish(gaps)
}

/// The frames that could not be understood, of whatever product.
pub fn unreadable(request: &Request) -> Result<(Written, Vec<Gap>)> {
    let segments =
        request.archive.segments(&Stream::without_product(Dataset::Unreadable), &request.span)?;
    let (mut frames, mut lines) = (
        Interleave::new(request.archive, segments, request.span.clone()),
        Lines::new(request, "")?,
    );
    while let Some(walk) = frames.next()? {
        lines.write(&walk.entry())?;
    }
    lines.files.finish(frames.gaps)
}

fn snapshot_before(archive: &Archive, segment: &Segment, time: Time) -> Result<Time> {
    let mut walk = Walk::from_state(archive, segment.clone(), time)?;
    Ok(if walk.advance(archive)? == Next::Entry { walk.entry().received.min(time) } else { time })
}

#[derive(Default)]
struct Breaks {
    /// The last board message's time and segment.
    last: Option<(Time, SegmentId)>,
    has_snapshot: bool,
    is_due: bool,
}

impl Breaks {
    /// The diffs before a segment's first snapshot lie in a gap, and yet none is missing among them.
    fn comes_before(&mut self, entry: &Entry, segment: SegmentId, gaps: &[Gap]) -> bool {
        let crosses_a_gap = |(last, last_segment): (Time, SegmentId)| {
            let next = gaps.get(gaps.partition_point(|(gap, _)| gap.end <= last));
            next.is_some_and(|(gap, _)| gap.start < entry.received)
                && (self.has_snapshot || segment != last_segment)
        };
        let is_break = (std::mem::take(&mut self.is_due) && self.last.is_some())
            || self.last.is_some_and(crosses_a_gap);
        self.has_snapshot =
            (self.has_snapshot && !is_break) || entry.message.kind == Kind::Snapshot;
        self.last = Some((entry.received, segment));
        is_break
    }
}

struct Lines<'a> {
    files: Files<'a>,
    product: &'a str,
    board: Board,
    line: Vec<u8>,
}

impl<'a> Lines<'a> {
    fn new(request: &'a Request, product: &'a str) -> Result<Self> {
        let files = Files::new(request, Vec::new())?;
        Ok(Self { files, product, board: Board::default(), line: Vec::new() })
    }

    fn write(&mut self, entry: &Entry) -> Result<()> {
        self.line.clear();
        capture::write_time(entry.received, &mut self.line);
        write_frame(&entry.message, self.product, &mut self.board, &mut self.line)?;
        // In JSON a line break can only be white space.
        if let Some(at) = memchr::memchr2(b'\n', b'\r', &self.line) {
            self.line[at..]
                .iter_mut()
                .filter(|byte| matches!(byte, b'\n' | b'\r'))
                .for_each(|byte| *byte = b' ');
        }
        self.line.push(b'\n');
        self.files.row(entry.received, &[Cell::Line(&self.line)])
    }

    fn write_break(&mut self, time: Time) -> Result<()> {
        if self.files.cut()? { Ok(()) } else { self.files.row(time, &[Cell::Line(b"\n")]) }
    }
}
