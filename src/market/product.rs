//! Product codes.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// A code such as `FX_BTC_JPY`. Its characters are safe in a URL, a file name and line protocol.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Product(Arc<str>);

impl Product {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `None` unless the code is spelled just as the exchange would.
    pub fn exactly(code: &str) -> Option<Self> {
        code.parse().ok().filter(|product: &Self| product.as_str() == code)
    }

    /// Whether it is known to trade in whole yen.
    pub fn has_whole_prices(&self) -> bool {
        matches!(self.as_str(), "BTC_JPY" | "FX_BTC_JPY" | "ETH_JPY")
            || self.0.starts_with("BTCJPY")
    }
}

impl FromStr for Product {
    type Err = String;

    /// The exchange's codes are upper case, and it stays silent on any other spelling.
    fn from_str(code: &str) -> Result<Self, String> {
        let code = code.trim();
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
        if (1..=40).contains(&code.len()) && code.bytes().all(allowed) {
            return Ok(Self(code.to_ascii_uppercase().into()));
        }
        Err(format!(
            "`{code:.50}` is not a product code: use up to 40 letters, digits and _, as in FX_BTC_JPY"
        ))
    }
}

impl TryFrom<String> for Product {
    type Error = String;

    fn try_from(code: String) -> Result<Self, String> {
        code.parse()
    }
}

impl fmt::Display for Product {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}
