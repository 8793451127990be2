//! The resting size in each cell. A column shows the book at its last covered instant, or if it
//! is wide, at a sample that the archive keeps of it.

use std::num::NonZero;

use anyhow::Result;

use super::axes::{Columns, Rows};
use crate::archive::{Archive, FINEST_SAMPLING, Segment, Timeline};
use crate::market::{Book, Decimal, Gap, Level, Reason, Side, Span};
use crate::replay::seeker::Seeker;

/// A wide view's time goes into unpacking records, which threads can share.
const MOST_THREADS: usize = 3;
const COLUMNS_A_THREAD: usize = 100;
/// The picture reaches about this many levels beyond the best prices.
const MARGIN_LEVELS: usize = 50;

#[derive(Clone, Copy, Debug, Default)]
pub struct Quote {
    /// The bid and the ask.
    pub best: [Option<f64>; 2],
    /// The prices beyond which a cut snapshot leaves the book incomplete.
    pub cuts: [Option<f64>; 2],
}

impl Quote {
    pub fn is_beyond_reach(&self, price: f64) -> bool {
        let [lowest, highest] = self.cuts;
        lowest.is_some_and(|cut| price < cut) || highest.is_some_and(|cut| price > cut)
    }
}

pub struct Resting {
    pub rows: Rows,
    /// Column by column.
    pub sizes: Vec<f32>,
    /// `None` where the book is not known.
    pub quotes: Vec<Option<Quote>>,
    /// Columns that are covered, and could not be read.
    pub(super) losses: Vec<Gap>,
}

impl Resting {
    pub(super) fn quoted_prices(&self) -> impl Iterator<Item = f64> {
        self.quotes.iter().flatten().flat_map(|quote| quote.best).flatten()
    }

    pub(super) fn shows_every_quote(&self) -> bool {
        self.quoted_prices().all(|price| self.rows.edges().contains(&price))
    }

    /// The size that gets the brightest colour. A few walls must not darken all the rest.
    pub fn brightest(&self) -> f32 {
        let mut sizes: Vec<f32> = self.sizes.iter().copied().filter(|&size| size > 0.0).collect();
        match sizes.len() {
            0 => 1.0,
            count => *sizes.select_nth_unstable_by(count * 995 / 1000, f32::total_cmp).1,
        }
    }
}

/// The last covered part of a column, and the segment that covers it.
type Source<'a> = Option<(Span, &'a Segment)>;
type Progress<'a> = &'a (dyn Fn() -> Result<()> + Sync);

pub struct Sampler<'a> {
    archive: &'a Archive,
    columns: Columns,
    /// One for each column.
    sources: Vec<Source<'a>>,
    progress: Progress<'a>,
}

impl<'a> Sampler<'a> {
    pub fn new(
        archive: &'a Archive,
        timeline: &'a Timeline,
        columns: Columns,
        progress: Progress<'a>,
    ) -> Self {
        let mut sources = vec![None; columns.count];
        for (span, segment) in timeline.covered() {
            let reached = sources.iter_mut().enumerate().skip(columns.of(span.start));
            for (column, source) in
                reached.take_while(|(column, _)| columns.start_of(*column) < span.end)
            {
                let part = span.start.max(columns.start_of(column))
                    ..span.end.min(columns.start_of(column + 1));
                *source = segment.map(|segment| (part, segment));
            }
        }
        Self { archive, columns, sources, progress }
    }

    /// The best prices of about `count` books, and how far beyond them a picture should reach.
    pub fn probe(&self, count: usize) -> Result<(Vec<f64>, f64)> {
        let covered: Vec<Source> =
            self.sources.iter().filter(|source| source.is_some()).cloned().collect();
        let some = covered.iter().rev().step_by(covered.len().div_ceil(count).max(1)).rev();
        let (mut prices, mut margins) = (Vec::new(), Vec::new());
        visit(self.archive, &Vec::from_iter(some.cloned()), self.progress, |_, book| {
            for levels in Side::BOTH.map(|side| book.side(side)) {
                if let Some(best) = levels.first().map(|level| level.price.to_f64()) {
                    let far = levels[MARGIN_LEVELS.min(levels.len() / 3)].price.to_f64();
                    prices.push(best);
                    margins.push((far - best).abs());
                }
            }
        })?;
        margins.sort_by(f64::total_cmp);
        Ok((prices, margins.get(margins.len() / 2).copied().unwrap_or(0.0)))
    }

