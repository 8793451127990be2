//! What a frame of either wire protocol can hold, and how its payload becomes a message.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::channel::Channel;
use super::{board_json, envelope};
use crate::market::{Board, Execution, Message, Spelling, Style, Ticker, Time, packed};

/// The longest frame, REST reply or capture line that is read.
pub const MAX_FRAME_BYTES: usize = 16 << 20;
/// Levels are told apart by 512 tags and under 100 ns, which must be enough for a side.
pub const MAX_LEVELS_A_SIDE: usize = 50_000;

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    Delivery(Delivery),
    /// The server expects a heartbeat at this interval.
    Heartbeats(Duration),
    /// Subscriptions may be sent.
    Ready,
    /// The server asks for this answer.
    Answer(&'static str),
    /// The server turned a request down.
    Refused(String),
    Closed,
    /// An acknowledgement or the like.
    Nothing,
}

/// A channel's message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Delivery {
    pub channel: Channel,
    pub product: String,
    pub message: Message<'static>,
    /// The latest time that the exchange states in it.
    pub stated: Option<Time>,
}

/// A channel's message, not yet checked.
pub struct Payload<'a> {
    pub channel: &'a str,
    pub json: &'a str,
    /// The whole frame, if wrapping the payload would not give it back.
    pub unusual_frame: Option<&'a str>,
}

impl Payload<'_> {
    /// `board` is scratch.
    pub fn read(&self, board: &mut Board) -> Result<Frame> {
        let (channel, product) = Channel::split(self.channel)
            .with_context(|| format!("unknown channel `{:.80}`", self.channel))?;
        let json = self.json.as_bytes();
        let (body, style, stated) = match channel {
            Channel::Snapshots | Channel::Diffs => {
                let style = read_board(json, board)?;
                (packed::pack(board), style, None)
            }
            Channel::Executions => {
                let latest = Execution::parse_all(json)?.iter().map(|row| row.exec_date).max();
                (json.to_vec(), Some(Style::Exchange), latest)
            }
            Channel::Ticker => (json.to_vec(), Some(Style::Exchange), Ticker::parse(json)?.time()),
        };
        let spelling = match (self.unusual_frame, style) {
            (Some(frame), _) => Spelling::Verbatim(frame.as_bytes().to_vec().into()),
            (None, Some(style)) => Spelling::Usual(style),
            (None, None) => {
                let mut frame = Vec::new();
                envelope::wrap(self.channel, "", &mut frame, |out| out.extend_from_slice(json));
                Spelling::Verbatim(frame.into())
            }
        };
        let message = Message { kind: channel.kind(), body: body.into(), spelling };
        Ok(Frame::Delivery(Delivery { channel, product: product.to_owned(), message, stated }))
    }
}

/// Reads a board in any spelling, and says which known style it has, if any.
pub fn read_board(json: &[u8], board: &mut Board) -> Result<Option<Style>> {
    let style = board_json::read(json, board);
    if style.is_none() {
        *board = serde_json::from_slice(json)?;
    }
    let most = board.bids.len().max(board.asks.len());
    if most > MAX_LEVELS_A_SIDE {
        *board = Board::default();
        bail!("{most} levels on one side, where the limit is {MAX_LEVELS_A_SIDE}");
    }
    Ok(style)
}
