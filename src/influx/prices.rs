//! The type of `price` in each measurement. Lines are written with floats, and changed here for a
//! measurement that has integers.

use std::collections::{HashMap, HashSet};

use anyhow::Result;

use super::batch::{Batch, Part};
use super::client::Client;
use super::query::{if_answered, name};
use super::{line, points};
use crate::config::PriceType;
use crate::market::Dataset;

/// By measurement. InfluxDB fixes a type only in each shard, so a write alone would not tell.
#[derive(Default)]
pub struct Prices(HashMap<Vec<u8>, PriceType>);

/// A batch with the prices that its measurements take.
pub struct Retyped {
    pub batch: Batch,
    /// The messages that have a fraction, for a measurement of integers.
    pub unfit: Batch,
}

impl Prices {
    /// Asks about the batch's measurements that are not known yet.
    pub fn learn(&mut self, client: &mut Client, batch: &Batch) -> Result<()> {
        for stream in batch.parts().iter().filter_map(|part| part.stream.as_ref()) {
            if !matches!(stream.dataset, Dataset::Board | Dataset::Executions) {
                continue;
            }
            let measurement = points::measurement(stream);
            if !self.0.contains_key(measurement.as_bytes()) {
                let existing = existing_type(client, &measurement)?;
                self.0.insert(measurement.into(), existing.unwrap_or(client.config.price));
            }
        }
        Ok(())
    }

    /// Returns whether the measurement is known, and was thought to have the other type.
    pub fn correct(&mut self, measurement: &[u8], price: PriceType) -> bool {
        self.0.get_mut(measurement).is_some_and(|known| std::mem::replace(known, price) != price)
    }

    /// `None` if the batch is right as it is.
    pub fn retype(&self, batch: &Batch) -> Option<Retyped> {
        let integers =
            Vec::from_iter(self.0.iter().filter(|(_, price)| **price == PriceType::Integer));
        if integers.is_empty() {
            return None;
        }
        let price = |line: &[u8]| {
            let measurement = line::measurement_of(line);
            let has_integers = integers.iter().any(|(name, _)| *name == measurement);
            has_integers.then(|| line::value_of(line, "price")).flatten()
        };
        // Part of a snapshot would pass for a whole book.
        let message =
            |part: &Part, line: &[u8]| (part.stream.clone(), line::time_of(line).micros());
        let mut with_fractions = HashSet::new();
        for (part, lines) in batch.lines_by_part() {
            let has_fraction =
                |line: &&[u8]| price(line).is_some_and(|at| line[at].contains(&b'.'));
            with_fractions.extend(lines.filter(has_fraction).map(|line| message(part, line)));
        }
        let is_unfit = |part: &Part, line: &[u8]| {
            !with_fractions.is_empty()
                && price(line).is_some()
                && with_fractions.contains(&message(part, line))
        };
        let retyped = batch.rewritten(|part, line, out| match price(line) {
            _ if is_unfit(part, line) => {}
            Some(at) => [&line[..at.end], b"i", &line[at.end..]]
                .iter()
                .for_each(|piece| out.extend_from_slice(piece)),
            None => out.extend_from_slice(line),
        });
        Some(Retyped { batch: retyped, unfit: batch.filtered(is_unfit) })
    }
}

/// A measurement whose shards differ gets floats, wherever it takes them.
fn existing_type(client: &mut Client, measurement: &str) -> Result<Option<PriceType>> {
    Ok(if_answered(price_types(client, measurement))?.and_then(|types| types.first().copied()))
}

/// The types that `price` has in a measurement's shards, floats first.
pub fn price_types(client: &mut Client, measurement: &str) -> Result<Vec<PriceType>> {
    let answer = client.query(&format!("SHOW FIELD KEYS FROM {}", name(measurement)))?;
    let rows = answer.iter().flat_map(|series| &series.values);
    let has = |kind: &str| {
        rows.clone().any(|row| matches!(&row[..], [key, found] if key == "price" && found == kind))
    };
    let types = [("float", PriceType::Float), ("integer", PriceType::Integer)].into_iter();
    Ok(types.filter(|(kind, _)| has(kind)).map(|(_, price)| price).collect())
}
