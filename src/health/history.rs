//! The recent troubles and restarts, and the messages that wait. They are kept in the archive,
//! because Raspberry Pi OS loses its log at a reboot.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::finding::Topic;
use crate::archive::Archive;
use crate::market::Time;

const NOTE: &str = "troubles";
pub(super) const DAY: Duration = Duration::from_hours(24);
const TROUBLES_KEPT: usize = 50;
const RESTARTS_KEPT: usize = 1000;
const MESSAGES_KEPT: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trouble {
    pub topic: Topic,
    pub text: String,
    pub from: Time,
    /// `None` while it lasts.
    pub to: Option<Time>,
    /// A message about it has been written.
    pub is_told: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// The latest last.
    pub troubles: Vec<Trouble>,
    pub(super) restarts: Vec<Time>,
    /// When the last hour's messages about crashes were written.
    pub(super) crashes_told: Vec<Time>,
    /// The oldest first.
    pub unsent: VecDeque<String>,
}

impl History {
    pub fn read(archive: &Archive) -> Result<Self> {
        Ok(archive.note(NOTE)?.unwrap_or_default())
    }

    pub fn save(&self, archive: &Archive) -> Result<()> {
        archive.write(|transaction| transaction.put_note(NOTE, self))
    }

    pub(super) fn restarts_in_the_day_until(&self, now: Time) -> usize {
        self.restarts.iter().filter(|&&restart| now.since(restart) < DAY).count()
    }

    /// Drops the oldest of whatever is too many, but no trouble that lasts.
    pub(super) fn trim(&mut self) {
        let surplus = self.troubles.len().saturating_sub(TROUBLES_KEPT);
        self.troubles.extract_if(.., |trouble| trouble.to.is_some()).take(surplus).for_each(drop);
        self.restarts.drain(..self.restarts.len().saturating_sub(RESTARTS_KEPT));
        self.unsent.drain(..self.unsent.len().saturating_sub(MESSAGES_KEPT));
    }
}
