//! A record's body: its entries and a seal of its header, as one zstd frame with a checksum.
//! docs/archive.md gives the layout.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use zstd::bulk::{Compressor, Decompressor};

use super::columns::first_and_last;
use super::fault::Damage;
use super::segment::SegmentId;
use crate::market::packed::{put_number, put_signed, take_number, take_signed};
use crate::market::{Kind, Message, Span, Spelling, Stream, Style, TICK, Time};

/// Records are merged up to this size before compression: about five minutes of a busy board.
pub(super) const FULL_RECORD_BYTES: usize = 256 << 10;
/// Far above anything that boardd writes. A damaged length must not exhaust memory.
const MAX_RECORD_BYTES: u64 = 256 << 20;
const TICK_NANOS: i64 = TICK.as_nanos() as i64;
const MILLISECOND: Duration = Duration::from_millis(1);
const QUICK_LEVEL: i32 = 1;
const LASTING_LEVEL: i32 = 5;

const KIND_BITS: u8 = 0b111;
const REPEAT: u8 = 1 << 3;
const NODE_STYLE: u8 = 1 << 4;
const VERBATIM: u8 = 1 << 5;
const STAMP_MOVED: u8 = 1 << 6;
const RESTORED: u8 = 1 << 7;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub received: Time,
    /// The time of its points. `None` for a repeat of what another segment holds, which is used for
    /// the book and never shipped.
    pub stamp: Option<Time>,
    /// It takes the place of a lost one, whose points a database may have under another time.
    pub is_restored: bool,
    pub message: Message<'a>,
}

impl<'a> Entry<'a> {
    pub fn new(received: Time, stamp: Option<Time>, message: Message<'a>) -> Self {
        Self { received, stamp, is_restored: false, message }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub stream: Stream,
    /// `None` for a REST reply.
    pub segment: Option<SegmentId>,
    /// How many of the segment's messages come before this record.
    pub position: i64,
    /// Its receive times, or for a reply the times that its rows are about.
    pub span: Span,
    /// When the last snapshot before this record was received.
    pub basis: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub header: Header,
    bytes: Vec<u8>,
    index: Vec<Slot>,
}

#[derive(Clone, Debug)]
struct Slot {
    flags: u8,
    received: Time,
    stamp: Time,
    body: Range<usize>,
    frame: Range<usize>,
}

impl Slot {
    fn kind(&self) -> Kind {
        Kind::ALL[usize::from(self.flags & KIND_BITS)]
    }
}

impl Record {
    pub fn new(header: Header) -> Self {
        Self { header, bytes: Vec::new(), index: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.index.len()
    }

    pub fn is_empty(&self) -> bool {
        self.index.is_empty()
    }

    pub(super) fn raw_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.raw_bytes() >= FULL_RECORD_BYTES
    }

    /// The position of the message after this record.
    pub fn next_position(&self) -> i64 {
        self.header.position + self.len() as i64
    }

    pub fn entry(&self, index: usize) -> Entry<'_> {
        let slot = &self.index[index];
        let spelling = match (slot.flags & VERBATIM != 0, slot.flags & NODE_STYLE != 0) {
            (true, _) => Spelling::Verbatim(Cow::Borrowed(&self.bytes[slot.frame.clone()])),
            (_, true) => Spelling::Usual(Style::Node),
            _ => Spelling::Usual(Style::Exchange),
        };
        Entry {
            received: slot.received,
            stamp: (slot.flags & REPEAT == 0).then_some(slot.stamp),
            is_restored: slot.flags & RESTORED != 0,
            message: Message {
                kind: slot.kind(),
                body: Cow::Borrowed(&self.bytes[slot.body.clone()]),
                spelling,
            },
        }
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> + ExactSizeIterator {
        (0..self.len()).map(|index| self.entry(index))
    }

    /// The index of the last snapshot or ticker that was received at or before `time`.
    pub(super) fn last_state(&self, time: Time) -> Option<usize> {
        self.index.iter().rposition(|slot| slot.received <= time && slot.kind().stands_alone())
    }

    pub fn push(&mut self, entry: &Entry) {
        let received = entry.received.floor(TICK);
        let usual_stamp = received.floor(MILLISECOND);
        let stamp = entry.stamp.unwrap_or(usual_stamp);
        let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
        let flags = entry.message.kind as u8
            | flag(entry.stamp.is_none(), REPEAT)
            | flag(entry.message.spelling == Spelling::Usual(Style::Node), NODE_STYLE)
            | flag(matches!(entry.message.spelling, Spelling::Verbatim(_)), VERBATIM)
            | flag(stamp != usual_stamp, STAMP_MOVED)
            | flag(entry.is_restored, RESTORED);
        let ticks = received.0 / TICK_NANOS - self.last_received().0 / TICK_NANOS;
        self.bytes.push(flags);
        put_signed(&mut self.bytes, ticks);
        if stamp != usual_stamp {
            put_signed(&mut self.bytes, stamp.0.wrapping_sub(usual_stamp.0));
        }
        let body = put_bytes(&mut self.bytes, &entry.message.body);
        let frame = match &entry.message.spelling {
            Spelling::Verbatim(frame) => put_bytes(&mut self.bytes, frame),
            Spelling::Usual(_) => 0..0,
        };
        if self.header.segment.is_some() {
            let start = if self.is_empty() { received } else { self.header.span.start };
            self.header.span = start..received.just_after();
        }
        self.index.push(Slot { flags, received, stamp, body, frame });
    }

