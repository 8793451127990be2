//! Reads a range of time again, a batch at a time. It leaves the cursor alone, so it may run beside
//! the daemon.

use anyhow::Result;

use super::outbox::Outbox;
use super::points;
use super::restored::Delivered;
use crate::archive::{Archive, Entry, Found, Next, Segment, StoredReply, Walk};
use crate::config::PriceType;
use crate::market::{Span, Stream};
use crate::replay::Follower;

pub struct Resend {
    span: Span,
    price: PriceType,
    /// What is left, the first last.
    parts: Vec<Part>,
    walk: Option<Walk>,
    follower: Follower,
    delivered: Delivered,
}

enum Part {
    Segment(Segment),
    Reply(Stream, StoredReply),
}

impl Resend {
    pub fn new(archive: &Archive, span: &Span, price: PriceType) -> Result<Self> {
        let mut parts = Vec::new();
        for stream in archive.streams()? {
            parts.extend(archive.segments(&stream, span)?.into_iter().map(Part::Segment));
            parts.extend(
                archive
                    .replies(&stream, span)?
                    .into_iter()
                    .map(|reply| Part::Reply(stream.clone(), reply)),
            );
        }
        parts.reverse();
        Ok(Self {
            span: span.clone(),
            price,
            parts,
            walk: None,
            follower: Follower::default(),
            delivered: Delivered::default(),
        })
    }

    /// Adds lines until the outbox is full or nothing is left. After an error it can go on.
    pub fn fill(&mut self, archive: &Archive, outbox: &mut Outbox) -> Result<()> {
        while let Some(part) = self.parts.last().filter(|_| !outbox.is_full()) {
            let mut write = |stream: &Stream,
                             mut entry: Entry,
                             follower: &mut Follower,
                             outbox: &mut Outbox| {
                self.delivered.check(archive, &outbox.destination, stream, &mut entry)?;
                points::write(stream, &entry, self.price, follower, &mut outbox.lines)
            };
            match part {
                Part::Reply(stream, reply) => {
                    if let Some(Found::Record(record)) = archive.record(reply.record)? {
                        outbox.note_span(&reply.about);
                        write(stream, record.entry(0), &mut self.follower, outbox)?;
                    }
                    self.parts.pop();
                }
                Part::Segment(segment) => {
                    // After an error the walk is gone, and the segment is begun again.
                    let mut walk = match self.walk.take() {
                        Some(walk) => walk,
                        None => {
                            self.follower.lose();
                            Walk::from_state(archive, segment.clone(), self.span.start)?
                        }
                    };
                    match walk.advance(archive)? {
                        Next::Entry if walk.entry().received < self.span.end => {
                            let mut entry = walk.entry();
                            entry.stamp.take_if(|_| entry.received < self.span.start);
                            outbox.note_span(&entry.received.instant());
                            write(&segment.stream, entry, &mut self.follower, outbox)?;
                        }
                        Next::Absent(_) => self.follower.lose(),
                        _ => {
                            self.parts.pop();
                            continue;
                        }
                    }
                    self.walk = Some(walk);
                }
            }
        }
        Ok(())
    }
}
