//! How the replies of row sources are stored: funding rates, and sources declared in the config.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::market::Time;

/// The new rows of one reply. It describes itself, so it outlives its source's configuration.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Rows {
    /// The fields that hold the symbol and the time, which are not values to ship.
    pub keys: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Row {
    pub symbol: String,
    pub time: Time,
    /// An object, with the source's own spelling of each value.
    pub fields: Box<RawValue>,
}

impl Row {
    /// The fields in the source's order.
    pub fn values(&self) -> serde_json::Result<indexmap::IndexMap<String, &RawValue>> {
        serde_json::from_str(self.fields.get())
    }
}

/// The digits of a number, also of one that a source sends in a string. A code such as `"007"` is
/// none, nor is an id that a double would round.
pub fn number_in(value: &RawValue) -> Option<&str> {
    let (digits, is_exact) = match value.get().strip_circumfix('"', '"') {
        Some(text) => {
            let is_long_integer = text.len() > 15 && text.bytes().all(|byte| byte.is_ascii_digit());
            (text, !is_long_integer && text.trim() == text)
        }
        None => (value.get(), true),
    };
    (is_exact && serde_json::from_str::<f64>(digits).is_ok()).then_some(digits)
}
