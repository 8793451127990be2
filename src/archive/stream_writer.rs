//! Carries out the steps of one stream. Whatever is recorded or filled in goes through here.

use std::collections::BTreeMap;

use anyhow::Result;

use super::connection::Transaction;
use super::record::{Effort, Entry};
use super::segment::Segment;
use super::segment_writer::SegmentWriter;
use crate::market::{Reason, Stamper, Stream, TICK, Time};
use crate::splice::{Origin, RecordingId, Step};

/// A copy taken before a transaction undoes a failed one.
#[derive(Clone)]
pub struct StreamWriter {
    stream: Stream,
    effort: Effort,
    recordings: BTreeMap<RecordingId, Writing>,
    /// The segments that have ended, for the caller to take.
    pub ended: Vec<Segment>,
    /// How many messages or executions it has added.
    pub added: u64,
}

#[derive(Clone)]
struct Writing {
    origin: Origin,
    /// `None` from an interruption until the next message.
    writer: Option<SegmentWriter>,
    is_changed: bool,
}

impl StreamWriter {
    pub fn new(stream: Stream, effort: Effort) -> Self {
        Self { stream, effort, recordings: BTreeMap::new(), ended: Vec::new(), added: 0 }
    }

    /// `adjust` sees each new segment first, and may set its layer and the like.
    pub fn apply(
        &mut self,
        transaction: &Transaction,
        step: &Step,
        adjust: &mut dyn FnMut(RecordingId, &mut Segment),
    ) -> Result<()> {
        let (stream, effort) = (&self.stream, self.effort);
        let mut begin = |recording: RecordingId, origin: &Origin, start: Time| {
            // Messages are rounded so too, and one before the start would count as lead-in.
            let mut segment = Segment::new(stream.clone(), origin.clone(), start.floor(TICK));
            adjust(recording, &mut segment);
            SegmentWriter::new(segment, effort)
        };
        match step {
            Step::Begin { recording, origin, start } => {
                let writer = Some(begin(*recording, origin, *start));
                self.recordings.insert(
                    *recording,
                    Writing { origin: origin.clone(), writer, is_changed: false },
                );
            }
            &Step::Message { recording, received, stamp, is_restored, ref message } => {
                let writing = self.recordings.get_mut(&recording).expect("a segment begins first");
                writing.is_changed = true;
                let writer = writing
                    .writer
                    .get_or_insert_with(|| begin(recording, &writing.origin, received));
                let layer = Stamper::LAYER_STEP * writer.segment.layer;
                let stamp = stamp.map(|stamp| stamp + layer);
                let entry = Entry { received, stamp, is_restored, message: message.borrowed() };
                self.added += writer.push(transaction, entry)? as u64;
            }
            Step::Cover { recording, span } => {
                if let Some(Writing { writer: Some(writer), is_changed, .. }) =
                    self.recordings.get_mut(recording)
                {
                    writer.cover(span);
                    *is_changed = true;
                }
            }
            Step::End { recording, reason } => {
                if let Some(writer) =
                    self.recordings.remove(recording).and_then(|writing| writing.writer)
                {
                    self.end(transaction, writer, *reason)?;
                }
            }
            Step::Withdraw { span, reason } => {
                self.save(transaction)?;
                transaction.withdraw(&self.stream, span, Some(*reason), |_| true)?;
            }
        }
        Ok(())
    }

    fn end(
        &mut self,
        transaction: &Transaction,
        mut writer: SegmentWriter,
        reason: Reason,
    ) -> Result<()> {
        writer.segment.ended = Some(reason);
        writer.save(transaction)?;
        if writer.segment.messages > 0 {
            self.ended.push(writer.segment);
        }
        Ok(())
    }

    /// Must come before the transaction commits.
    pub fn save(&mut self, transaction: &Transaction) -> Result<()> {
        for writing in self.recordings.values_mut() {
            if let Some(writer) = writing.writer.as_mut().filter(|_| writing.is_changed) {
                writer.save(transaction)?;
            }
            writing.is_changed = false;
        }
        Ok(())
    }

    /// Ends the open segments. Their recordings go on in new ones, from their next snapshot.
    pub fn interrupt(&mut self, transaction: &Transaction, reason: Reason) -> Result<()> {
        let open: Vec<_> =
            self.recordings.values_mut().filter_map(|writing| writing.writer.take()).collect();
        open.into_iter().try_for_each(|writer| self.end(transaction, writer, reason))
    }

    /// A writer for the same recordings in another archive.
    pub fn for_another_archive(&self) -> Self {
        let mut other = Self { ended: Vec::new(), ..self.clone() };
        other.recordings.values_mut().for_each(|writing| writing.writer = None);
        other
    }

    pub fn open_writers(&mut self) -> impl Iterator<Item = &mut SegmentWriter> {
        self.recordings.values_mut().filter_map(|writing| writing.writer.as_mut())
    }
}
