//! The choice between the two wire protocols.

use anyhow::Result;

use super::frame::Frame;
use super::{json_rpc, socket_io};
use crate::market::Board;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    JsonRpc,
    SocketIo,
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
