//! Line protocol. Text from outside stays text: it can end neither a value nor a line.

use std::fmt::NumBuffer;
use std::ops::Range;

use crate::market::{Decimal, Time};

/// One point, written as it is built. A point without fields leaves nothing behind.
pub struct Line<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    has_fields: bool,
}

impl<'a> Line<'a> {
    /// The parts of the measurement's name must need no escaping.
    pub fn new(out: &'a mut Vec<u8>, name: &[&str]) -> Self {
        let start = out.len();
        name.iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
        Self { out, start, has_fields: false }
    }

    pub fn tag(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            self.out.push(b',');
            self.name(key);
            self.out.push(b'=');
            self.name(value);
        }
        self
    }

    fn name(&mut self, name: &str) {
        for byte in name.bytes().map(stored_byte) {
            if matches!(byte, b',' | b'=' | b' ') {
                self.out.push(b'\\');
            }
            self.out.push(byte);
        }
    }

    fn key(&mut self, key: &str) {
        self.out.push(if std::mem::replace(&mut self.has_fields, true) { b',' } else { b' ' });
        self.name(key);
        self.out.push(b'=');
    }

    pub fn decimal(&mut self, key: &str, value: Decimal) {
        self.key(key);
        value.write(self.out);
    }

    pub fn float(&mut self, key: &str, value: f64) {
        if value.is_finite() {
            self.key(key);
            self.out.extend_from_slice(ryu::Buffer::new().format_finite(value).as_bytes());
        }
    }

    pub fn integer(&mut self, key: &str, value: i64) {
        self.key(key);
        self.out.extend_from_slice(value.format_into(&mut NumBuffer::new()).as_bytes());
        self.out.push(b'i');
    }

    pub fn boolean(&mut self, key: &str, value: bool) {
        self.key(key);
        self.out.push(if value { b't' } else { b'f' });
    }

    pub fn text(&mut self, key: &str, value: &str) {
        // InfluxDB refuses a string of 64 KB.
        const MAX_BYTES: usize = 16 << 10;
        self.key(key);
        self.out.push(b'"');
        for byte in value[..value.floor_char_boundary(MAX_BYTES)].bytes() {
            match byte {
                b'"' | b'\\' => self.out.extend([b'\\', byte]),
                ..0x20 => self.out.push(b' '),
                _ => self.out.push(byte),
            }
        }
        self.out.push(b'"');
    }

    pub fn at(self, time: Time) {
        if !self.has_fields {
            return self.out.truncate(self.start);
        }
        self.out.push(b' ');
        self.out.extend_from_slice(time.0.format_into(&mut NumBuffer::new()).as_bytes());
        self.out.push(b'\n');
    }
}

/// Whether every version of InfluxDB takes a source's own name for a field.
pub fn is_free_key(key: &str) -> bool {
    (1..=200).contains(&key.len()) && key != "time" && !key.starts_with('_')
}

/// A backslash or a line break cannot be escaped in a name.
fn stored_byte(byte: u8) -> u8 {
    if matches!(byte, b'\\' | b'"' | ..0x20) { b'_' } else { byte }
}

/// A field's name or a tag's value, as InfluxDB has it.
pub fn stored_name(name: &str) -> String {
    String::from_utf8_lossy_owned(name.bytes().map(stored_byte).collect())
}

/// Each line, with its line break.
pub fn split(mut lines: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || lines.split_off(..=memchr::memchr(b'\n', lines)?))
}

pub fn measurement_of(line: &[u8]) -> &[u8] {
    &line[..memchr::memchr2(b',', b' ', line).unwrap_or(0)]
}

pub fn time_of(line: &[u8]) -> Time {
    let digits = &line[memchr::memrchr(b' ', line).map_or(0, |space| space + 1)..];
    Time(number(digits.trim_ascii_end()).expect("a line ends in its time"))
}

/// Where the value of a numeric field stands. It must come before any field with text.
pub fn value_of(line: &[u8], key: &str) -> Option<Range<usize>> {
    let mut start = memchr::memchr(b' ', line)? + 1;
    loop {
        let end = start + memchr::memchr2(b',', b' ', &line[start..])?;
        if line[start..end].strip_prefix(key.as_bytes()).is_some_and(|rest| rest.starts_with(b"="))
        {
            return Some(start + key.len() + 1..end);
        }
        start = end + 1;
    }
}

pub fn integer_of(line: &[u8], key: &str) -> Option<i64> {
    number(line[value_of(line, key)?].strip_suffix(b"i")?)
}

fn number(digits: &[u8]) -> Option<i64> {
    str::from_utf8(digits).ok()?.parse().ok()
}
