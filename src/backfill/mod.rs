//! The REST way in. A source describes itself, `planner` finds the fewest requests for what
//! coverage lacks, and `runner` makes them.

mod declared;
mod evidence;
mod exchange;
mod execution_rows;
mod executions;
mod full_board;
mod funding;
mod grid;
pub mod listing;
pub mod planner;
mod runner;
mod source;
mod table;

use anyhow::{Result, bail};

pub use runner::{AnySource, Tally};
pub use source::Wanted;

use crate::bitflyer::rest;
use crate::config::Config;
use crate::market::Dataset;

/// The datasets that can be fetched, each with whether this config calls for it.
pub fn datasets(config: &Config) -> Vec<(Dataset, bool)> {
    let is_funded = config.products.iter().any(|product| product.as_str() == rest::FUNDED_PRODUCT);
    let own = [
        (Dataset::FullBoard, config.records(&Dataset::Board)),
        (Dataset::Executions, config.records(&Dataset::Executions)),
        (Dataset::FundingRate, is_funded),
    ];
    own.into_iter().chain(config.sources.keys().map(|name| (Dataset::named(name), true))).collect()
}

/// Makes the jobs for `datasets`. bitFlyer's share their connections.
pub fn jobs(
    config: &Config,
    datasets: impl IntoIterator<Item = Dataset>,
) -> Vec<Result<Box<dyn AnySource>>> {
    let exchange = exchange::Exchange::new(config);
    let job = |dataset: Dataset| -> Result<Box<dyn AnySource>> {
        Ok(match (&dataset, config.sources.get(dataset.name())) {
            (_, Some(source)) => Box::new(declared::table(dataset.name(), source)?),
            (Dataset::FullBoard, _) => Box::new(full_board::FullBoard(exchange.clone())),
            (Dataset::FundingRate, _) => Box::new(funding::table(exchange.clone())?),
            (Dataset::Executions, _) => Box::new(executions::Executions(exchange.clone())),
            _ => bail!("{dataset} cannot be fetched"),
        })
    };
    datasets.into_iter().map(job).collect()
}
