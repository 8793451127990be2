//! Capture files: one message a line, as its UTC receive time, a space and the JSON-RPC frame.

use std::io::Write;

use anyhow::{Context, Result, anyhow};

use crate::market::Time;

/// The receive time and the frame.
pub fn split(line: &str) -> Result<(Time, &str)> {
    let (time, frame) = line.split_once([' ', '\t']).context("no space after the time")?;
    let timestamp: jiff::Timestamp = time
        .parse()
        .map_err(|_| anyhow!("`{time:.40}` is not a time like 2021-04-05T17:28:49.2117870Z"))?;
    Ok((timestamp.try_into().map_err(anyhow::Error::msg)?, frame.trim_start()))
}

/// Appends the time that starts a line, and its space.
pub fn write_time(received: Time, out: &mut Vec<u8>) {
    write!(out, "{:.7} ", received.timestamp()).expect("a Vec takes any write");
}
