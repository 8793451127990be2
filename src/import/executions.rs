//! Takes in a capture's executions. The archive keeps each id once, wherever it comes from.

use anyhow::Result;

use super::Outcome;
use crate::archive::{Archive, IMPORT, Reason, Segment, SegmentWriter, Stream};
use crate::bitflyer::Message;
use crate::market::Time;

pub struct Executions<'a> {
    archive: &'a Archive,
    stream: Stream,
    writer: Option<SegmentWriter>,
    waiting: Vec<(Time, Message<'static>)>,
    waiting_bytes: usize,
    pub outcome: Outcome,
}

impl<'a> Executions<'a> {
    pub fn new(archive: &'a Archive, stream: Stream) -> Self {
        Self {
            archive,
            stream,
            writer: None,
            waiting: Vec::new(),
            waiting_bytes: 0,
            outcome: Outcome::default(),
        }
    }

    pub fn push(&mut self, received: Time, message: Message<'static>) -> Result<()> {
        self.waiting_bytes += message.bytes();
        self.waiting.push((received, message));
        if Archive::fills_a_record(self.waiting_bytes) { self.save() } else { Ok(()) }
    }

    pub fn break_off(&mut self) -> Result<()> {
        if !self.waiting.is_empty() {
            self.save()?;
        }
        self.writer = None;
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        self.waiting_bytes = 0;
        self.archive.write(|| {
            for (received, message) in self.waiting.drain(..) {
                let claimed = self.archive.claim_executions(&self.stream.product, message)?;
                self.outcome.seen += claimed.seen as u64;
                self.outcome.added += claimed.count as u64;
                let Some(message) = claimed.message else { continue };
                let writer = self.writer.get_or_insert_with(|| {
                    let segment = Segment::new(self.stream.clone(), IMPORT, received);
                    SegmentWriter::new(Segment { ended: Some(Reason::CaptureBreak), ..segment })
                });
                writer.push(received, Some(received), message);
            }
            self.writer.iter_mut().try_for_each(|writer| writer.save_merged(self.archive))
        })
    }
}
