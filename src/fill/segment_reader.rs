//! Reads one segment of the other archive as a recording, on our clock.

use anyhow::Result;

use crate::archive::{Archive, Interleave, Next, Segment, Walk};
use crate::market::{Offset, Reason, Span, Stream, Time};
use crate::splice::{Incoming, REACH};

/// Messages under a wrong time are no evidence about that time.
pub fn is_misfiled(segment: &Segment, time: Time) -> bool {
    segment.withdrawn().any(|(hole, reason)| reason == Reason::WrongClock && hole.contains(&time))
}

pub fn our_messages<'a>(
    archive: &'a Archive,
    stream: &Stream,
    span: &Span,
) -> Result<Interleave<'a>> {
    Ok(Interleave::new(archive, archive.segments(stream, span)?, span.clone()))
}

pub struct SegmentReader {
    walk: Walk,
    offset: Offset,
    /// Messages outside it only give the book, and help to line up.
    wanted: Span,
    next: Option<Incoming>,
    pub is_done: bool,
}

impl SegmentReader {
    pub fn new(archive: &Archive, segment: Segment, offset: Offset, wanted: &Span) -> Result<Self> {
        let start = wanted.start + -offset;
        let walk = match start <= segment.span.start {
            true => Walk::new(segment, Time::MIN),
            false => Walk::from_state(archive, segment, start.just_before())?,
        };
        Ok(Self { walk, offset, wanted: wanted.clone(), next: None, is_done: false })
    }

    /// The messages before `time`. The spans of those that cannot be read are added to `lost`.
    pub fn read_before(
        &mut self,
        archive: &Archive,
        time: Time,
        lost: &mut Vec<Span>,
    ) -> Result<Vec<Incoming>> {
        let (mut messages, mut follows_a_loss) = (Vec::new(), false);
        loop {
            messages.extend(self.next.take_if(|next| next.mark.time < time));
            if self.next.is_some() || self.is_done {
                return Ok(messages);
            }
            match self.walk.advance(archive)? {
                Next::Entry
                    if self.walk.entry().received + self.offset < self.wanted.end + REACH =>
                {
                    self.next = Some(self.incoming(std::mem::take(&mut follows_a_loss)));
                }
                Next::Absent(absence) => {
                    follows_a_loss = true;
                    if absence.reason == Some(Reason::Damaged) {
                        lost.push(
                            absence.span.start.just_after() + self.offset
                                ..absence.span.end.just_before() + self.offset,
                        );
                    }
                }
                _ => self.is_done = true,
            }
        }
    }

    fn incoming(&self, follows_a_loss: bool) -> Incoming {
        let entry = self.walk.entry();
        let time = entry.received + self.offset;
        Incoming {
            stamp: entry.stamp.filter(|_| self.offset == Offset::ZERO),
            is_repeat: entry.stamp.is_none()
                || !self.wanted.contains(&time)
                || is_misfiled(&self.walk.segment, entry.received),
            is_restored: entry.is_restored,
            follows_a_loss,
            ..Incoming::new(time, entry.message.to_shared())
        }
    }
}
