//! Line protocol. Text from outside stays text: it can end neither a value nor a line.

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

    /// A backslash or a line break cannot be escaped in a name.
    fn name(&mut self, name: &str) {
        for byte in name.bytes() {
            match byte {
                b',' | b'=' | b' ' => self.out.extend([b'\\', byte]),
                b'\\' | b'"' | ..0x20 => self.out.push(b'_'),
                _ => self.out.push(byte),
            }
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
        self.out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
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
        self.out.extend_from_slice(itoa::Buffer::new().format(time.0).as_bytes());
        self.out.push(b'\n');
    }
}

/// Whether every version of InfluxDB takes a source's own name for a field.
pub fn is_free_key(key: &str) -> bool {
    (1..=200).contains(&key.len()) && key != "time" && !key.starts_with('_')
}
