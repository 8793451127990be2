//! Reads the records past a cursor, and turns them into lines a batch at a time. The cursor stops
//! at a record that cannot be read, and goes by one only once that is marked as damaged.

use std::collections::HashMap;

use anyhow::Result;
use log::error;

use super::outbox::Outbox;
use super::points;
use super::restored::Delivered;
use crate::archive::{Archive, Found, Header, Record, SegmentId};
use crate::config::PriceType;
use crate::market::{Stream, Time, overlap};
use crate::replay::Follower;

pub struct Backlog {
    price: PriceType,
    /// The last record that is wholly turned into lines.
    pub done: i64,
    current: Option<(i64, Record)>,
    places: HashMap<Stream, Place>,
}

/// How far a segment has been read. A merged record repeats what came before, which is skipped.
struct Place {
    segment: Option<SegmentId>,
    position: i64,
    last_received: Time,
    follower: Follower,
}

impl Backlog {
    pub fn after(cursor: i64, price: PriceType) -> Self {
        Self { price, done: cursor, current: None, places: HashMap::new() }
    }

    /// Adds lines until the outbox is full or no record is left.
    pub fn fill(&mut self, archive: &Archive, outbox: &mut Outbox) -> Result<()> {
        while !outbox.is_full() {
            let next = match self.current.take() {
                Some((id, record)) => Some((id, Found::Record(record))),
                None => archive.record_after(self.done)?,
            };
            let Some((id, found)) = next else { break };
            match found {
                Found::Record(record) if !self.read(archive, &record, outbox)? => {
                    self.current = Some((id, record));
                    break;
                }
                Found::Damaged(header) => {
                    self.pass_over(archive, &outbox.destination, id, header)?
                }
                Found::Record(_) | Found::Replaced => {}
            }
            self.done = id;
        }
        Ok(())
    }

    /// Returns whether the record was read to its end.
    fn read(&mut self, archive: &Archive, record: &Record, outbox: &mut Outbox) -> Result<bool> {
        let Header { stream, segment, position, .. } = &record.header;
        let goes_on = |place: &Place| {
            segment.is_some()
                && place.segment == *segment
                && (*position..=record.next_position()).contains(&place.position)
        };
        // After an error the place stays out of the map, and is rebuilt.
        let mut place = match self.places.remove(stream).filter(goes_on) {
            Some(kept) => kept,
            None => {
                let follower = Follower::before(archive, &record.header)?;
                Place { segment: *segment, position: *position, last_received: Time::MIN, follower }
            }
        };
        let mut delivered = Delivered::default();
        while place.position < record.next_position() && !outbox.is_full() {
            let mut entry = record.entry((place.position - position) as usize);
            delivered.check(archive, &outbox.destination, stream, &mut entry)?;
            points::write(stream, &entry, self.price, &mut place.follower, &mut outbox.lines)?;
            outbox.note(&record.header, entry.received);
            (place.position, place.last_received) = (place.position + 1, entry.received);
        }
        let is_done = place.position == record.next_position();
        self.places.insert(stream.clone(), place);
        Ok(is_done)
    }

    /// Makes `gaps` report a damaged record, and notes that its points are still owed.
    fn pass_over(
        &self,
        archive: &Archive,
        destination: &str,
        id: i64,
        header: Option<Header>,
    ) -> Result<()> {
        error!("a record in the archive is damaged, and is not shipped: run `boardd check`");
        archive.write(|transaction| {
            transaction.pass_over(destination, id)?;
            let Some(Header { stream, segment, span, .. }) = &header else { return Ok(()) };
            let losses = transaction.losses(stream, span)?;
            transaction.mark_losses(stream, &losses)?;
            // Some of it may have gone out before it was merged.
            let place = self
                .places
                .get(stream)
                .filter(|place| segment.is_some() && place.segment == *segment);
            match place
                .and_then(|place| overlap(span, &(Time::MIN..place.last_received.just_after())))
            {
                Some(sent) => transaction.add_delivery(stream, destination, &sent),
                None => Ok(()),
            }
        })
    }
}
