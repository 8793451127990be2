//! What was traded in each column: from the sums where they are fine enough, else trade by trade.

use std::time::Duration;

use anyhow::Result;
use rangemap::RangeSet;

use super::axes::Columns;
use crate::archive::{Archive, SUMMED_HOUR, SumDetail};
use crate::market::{Span, Taker, Time};
use crate::replay::trades::{Trade, trades};

pub(super) const SLICE: Duration = Duration::from_secs(30);
/// A stored flow: its slice's number in the hour, and six floats.
const FLOW_BYTES: usize = 25;

/// The trades of some time. Each pair is what takers bought, and what they sold.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flow {
    pub sizes: [f64; 2],
    notionals: [f64; 2],
    pub low: f64,
    pub high: f64,
}

impl Flow {
    pub(super) fn of(trade: &Trade) -> Self {
        let (price, size) = (trade.price.to_f64(), trade.size.to_f64());
        let sizes = match trade.taker {
            Taker::Buy => [size, 0.0],
            Taker::Sell => [0.0, size],
            Taker::None => [size / 2.0; 2],
        };
        Self { sizes, notionals: sizes.map(|size| size * price), low: price, high: price }
    }

    pub fn is_empty(&self) -> bool {
        self.sizes == [0.0; 2]
    }

    /// Weighted by size. `None` for a side that took nothing.
    pub fn mean_prices(&self) -> [Option<f64>; 2] {
        [0, 1].map(|side| (self.sizes[side] > 0.0).then(|| self.notionals[side] / self.sizes[side]))
    }

    pub(super) fn add(&mut self, other: &Self) {
        if self.is_empty() {
            *self = *other;
        } else if !other.is_empty() {
            for side in 0..2 {
                self.sizes[side] += other.sizes[side];
                self.notionals[side] += other.notionals[side];
            }
            (self.low, self.high) = (self.low.min(other.low), self.high.max(other.high));
        }
    }

    pub(super) fn pack(slices: &[Self]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (index, flow) in (0..).zip(slices).filter(|(_, flow)| !flow.is_empty()) {
            let numbers = [flow.sizes, flow.notionals, [flow.low, flow.high]].into_iter().flatten();
            bytes.push(index);
            bytes.extend(numbers.flat_map(|number| (number as f32).to_le_bytes()));
        }
        bytes
    }

    fn unpack(bytes: &[u8]) -> impl Iterator<Item = (u32, Self)> {
        bytes.as_chunks::<FLOW_BYTES>().0.iter().map(|[index, numbers @ ..]| {
            let number = |at: usize| f64::from(f32::from_le_bytes(numbers.as_chunks().0[at]));
            let (sizes, notionals) = ([0, 1].map(number), [2, 3].map(number));
            ((*index).into(), Self { sizes, notionals, low: number(4), high: number(5) })
        })
    }
}

pub struct Traded {
    /// One for each column.
    pub flows: Vec<Flow>,
    /// The times whose trades were too many to read, and are left out.
    pub unread: Vec<Span>,
}

#[derive(Debug, thiserror::Error)]
#[error("too many trades from {0}")]
struct TooMany(Time);

impl Traded {
    pub(super) fn read(
        archive: &Archive,
        product: &str,
        columns: Columns,
        mut most_trades: usize,
    ) -> Result<Self> {
        let (span, mut flows) = (columns.span(), vec![Flow::default(); columns.count]);
        let mut add = |time: Time, flow: &Flow| {
            if span.contains(&time) {
                flows[columns.of(time)].add(flow);
            }
        };
        let mut summed = RangeSet::new();
        if columns.step >= SLICE {
            let detail =
                if columns.step >= SUMMED_HOUR { SumDetail::Whole } else { SumDetail::Slices };
            let hours = span.start.floor(SUMMED_HOUR)..span.end;
            summed = archive.trade_sums(product, &hours, detail, &mut |hour, bytes| {
                Flow::unpack(bytes).for_each(|(slice, flow)| add(hour + SLICE * slice, &flow));
            })?;
        }
        let mut unread = Vec::new();
        // The latest first, because the present is never summed.
        for part in Vec::from_iter(summed.gaps(&span)).into_iter().rev() {
            let outcome = trades(archive, product, &part, &mut |trade| {
                most_trades = most_trades.checked_sub(1).ok_or(TooMany(trade.received))?;
                add(trade.received, &Flow::of(&trade));
                Ok(())
            });
            if let Err(error) = outcome {
                unread.push(error.downcast::<TooMany>()?.0..part.end);
            }
        }
        Ok(Self { flows, unread })
    }

    pub(super) fn prices(&self) -> impl Iterator<Item = f64> {
        self.flows.iter().filter(|flow| !flow.is_empty()).flat_map(|flow| [flow.low, flow.high])
    }
}
