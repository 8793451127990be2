//! The settings. config/boardd.toml explains each key to users.

mod source;
mod typed_time;
mod values;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde::Deserialize;

pub use source::{Columns, DeclaredSource, Template, TimeFormat};
pub use typed_time::{parse_instant, parse_time};
pub use values::{HttpUrl, ListenAddress, Period, SocketUrl, is_loopback_host};

use crate::bitflyer::{Transport, rest};
use crate::market::{Dataset, Product, Stream};

pub const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub products: Vec<Product>,
    #[serde(deserialize_with = "values::live_datasets")]
    pub channels: Vec<Dataset>,
    pub data_dir: Option<PathBuf>,
    pub bitflyer: Bitflyer,
    pub influx: Influx,
    pub backfill: Backfill,
    pub web: Web,
    pub alerts: Alerts,
    pub sources: BTreeMap<String, DeclaredSource>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Bitflyer {
    pub rest_url: HttpUrl,
    pub requests_per_5min: u32,
    pub links: Vec<LinkAddress>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LinkAddress {
    pub transport: Transport,
    pub url: SocketUrl,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Influx {
    pub enabled: bool,
    pub url: HttpUrl,
    pub database: String,
    pub price: PriceType,
    pub org: Option<String>,
    pub username: Option<String>,
    pub secret_file: Option<PathBuf>,
    pub retention: Option<Period>,
    pub levels_retention: Option<Period>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PriceType {
    Float,
    Integer,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Backfill {
    pub enabled: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Web {
    pub listen: ListenAddress,
    pub secret_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    pub ping_url_file: Option<PathBuf>,
    pub webhook_url_file: Option<PathBuf>,
    pub after: Period,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            products: vec!["FX_BTC_JPY".parse().expect("a product code")],
            channels: Dataset::LIVE.into(),
            data_dir: None,
            bitflyer: Bitflyer::default(),
            influx: Influx::default(),
            backfill: Backfill::default(),
            web: Web::default(),
            alerts: Alerts::default(),
            sources: BTreeMap::new(),
        }
    }
}

impl Default for Bitflyer {
    fn default() -> Self {
        let link = |transport, url: &str| LinkAddress { transport, url: SocketUrl(url.into()) };
        Self {
            rest_url: HttpUrl("https://api.bitflyer.com".into()),
            requests_per_5min: rest::RATE_LIMIT / 2,
            links: vec![
                link(Transport::JsonRpc, "wss://ws.lightstream.bitflyer.com/json-rpc"),
                link(Transport::SocketIo, "wss://io.lightstream.bitflyer.com"),
            ],
        }
    }
}

impl Default for Influx {
    fn default() -> Self {
        Self {
            enabled: true,
            url: HttpUrl("http://127.0.0.1:8086".into()),
            database: "bitflyer".into(),
            price: PriceType::Float,
            org: None,
            username: None,
            secret_file: None,
            retention: None,
            levels_retention: None,
        }
    }
}

impl Default for Backfill {
    fn default() -> Self {
        Self { enabled: true }
    }
}

impl Default for Web {
    fn default() -> Self {
        Self { listen: ListenAddress((Ipv4Addr::LOCALHOST, 8420).into()), secret_file: None }
    }
}

impl Default for Alerts {
    fn default() -> Self {
        Self { ping_url_file: None, webhook_url_file: None, after: Period(Duration::from_mins(1)) }
    }
}

impl Config {
    pub fn parse(text: &str) -> Result<Self> {
        // The parser's own report quotes the line, which may hold a misplaced password.
        let mut config: Self = toml::from_str(text).map_err(|error| match error.span() {
            Some(span) => {
                let line = text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1;
                anyhow!("line {line}: {}", error.message().trim_end())
            }
            None => anyhow!("{}", error.message()),
        })?;
        drop_repeats(&mut config.products);
        drop_repeats(&mut config.channels);
        config.check()?;
        Ok(config)
    }

    fn check(&self) -> Result<()> {
        ensure!(
            (1..=rest::RATE_LIMIT).contains(&self.bitflyer.requests_per_5min),
            "`requests_per_5min` must be from 1 to {}: above that bitFlyer blocks the address",
            rest::RATE_LIMIT
        );
        ensure!(!self.bitflyer.links.is_empty(), "`links` is empty: leave it out for the defaults");
        ensure!(!self.channels.is_empty(), "`channels` is empty: leave it out to record all three");
        ensure!(
            !self.products.is_empty() || !self.sources.is_empty(),
            "`products` is empty: name one, such as FX_BTC_JPY"
        );
        let database = &self.influx.database;
        ensure!(
            !database.trim().is_empty() && !database.contains(char::is_control),
            "`database` is empty or holds a control character"
        );
        ensure!(
            self.influx.username.is_none() || self.influx.secret_file.is_some(),
            "`username` needs `secret_file`, a file that holds the password"
        );
        ensure!(
            self.influx.levels_retention.is_none_or(|retention| !retention.0.is_zero()),
            "`levels_retention` is zero: leave it out to keep the levels for ever"
        );
        let Alerts { ping_url_file, webhook_url_file, .. } = &self.alerts;
        for (key, path) in
            [("ping_url_file", ping_url_file), ("webhook_url_file", webhook_url_file)]
        {
            // Else an error about the file would print the URL.
            ensure!(
                !path.as_ref().is_some_and(|path| path.to_string_lossy().contains("://")),
                "`{key}` is the path of a file that holds the URL, since the URL is a secret"
            );
        }
        for (name, source) in &self.sources {
            source.check(name).map_err(|error| anyhow!("[sources.{name}]: {error}"))?;
        }
        Ok(())
    }

    pub fn records(&self, dataset: &Dataset) -> bool {
        self.channels.contains(dataset)
    }

    /// The streams that `boardd run` records.
    pub fn recorded(&self) -> impl Iterator<Item = Stream> {
        self.products.iter().flat_map(|product| {
            self.channels.iter().map(move |dataset| Stream::new(dataset.clone(), product))
        })
    }

    /// How fast the disk will fill at least, if every product is half as busy as FX_BTC_JPY.
    pub fn expected_bytes_a_day(&self) -> u64 {
        let is_shipped_here = self.influx.enabled && self.influx.url.is_loopback();
        let busy_product = if is_shipped_here { 320_000_000 } else { 70_000_000 };
        busy_product * (self.products.len() as u64 + 1) / 2
    }

    /// The files that the settings name, so that a loader can anchor relative ones.
    pub fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let sources = self.sources.values_mut();
        let of_sources =
            sources.flat_map(|source| [&mut source.secret_file, &mut source.symbols_file]);
        let own = [
            &mut self.data_dir,
            &mut self.influx.secret_file,
            &mut self.web.secret_file,
            &mut self.alerts.ping_url_file,
            &mut self.alerts.webhook_url_file,
        ];
        own.into_iter().chain(of_sources).flatten()
    }
}

impl Bitflyer {
    /// The transports' names, numbered where one is used twice.
    pub fn link_names(&self) -> Vec<String> {
        let name = |(index, link): (usize, &LinkAddress)| {
            let earlier =
                self.links[..index].iter().filter(|other| other.transport == link.transport);
            match earlier.count() {
                0 => link.transport.name().to_owned(),
                count => format!("{}-{}", link.transport.name(), count + 1),
            }
        };
        self.links.iter().enumerate().map(name).collect()
    }
}

impl Influx {
    /// What a shipping cursor is kept under.
    pub fn destination(&self) -> String {
        format!("{} {}", self.url, self.database)
    }
}

fn drop_repeats<T: Clone + Eq + std::hash::Hash>(list: &mut Vec<T>) {
    let mut seen = std::collections::HashSet::new();
    list.retain(|item| seen.insert(item.clone()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_annotated_example_holds_the_defaults() {
        let mut example = Config::parse(include_str!("../../config/boardd.toml")).unwrap();
        assert_eq!(example.data_dir.take(), Some("/var/lib/boardd".into()));
        assert_eq!(format!("{example:?}"), format!("{:?}", Config::parse("").unwrap()));
    }

    #[test]
    fn a_mistake_is_named_with_its_line_and_no_secret() {
        for (text, expected) in [
            ("\n[influx]\npassword = 'hunter2'", "line 3: unknown field `password`"),
            ("[influx]\nurl = 'http://me:hunter2@host'", "line 2: a URL must not hold a password"),
            (
                "[influx]\nurl = 'localhost:8086'",
                "line 2: the URL must start with http:// or https://",
            ),
            ("products = ['BTC/JPY']", "line 1: `BTC/JPY` is not a product code"),
            ("channels = ['trades']", "line 1: unknown variant `trades`"),
            ("[influx]\nretention = '30'", "line 2: `30` is not a length of time"),
            ("[web]\nlisten = '0.0.0.0'", "line 2: it is not an address and a port"),
            (
                "[alerts]\nping_url_file = 'https://host/hunter2'",
                "`ping_url_file` is the path of a file",
            ),
            ("[bitflyer]\nrequests_per_5min = 501", "`requests_per_5min` must be from 1 to 500"),
        ] {
            let error = Config::parse(text).unwrap_err().to_string();
            assert!(error.starts_with(expected) && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let config = Config::parse("\u{feff}products = ['btc_jpy', 'BTC_JPY']\r\n").unwrap();
        assert_eq!(config.products, ["BTC_JPY".parse().unwrap()]);
    }
}
