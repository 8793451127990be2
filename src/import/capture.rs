//! Turns the lines of a capture into a scratch archive.

use std::collections::HashMap;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::reader::{Line, Reader};
use crate::archive::{Archive, Directory, Entry};
use crate::bitflyer::{Channel, Delivery, Frame, capture, json_rpc};
use crate::fill::Staging;
use crate::market::{Board, Dataset, Product, Reason, Stream, Time};

/// This long without a line is a break in all but a board, which its snapshots speak for.
const SILENCE: Duration = Duration::from_secs(30);
/// Where the time goes back by more than this, another recording begins.
const STEP_BACK: Duration = Duration::from_secs(1);
const MAX_STEPS_BACK: u32 = 1000;
const MAX_PRODUCTS: usize = 256;
const MAX_BAD_LINES_IN_A_ROW: u64 = 1000;

pub enum Notice {
    BadLine { number: u64, cause: String },
    CutOff { number: u64 },
}

pub struct Capture<'a> {
    directory: &'a Directory,
    /// Empty for all.
    wanted: &'a [Product],
    /// Takes each recording that has been read.
    take: &'a mut dyn FnMut(&Archive) -> Result<()>,
    staging: Option<Staging>,
    /// For each product, by channel.
    streams: HashMap<String, [Stream; 4]>,
    last: Time,
    steps_back: u32,
}

impl<'a> Capture<'a> {
    pub fn new(
        directory: &'a Directory,
        wanted: &'a [Product],
        take: &'a mut dyn FnMut(&Archive) -> Result<()>,
    ) -> Self {
        Self {
            directory,
            wanted,
            take,
            staging: None,
            streams: HashMap::new(),
            last: Time::MIN,
            steps_back: 0,
        }
    }

    /// After an error, what came before it is kept.
    pub fn read(mut self, source: impl Read, notice: &mut dyn FnMut(Notice)) -> Result<()> {
        let outcome = self.read_lines(Reader::new(source)?, notice);
        outcome.and(self.end_recording())
    }

    fn read_lines(&mut self, mut reader: Reader, notice: &mut dyn FnMut(Notice)) -> Result<()> {
        let (mut has_good_lines, mut bad_in_a_row, mut first_fault) = (false, 0, None);
        let mut board = Board::default();
        while let Some(Line { number, text, is_whole }) = reader.next_line()? {
            if text.is_empty() && is_whole {
                self.end_runs(|_| true)?;
                continue;
            }
            let mut deliveries = Vec::new();
            match parse(text, &mut board, &mut deliveries) {
                Ok(received) => {
                    (has_good_lines, bad_in_a_row) = (true, 0);
                    self.stage(received, deliveries).with_context(|| format!("line {number}"))?;
                }
                Err(_) if !is_whole && has_good_lines => notice(Notice::CutOff { number }),
                Err(error) => {
                    let cause = match text.contains(&b'\r') {
                        true => "its lines end in CR alone: save it with LF or CRLF".into(),
                        false => crate::http::quote(&format!("{error:#}"), None),
                    };
                    let first =
                        first_fault.get_or_insert_with(|| format!("line {number}: {cause}"));
                    bad_in_a_row += 1;
                    ensure!(
                        bad_in_a_row < MAX_BAD_LINES_IN_A_ROW,
                        "{bad_in_a_row} lines in a row are not those of a capture ({first})"
                    );
                    notice(Notice::BadLine { number, cause });
                    self.end_runs(|_| true)?;
                }
            }
        }
        match first_fault {
            Some(fault) if !has_good_lines => bail!("this is not a capture ({fault})"),
            _ => Ok(()),
        }
    }

    fn stage(&mut self, received: Time, deliveries: Vec<Delivery>) -> Result<()> {
        let last = std::mem::replace(&mut self.last, received);
        if received + STEP_BACK < last {
            self.steps_back += 1;
            ensure!(
                self.steps_back <= MAX_STEPS_BACK,
                "its times go back over {MAX_STEPS_BACK} times, which is the limit: sort it"
            );
            self.end_recording()?;
        } else if last + SILENCE <= received {
            self.end_runs(|stream| stream.dataset != Dataset::Board)?;
        }
        for Delivery { channel, product, message, .. } in deliveries {
            if !self.wanted.is_empty()
                && !self.wanted.iter().any(|wanted| wanted.as_str() == product)
            {
                continue;
            }
            if !self.streams.contains_key(&product) {
                ensure!(self.streams.len() < MAX_PRODUCTS, "more than {MAX_PRODUCTS} products");
                let streams = Channel::ALL.map(|channel| Stream::new(channel.dataset(), &product));
                self.streams.insert(product.clone(), streams);
            }
            let staging = match &mut self.staging {
                Some(staging) => staging,
                None => self.staging.insert(Staging::new(self.directory, Reason::CaptureBreak)?),
            };
            let stream = &self.streams[&product][channel as usize];
            let stamp = staging.stamp(stream, received);
            staging.add(stream, Entry::new(received, Some(stamp), message))?;
        }
        Ok(())
    }

    fn end_runs(&mut self, is_meant: impl Fn(&Stream) -> bool) -> Result<()> {
        self.staging.as_mut().map_or(Ok(()), |staging| staging.end_runs(is_meant))
    }

    fn end_recording(&mut self) -> Result<()> {
        self.end_runs(|_| true)?;
        self.staging.take().map_or(Ok(()), |staging| (self.take)(&staging.archive))
    }
}

/// A line's receive time. Its messages are put in `deliveries`.
fn parse(line: &[u8], board: &mut Board, deliveries: &mut Vec<Delivery>) -> Result<Time> {
    let (received, frame) =
        capture::split(str::from_utf8(line).ok().context("it is not UTF-8 text")?)?;
    json_rpc::decode(frame, board, &mut |frame| {
        if let Frame::Delivery(delivery) = frame {
            deliveries.push(delivery);
        }
    })?;
    for Delivery { product, .. } in deliveries.iter() {
        let is_code = product.parse::<Product>().is_ok_and(|code| code.as_str() == product);
        ensure!(is_code, "`{product:.50}` is not a product code");
    }
    Ok(received)
}
