//! Values that are checked as they are read, so that an error can name their line.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use ureq::http::Uri;

use crate::market::Dataset;

/// An `http` or `https` address without credentials or a trailing slash.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct HttpUrl(pub(super) String);

/// A `ws` or `wss` address. Socket.IO's are often written with `http`, which is taken too.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct SocketUrl(pub(super) String);

/// An IP address or `localhost`, and a port.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct ListenAddress(pub SocketAddr);

/// A length of time such as `90s`, `1h 30m` or `31d`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Period(pub Duration);

pub(super) fn live_datasets<'de, D: Deserializer<'de>>(toml: D) -> Result<Vec<Dataset>, D::Error> {
    let live = |name: String| {
        let unknown = || D::Error::unknown_variant(&name, &["board", "executions", "ticker"]);
        Some(Dataset::named(&name)).filter(Dataset::is_live).ok_or_else(unknown)
    };
    Vec::deserialize(toml)?.into_iter().map(live).collect()
}

pub(super) fn check_url(url: &str, schemes: [&str; 2]) -> Result<Uri, String> {
    let [plain, secure] = schemes;
    if !schemes.iter().any(|scheme| url.starts_with(&format!("{scheme}://"))) {
        return Err(format!("the URL must start with {plain}:// or {secure}://"));
    }
    let uri: Uri = url.parse().map_err(|error| format!("the URL cannot be read: {error}"))?;
    match uri.authority() {
        Some(authority) if authority.as_str().contains('@') => {
            Err("a URL must not hold a password: use `username` and `secret_file`".into())
        }
        Some(authority) if !authority.host().is_empty() => Ok(uri),
        _ => Err("the URL names no host".into()),
    }
}

impl HttpUrl {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn port(&self) -> u16 {
        let usual = if self.0.starts_with("https") { 443 } else { 80 };
        self.0.parse::<Uri>().ok().and_then(|uri| uri.port_u16()).unwrap_or(usual)
    }

    pub fn is_loopback(&self) -> bool {
        let uri: Uri = self.0.parse().unwrap_or_default();
        is_loopback_host(uri.host().unwrap_or_default())
    }
}

/// `host` is as a URL has it, without the port.
pub fn is_loopback_host(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

impl TryFrom<String> for HttpUrl {
    type Error = String;

    fn try_from(url: String) -> Result<Self, String> {
        let url = url.trim().trim_end_matches('/');
        if check_url(url, ["http", "https"])?.query().is_some() {
            return Err("the URL must end before its `?`".into());
        }
        Ok(Self(url.into()))
    }
}

impl fmt::Display for HttpUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl SocketUrl {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for SocketUrl {
    type Error = String;

    fn try_from(url: String) -> Result<Self, String> {
        let url = url.trim();
        let url = url.strip_prefix("http").map_or(url.into(), |rest| format!("ws{rest}"));
        check_url(&url, ["ws", "wss"]).map(|_| Self(url))
    }
}

impl FromStr for ListenAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = text.trim().replace("localhost:", "127.0.0.1:").parse();
        let advice = "it is not an address and a port, like 127.0.0.1:8420 or 0.0.0.0:8420";
        address.map(Self).map_err(|_| advice.into())
    }
}

impl TryFrom<String> for ListenAddress {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim() == "0" {
            return Ok(Self::default());
        }
        let days = jiff::SpanRelativeTo::days_are_24_hours();
        let duration = text.trim().parse::<jiff::Span>().and_then(|span| span.to_duration(days));
        let duration = duration.ok().and_then(|duration| duration.try_into().ok());
        duration
            .map(Self)
            .ok_or_else(|| format!("`{text:.40}` is not a length of time like 90s, 12h or 30d"))
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}
