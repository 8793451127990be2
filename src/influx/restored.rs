//! Holds back the points of a restored message, where InfluxDB has those of the lost one.

use std::collections::HashMap;

use anyhow::Result;
use rangemap::RangeSet;

use crate::archive::{Archive, Entry};
use crate::market::{Dataset, EXECUTION_LATENCY, Execution, Stream, Time, widen};

/// The times that are delivered to one destination, read as they are needed.
#[derive(Default)]
pub struct Delivered(HashMap<Stream, RangeSet<Time>>);

impl Delivered {
    /// Makes the entry a repeat, if its points would be there twice.
    pub fn check(
        &mut self,
        archive: &Archive,
        destination: &str,
        stream: &Stream,
        entry: &mut Entry,
    ) -> Result<()> {
        if !entry.is_restored {
            return Ok(());
        }
        if !self.0.contains_key(stream) {
            self.0.insert(stream.clone(), archive.delivered(stream, Some(destination))?);
        }
        let is_delivered = match stream.dataset {
            // A reply can come at any time after its executions.
            Dataset::Executions => {
                let executions = Execution::parse_all(&entry.message.body)?;
                executions.iter().any(|row| {
                    self.0[stream].overlaps(&widen(&row.exec_date.instant(), EXECUTION_LATENCY))
                })
            }
            _ => self.0[stream].contains(&entry.received),
        };
        entry.stamp.take_if(|_| is_delivered);
        Ok(())
    }
}
