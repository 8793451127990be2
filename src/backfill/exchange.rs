//! What bitFlyer's sources share: the address, the budget, and the meaning of an error.

use std::time::Duration;

use anyhow::{Result, bail};

use super::source::{Budget, Call, Hopeless, KeepAway, Wanted};
use crate::bitflyer::rest::{self, Refusal};
use crate::config::Config;
use crate::http::{self, Reply};
use crate::market::Product;

pub const TIMEOUT: Duration = Duration::from_secs(15);
/// A request may reach the server a little after it is counted here.
const WINDOW_MARGIN: Duration = Duration::from_secs(5);
const MAINTENANCE_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Exchange {
    pub client: http::Client,
    pub budget: Budget,
    pub products: Vec<Product>,
    url: String,
}

impl Exchange {
    pub fn new(config: &Config) -> Self {
        let (url, requests) =
            (config.bitflyer.rest_url.to_string(), config.bitflyer.requests_per_5min);
        Self {
            client: http::Client::new([&*url], TIMEOUT),
            budget: Budget {
                name: "bitFlyer".into(),
                requests,
                window: rest::RATE_WINDOW + WINDOW_MARGIN,
            },
            products: config.products.clone(),
            url,
        }
    }

    /// Any product may be asked for by name, configured or not.
    pub fn products(&self, wanted: &Wanted) -> Vec<Product> {
        if wanted.products.is_empty() {
            return self.products.clone();
        }
        wanted.products.iter().filter_map(|code| code.parse().ok()).collect()
    }

    pub fn get(&self, path: &str) -> Call {
        Call { url: format!("{}{path}", self.url), ..Call::default() }
    }
}

/// The body, unless the reply is an error. The 31-day error is returned as a `Refusal`.
pub fn body(reply: &Reply) -> Result<&[u8]> {
    let Some(refusal) = Refusal::find(&reply.body) else {
        anyhow::ensure!(reply.is_success(), "{}", reply.brief(None));
        return Ok(&reply.body);
    };
    let cause = http::quote(&refusal.to_string(), None);
    match refusal.status {
        Refusal::OVER_THE_LIMIT => bail!(KeepAway { cause, pause: rest::RATE_WINDOW }),
        Refusal::MAINTENANCE => bail!(KeepAway { cause, pause: MAINTENANCE_PAUSE }),
        Refusal::INVALID_PRODUCT => bail!(Hopeless(cause)),
        _ => bail!(refusal),
    }
}
