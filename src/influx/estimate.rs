//! How large the backlog is, and how long it will take.

use std::time::Duration;

use anyhow::Result;

use crate::archive::Archive;
use crate::market::{Dataset, overlap};

/// As on a busy board.
const POINTS_A_BYTE: f64 = 0.42;
const LEVELS_A_SECOND: f64 = 175.0;
const OTHER_POINTS_A_SECOND: f64 = 2.0;
/// What a batch's share in the rate shrinks to with each later one.
const FADING: f64 = 0.95;

/// The rate of the latest full batches.
#[derive(Default)]
pub struct Rate {
    points: f64,
    secs: f64,
}

impl Rate {
    pub fn add(&mut self, points: u64, took: Duration) {
        self.points = self.points * FADING + points as f64;
        self.secs = self.secs * FADING + took.as_secs_f64();
    }

    pub fn time_for(&self, points: u64) -> Option<Duration> {
        Duration::try_from_secs_f64(points as f64 * self.secs / self.points).ok()
    }
}

/// Those past the cursor, and those that are due again.
pub fn points_left(archive: &Archive, destination: &str, cursor: Option<i64>) -> Result<u64> {
    let bytes = cursor.map(|cursor| archive.bytes_after(cursor)).transpose()?;
    let mut points = bytes.unwrap_or(0.0) * POINTS_A_BYTE;
    for (stream, span, _) in archive.owed(destination)?.iter().filter(|(.., owed)| owed.is_due) {
        let segments = archive.segments(stream, span)?;
        let held = segments.iter().filter_map(|segment| overlap(&segment.span, span));
        let rate =
            if stream.dataset == Dataset::Board { LEVELS_A_SECOND } else { OTHER_POINTS_A_SECOND };
        points += rate * held.map(|held| held.end.since(held.start).as_secs_f64()).sum::<f64>();
    }
    Ok(points as u64)
}
