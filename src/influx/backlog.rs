//! Reads the records past a cursor, and turns them into lines a batch at a time. The cursor stops
//! at a record that cannot be read, and goes by one only once that is marked as damaged.

use std::collections::HashMap;

use anyhow::Result;
use log::error;

use super::batch::{Batch, Lane};
use super::selection::Selection;
use crate::archive::{Archive, Found, Header, Record, SegmentId};
use crate::market::Stream;
use crate::replay::Follower;

pub struct Backlog {
    /// The last record that is wholly turned into lines.
    pub done: i64,
    current: Option<(i64, Record)>,
    places: HashMap<Stream, Place>,
}

/// How far a segment has been read. A merged record repeats what came before, which is skipped.
struct Place {
    segment: Option<SegmentId>,
    position: i64,
    follower: Follower,
}

impl Backlog {
    pub fn after(cursor: i64) -> Self {
        Self { done: cursor, current: None, places: HashMap::new() }
    }

    pub fn is_between_records(&self) -> bool {
        self.current.is_none()
    }

    /// Adds the next record's lines, as far as the batch has room. Returns false if there is none.
    pub fn read_next(
        &mut self,
        selection: &mut Selection,
        lane: Lane,
        batch: &mut Batch,
    ) -> Result<bool> {
        let next = match self.current.take() {
            Some((id, record)) => Some((id, Found::Record(record))),
            None => selection.archive.record_after(self.done)?,
        };
        let Some((id, found)) = next else { return Ok(false) };
        match found {
            Found::Record(record) if record.header.span.end <= selection.oldest => {}
            Found::Record(record) if !self.read(&record, selection, lane, batch)? => {
                self.current = Some((id, record));
                return Ok(true);
            }
            Found::Damaged(header) => mark_damage(selection.archive, header)?,
            Found::Record(_) | Found::Replaced => {}
        }
        self.done = id;
        Ok(true)
    }

    /// Returns whether the record was read to its end.
    fn read(
        &mut self,
        record: &Record,
        selection: &mut Selection,
        lane: Lane,
        batch: &mut Batch,
    ) -> Result<bool> {
        let Header { stream, segment, position, span, .. } = &record.header;
        let goes_on = |place: &Place| {
            segment.is_some()
                && place.segment == *segment
                && (*position..=record.next_position()).contains(&place.position)
        };
        // After an error the place stays out of the map, and is rebuilt.
        let mut place = match self.places.remove(stream).filter(goes_on) {
            Some(kept) => kept,
            None => {
                let follower = Follower::before(selection.archive, &record.header)?;
                Place { segment: *segment, position: *position, follower }
            }
        };
        selection.forget_history();
        while place.position < record.next_position() && !batch.is_full() {
            let entry = record.entry((place.position - position) as usize);
            let time = if segment.is_some() { entry.received } else { span.end.just_before() };
            selection.write(stream, (time, entry), lane, &mut place.follower, batch)?;
            place.position += 1;
        }
        let is_done = place.position == record.next_position();
        self.places.insert(stream.clone(), place);
        Ok(is_done)
    }
}

/// Makes `gaps` report it.
fn mark_damage(archive: &Archive, header: Option<Header>) -> Result<()> {
    error!("a record in the archive is damaged, and is not shipped: run `boardd check`");
    let Some(Header { stream, span, .. }) = &header else { return Ok(()) };
    archive.write(|transaction| transaction.mark_losses(stream, &transaction.losses(stream, span)?))
}
