//! A product's book and trades on a grid of price by time, for the page and for `plot`. Time and
//! memory depend on the grid, and hardly on the span.

mod axes;
mod resting;
mod sums;
mod traded;

use std::ops::RangeInclusive;

use anyhow::Result;

pub use axes::{Columns, Rows, price_range};
pub use resting::{Quote, Resting};
pub use sums::Summing;
pub use traded::{Flow, Traded};

use self::resting::Sampler;
use crate::archive::Archive;
use crate::market::{Dataset, Gap, Span, Stream, Time};

/// So many books are looked at to choose the prices.
const PROBES: usize = 12;

pub struct Query<'a> {
    pub product: &'a str,
    pub span: Span,
    /// `None` for those that the market has moved through.
    pub prices: Option<RangeInclusive<f64>>,
    pub most_columns: usize,
    pub most_rows: usize,
    /// How many executions may be read one by one where their hours are not summed.
    pub most_trades: usize,
    /// Called for each column, from several threads. An error ends the work.
    pub progress: &'a (dyn Fn() -> Result<()> + Sync),
}

pub struct Chart {
    pub columns: Columns,
    pub resting: Resting,
    pub traded: Traded,
    /// The board's, in order and up to the present.
    pub gaps: Vec<Gap>,
}

impl Chart {
    pub fn read(archive: &Archive, query: &Query, now: Time) -> Result<Self> {
        let columns = Columns::over(&query.span, query.most_columns);
        let stream = Stream::new(Dataset::Board, query.product);
        let timeline = archive.timeline(&stream, &columns.span(), now)?;
        let sampler = Sampler::new(archive, &timeline, columns, query.progress);
        let traded = Traded::read(archive, query.product, columns, query.most_trades)?;
        let sample = |prices| sampler.sample(Rows::over(&prices, query.most_rows));
        let resting = match &query.prices {
            Some(prices) => sample(prices.clone())?,
            None => {
                let (quoted, margin) = sampler.probe(PROBES)?;
                let seen = extremes(quoted.into_iter().chain(traded.prices()));
                let first = sample(widened(seen, margin))?;
                // Quotes can move between the probes without a trade.
                match first.shows_every_quote() {
                    true => first,
                    false => sample(widened(extremes(first.quoted_prices()), margin))?,
                }
            }
        };
        let mut gaps: Vec<Gap> = timeline.gaps().chain(resting.losses.iter().cloned()).collect();
        gaps.iter_mut().for_each(|(gap, _)| gap.end = gap.end.min(now));
        gaps.retain(|(gap, _)| !gap.is_empty());
        gaps.sort_by_key(|(gap, _)| gap.start);
        Ok(Self { columns, resting, traded, gaps })
    }

    /// Neighbours that a column cannot tell apart become one, with the reason of the longest.
    pub fn visible_gaps(&self) -> Vec<Gap> {
        self.columns.join(self.gaps.iter().cloned())
    }
}

fn extremes(prices: impl Iterator<Item = f64>) -> Option<RangeInclusive<f64>> {
    let points = prices.map(|price| price..=price);
    points.reduce(|all, one| all.start().min(*one.start())..=all.end().max(*one.end()))
}

fn widened(prices: Option<RangeInclusive<f64>>, margin: f64) -> RangeInclusive<f64> {
    let (low, high) = prices.map_or((0.0, 0.0), RangeInclusive::into_inner);
    let margin = margin.max((high - low) * 0.12).max(high * 1e-4);
    (low - margin).max(0.0)..=high + margin
}
