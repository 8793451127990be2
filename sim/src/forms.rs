//! Frames as other recorders write them.

use std::io::Write;

use serde_json::json;

use crate::{Frame, Kind, Recorder, SECOND, capture_text, oracle, timestamp};

pub type Form = fn(&[Frame]) -> String;

pub const ALL: [Form; 7] =
    [capture, after_unix_time, after_japans_time, with_an_added_key, wrapped, as_text, tardis_book];

fn lines(frames: &[Frame], line: impl Fn(&Frame) -> String) -> String {
    frames.iter().map(|frame| line(frame) + "\n").collect()
}

fn seconds(frame: &Frame) -> String {
    format!("{}.{:09}", frame.time / SECOND, frame.time % SECOND)
}

pub fn capture(frames: &[Frame]) -> String {
    capture_text(frames)
}

pub fn after_unix_time(frames: &[Frame]) -> String {
    lines(frames, |frame| format!("{}: {}", seconds(frame), frame.json_rpc()))
}

pub fn after_japans_time(frames: &[Frame]) -> String {
    lines(frames, |frame| {
        let local = timestamp(frame.time + 9 * 3600 * SECOND).strftime("%F %T%.f");
        format!("{local}+09:00 {}", frame.json_rpc())
    })
}

pub fn with_an_added_key(frames: &[Frame]) -> String {
    lines(frames, |frame| {
        format!(r#"{{"ts":"{}",{}"#, timestamp(frame.time), &frame.json_rpc()[1..])
    })
}

pub fn wrapped(frames: &[Frame]) -> String {
    lines(frames, |frame| {
        format!(r#"{{"seq": 1, "rts": {}, "m": {}}}"#, seconds(frame), frame.json_rpc())
    })
}

/// With a heartbeat before each frame.
pub fn as_text(frames: &[Frame]) -> String {
    lines(frames, |frame| {
        let (time, text) = (seconds(frame), json!(frame.json_rpc()));
        format!(
            "{{\"t\": \"ping\", \"ts\": {time}}}\n{{\"t\": \"msg\", \"ts\": {time}, \"data\": {text}}}"
        )
    })
}

pub fn tardis_book(frames: &[Frame]) -> String {
    let mut csv =
        "exchange,symbol,timestamp,local_timestamp,is_snapshot,side,price,amount\n".to_owned();
    for frame in frames.iter().filter(|frame| frame.is_board()) {
        let (product, time, is_snapshot) =
            (&frame.product, frame.time / 1000, frame.kind == Kind::Snapshot);
        for (side, levels) in ["bid", "ask"].into_iter().zip(oracle::sides(frame)) {
            for (price, size) in levels {
                csv += &format!(
                    "bitflyer,{product},{time},{time},{is_snapshot},{side},{price},{size}\n"
                );
            }
        }
    }
    csv
}

/// The points of a recorder that lets the server stamp each message, with integer prices.
pub fn baseline_points(frames: &[Frame]) -> String {
    let mut points = String::new();
    for frame in frames.iter().filter(|frame| frame.is_board()) {
        let kind = if frame.kind == Kind::Snapshot { "snapshot" } else { "update" };
        for (side, levels) in ["bid", "ask"].into_iter().zip(oracle::sides(frame)) {
            for (uniq, (price, size)) in levels.into_iter().enumerate() {
                let (product, price, time) = (&frame.product, price as i64, frame.time + 37);
                points += &format!(
                    "lightning_board_{product},bid_or_ask={side},type={kind},uniq={uniq} price={price}i,size={size} {time}\n"
                );
            }
        }
    }
    points
}

pub fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

/// Writes a file for each stretch of `secs`, under names that do not sort by time.
pub fn write_files(
    recorder: &Recorder,
    directory: &str,
    frames: &[Frame],
    secs: i64,
    form: Form,
) -> Vec<String> {
    std::fs::create_dir_all(recorder.path(directory)).unwrap();
    let stretch = |frame: &Frame| frame.time / (secs * SECOND);
    let write = |(index, frames): (usize, &[Frame])| {
        let name = format!("{directory}/{}", 999 - index);
        std::fs::write(recorder.path(&name), form(frames)).unwrap();
        name
    };
    frames.chunk_by(|one, next| stretch(one) == stretch(next)).enumerate().map(write).collect()
}

/// As a client records it that unsubscribes after the first snapshot.
pub fn with_one_snapshot(frames: &[Frame]) -> Vec<Frame> {
    let first = frames.iter().find(|frame| frame.kind == Kind::Snapshot).unwrap().time;
    frames
        .iter()
        .filter(|frame| frame.kind != Kind::Snapshot || frame.time == first)
        .cloned()
        .collect()
}
