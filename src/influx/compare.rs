//! Counts a board's or a ticker's points in InfluxDB and in the archive, step by step.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use rangemap::RangeSet;

use super::client::Client;
use super::query::{during, integers, name, text};
use super::range_reader::RangeReader;
use super::selection::Selection;
use super::{line, points};
use crate::market::{Dataset, Span, Stream, Time, widen};

/// A point's time is closer than this to its message's.
pub const STAMP_REACH: Duration = Duration::from_secs(2);

/// A measurement's points of one product. InfluxQL counts those that have a field.
pub struct Counted {
    measurement: String,
    field: &'static str,
    /// Unless the measurement is the product's own.
    product: Option<String>,
    pub steps: BTreeMap<Time, Counts>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub found: u64,
    pub expected: u64,
}

pub struct Comparison {
    /// A board's levels come first.
    pub measurements: Vec<Counted>,
    step: Duration,
    /// Where messages are not expected, because InfluxDB may have another recorder's copies.
    pub held_back: RangeSet<Time>,
    /// Where messages are damaged or pruned.
    pub absent: RangeSet<Time>,
}

impl Counted {
    fn of(stream: &Stream) -> Vec<Self> {
        let own = |field| Self {
            measurement: points::measurement(stream),
            field,
            product: None,
            steps: BTreeMap::new(),
        };
        let shared = |measurement: &str, field| Self {
            measurement: measurement.into(),
            product: Some(stream.names().1.into()),
            ..own(field)
        };
        match stream.dataset {
            Dataset::Board => {
                vec![own("price"), shared("quote", "mid"), shared("depth", "snapshot_ms")]
            }
            _ => vec![own("tick_id")],
        }
    }

    fn statement(&self, span: &Span, step: Duration) -> String {
        let (field, measurement, secs) =
            (name(self.field), name(&self.measurement), step.as_secs());
        let product =
            self.product.as_ref().map(|product| format!("product = {} AND ", text(product)));
        format!(
            "SELECT count({field}) FROM {measurement} WHERE {}{} GROUP BY time({secs}s) fill(none)",
            product.unwrap_or_default(),
            during(span)
        )
    }

    fn counts(&self, line: &[u8]) -> bool {
        let has_field = || memchr::memmem::find(line, self.field.as_bytes()).is_some();
        // Every level has a price, and they are nearly all of the lines.
        line::measurement_of(line) == self.measurement.as_bytes()
            && (self.field == "price" || has_field())
    }
}

impl Comparison {
    /// InfluxDB is asked first, so that what is shipped meanwhile never passes for a surplus.
    pub fn new(
        client: &mut Client,
        selection: &mut Selection,
        stream: &Stream,
        span: &Span,
        step: Duration,
    ) -> Result<Self> {
        let mut measurements = Counted::of(stream);
        let statements =
            Vec::from_iter(measurements.iter().map(|counted| counted.statement(span, step)));
        for (counted, series) in measurements.iter_mut().zip(client.query_all(&statements)?) {
            for (time, found) in integers(&series) {
                counted.steps.entry(time.floor(step)).or_default().found += found as u64;
            }
        }
        let mut reader = RangeReader::new(selection.archive, stream, &widen(span, STAMP_REACH))?;
        let mut held_back = RangeSet::new();
        reader.read_all(selection, |batch| {
            held_back.extend(batch.held_back.iter().map(|(_, span)| span.clone()));
            for line in line::split(&batch.lines) {
                let time = line::time_of(line);
                let counted = measurements.iter_mut().find(|counted| counted.counts(line));
                if let Some(counted) = counted.filter(|_| span.contains(&time)) {
                    counted.steps.entry(time.floor(step)).or_default().expected += 1;
                }
            }
            Ok(())
        })?;
        Ok(Self { measurements, step, held_back, absent: reader.absent })
    }

    /// The steps in which any measurement's counts are so.
    pub fn steps_where(&self, is_so: impl Fn(Counts) -> bool) -> RangeSet<Time> {
        let steps = self.measurements.iter().flat_map(|counted| &counted.steps);
        steps
            .filter(|(_, counts)| is_so(**counts))
            .map(|(&time, _)| time..time + self.step)
            .collect()
    }
}

impl Counts {
    pub fn missing(self) -> u64 {
        self.expected.saturating_sub(self.found)
    }

    pub fn surplus(self) -> u64 {
        self.found.saturating_sub(self.expected)
    }
}
