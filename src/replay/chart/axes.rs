//! The grid. Its lines are multiples of a round step, so they stay put as a view moves.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::market::{Decimal, Gap, Span, Time, round_out};

const MILLIS: [u64; 9] = [1, 2, 5, 10, 20, 50, 100, 200, 500];
/// From half a minute on, each is a multiple of the slices or the hours in which trades are summed.
const SECS: [u64; 8] = [1, 2, 3, 5, 10, 30, 60, 90];
const MINUTES: [u64; 8] = [2, 3, 5, 10, 15, 20, 30, 45];
const HOURS: [u64; 7] = [1, 2, 3, 4, 6, 8, 12];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Columns {
    pub start: Time,
    pub step: Duration,
    pub count: usize,
}

impl Columns {
    /// The finest that need no more than `most` to hold the span, or two.
    pub fn over(span: &Span, most: usize) -> Self {
        let days = (0..).map(|doublings| 24 << doublings);
        let steps = (MILLIS.into_iter().map(Duration::from_millis))
            .chain(SECS.map(Duration::from_secs))
            .chain(MINUTES.map(Duration::from_mins))
            .chain(HOURS.into_iter().chain(days).map(Duration::from_hours));
        let mut grids = steps.map(|step| {
            let Span { start, end } = round_out(span, step);
            Self {
                start,
                step,
                count: end.since(start).as_nanos().div_ceil(step.as_nanos()) as usize,
            }
        });
        grids.find(|grid| grid.count <= most.max(2)).expect("the steps have no end")
    }

    pub fn span(&self) -> Span {
        self.start..self.start_of(self.count)
    }

    pub fn start_of(&self, column: usize) -> Time {
        self.start + self.step * column as u32
    }

    pub fn of(&self, time: Time) -> usize {
        (time.since(self.start).as_nanos() / self.step.as_nanos()) as usize
    }

    /// Joins short gaps that begin in one column. They come in order.
    pub fn join(&self, gaps: impl Iterator<Item = Gap>) -> Vec<Gap> {
        let (mut joined, mut longest) = (Vec::<Gap>::new(), Duration::ZERO);
        for (gap, reason) in gaps {
            let length = gap.end.since(gap.start);
            match joined.last_mut() {
                Some((last, cause))
                    if length < self.step && self.of(last.start) == self.of(gap.start) =>
                {
                    last.end = last.end.max(gap.end);
                    if length > longest {
                        (*cause, longest) = (reason, length);
                    }
                }
                _ => {
                    joined.push((gap, reason));
                    longest = length;
                }
            }
        }
        joined
    }
}

/// The lowest and the highest price, as someone has asked for them.
pub fn price_range((low, high): (f64, f64)) -> Result<RangeInclusive<f64>> {
    ensure!(
        0.0 <= low && low < high,
        "the low price ({low}) must be from 0 to below the high one ({high})"
    );
    Ok(low..=high)
}

/// Each holds the prices that are nearest to a multiple of the tick. The lowest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rows {
    first: u64,
    /// In a decimal's units.
    tick: u64,
    pub count: usize,
}

impl Rows {
    /// The finest that need no more than `most` to hold the prices, or six.
    pub fn over(prices: &RangeInclusive<f64>, most: usize) -> Self {
        let units = |price: f64| (price * Decimal::UNITS_IN_ONE as f64).round() as i64 as u64;
        let low = units(prices.start().max(0.0));
        let high = units(prices.end().max(0.0)).max(low);
        let ticks = (0..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
        let mut grids = ticks.map(|tick| {
            let [first, last] = [low, high].map(|units| (units + tick / 2) / tick);
            Self { first, tick, count: (last - first + 1) as usize }
        });
        grids.find(|grid| grid.count <= most.max(6)).expect("the last tick is half of any price")
    }

    /// The prices that they hold, in a decimal's units.
    pub(super) fn units(&self) -> Range<u64> {
        let edge = |row: u64| row.saturating_mul(self.tick).saturating_sub(self.tick / 2);
        edge(self.first)..edge(self.first + self.count as u64)
    }

    /// The row of a price among `units`.
    pub(super) fn of(&self, price: Decimal) -> usize {
        ((price.units() + self.tick / 2) / self.tick - self.first) as usize
    }

    pub fn tick(&self) -> f64 {
        self.tick as f64 / Decimal::UNITS_IN_ONE as f64
    }

    /// The price in the middle of a row.
    pub fn price(&self, row: usize) -> f64 {
        (self.first + row as u64) as f64 * self.tick as f64 / Decimal::UNITS_IN_ONE as f64
    }

    /// From the lower edge of the first to the upper edge of the last.
    pub fn edges(&self) -> RangeInclusive<f64> {
        self.price(0) - self.tick() / 2.0..=self.price(self.count) - self.tick() / 2.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The page relies on it to add columns to those that it has.
    #[test]
    fn a_grid_holds_what_was_asked_and_is_found_again_from_its_own_lines() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..5000 {
            let start = Time(random.i64(0..1 << 61));
            let span =
                start..start + Duration::from_nanos(1 + (random.u64(..) >> random.u32(4..60)));
            let most = random.usize(2..1200);
            let columns = Columns::over(&span, most);
            assert!(columns.count <= most && columns.start <= span.start);
            assert!(span.end <= columns.span().end);
            let tail = Columns::over(&(columns.start..columns.start_of(2)), 2);
            assert_eq!(tail.step, columns.step);

            let low = random.f64() * 10f64.powi(random.i32(-3..8));
            let prices = low..=low * (1.0 + random.f64());
            let rows = Rows::over(&prices, random.usize(20..400));
            assert_eq!(
                Rows::over(&(rows.price(0)..=rows.price(rows.count - 1)), rows.count).count,
                rows.count
            );
            assert!(
                *rows.edges().start() < low + 1e-8 && prices.end() - 1e-8 < *rows.edges().end()
            );
        }
        assert!(Columns::over(&Time::ALWAYS, 1).count <= 2);
        assert!(Rows::over(&(f64::NAN..=f64::INFINITY), 1).count <= 6);
    }
}
