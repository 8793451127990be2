//! Puts rows from overlapping records in order, holding only those that are not yet due.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::market::Time;

/// Rows with the same time and number count as one.
pub struct Reorder<T>(BTreeMap<(Time, i64), T>);

impl<T> Reorder<T> {
    pub fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn push(&mut self, time: Time, number: i64, row: T) {
        self.0.insert((time, number), row);
    }

    /// The caller knows that no row before `time` is still to come.
    pub fn release(&mut self, time: Time, each: &mut dyn FnMut(T) -> Result<()>) -> Result<()> {
        while let Some(first) = self.0.first_entry().filter(|first| first.key().0 < time) {
            each(first.remove())?;
        }
        Ok(())
    }
}
