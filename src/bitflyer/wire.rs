//! What the two wire protocols have in common.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{Channel, Message, json_rpc, socket_io};
use crate::market::Board;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    JsonRpc,
    SocketIo,
}

/// A channel's message, not yet checked.
#[derive(Debug, PartialEq, Eq)]
pub struct Data<'a> {
    pub channel: &'a str,
    pub payload: &'a str,
    /// The whole frame, if wrapping the payload would not give it back.
    pub unusual_frame: Option<&'a str>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    Message {
        channel: Channel,
        product: String,
        message: Message<'static>,
    },
    /// The server expects a heartbeat at this interval.
    Heartbeats(Duration),
    /// Subscriptions may be sent.
    Ready,
    /// The server asks for this answer.
    Answer(&'a str),
    /// The server turned a request down.
    Refused(String),
    Closed,
    /// An acknowledgement or the like.
    Nothing,
}

impl Transport {
    pub fn name(self) -> &'static str {
        match self {
            Self::JsonRpc => "json-rpc",
            Self::SocketIo => "socket-io",
        }
    }

    /// The address to open, from the one that a user writes.
    pub fn endpoint(self, url: &str) -> String {
        match self {
            Self::JsonRpc => url.to_owned(),
            Self::SocketIo => socket_io::endpoint(url),
        }
    }

    /// `method` is `subscribe` or `unsubscribe`.
    pub fn request(self, method: &str, channel: &str, id: u64) -> String {
        match self {
            Self::JsonRpc => json_rpc::request(method, channel, id),
            Self::SocketIo => socket_io::request(method, channel),
        }
    }

    /// Hands over what one text frame holds. `board` is scratch.
    pub fn decode(self, text: &str, board: &mut Board, each: &mut dyn FnMut(Frame)) -> Result<()> {
        match self {
            Self::JsonRpc => json_rpc::decode(text, board, each),
            Self::SocketIo => socket_io::decode(text, board).map(each),
        }
    }
}

impl Data<'_> {
    pub(super) fn read(&self, board: &mut Board) -> Result<Frame<'static>> {
        let (channel, product) = Channel::split(self.channel)
            .with_context(|| format!("unknown channel `{:.80}`", self.channel))?;
        let message = Message::read(channel, self, board)?;
        Ok(Frame::Message { channel, product: product.to_owned(), message })
    }
}
