//! The market lists. The stream accepts any product code, and stays silent on a wrong one.

use std::time::Duration;

use anyhow::{Context, Result};

use super::exchange::{self, Exchange};
use crate::archive::Archive;
use crate::bitflyer::rest::{ListedProduct, MARKET_LISTS};
use crate::config::Config;
use crate::http::{self, ServerTime};
use crate::market::{Time, Uptime};

pub const EVERY: Duration = Duration::from_hours(1);

pub struct Listing(Exchange);

impl Listing {
    pub fn new(config: &Config) -> Self {
        Self(Exchange::new(config))
    }

    /// The configured products that no list has, and the codes that the lists do have.
    ///
    /// The requests count against the budget in `archive`. `see_time` hears of each reply.
    pub fn unlisted(
        &self,
        archive: Option<&Archive>,
        mut see_time: impl FnMut(ServerTime),
    ) -> Result<(Vec<String>, Vec<String>)> {
        let Exchange { client, budget, products, .. } = &self.0;
        let (mut unlisted, mut listed): (Vec<_>, Vec<_>) =
            (products.iter().map(ToString::to_string).collect(), Vec::new());
        for path in MARKET_LISTS {
            let wait = archive.map(|archive| {
                archive.spend(&budget.name, budget.requests, budget.window, Time::now())
            });
            anyhow::ensure!(
                wait.transpose()?.flatten().is_none(),
                "the request budget is spent for now"
            );
            let (url, asked) = (self.0.get(path).url, Uptime::now());
            let reply =
                client.send(&url, &[], None).with_context(|| format!("{url} cannot be reached"))?;
            see_time(ServerTime::of_reply(&reply, asked));
            let markets: Vec<ListedProduct> = serde_json::from_slice(exchange::body(&reply)?)
                .context("the reply is not a market list")?;
            listed.extend(markets.iter().map(|market| http::quote(&market.product_code, None)));
            unlisted.retain(|product| !listed.contains(product));
            if unlisted.is_empty() {
                break;
            }
        }
        Ok((unlisted, listed))
    }
}
