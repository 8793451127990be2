//! Samples the book into a grid of price by time, in memory that does not depend on the span.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::archive::Archive;
use crate::market::{Book, Dataset, Gap, Level, Side, Span, Stream, Time};
use crate::replay::playback::{Event, play};

pub const COLUMNS: usize = 600;
pub const ROWS: usize = 200;
const LEVELS_A_SIDE: usize = 400;
/// From here on, seeking to each column costs less than playing everything.
const SEEK_FROM: Duration = Duration::from_secs(240);
/// The picture reaches about this many levels beyond the extremes of the mid price.
const MARGIN_LEVELS: usize = 80;

pub struct Liquidity {
    pub prices: Range<f64>,
    /// The resting size in each cell, column by column, the lowest price first.
    pub sizes: Vec<f64>,
    pub gaps: Vec<Gap>,
}

/// Bids and asks, best first. Both are empty where the book is not known.
type Sample = [Vec<Level>; 2];

impl Liquidity {
    pub fn sample(
        archive: &Archive,
        product: &str,
        span: &Span,
        progress: &dyn Fn(Time),
    ) -> Result<Self> {
        let timeline =
            archive.timeline(&Stream::new(Dataset::Board, product), span, Time::now())?;
        let mut gaps: Vec<Gap> = timeline.gaps().collect();
        let step = span.end.since(span.start) / COLUMNS as u32;
        let covered: Vec<Span> = timeline.covered().map(|(covered, _)| covered).collect();
        let seeks = step >= SEEK_FROM || covered.len() > COLUMNS;
        let first_covered = |column: u32| {
            let start = span.start + step * column;
            let next = covered.get(covered.partition_point(|covered| covered.end <= start))?;
            Some(next.start.max(start)).filter(|&time| time < start + step)
        };
        let parts: Vec<Span> = match seeks {
            true => (0..COLUMNS as u32).filter_map(first_covered).map(Time::instant).collect(),
            false => vec![span.clone()],
        };
        let mut samples: Vec<Option<Sample>> = vec![None; COLUMNS];
        for part in parts {
            play(archive, product, &part, &mut |event| {
                match event {
                    Event::Book { time, book, .. } => {
                        samples[column_of(span, time)].get_or_insert_with(|| {
                            progress(time);
                            take(book)
                        });
                    }
                    Event::Gap(gap) if timeline.is_covered(gap.0.start) => gaps.push(gap),
                    Event::Gap(_) => {}
                }
                Ok(())
            })?;
        }
        let prices = price_range(samples.iter().flatten());
        ensure!(
            !prices.is_empty(),
            "the book of {product} is not known in that time: see `boardd gaps`"
        );
        let mut liquidity = Self { prices, sizes: vec![0.0; COLUMNS * ROWS], gaps };
        let mut standing = None;
        for (column, sample) in samples.iter().enumerate() {
            // A column without a message shows the book before it, unless that is not covered.
            let middle = span.start + step * column as u32 + step / 2;
            let is_covered = timeline.is_covered(middle);
            standing = sample.as_ref().or(standing.filter(|_| is_covered));
            for level in standing.into_iter().flatten().flatten() {
                if let Some(row) = liquidity.row_of(level.price.to_f64()) {
                    liquidity.sizes[column * ROWS + row] += level.size.to_f64();
                }
            }
        }
        Ok(liquidity)
    }

    pub fn row_of(&self, price: f64) -> Option<usize> {
        let share = (price - self.prices.start) / (self.prices.end - self.prices.start);
        (0.0..1.0).contains(&share).then_some((share * ROWS as f64) as usize)
    }
}

pub fn column_of(span: &Span, time: Time) -> usize {
    let share = time.since(span.start).div_duration_f64(span.end.since(span.start));
    ((share * COLUMNS as f64) as usize).min(COLUMNS - 1)
}

fn take(book: &Book) -> Sample {
    Side::BOTH.map(|side| book.top(side, LEVELS_A_SIDE).to_vec())
}

fn price_range<'a>(samples: impl Iterator<Item = &'a Sample>) -> Range<f64> {
    let (mut low, mut high, mut margins) = (f64::INFINITY, f64::NEG_INFINITY, Vec::new());
    for side in samples.flatten().filter(|side| !side.is_empty()) {
        let best = side[0].price.to_f64();
        (low, high) = (low.min(best), high.max(best));
        margins.push((side[MARGIN_LEVELS.min(side.len() / 3)].price.to_f64() - best).abs());
    }
    margins.sort_by(f64::total_cmp);
    let Some(&usual) = margins.get(margins.len() / 2) else { return 0.0..0.0 };
    let margin = usual.max((high - low) * 0.1).max(high * 1e-4);
    (low - margin).max(0.0)..high + margin
}
