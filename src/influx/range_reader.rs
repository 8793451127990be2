//! Turns one stream's messages and replies in a span of time into lines, a batch at a time.

use anyhow::Result;
use rangemap::RangeSet;

use super::batch::{Batch, Lane};
use super::selection::Selection;
use crate::archive::{Archive, Found, Next, Segment, StoredReply, Walk};
use crate::market::{Span, Stream, Time};
use crate::replay::Follower;

pub struct RangeReader {
    pub stream: Stream,
    pub span: Span,
    /// What is left, each with the time that it has been read to, and the first last.
    left: Vec<(Time, Source)>,
    walk: Option<Walk>,
    follower: Follower,
    /// Where messages were found damaged or pruned.
    pub absent: RangeSet<Time>,
}

enum Source {
    Segment(Segment),
    Reply(StoredReply),
}

impl RangeReader {
    pub fn new(archive: &Archive, stream: &Stream, span: &Span) -> Result<Self> {
        let segments = archive.segments(stream, span)?.into_iter();
        let segments =
            segments.map(|segment| (segment.span.start.max(span.start), Source::Segment(segment)));
        let replies = archive.replies_ending_in(stream, span)?.into_iter();
        let replies = replies.map(|reply| (reply.about.end.just_before(), Source::Reply(reply)));
        let mut left = Vec::from_iter(segments.chain(replies));
        left.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        let (stream, span) = (stream.clone(), span.clone());
        Ok(Self {
            stream,
            span,
            left,
            walk: None,
            follower: Follower::default(),
            absent: RangeSet::new(),
        })
    }

    pub fn is_done(&self) -> bool {
        self.left.is_empty()
    }

    /// Everything before this time is turned into lines.
    pub fn done_until(&self) -> Time {
        self.left.iter().rev().take(2).map(|(time, _)| *time).fold(self.span.end, Time::min)
    }

    /// Adds lines until the batch is full or nothing is left. After an error it can go on.
    pub fn fill(&mut self, selection: &mut Selection, batch: &mut Batch) -> Result<()> {
        while !self.is_done() && !batch.is_full() {
            if !self.read_next(selection, batch)? {
                self.left.pop();
            }
        }
        Ok(())
    }

    /// Returns whether the source may have more.
    fn read_next(&mut self, selection: &mut Selection, batch: &mut Batch) -> Result<bool> {
        let (archive, stream, follower) = (selection.archive, &self.stream, &mut self.follower);
        let (time, segment) = match self.left.last_mut().expect("something is left") {
            (time, Source::Segment(segment)) => (time, segment),
            (time, Source::Reply(reply)) => {
                if let Some(Found::Record(record)) = archive.record(reply.record)? {
                    selection.write(
                        stream,
                        (*time, record.entry(0)),
                        Lane::Old,
                        follower,
                        batch,
                    )?;
                }
                return Ok(false);
            }
        };
        // After an error the walk is gone, and is begun again.
        let mut walk = match self.walk.take() {
            Some(walk) => walk,
            None => {
                follower.lose();
                // From before, so that the first message of that time finds the book as it was.
                Walk::from_state(archive, segment.clone(), time.just_before())?
            }
        };
        match walk.advance(archive)? {
            Next::Entry if walk.entry().received < self.span.end => {
                let mut entry = walk.entry();
                entry.stamp.take_if(|_| entry.received < self.span.start);
                *time = entry.received.max(*time);
                selection.write(stream, (entry.received, entry), Lane::Old, follower, batch)?;
            }
            Next::Absent(absence) => {
                follower.lose();
                self.absent.insert(absence.span);
            }
            _ => return Ok(false),
        }
        self.walk = Some(walk);
        Ok(true)
    }

    /// Reads everything that is left, and shows each batch to `look`.
    pub fn read_all(
        &mut self,
        selection: &mut Selection,
        mut look: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let mut batch = Batch::default();
        batch.full_bytes /= 4;
        while !self.is_done() {
            self.fill(selection, &mut batch)?;
            look(&batch)?;
            batch.clear();
        }
        Ok(())
    }
}
