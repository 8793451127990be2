//! The lines of one file that could not be read.

use anyhow::{Result, bail, ensure};

use super::times::NeedsZone;
use crate::http::quote;
use crate::market::count;

const MAX_IN_A_ROW: u64 = 1000;
const LISTED: usize = 20;

#[derive(Default)]
pub struct BadLines {
    /// The first few, each with its cause.
    listed: Vec<String>,
    count: u64,
    in_a_row: u64,
    has_good_lines: bool,
    /// The line in which the file is last cut off.
    cut: Option<u64>,
    /// The first cut with good lines after it.
    inner_cut: Option<u64>,
}

impl BadLines {
    pub fn note_good(&mut self) {
        (self.has_good_lines, self.in_a_row) = (true, 0);
        self.inner_cut = self.inner_cut.or(self.cut.take());
    }

    pub fn note_cut(&mut self, number: u64) {
        self.cut = Some(number);
    }

    /// Fails if reading on would be of no use.
    pub fn note_bad(&mut self, number: u64, error: anyhow::Error) -> Result<()> {
        if error.is::<NeedsZone>() {
            return Err(error.context(format!("line {number}")));
        }
        if self.listed.len() < LISTED {
            self.listed.push(format!("line {number}: {}", quote(&format!("{error:#}"), None)));
        }
        (self.count, self.in_a_row) = (self.count + 1, self.in_a_row + 1);
        ensure!(
            self.in_a_row < MAX_IN_A_ROW,
            "{MAX_IN_A_ROW} lines in a row cannot be read ({})",
            self.listed[0]
        );
        Ok(())
    }

    pub fn has_good_lines(&self) -> bool {
        self.has_good_lines
    }

    /// What to tell the user about a file that has been read.
    pub fn remarks(&self, name: &str) -> Vec<String> {
        if !self.has_good_lines {
            return Vec::new();
        }
        let mut remarks =
            Vec::from_iter(self.listed.iter().map(|line| format!("{name}, {line}; it is skipped")));
        if self.count > LISTED as u64 {
            remarks.push(format!("{name} has {} in all", count(self.count, "bad line")));
        }
        remarks.extend(self.cut.map(|number| {
            format!("{name} is cut off in line {number}, and is imported up to there")
        }));
        remarks
    }

    /// A recorder's log may have stray lines, and ends where it was stopped. A table has no stray rows.
    pub fn verdict(&self, is_table: bool) -> Result<()> {
        match (self.listed.first(), self.inner_cut, self.cut) {
            (Some(first), ..) if !self.has_good_lines => {
                bail!("no line of it can be read ({first})")
            }
            (.., Some(_)) if !self.has_good_lines => {
                bail!("it is cut off before its first message")
            }
            (_, Some(number), _) => bail!(
                "its gzip data is cut off in line {number}, and starts anew there; the rest is imported"
            ),
            (Some(first), ..) if is_table => {
                bail!("{} cannot be read ({first}); the rest is imported", count(self.count, "row"))
            }
            _ => Ok(()),
        }
    }
}
