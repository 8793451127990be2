//! Plans the fewest requests that fill the holes. A pure function over *slots*: the numbered
//! places where a source can have a row, with its closed times left out.

use std::ops::Range;

pub type Slots = Range<i64>;

/// Keeps a plan in memory. What is beyond it is planned by the next run.
pub const MAX_REQUESTS: usize = 1_000_000;

/// How a source can be asked.
#[derive(Clone, Copy, Debug)]
pub struct Ways {
    pub by_symbol: bool,
    pub by_time: bool,
    /// The most slots to ask for at once. One under the row limit, so that a whole reply looks whole.
    pub reach: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ask {
    BySymbol { symbol: usize, slots: Slots },
    ByTime { slot: i64 },
}

/// What is left of `wanted` without `covered`, which is in order.
pub fn holes(wanted: Slots, covered: &[Slots]) -> impl Iterator<Item = Slots> {
    let relevant = &covered[covered.partition_point(|range| range.end <= wanted.start)..];
    let relevant = relevant.iter().take_while(move |range| range.start < wanted.end).cloned();
    let mut from = wanted.start;
    let hole_before = move |range: Slots| {
        let hole = from..range.start;
        from = from.max(range.end);
        (!hole.is_empty()).then_some(hole)
    };
    relevant.chain(std::iter::once(wanted.end..wanted.end)).filter_map(hole_before)
}

/// `missing` holds each symbol's holes, in order. A slot that many symbols lack is asked by time
/// and the rest by symbol; where "many" begins is chosen by cost, and may be "any" or "never".
pub fn plan(missing: &[Vec<Slots>], ways: Ways) -> Vec<Ask> {
    let demand = if ways.by_time { demand(missing) } else { Vec::new() };
    let wanted_by = |least: usize| -> Vec<Slots> {
        let mut slots: Vec<Slots> = Vec::new();
        for (range, _) in demand.iter().filter(|(_, symbols)| *symbols >= least) {
            match slots.last_mut() {
                Some(last) if last.end == range.start => last.end = range.end,
                _ => slots.push(range.clone()),
            }
        }
        slots
    };
    let mut best = (i64::MAX, wanted_by(1));
    if ways.by_symbol {
        let thresholds = std::iter::successors(Some(1), |least| {
            Some(least * 2).filter(|&next| next <= missing.len())
        });
        let mut candidates: Vec<_> = thresholds.chain([usize::MAX]).map(wanted_by).collect();
        candidates.dedup();
        for by_time in candidates.into_iter().rev() {
            let mut cost: i64 = by_time.iter().map(|range| range.end - range.start).sum();
            if cost < best.0 {
                by_symbol(missing, &by_time, ways.reach, |_| cost += 1);
            }
            if cost < best.0 {
                best = (cost, by_time);
            }
        }
    }
    let by_time = best.1;
    let mut asks: Vec<Ask> = by_time
        .iter()
        .cloned()
        .flatten()
        .map(|slot| Ask::ByTime { slot })
        .take(MAX_REQUESTS)
        .collect();
    by_symbol(missing, &by_time, ways.reach, |ask| {
        asks.extend((asks.len() < MAX_REQUESTS).then_some(ask))
    });
    asks
}

/// How many symbols lack each stretch of slots.
fn demand(missing: &[Vec<Slots>]) -> Vec<(Slots, usize)> {
    let mut edges: Vec<(i64, isize)> =
        missing.iter().flatten().flat_map(|hole| [(hole.start, 1), (hole.end, -1)]).collect();
    edges.sort_unstable_by_key(|&(slot, _)| slot);
    let mut symbols = 0;
    let stretch = |pair: &[(i64, isize)]| {
        symbols += pair[0].1;
        (pair[0].0 < pair[1].0).then_some((pair[0].0..pair[1].0, symbols as usize))
    };
    edges.windows(2).filter_map(stretch).collect()
}

/// Each request starts at the first slot still missing and takes all within its reach, across
/// covered stretches too. No other choice needs fewer.
fn by_symbol(missing: &[Vec<Slots>], by_time: &[Slots], reach: i64, mut each: impl FnMut(Ask)) {
    for (symbol, own) in missing.iter().enumerate() {
        let mut open: Option<Slots> = None;
        for mut hole in own.iter().flat_map(|hole| holes(hole.clone(), by_time)) {
            while !hole.is_empty() {
                if let Some(slots) = open.take_if(|slots| slots.start + reach <= hole.start) {
                    each(Ask::BySymbol { symbol, slots });
                }
                let start = open.map_or(hole.start, |slots| slots.start);
                hole.start = hole.end.min(start + reach);
                open = Some(start..hole.start);
            }
        }
        if let Some(slots) = open {
            each(Ask::BySymbol { symbol, slots });
        }
    }
}

#[cfg(test)]
#[allow(clippy::single_range_in_vec_init)]
mod tests {
    use super::*;

    const BOTH: Ways = Ways { by_symbol: true, by_time: true, reach: 4999 };

    #[test]
    fn a_new_day_and_a_new_symbol_cost_one_request_each() {
        let mut missing = vec![vec![2600..2601]; 3000];
        assert_eq!(plan(&missing, BOTH), [Ask::ByTime { slot: 2600 }]);
        missing.push(vec![0..2601]);
        assert_eq!(
            plan(&missing, BOTH),
            [Ask::ByTime { slot: 2600 }, Ask::BySymbol { symbol: 3000, slots: 0..2600 }]
        );
    }

    #[test]
    fn every_hole_is_asked_for_at_no_more_cost_than_either_way_alone() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let symbol = |random: &mut fastrand::Rng| {
                let density = random.u8(..);
                let covered: Vec<_> = (0..30)
                    .filter(|_| random.u8(..) < density)
                    .map(|slot| slot..slot + 1)
                    .collect();
                holes(0..30, &covered).collect()
            };
            let missing: Vec<Vec<Slots>> =
                (0..random.usize(1..12)).map(|_| symbol(&mut random)).collect();
            let both = Ways { reach: random.i64(1..40), ..BOTH };
            let plans = [both, Ways { by_time: false, ..both }, Ways { by_symbol: false, ..both }]
                .map(|ways| plan(&missing, ways));
            assert!(plans[0].len() <= plans[1].len().min(plans[2].len()));
            for (symbol, holes) in missing.iter().enumerate() {
                for slot in holes.iter().cloned().flatten() {
                    let asks = |ask: &Ask| match ask {
                        Ask::ByTime { slot: asked } => *asked == slot,
                        Ask::BySymbol { symbol: asked, slots } => {
                            assert!(slots.end - slots.start <= both.reach);
                            *asked == symbol && slots.contains(&slot)
                        }
                    };
                    assert!(plans.iter().all(|plan| plan.iter().any(asks)));
                }
            }
        }
    }
}
