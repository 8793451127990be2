//! One line of a recorder's log: a frame after a time, or in a JSON object beside one.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use jiff::tz::TimeZone;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::times::{self, NeedsZone};
use crate::bitflyer::{Delivery, Frame, Payload, json_rpc};
use crate::market::{Board, Product, Spelling, Style, Time};

/// A date, a time of day and an offset.
const MOST_WORDS_A_TIME: usize = 3;
/// Where an object has several times, the receive time has a name like these. The first counts.
const RECEIVE_TIME_NAMES: [&str; 7] = ["rec", "rts", "local", "arriv", "ts", "time", "t"];
const WORDS_OF_A_BREAK: [&str; 6] = ["connect", "open", "close", "error", "reset", "timeout"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spelled {
    /// A frame with messages, and when it was received.
    Messages(Time),
    /// It is empty, or tells of a connection's start or end.
    Break,
    /// A request to subscribe or unsubscribe, or the answer.
    Subscription,
    /// A heartbeat or the like.
    Other,
}

/// The line's messages are put in `deliveries`. `board` is scratch.
pub fn parse(
    line: &[u8],
    zone: Option<&TimeZone>,
    board: &mut Board,
    deliveries: &mut Vec<Delivery>,
) -> Result<Spelled> {
    let line = str::from_utf8(line).ok().context("it is not UTF-8 text")?.trim_ascii();
    let Some(brace) = line.find('{') else {
        if line.is_empty() {
            return Ok(Spelled::Break);
        }
        let words = leading_time(line, Some(&TimeZone::UTC))?.1;
        ensure!(!words.is_empty(), "nothing follows the time");
        return Ok(remark(words));
    };
    // A batch of frames is a list.
    let start = line[..brace].trim_ascii_end().strip_suffix('[').map_or(brace, str::len);
    let (before, json) = line.split_at(start);
    let spelled = match before {
        "" => in_an_object(json, zone, board, deliveries)?,
        _ => match decode(json, board, deliveries)? {
            Some(_) if seems_a_message(line) => {
                bail!("what follows the time is not a JSON-RPC frame")
            }
            Some(other) => other,
            None => Spelled::Messages(leading_time(before, zone)?.0),
        },
    };
    for Delivery { product, .. } in deliveries.iter() {
        ensure!(Product::exactly(product).is_some(), "`{product:.50}` is not a product code");
    }
    Ok(spelled)
}

/// The time that a text begins with, and what follows it.
fn leading_time<'a>(text: &'a str, zone: Option<&TimeZone>) -> Result<(Time, &'a str)> {
    let text = text.trim_ascii().trim_start_matches('[');
    let ends = text.match_indices([' ', '\t']).map(|(at, _)| at).chain([text.len()]);
    let ends = Vec::from_iter(ends.take(MOST_WORDS_A_TIME));
    let mut fault = None;
    for &end in ends.iter().rev() {
        let (time, rest) = text.split_at(end);
        ensure!(
            !rest.starts_with(" PM") && !rest.starts_with(" AM"),
            "its time is not of 24 hours"
        );
        match times::read(time.trim_end_matches([']', ':', ',', ';', '|', ' ']), zone) {
            Ok(time) => return Ok((time, rest)),
            Err(error) if error.is::<NeedsZone>() => return Err(error),
            Err(error) => fault = fault.or(Some(error)),
        }
    }
    Err(fault.expect("a text has an end"))
}

/// What the JSON is instead, if it has no message.
fn decode(
    json: &str,
    board: &mut Board,
    deliveries: &mut Vec<Delivery>,
) -> Result<Option<Spelled>> {
    let decoded = json_rpc::decode(json, board, &mut |frame| {
        if let Frame::Delivery(delivery) = frame {
            deliveries.push(delivery);
        }
    });
    match decoded {
        Ok(()) if !deliveries.is_empty() => Ok(None),
        Err(error)
            if seems_a_message(json) || serde_json::from_str::<IgnoredAny>(json).is_err() =>
        {
            Err(error)
        }
        _ => Ok(Some(remark(json))),
    }
}

fn seems_a_message(json: &str) -> bool {
    json.contains("lightning_") && ["message", "bids", "price"].iter().any(|key| json.contains(key))
}

/// A line without a message. JSON's keys say nothing about what has happened.
fn remark(text: &str) -> Spelled {
    let text = text.to_ascii_lowercase();
    let pieces = Vec::from_iter(text.split('"').chain([""]));
    let mut values = pieces.array_windows().filter(|[_, next]| !next.starts_with(':'));
    if values.any(|[value, _]| WORDS_OF_A_BREAK.iter().any(|word| value.contains(word))) {
        Spelled::Break
    } else if text.contains("subscri") || text.contains("\"result") {
        Spelled::Subscription
    } else {
        Spelled::Other
    }
}

fn in_an_object(
    json: &str,
    zone: Option<&TimeZone>,
    board: &mut Board,
    deliveries: &mut Vec<Delivery>,
) -> Result<Spelled> {
    let members: IndexMap<String, &RawValue> = serde_json::from_str(json)?;
    let is_frame =
        |value: &&&RawValue| value.get().contains('{') && value.get().contains("lightning_");
    let frame = match members.values().find(is_frame) {
        Some(frame) if !members.contains_key("params") => unquoted(frame)?,
        _ => json.into(),
    };
    if let Some((channel, message)) = members.get("channel").zip(members.get("message"))
        && seems_a_message(json)
    {
        let payload = Payload {
            channel: &unquoted(channel)?,
            json: &unquoted(message)?,
            unusual_frame: None,
        };
        if let Frame::Delivery(delivery) = payload.read(board)? {
            deliveries.push(delivery);
        }
    } else if let Some(other) = decode(&frame, board, deliveries)? {
        return Ok(other);
    }
    // These are the recorder's bytes rather than the exchange's, and would take ten times the room.
    for Delivery { message, .. } in deliveries {
        if let Spelling::Verbatim(_) = message.spelling {
            message.spelling = Spelling::Usual(Style::Exchange);
        }
    }
    receive_time(&members, zone).map(Spelled::Messages)
}

fn unquoted(value: &RawValue) -> Result<Cow<'_, str>> {
    let json = value.get();
    Ok(if json.starts_with('"') {
        serde_json::from_str::<String>(json)?.into()
    } else {
        json.into()
    })
}

fn receive_time(members: &IndexMap<String, &RawValue>, zone: Option<&TimeZone>) -> Result<Time> {
    let mut found = Vec::new();
    for (name, value) in members {
        let text = value.get().trim_matches('"');
        if (10..50).contains(&text.len()) && text.starts_with(|first: char| first.is_ascii_digit())
        {
            match times::read(text, zone) {
                Err(error) if !error.is::<NeedsZone>() => {}
                time => found.push((name.to_lowercase(), time)),
            }
        }
    }
    let is_named = |start: &&str| found.iter().position(|(name, _)| name.starts_with(start));
    match (RECEIVE_TIME_NAMES.iter().find_map(is_named), found.len()) {
        (Some(index), _) => found.swap_remove(index).1,
        (None, 1) => found.swap_remove(0).1,
        (None, 0) => bail!("the frame has no receive time before it or beside it"),
        (None, _) => bail!("it has several times: name the receive time `received`"),
    }
}
