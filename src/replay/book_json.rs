//! A book as `book --json` and the API give it.

use serde::Serialize;
use serde::ser::Error;
use serde_json::value::RawValue;

use crate::market::{Book, Level, Side, Time};

#[derive(Serialize)]
pub struct BookJson<'a> {
    product: &'a str,
    time: Time,
    bids: Levels<'a>,
    asks: Levels<'a>,
}

struct Levels<'a>(&'a [Level]);

impl<'a> BookJson<'a> {
    /// Without a `depth`, it has every level.
    pub fn new(product: &'a str, time: Time, book: &'a Book, depth: Option<usize>) -> Self {
        let [bids, asks] =
            Side::BOTH.map(|side| Levels(book.top(side, depth.unwrap_or(usize::MAX))));
        Self { product, time, bids, asks }
    }
}

impl Serialize for Levels<'_> {
    /// The numbers keep the exchange's digits.
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let pairs: Vec<_> =
            self.0.iter().map(|Level { price, size }| format!("[{price},{size}]")).collect();
        RawValue::from_string(format!("[{}]", pairs.join(",")))
            .map_err(S::Error::custom)?
            .serialize(out)
    }
}
