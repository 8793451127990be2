//! JSON-RPC 2.0 over a WebSocket.

use std::borrow::Cow;

use anyhow::{Result, bail};
use serde_json::json;
use serde_json::value::RawValue;

use super::envelope;
use super::frame::{Frame, Payload};
use crate::market::Board;

const ALREADY_SUBSCRIBED: i64 = -32009;

#[derive(serde::Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    params: Option<Params<'a>>,
    result: Option<&'a RawValue>,
    error: Option<Refusal>,
}

#[derive(serde::Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    channel: Cow<'a, str>,
    message: &'a RawValue,
}

#[derive(serde::Deserialize)]
struct Refusal {
    code: i64,
    #[serde(default)]
    message: String,
}

pub fn request(method: &str, channel: &str, id: u64) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": {"channel": channel}})
        .to_string()
}

pub fn decode(text: &str, board: &mut Board, each: &mut dyn FnMut(Frame)) -> Result<()> {
    if !text.trim_start().starts_with('[') {
        return decode_one(text, board).map(each);
    }
    // One bad member of a batch must not cost the others.
    let members: Vec<&RawValue> = serde_json::from_str(text)?;
    let outcomes = members.iter().map(|member| decode_one(member.get(), board).map(&mut *each));
    outcomes.reduce(Result::and).unwrap_or(Ok(()))
}

fn decode_one(text: &str, board: &mut Board) -> Result<Frame> {
    // Reading the payload proves that the guess about the envelope was right.
    if let Some((channel, json)) = envelope::unwrap(text)
        && let Ok(frame) = (Payload { channel, json, unusual_frame: None }).read(board)
    {
        return Ok(frame);
    }
    match serde_json::from_str(text)? {
        Envelope { params: Some(Params { channel, message }), .. } => {
            Payload { channel: &channel, json: message.get(), unusual_frame: Some(text) }
                .read(board)
        }
        Envelope { error: Some(Refusal { code, message }), .. } => Ok(match code {
            ALREADY_SUBSCRIBED => Frame::Nothing,
            _ => Frame::Refused(format!("{message:.200} ({code})")),
        }),
        Envelope { result: Some(_), .. } => Ok(Frame::Nothing),
        _ => bail!("neither a message nor a reply"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bitflyer::{Channel, Delivery, write_frame};
    use crate::market::Spelling;

    #[test]
    fn any_spelling_gives_the_same_values_and_its_own_frame_back() {
        let usual = r#"{"jsonrpc":"2.0","method":"channelMessage","params":{"channel":"lightning_board_snapshot_X","message":{"mid_price":2.0,"bids":[{"price":1.5,"size":0.00000001}],"asks":[]}}}"#;
        let frames = [
            (usual.to_owned(), true),
            (usual.replace("2.0,", "2,").replace("0.00000001", "1e-8"), true),
            (usual.replace("1.5", "15E-1"), false),
            (usual.replace("[]}}}", r#"[],"new":{"a":1}},"more":{}}}"#), false),
            (r#"{"params":{"message":{"asks":[],"bids":[{"size":1e-8,"price":1.50}],"mid_price":2}, "channel":"lightning_board_snapshot_\u0058"}}"#.to_owned(), false),
        ];
        let mut values = Vec::new();
        for (text, packed_alone) in frames {
            let mut board = Board::default();
            let Frame::Delivery(Delivery { channel, product, message, .. }) =
                decode_one(&text, &mut board).unwrap()
            else {
                panic!("{text}")
            };
            assert_eq!((channel, &*product), (Channel::Snapshots, "X"));
            assert_eq!(matches!(message.spelling, Spelling::Usual(_)), packed_alone, "{text}");
            let mut back = Vec::new();
            write_frame(&message, "X", &mut board, &mut back).unwrap();
            assert_eq!(String::from_utf8(back).unwrap(), text);
            values.push(message.value());
        }
        assert!(values.iter().all(|&value| value == values[0]));
    }

    #[test]
    fn replies_are_told_apart() {
        let decode = |text| decode_one(text, &mut Board::default());
        assert_eq!(decode(r#"{"id":1,"result":true}"#).unwrap(), Frame::Nothing);
        assert_eq!(decode(r#"{"error":{"code":-32009}}"#).unwrap(), Frame::Nothing);
        let refusal = decode(r#"{"id":null,"error":{"code":-32602,"message":"no"}}"#);
        assert_eq!(refusal.unwrap(), Frame::Refused("no (-32602)".into()));
        assert!(decode("{}").is_err());
    }
}
