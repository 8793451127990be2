//! The REST way in. A source describes itself, `planner` finds the fewest requests for what
//! coverage lacks, and `runner` makes them.

mod declared;
mod exchange;
mod executions;
mod full_board;
mod funding;
mod grid;
pub mod listing;
pub mod planner;
mod runner;
mod source;
mod table;

use anyhow::Result;

pub use runner::{Job, Tally};
pub use source::Wanted;

use crate::archive::{FULL_BOARD, FUNDING_RATE};
use crate::bitflyer::{Feed, rest};
use crate::config::Config;

/// The datasets that can be fetched, each with whether this config calls for it.
pub fn datasets(config: &Config) -> Vec<(&str, bool)> {
    let is_funded = config.products.iter().any(|product| product.as_str() == rest::FUNDED_PRODUCT);
    let own = [
        (FULL_BOARD, config.records(Feed::Board)),
        (Feed::Executions.name(), config.records(Feed::Executions)),
        (FUNDING_RATE, is_funded),
    ];
    own.into_iter().chain(config.sources.keys().map(|name| (&**name, true))).collect()
}

/// Makes the jobs for `datasets`. bitFlyer's share their connections.
pub fn jobs<'a>(
    config: &Config,
    datasets: impl IntoIterator<Item = &'a str>,
) -> Vec<Result<Box<dyn Job>>> {
    let exchange = exchange::Exchange::new(config);
    let job = |dataset| -> Result<Box<dyn Job>> {
        Ok(match (dataset, config.sources.get(dataset)) {
            (_, Some(source)) => Box::new(declared::table(dataset, source)?),
            (FULL_BOARD, _) => Box::new(full_board::FullBoard(exchange.clone())),
            (FUNDING_RATE, _) => Box::new(funding::table(exchange.clone())?),
            _ => Box::new(executions::Executions(exchange.clone())),
        })
    };
    datasets.into_iter().map(job).collect()
}
