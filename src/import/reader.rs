//! The lines of a capture, plain or compressed.

use std::cell::Cell;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use crate::bitflyer::MAX_FRAME_BYTES;

/// A frame, and the time before it.
const MAX_LINE_BYTES: u64 = MAX_FRAME_BYTES as u64 + 64;
/// Over half a year of FX_BTC_JPY.
const MAX_BYTES: u64 = 256 << 30;
/// Real captures shrink 10 to 100 times. Checked once this much has come out.
const MAX_RATIO: u64 = 5000;
const RATIO_FROM_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: usize = 128 << 10;

pub struct Reader<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    line: Vec<u8>,
    number: u64,
    bytes: u64,
    packed_bytes: Rc<Cell<u64>>,
    is_cut_off: bool,
}

pub struct Line<'a> {
    pub number: u64,
    /// Without the white space around it.
    pub text: &'a [u8],
    /// False for a last line without a line break, and where compressed data is cut off.
    pub is_whole: bool,
}

struct Counted<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.set(self.1.get() + count as u64))
    }
}

impl<'a> Reader<'a> {
    /// Standard input has no name, so the first bytes tell the compression.
    pub fn new(mut source: impl Read + 'a) -> Result<Self> {
        let mut magic = Vec::new();
        source.by_ref().take(4).read_to_end(&mut magic)?;
        let packed_bytes = Rc::default();
        let source =
            Counted(std::io::Cursor::new(magic.clone()).chain(source), Rc::clone(&packed_bytes));
        let input: Box<dyn Read> = match magic[..] {
            [0x1F, 0x8B, ..] => Box::new(flate2::read::MultiGzDecoder::new(source)),
            [0x28, 0xB5, 0x2F, 0xFD] | [0x50..=0x5F, 0x2A, 0x4D, 0x18] => {
                Box::new(zstd::Decoder::new(source)?)
            }
            _ => Box::new(source),
        };
        let input = BufReader::with_capacity(BUFFER_BYTES, input);
        Ok(Self { input, line: Vec::new(), number: 0, bytes: 0, packed_bytes, is_cut_off: false })
    }

    pub fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        self.line.clear();
        self.number += 1;
        let number = self.number;
        if self.is_cut_off {
            return Ok(None);
        }
        match self.input.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut self.line) {
            Ok(0) => return Ok(None),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => self.is_cut_off = true,
            Err(error) => {
                return Err(error).with_context(|| format!("line {number} cannot be read"));
            }
        }
        ensure!(
            self.line.len() as u64 <= MAX_LINE_BYTES,
            "line {number} is over the limit of 16 MiB"
        );
        self.bytes += self.line.len() as u64;
        ensure!(self.bytes <= MAX_BYTES, "it holds over 256 GiB, which is the limit: split it");
        ensure!(
            self.bytes <= RATIO_FROM_BYTES.max(self.packed_bytes.get() * MAX_RATIO),
            "it unpacks to over {MAX_RATIO} times its size, which is the limit"
        );
        // Files that were joined have a byte order mark in the middle too.
        let text = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii();
        Ok(Some(Line { number, text, is_whole: self.line.ends_with(b"\n") }))
    }
}
