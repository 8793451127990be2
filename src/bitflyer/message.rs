//! One message, in the form in which it is queued and archived.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Context, Result, ensure};

use super::board_json::{self, Style};
use super::wire::Data;
use super::{Channel, Execution, MAX_LEVELS_A_SIDE, json_rpc, packed};
use crate::market::Board;

/// The discriminants are stored in the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Snapshot = 0,
    Diff = 1,
    Executions = 2,
    Ticker = 3,
    /// A REST reply.
    Reply = 4,
    /// A frame that could not be understood.
    Unreadable = 5,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::Snapshot, Self::Diff, Self::Executions, Self::Ticker, Self::Reply, Self::Unreadable];
}

/// How to get the frame back, byte for byte.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Spelling<'a> {
    /// The usual envelope around the body, whose packed values are written in this style.
    Usual(Style),
    Verbatim(Cow<'a, [u8]>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub kind: Kind,
    /// Packed values for a snapshot or a diff, and otherwise the source's own text.
    pub body: Cow<'a, [u8]>,
    pub spelling: Spelling<'a>,
}

/// What recording needs from a ticker. Its other fields are passed on unread.
#[derive(Debug, Default, serde::Deserialize)]
pub struct Ticker {
    pub ltp: Option<f64>,
    tick_id: Option<f64>,
    timestamp: Option<serde_json::Value>,
}

impl<'a> Message<'a> {
    pub fn text(kind: Kind, body: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { kind, body: body.into(), spelling: Spelling::Usual(Style::Exchange) }
    }

    /// Checks a payload and takes it in. A board's values are left in `board`.
    pub fn read(channel: Channel, data: &Data, board: &mut Board) -> Result<Message<'static>> {
        let payload = data.payload.as_bytes();
        let (body, style) = match channel {
            Channel::Snapshots | Channel::Diffs => {
                let style = read_board(payload, board)?;
                (packed::pack(board), style)
            }
            Channel::Executions => {
                Execution::parse_all(payload)?;
                (payload.to_vec(), Some(Style::Exchange))
            }
            Channel::Ticker => {
                Ticker::parse(payload)?;
                (payload.to_vec(), Some(Style::Exchange))
            }
        };
        let spelling = match (data.unusual_frame, style) {
            (Some(frame), _) => Spelling::Verbatim(frame.as_bytes().to_vec().into()),
            (None, Some(style)) => Spelling::Usual(style),
            (None, None) => {
                let mut frame = Vec::new();
                json_rpc::wrap(data.channel, "", &mut frame, |out| out.extend_from_slice(payload));
                Spelling::Verbatim(frame.into())
            }
        };
        Ok(Message { kind: channel.kind(), body: body.into(), spelling })
    }

    pub fn borrowed(&self) -> Message<'_> {
        let spelling = match &self.spelling {
            Spelling::Usual(style) => Spelling::Usual(*style),
            Spelling::Verbatim(frame) => Spelling::Verbatim(Cow::Borrowed(frame)),
        };
        Message { kind: self.kind, body: Cow::Borrowed(&self.body), spelling }
    }

    pub fn bytes(&self) -> usize {
        match &self.spelling {
            Spelling::Usual(_) => self.body.len(),
            Spelling::Verbatim(frame) => self.body.len() + frame.len(),
        }
    }

    /// Fills `board` from a snapshot or a diff.
    pub fn unpack(&self, board: &mut Board) -> Result<()> {
        packed::unpack(&self.body, board).context("a board message in the archive is malformed")
    }

    /// Equal for two links' copies of one message, however each spells it.
    pub fn value(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        match self.kind {
            Kind::Ticker => {
                let ticker = Ticker::parse(&self.body).unwrap_or_default();
                (ticker.tick_id.map(f64::to_bits), ticker.timestamp).hash(&mut hasher);
            }
            _ => self.body.hash(&mut hasher),
        }
        hasher.finish()
    }

    /// Appends the JSON-RPC frame that brought this message, or would have. `board` is scratch.
    pub fn write_frame(&self, product: &str, board: &mut Board, out: &mut Vec<u8>) -> Result<()> {
        let channel = Channel::ALL.into_iter().find(|channel| channel.kind() == self.kind);
        match (&self.spelling, channel) {
            (Spelling::Verbatim(frame), _) => out.extend_from_slice(frame),
            (Spelling::Usual(style), Some(channel @ (Channel::Snapshots | Channel::Diffs))) => {
                self.unpack(board)?;
                json_rpc::wrap(channel.prefix(), product, out, |out| {
                    board_json::write(board, *style, out)
                });
            }
            (Spelling::Usual(_), Some(channel)) => {
                json_rpc::wrap(channel.prefix(), product, out, |out| {
                    out.extend_from_slice(&self.body)
                });
            }
            (Spelling::Usual(_), None) => out.extend_from_slice(&self.body),
        }
        Ok(())
    }
}

/// Reads a board in any spelling, and says which known style it has, if any.
pub(super) fn read_board(json: &[u8], board: &mut Board) -> Result<Option<Style>> {
    let style = board_json::read(json, board);
    if style.is_none() {
        *board = serde_json::from_slice(json)?;
    }
    let most = board.bids.len().max(board.asks.len());
    if most > MAX_LEVELS_A_SIDE {
        *board = Board::default();
        anyhow::bail!("{most} levels on one side, where the limit is {MAX_LEVELS_A_SIDE}");
    }
    Ok(style)
}

impl Ticker {
    pub fn parse(json: &[u8]) -> Result<Self> {
        ensure!(json.trim_ascii_start().starts_with(b"{"), "a ticker is not an object");
        Ok(serde_json::from_slice(json)?)
    }
}
