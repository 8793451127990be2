//! Socket.IO 2 on Engine.IO 3, WebSocket transport only: as much of it as bitFlyer uses.

use std::borrow::Cow;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::json;
use serde_json::value::RawValue;

use super::frame::{Frame, Payload};
use crate::market::Board;

/// In Engine.IO 3 it is the client that pings.
pub const PING: &str = "2";
const PONG: &str = "3";

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Handshake {
    ping_interval: u64,
}

pub fn endpoint(url: &str) -> String {
    if url.contains("EIO=") {
        return url.to_owned();
    }
    let base = url.trim_end_matches('/').trim_end_matches("/socket.io");
    format!("{base}/socket.io/?EIO=3&transport=websocket")
}

pub fn request(method: &str, channel: &str) -> String {
    format!("42{}", json!([method, channel]))
}

pub fn decode(text: &str, board: &mut Board) -> Result<Frame> {
    Ok(match text.as_bytes() {
        [b'4', b'2', ..] => event(&text[2..], board)?,
        [b'0', handshake @ ..] => {
            let Handshake { ping_interval } = serde_json::from_slice(handshake)?;
            Frame::Heartbeats(Duration::from_millis(ping_interval.clamp(100, 60_000)))
        }
        [b'4', b'0', ..] => Frame::Ready,
        [b'2'] => Frame::Answer(PONG),
        [b'1'] | [b'4', b'1'] => Frame::Closed,
        [b'4', b'4', ..] => Frame::Refused(format!("{:.200}", &text[2..])),
        [b'3' | b'6'] | [b'4', b'3', ..] => Frame::Nothing,
        _ => bail!("not a Socket.IO packet"),
    })
}

fn event(text: &str, board: &mut Board) -> Result<Frame> {
    // Reading the payload proves that the guess about the envelope was right.
    if let Some(Ok(frame)) = unwrap_usual(text).map(|payload| payload.read(board)) {
        return Ok(frame);
    }
    let without_ack_id = text.trim_start_matches(|digit: char| digit.is_ascii_digit());
    let arguments: Vec<&RawValue> = serde_json::from_str(without_ack_id)?;
    let [name, payload] = arguments.first_chunk().context("an event without a payload")?;
    let channel: Cow<str> = serde_json::from_str(name.get())?;
    Payload { channel: &channel, json: payload.get(), unusual_frame: None }.read(board)
}

fn unwrap_usual(text: &str) -> Option<Payload<'_>> {
    let inner = text.strip_circumfix("[\"", ']')?;
    let (channel, rest) = inner.split_at(inner.find(['"', '\\'])?);
    Some(Payload { channel, json: rest.strip_prefix("\",")?, unusual_frame: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_may_have_spaces_an_ack_id_and_more_arguments() {
        let decode = |text| decode(text, &mut Board::default()).unwrap();
        let usual = decode(r#"42["lightning_board_X",{"mid_price":1,"bids":[],"asks":[]}]"#);
        std::assert_matches!(usual, Frame::Delivery(_));
        assert_eq!(
            decode(r#"427[ "lightning_board_X", {"mid_price":1,"bids":[],"asks":[]},{}]"#),
            usual
        );
    }

    #[test]
    fn the_endpoint_is_completed_once() {
        let whole = "wss://h/socket.io/?EIO=3&transport=websocket";
        for url in ["wss://h", "wss://h/", "wss://h/socket.io/", whole] {
            assert_eq!(endpoint(url), whole);
        }
    }
}
