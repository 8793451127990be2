//! Capture files: one message a line, as its UTC receive time, a space and the JSON-RPC frame.

use std::io::Write;

use crate::market::Time;

/// Appends the time that starts a line, and its space.
pub fn write_time(received: Time, out: &mut Vec<u8>) {
    write!(out, "{:.7} ", received.timestamp()).expect("a Vec takes any write");
}
