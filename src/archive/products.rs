//! Finds the product that someone has typed.

use anyhow::{Result, bail};

use super::connection::Archive;
use crate::market::{Dataset, Stream};

const PRODUCTS_LISTED: usize = 20;

impl Archive {
    /// The archive's own spelling of a product or symbol, among the streams that `is_relevant` picks.
    pub fn find_product(
        &self,
        typed: &str,
        what: &str,
        is_relevant: impl Fn(&Stream) -> bool,
    ) -> Result<String> {
        let streams = self.streams()?;
        let relevant = streams.iter().filter(|stream| is_relevant(stream));
        let mut products: Vec<&str> = relevant.filter_map(Stream::product).collect();
        products.sort_unstable();
        products.dedup();
        let exact = products.iter().find(|&&product| product == typed);
        if let Some(product) =
            exact.or(products.iter().find(|product| product.eq_ignore_ascii_case(typed.trim())))
        {
            return Ok((*product).to_owned());
        }
        let more = if products.len() > PRODUCTS_LISTED { ", and more" } else { "" };
        match &products[..products.len().min(PRODUCTS_LISTED)] {
            [] => bail!("the archive has no {what} of {typed}, nor of any other product"),
            some => {
                bail!("the archive has no {what} of {typed}, only of {}{more}", some.join(", "))
            }
        }
    }

    /// Like `find_product`, among those that have a board.
    pub fn find_board(&self, typed: &str) -> Result<String> {
        self.find_product(typed, "board", |stream| stream.dataset == Dataset::Board)
    }
}
