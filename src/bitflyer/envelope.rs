//! The JSON-RPC envelope as the exchange usually spells it, in which any message can be written.

use anyhow::Result;

use super::board_json;
use super::channel::Channel;
use crate::market::{Board, Message, Spelling};

const BEFORE_CHANNEL: &str = r#"{"jsonrpc":"2.0","method":"channelMessage","params":{"channel":""#;
const BEFORE_PAYLOAD: &str = r#"","message":"#;
const AFTER_PAYLOAD: &str = "}}";

/// Appends the envelope around whatever `payload` writes.
pub fn wrap(prefix: &str, product: &str, out: &mut Vec<u8>, payload: impl FnOnce(&mut Vec<u8>)) {
    for part in [BEFORE_CHANNEL, prefix, product, BEFORE_PAYLOAD] {
        out.extend_from_slice(part.as_bytes());
    }
    payload(out);
    out.extend_from_slice(AFTER_PAYLOAD.as_bytes());
}

/// The channel's name and the payload, if the text begins and ends like the envelope.
pub fn unwrap(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_circumfix(BEFORE_CHANNEL, AFTER_PAYLOAD)?;
    let (channel, rest) = inner.split_at(inner.find(['"', '\\'])?);
    Some((channel, rest.strip_prefix(BEFORE_PAYLOAD)?))
}

/// Appends the frame that brought a message, or would have. `board` is scratch.
pub fn write_frame(
    message: &Message,
    product: &str,
    board: &mut Board,
    out: &mut Vec<u8>,
) -> Result<()> {
    let channel = Channel::ALL.into_iter().find(|channel| channel.kind() == message.kind);
    match (&message.spelling, channel) {
        (Spelling::Verbatim(frame), _) => out.extend_from_slice(frame),
        (Spelling::Usual(style), Some(channel @ (Channel::Snapshots | Channel::Diffs))) => {
            message.unpack(board)?;
            wrap(channel.prefix(), product, out, |out| board_json::write(board, *style, out));
        }
        (Spelling::Usual(_), Some(channel)) => {
            wrap(channel.prefix(), product, out, |out| out.extend_from_slice(&message.body));
        }
        (Spelling::Usual(_), None) => out.extend_from_slice(&message.body),
    }
    Ok(())
}
