//! How the replies of row sources are stored: funding rates, and sources declared in the config.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::market::Time;

/// The new rows of one reply. It describes itself, so it outlives its source's configuration.
#[derive(Debug, Serialize, Deserialize)]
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
