//! Keeps live points from waiting behind old ones.
//!
//! One reader takes each record as it is committed. Where it meets an old one it skips it, and a
//! second reader starts from the cursor, with the room that is left in each batch. That one skips
//! nothing, and takes the first one's place when it has caught up. So one cursor is enough, at the
//! cost of sending the live points of that while twice.

use std::time::Duration;

use anyhow::Result;

use super::backlog::Backlog;
use super::batch::{Batch, Lane};
use super::selection::Selection;
use crate::market::Time;

const LIVE: Duration = Duration::from_secs(10);
/// A live record is among this many latest, whatever else is being written.
const LATEST_RECORDS: i64 = 512;

pub struct Lanes {
    /// `None` for a command, which has nothing live to hurry for.
    live: Option<Backlog>,
    old: Option<Backlog>,
}

impl Lanes {
    pub fn after(cursor: i64, is_recording: bool) -> Self {
        let reader = Some(Backlog::after(cursor));
        if is_recording {
            Self { live: reader, old: None }
        } else {
            Self { live: None, old: reader }
        }
    }

    /// The record up to which all are turned into lines.
    pub fn done(&self) -> i64 {
        self.old.as_ref().or(self.live.as_ref()).expect("there is always a reader").done
    }

    pub fn fill(&mut self, selection: &mut Selection, batch: &mut Batch, now: Time) -> Result<()> {
        self.fill_live(selection, batch, now)?;
        while let Some(old) = self.old.as_mut().filter(|_| !batch.is_full()) {
            if !old.read_next(selection, Lane::Old, batch)? {
                if self.live.is_some() {
                    self.live = self.old.take();
                }
                break;
            }
        }
        Ok(())
    }

    fn fill_live(&mut self, selection: &mut Selection, batch: &mut Batch, now: Time) -> Result<()> {
        let (Some(live), archive) = (&mut self.live, selection.archive) else { return Ok(()) };
        while !batch.is_full() {
            let next = if live.is_between_records() { archive.end_after(live.done)? } else { None };
            match next {
                Some((id, end)) if end + LIVE < now => {
                    self.old.get_or_insert_with(|| Backlog::after(live.done));
                    let last = archive.last_record_id()?;
                    live.done = id.max(last - LATEST_RECORDS).min(last).max(live.done + 1);
                }
                _ if live.read_next(selection, Lane::Live, batch)? => {}
                _ => break,
            }
        }
        Ok(())
    }
}