    fn last_received(&self) -> Time {
        self.index.last().map_or(Time(0), |slot| slot.received)
    }

    fn read_slot(&self, rest: &mut &[u8]) -> Option<Slot> {
        let flags = *rest.split_off_first()?;
        Kind::ALL.get(usize::from(flags & KIND_BITS))?;
        let ticks = take_signed(rest)?.checked_add(self.last_received().0 / TICK_NANOS)?;
        let received = Time(ticks.checked_mul(TICK_NANOS)?);
        let moved = if flags & STAMP_MOVED == 0 { 0 } else { take_signed(rest)? };
        let mut take_bytes = || {
            let length = take_number(rest)? as usize;
            let start = self.bytes.len() - rest.len();
            rest.split_off(..length).map(|_| start..start + length)
        };
        let body = take_bytes()?;
        let frame = if flags & VERBATIM == 0 { 0..0 } else { take_bytes()? };
        let stamp = Time(received.floor(MILLISECOND).0.wrapping_add(moved));
        Some(Slot { flags, received, stamp, body, frame })
    }

    /// The uncompressed entries.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The reverse of `bytes`.
    pub fn parse(header: Header, bytes: Vec<u8>) -> Option<Self> {
        let mut record = Self { header, bytes, index: Vec::new() };
        let mut offset = 0;
        while offset < record.bytes.len() {
            let mut rest = &record.bytes[offset..];
            let slot = record.read_slot(&mut rest)?;
            offset = record.bytes.len() - rest.len();
            record.index.push(slot);
        }
        Some(record).filter(|record| !record.is_empty())
    }
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) -> Range<usize> {
    put_number(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
    out.len() - bytes.len()..out.len()
}

impl Header {
    /// Ends the body, so that zstd's checksum also vouches for the row's other columns.
    fn seal(&self) -> [u8; 4] {
        let [first, last] = first_and_last(&self.span);
        let numbers = [self.segment.map_or(0, |id| id.0), self.position, first.0, last.0];
        let basis = self.basis.map_or(0, |basis| basis.0);
        let (dataset, product) = self.stream.names();
        checksum(&[dataset, product], numbers.into_iter().chain([basis])).to_le_bytes()
    }
}

pub(super) fn checksum(texts: &[&str], numbers: impl IntoIterator<Item = i64>) -> u32 {
    let mut crc = flate2::Crc::new();
    texts.iter().for_each(|text| crc.update(text.as_bytes()));
    numbers.into_iter().for_each(|number| crc.update(&number.to_le_bytes()));
    crc.sum()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// For a record that will soon be merged, or thrown away.
    Quick,
    Lasting,
}

/// Keeps the zstd contexts that are used every second.
#[derive(Default)]
pub(super) struct Codec {
    quick: Option<Compressor<'static>>,
    decompressor: Option<Decompressor<'static>>,
}

impl Codec {
    pub(super) fn encode(&mut self, record: &Record, effort: Effort) -> Result<Vec<u8>> {
        let raw = [&record.bytes[..], &record.header.seal()].concat();
        let mut compressor = match (effort, self.quick.take()) {
            (Effort::Quick, Some(kept)) => kept,
            (Effort::Quick, None) => Compressor::new(QUICK_LEVEL)?,
            (Effort::Lasting, _) => Compressor::new(LASTING_LEVEL)?,
        };
        compressor.include_checksum(true)?;
        let body = compressor.compress(&raw)?;
        self.quick = (effort == Effort::Quick).then_some(compressor);
        Ok(body)
    }

    pub(super) fn decode(&mut self, header: &Header, body: &[u8]) -> Result<Record> {
        let decompressor = self.decompressor.get_or_insert_default();
        let mut read = || {
            let size = zstd::zstd_safe::get_frame_content_size(body).ok()??;
            let mut bytes =
                decompressor.decompress(body, size.min(MAX_RECORD_BYTES) as usize).ok()?;
            let length = bytes.strip_suffix(&header.seal())?.len();
            bytes.truncate(length);
            Record::parse(header.clone(), bytes)
        };
        let damage = || {
            Damage(format!(
                "a record of {} at {} is damaged",
                header.stream,
                header.span.start.local()
            ))
        };
        Ok(read().ok_or_else(damage)?)
    }
}
