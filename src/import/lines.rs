//! The lines of a file, plain or compressed, within the limits that hold for every kind.

use std::cell::Cell;
use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Cursor, ErrorKind, Read};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::gzip::{self, Members};
use crate::bitflyer::MAX_FRAME_BYTES;

/// A frame, and the time before it.
const MAX_LINE_BYTES: u64 = MAX_FRAME_BYTES as u64 + 64;
/// Over half a year of FX_BTC_JPY.
const MAX_BYTES: u64 = 256 << 30;
/// Real captures shrink 10 to 100 times. Checked once this much has come out.
const MAX_RATIO: u64 = 5000;
const RATIO_FROM_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: usize = 128 << 10;

/// An error after which the lines before it cannot be trusted either.
#[derive(Debug, thiserror::Error)]
#[error("{0}, so nothing of it is taken")]
pub struct Unusable(pub String);

pub struct Lines<'a> {
    input: Box<dyn BufRead + 'a>,
    line_end: u8,
    line: Line,
    /// Lines that have been looked at, and are yet to be read.
    ahead: VecDeque<Line>,
    count: u64,
    bytes: u64,
    packed_bytes: Rc<Cell<u64>>,
    /// Only gzip can go on after a cut.
    is_gzip: bool,
}

#[derive(Default)]
pub struct Line {
    pub number: u64,
    bytes: Vec<u8>,
    pub end: End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum End {
    #[default]
    LineBreak,
    /// The file ends here, which may or may not have cut the line off.
    File,
    /// The compressed data is cut off.
    Cut,
}

struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.set(self.1.get() + count as u64))
    }
}

impl Line {
    /// Without the line break.
    pub fn text(&self) -> &[u8] {
        let length = self.bytes.iter().rposition(|byte| !matches!(byte, b'\r' | b'\n'));
        let text = &self.bytes[..length.map_or(0, |last| last + 1)];
        // Files that were joined have a byte order mark in the middle too.
        text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
    }
}

impl<'a> Lines<'a> {
    /// Standard input has no name, so the first bytes tell the compression.
    pub fn new(mut source: impl Read + 'a) -> Result<Self> {
        let mut magic = Vec::new();
        source.by_ref().take(4).read_to_end(&mut magic)?;
        let (is_gzip, packed_bytes) = (magic.starts_with(gzip::MAGIC), Rc::default());
        let source = Counted(Cursor::new(magic.clone()).chain(source), Rc::clone(&packed_bytes));
        let unpacked: Box<dyn Read> = match magic[..] {
            _ if is_gzip => Box::new(Members::new(source)?),
            [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => {
                Box::new(zstd::Decoder::new(source)?)
            }
            _ => Box::new(source),
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(unpacked);
        Ok(Self {
            input: Box::new(BufReader::with_capacity(BUFFER_BYTES, text)),
            line_end: b'\n',
            line: Line::default(),
            ahead: VecDeque::new(),
            count: 0,
            bytes: 0,
            packed_bytes,
            is_gzip,
        })
    }

    /// How much of the file has been read, as it lies on the disk.
    pub fn packed_bytes(&self) -> u64 {
        self.packed_bytes.get()
    }

    pub fn next_line(&mut self) -> Result<Option<&Line>> {
        let buffer = std::mem::take(&mut self.line.bytes);
        let next = match self.ahead.pop_front() {
            Some(line) => Some(line),
            None => self.read(buffer)?,
        };
        let Some(next) = next else { return Ok(None) };
        self.line = next;
        Ok(Some(&self.line))
    }

    /// The line after the last one that was looked at. `next_line` will still bring it.
    pub fn look_further(&mut self) -> Result<Option<&Line>> {
        let Some(line) = self.read(Vec::new())? else { return Ok(None) };
        self.ahead.push_back(line);
        Ok(self.ahead.back())
    }

    pub fn skip_what_was_looked_at(&mut self) {
        self.ahead.clear();
    }

    fn read_until_line_end(&mut self, line: &mut Vec<u8>) -> std::io::Result<()> {
        if self.count == 0 {
            self.input.by_ref().take(BUFFER_BYTES as u64).read_until(b'\n', line)?;
            if line.ends_with(b"\n") {
                return Ok(());
            }
            // Excel for the Mac can end its lines in CR alone.
            if line.trim_ascii_end().contains(&b'\r') {
                let rest = std::mem::replace(&mut self.input, Box::new(std::io::empty()));
                self.input = Box::new(Cursor::new(std::mem::take(line)).chain(rest));
                self.line_end = b'\r';
            }
        }
        self.input.by_ref().take(MAX_LINE_BYTES + 1).read_until(self.line_end, line).map(drop)
    }

    fn read(&mut self, mut bytes: Vec<u8>) -> Result<Option<Line>> {
        bytes.clear();
        let number = self.count + 1;
        let end = match self.read_until_line_end(&mut bytes) {
            Ok(()) if bytes.is_empty() => return Ok(None),
            Ok(()) if bytes.ends_with(&[self.line_end]) => End::LineBreak,
            Ok(()) => End::File,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => End::Cut,
            Err(error) if error.raw_os_error().is_some() => {
                return Err(error).with_context(|| format!("line {number} cannot be read"));
            }
            Err(error) => bail!(Unusable(format!("its compressed data is damaged ({error})"))),
        };
        if end == End::Cut && !self.is_gzip {
            self.input = Box::new(std::io::empty());
        }
        ensure!(bytes.len() as u64 <= MAX_LINE_BYTES, "line {number} is over the limit of 16 MiB");
        (self.count, self.bytes) = (number, self.bytes + bytes.len() as u64);
        ensure!(self.bytes <= MAX_BYTES, "it holds over 256 GiB, which is the limit: split it");
        ensure!(
            self.bytes <= RATIO_FROM_BYTES.max(self.packed_bytes() * MAX_RATIO),
            "it unpacks to over {MAX_RATIO} times its size, which is the limit"
        );
        Ok(Some(Line { number, bytes, end }))
    }
}
