//! The third way in: captures. `reader` makes lines, each stream's `lane` finds the holes that
//! they reach, and a `filling` writes one hole. Executions need no hole, since they have ids.

mod edge;
mod executions;
mod filling;
mod lane;
mod reader;

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use self::executions::Executions;
use self::lane::Lane;
use self::reader::{Line, Reader};
use crate::archive::{Archive, Stream};
use crate::bitflyer::wire::Frame;
use crate::bitflyer::{Feed, Message, capture, json_rpc};
use crate::market::{Board, Product, Span, Time};

/// This long without a line is a break.
const SILENCE: Duration = Duration::from_secs(30);
/// A time that goes back by more than this is a break too.
const STEP_BACK: Duration = Duration::from_secs(1);
const MAX_PRODUCTS: usize = 256;
const MAX_BAD_LINES_IN_A_ROW: u64 = 1000;

/// What an import did to one stream.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Messages, or for executions the executions themselves.
    pub seen: u64,
    pub added: u64,
    pub filled: Vec<Span>,
}

pub enum Notice {
    BadLine { number: u64, cause: String },
    CutOff { number: u64 },
}

struct Market<'a> {
    board: Lane<'a>,
    ticker: Lane<'a>,
    executions: Executions<'a>,
}

/// The caller holds the importer's lock.
pub struct Import<'a> {
    archive: &'a Archive,
    /// Empty for all.
    wanted: &'a [Product],
    markets: BTreeMap<String, Market<'a>>,
    last: Option<Time>,
    board: Board,
}

impl<'a> Import<'a> {
    pub fn new(archive: &'a Archive, wanted: &'a [Product]) -> Self {
        Self { archive, wanted, markets: BTreeMap::new(), last: None, board: Board::default() }
    }

    /// Takes in one capture. After an error, what came before it is kept.
    pub fn read(&mut self, source: impl Read, notice: &mut dyn FnMut(Notice)) -> Result<()> {
        let outcome = self.read_lines(Reader::new(source)?, notice);
        outcome.and(self.break_off())
    }

    fn read_lines(&mut self, mut reader: Reader, notice: &mut dyn FnMut(Notice)) -> Result<()> {
        let (mut has_good_lines, mut bad_in_a_row, mut first_fault) = (false, 0, None);
        while let Some(Line { number, text, is_whole }) = reader.next_line()? {
            if text.is_empty() && is_whole {
                self.break_off()?;
                continue;
            }
            let mut frames = Vec::new();
            let received = parse(text, &mut self.board, &mut frames);
            match received {
                Ok(received) => {
                    (has_good_lines, bad_in_a_row) = (true, 0);
                    self.take(received, frames).with_context(|| format!("line {number}"))?;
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
                    self.break_off()?;
                }
            }
        }
        match first_fault {
            Some(fault) if !has_good_lines => bail!("this is not a capture ({fault})"),
            _ => Ok(()),
        }
    }

    fn take(
        &mut self,
        received: Time,
        frames: Vec<(Feed, String, Message<'static>)>,
    ) -> Result<()> {
        if self.last.is_some_and(|last| received >= last + SILENCE || received + STEP_BACK < last) {
            self.break_off()?;
        }
        self.last = Some(received);
        for (feed, product, message) in frames {
            if !self.wanted.is_empty()
                && !self.wanted.iter().any(|wanted| wanted.as_str() == product)
            {
                continue;
            }
            if !self.markets.contains_key(&product) {
                ensure!(self.markets.len() < MAX_PRODUCTS, "more than {MAX_PRODUCTS} products");
                let lane = |feed| Lane::new(self.archive, Stream::of(feed, &product));
                let executions =
                    Executions::new(self.archive, Stream::of(Feed::Executions, &product));
                let market =
                    Market { board: lane(Feed::Board)?, ticker: lane(Feed::Ticker)?, executions };
                self.markets.insert(product.clone(), market);
            }
            let market = self.markets.get_mut(&product).expect("it was just put in");
            match feed {
                Feed::Board => market.board.push(received, message)?,
                Feed::Ticker => market.ticker.push(received, message)?,
                Feed::Executions => market.executions.push(received, message)?,
            }
        }
        Ok(())
    }

    fn break_off(&mut self) -> Result<()> {
        if self.last.take().is_some() {
            for market in self.markets.values_mut() {
                market.board.break_off()?;
                market.ticker.break_off()?;
                market.executions.break_off()?;
            }
        }
        Ok(())
    }

    pub fn outcomes(self) -> Vec<(Stream, Outcome)> {
        let outcomes = self.markets.into_iter().flat_map(|(product, market)| {
            let outcomes = [market.board.outcome, market.executions.outcome, market.ticker.outcome];
            Feed::ALL.map(|feed| Stream::of(feed, &product)).into_iter().zip(outcomes)
        });
        outcomes.filter(|(_, outcome)| outcome.seen > 0).collect()
    }
}

/// A line's receive time. Its messages are put in `frames`.
fn parse(
    line: &[u8],
    board: &mut Board,
    frames: &mut Vec<(Feed, String, Message<'static>)>,
) -> Result<Time> {
    let (received, frame) =
        capture::split(str::from_utf8(line).ok().context("it is not UTF-8 text")?)?;
    json_rpc::decode(frame, board, &mut |frame| {
        if let Frame::Message { channel, product, message } = frame {
            frames.push((channel.feed(), product, message));
        }
    })?;
    for (_, product, _) in frames.iter() {
        let is_code = product.parse::<Product>().is_ok_and(|code| code.as_str() == product);
        ensure!(is_code, "`{product:.50}` is not a product code");
    }
    Ok(received)
}
