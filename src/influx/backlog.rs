//! Reads the records past a cursor, and turns them into lines a batch at a time.

use std::collections::HashMap;

use anyhow::Result;
use log::error;

use super::outbox::Outbox;
use super::points;
use crate::archive::{Archive, Found, Header, Record, State, Stream};
use crate::config::PriceType;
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
    segment: i64,
    position: i64,
    follower: Follower,
}

impl Backlog {
    pub fn after(cursor: i64, price: PriceType) -> Self {
        Self { price, done: cursor, current: None, places: HashMap::new() }
    }

    /// Adds lines until the outbox is full or no record is left.
    pub fn fill(&mut self, archive: &Archive, outbox: &mut Outbox) -> Result<()> {
        while !outbox.is_full() {
            let (id, record) = match self.current.take() {
                Some(current) => current,
                None => match archive.record_after(self.done)? {
                    Some((id, Found::Record(record))) => (id, record),
                    Some((id, Found::Damaged(header))) => {
                        report_damage(archive, header);
                        self.done = id;
                        continue;
                    }
                    None => break,
                },
            };
            if self.read(archive, &record, outbox)? {
                self.done = id;
            } else {
                self.current = Some((id, record));
            }
        }
        Ok(())
    }

    /// Returns whether the record was read to its end.
    fn read(&mut self, archive: &Archive, record: &Record, outbox: &mut Outbox) -> Result<bool> {
        let Header { stream, segment, position, .. } = &record.header;
        let goes_on = |place: &Place| {
            *segment != 0
                && place.segment == *segment
                && (*position..=record.next_position()).contains(&place.position)
        };
        // After an error the place stays out of the map, and is rebuilt.
        let (key, mut place) =
            match self.places.remove_entry(stream).filter(|(_, place)| goes_on(place)) {
                Some(kept) => kept,
                None => {
                    let follower = Follower::before(archive, &record.header)?;
                    (stream.clone(), Place { segment: *segment, position: *position, follower })
                }
            };
        while place.position < record.next_position() && !outbox.is_full() {
            let entry = record.entry((place.position - position) as usize);
            points::write(stream, &entry, self.price, &mut place.follower, &mut outbox.lines)?;
            outbox.note(&record.header, entry.received);
            place.position += 1;
        }
        let is_done = place.position == record.next_position();
        self.places.insert(key, place);
        Ok(is_done)
    }
}

/// Shipping goes on past a damaged record, and `gaps` reports it from now on.
fn report_damage(archive: &Archive, header: Option<Header>) {
    error!("a record in the archive is damaged, and is not shipped: run `boardd check`");
    let Some(Header { stream, segment, span, .. }) = header else { return };
    let noted = archive.segment(segment).and_then(|segment| match segment {
        Some(segment) => archive.note_damage_in(segment, span.start),
        None => archive.write(|| {
            archive.cover_time(&stream, &(span.start..span.end.just_after()), State::Damaged)
        }),
    });
    if let Err(error) = noted {
        error!("the damage cannot be noted: {error:#}");
    }
}