    pub fn sample(&self, rows: Rows) -> Result<Resting> {
        let count = self.columns.count;
        let (mut sizes, mut quotes) = (vec![0.0; count * rows.count], vec![None; count]);
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let share = count.div_ceil(cores.min(MOST_THREADS)).max(COLUMNS_A_THREAD);
        let mut parts = (self.sources.chunks(share))
            .zip(sizes.chunks_mut(share * rows.count).zip(quotes.chunks_mut(share)))
            .map(|(sources, (sizes, quotes))| Part { sources, sizes, quotes });
        let progress = self.progress;
        std::thread::scope(|threads| -> Result<()> {
            let (own, mut others) = (parts.next(), Vec::new());
            for part in parts {
                let archive = self.archive.fresh()?;
                others.push(threads.spawn(move || part.fill(&archive, rows, progress)));
            }
            own.map_or(Ok(()), |part| part.fill(self.archive, rows, progress))?;
            others.into_iter().try_for_each(|other| other.join().expect("a panic aborts"))
        })?;
        let is_lost = |&column: &usize| self.sources[column].is_some() && quotes[column].is_none();
        let span = |column| self.columns.start_of(column)..self.columns.start_of(column + 1);
        let losses = (0..count).filter(is_lost).map(|column| (span(column), Reason::Damaged));
        Ok(Resting { losses: losses.collect(), rows, sizes, quotes })
    }
}

/// One thread's columns.
struct Part<'a> {
    sources: &'a [Source<'a>],
    sizes: &'a mut [f32],
    quotes: &'a mut [Option<Quote>],
}

impl Part<'_> {
    fn fill(self, archive: &Archive, rows: Rows, progress: Progress) -> Result<()> {
        visit(archive, self.sources, progress, |column, book| {
            let (sizes, edges) = (&mut self.sizes[column * rows.count..], rows.units());
            for side in Side::BOTH {
                let is_within = |level: &&Level| edges.contains(&level.price.units());
                let levels = book.side(side).iter().skip_while(|level| !is_within(level));
                for level in levels.take_while(is_within) {
                    sizes[rows.of(level.price)] += level.size.to_f64() as f32;
                }
            }
            self.quotes[column] = Some(Quote {
                best: Side::BOTH.map(|side| book.best(side).map(|level| level.price.to_f64())),
                cuts: Side::BOTH.map(|side| book.cut(side).map(Decimal::to_f64)),
            });
        })
    }
}

/// Calls `each` with the index and the book of each column that can be read.
fn visit(
    archive: &Archive,
    sources: &[Source],
    progress: Progress,
    mut each: impl FnMut(usize, &Book),
) -> Result<()> {
    let (mut last, mut sampled) = (None::<Seeker>, Book::default());
    for (index, source) in sources.iter().enumerate() {
        progress()?;
        let Some((span, segment)) = source else { continue };
        if span.end.since(span.start) >= FINEST_SAMPLING
            && let Some(snapshot) = archive.book_sample(segment.id, span)?
        {
            sampled.replace(&snapshot);
            each(index, &sampled);
            continue;
        }
        let time = span.end.just_before();
        let seeker = match last.take().filter(|last| last.walk.segment.id == segment.id) {
            Some(mut seeker) => seeker.go_to(archive, time).map(|()| seeker)?,
            None => Seeker::new(archive, segment, time)?,
        };
        if let Some(book) = last.insert(seeker).follower.book() {
            each(index, book);
        }
    }
    Ok(())
}
