//! Sums the trades of the hours that lack their sums, a few hours at a time.

use std::time::Duration;

use anyhow::Result;

use super::traded::{Flow, SLICE};
use crate::archive::{Archive, SUMMED_HOUR, SumDetail};
use crate::market::{Dataset, Reason, Time, overlap, round_out};
use crate::replay::trades::trades;

/// By then REST has added what the stream dropped.
const SETTLED_AFTER: Duration = Duration::from_mins(5);
/// The recorder does a step between two commits.
const HOURS_A_STEP: usize = 3;
const SLICES_AN_HOUR: usize = (SUMMED_HOUR.as_secs() / SLICE.as_secs()) as usize;

/// The steps that are left: a product, and hours in a row.
#[derive(Default)]
pub struct Summing(Vec<(String, Vec<Time>)>);

impl Summing {
    pub fn plan(archive: &Archive, now: Time) -> Result<Self> {
        let mut steps = Vec::new();
        for stream in
            archive.streams()?.iter().filter(|stream| stream.dataset == Dataset::Executions)
        {
            let Some(extent) = archive.recorded_extent(stream)? else { continue };
            let settled = Time::MIN..(now - SETTLED_AFTER).floor(SUMMED_HOUR);
            let Some(span) = overlap(&round_out(&extent, SUMMED_HOUR), &settled) else { continue };
            let product = stream.names().1;
            let summed = archive.trade_sums(product, &span, SumDetail::Whole, &mut |_, _| {})?;
            for missing in summed.gaps(&span) {
                let hours =
                    std::iter::successors(Some(missing.start), |&hour| Some(hour + SUMMED_HOUR));
                let hours: Vec<_> = hours.take_while(|&hour| hour < missing.end).collect();
                steps
                    .extend(hours.chunks(HOURS_A_STEP).map(|hours| (product.into(), hours.into())));
            }
        }
        Ok(Self(steps))
    }

    /// Returns whether there was a step left. The latest hours come first.
    pub fn step(&mut self, archive: &Archive) -> Result<bool> {
        let Some((product, hours)) = self.0.pop() else { return Ok(false) };
        let reservation =
            archive.write(|transaction| transaction.reserve_hours(&product, &hours))?;
        let span = hours[0]..hours[hours.len() - 1] + SUMMED_HOUR;
        let mut slices = vec![Flow::default(); hours.len() * SLICES_AN_HOUR];
        let gaps = trades(archive, &product, &span, &mut |trade| {
            let slice = trade.received.since(span.start).as_secs() / SLICE.as_secs();
            slices[slice as usize].add(&Flow::of(&trade));
            Ok(())
        })?;
        archive.write(|transaction| {
            for (&hour, slices) in hours.iter().zip(slices.chunks(SLICES_AN_HOUR)) {
                // What is damaged may read well another day.
                let is_damaged = gaps.iter().any(|(gap, reason)| {
                    *reason == Reason::Damaged
                        && overlap(gap, &(hour..hour + SUMMED_HOUR)).is_some()
                });
                if !is_damaged {
                    let mut whole = Flow::default();
                    slices.iter().for_each(|slice| whole.add(slice));
                    let sums = [&Flow::pack(&[whole])[..], &Flow::pack(slices)];
                    transaction.put_trade_sums(&product, hour, reservation, sums)?;
                }
            }
            Ok(true)
        })
    }
}
