//! The columns of an export, and the values in them.

use crate::market::Decimal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Text,
    Integer,
    Flag,
    Number,
}

pub type Column = (String, Type);

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Text(&'a str),
    Integer(i64),
    Flag(bool),
    Decimal(Decimal),
    /// A JSON number in its source's spelling.
    Figure(&'a str),
    /// A whole line of a capture.
    Line(&'a [u8]),
    Empty,
}
