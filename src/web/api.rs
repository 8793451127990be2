//! `status`, `gaps` and `book`, with the commands' own JSON.

use anyhow::Result;

use super::parameters::Parameters;
use super::reply::Content;
use super::site::Site;
use crate::config::{Period, parse_instant};
use crate::health::{GapReport, Status};
use crate::replay::{BookJson, shown_book};

const DEPTHS: std::ops::RangeInclusive<usize> = 1..=u32::MAX as usize;

pub fn status(site: &Site, parameters: Parameters, _: &str) -> Result<Content> {
    parameters.finish()?;
    Content::json(&Status::read(&site.config, &site.directory)?)
}

pub fn gaps(site: &Site, mut parameters: Parameters, product: &str) -> Result<Content> {
    let named: Option<String> = parameters.take("product")?;
    let product = Some(product).filter(|product| !product.is_empty()).or(named.as_deref());
    let range = parameters.take_range()?;
    let Period(shortest) = parameters.take("min_duration")?.unwrap_or_default();
    parameters.finish()?;
    Content::json(&GapReport::read(&site.archive()?, &site.config, product, range, shortest)?)
}

pub fn book(site: &Site, mut parameters: Parameters, product: &str) -> Result<Content> {
    let (at, depth) =
        (parameters.take_time("at", parse_instant)?, parameters.take_count("depth", DEPTHS)?);
    parameters.finish()?;
    let archive = site.archive()?;
    let product = archive.find_board(product)?;
    let (time, book) = shown_book(&archive, &product, at)?;
    Content::json(&BookJson::new(&product, time, &book, depth))
}
