//! Writes the steps of a fill, in transactions that keep a running recorder waiting only briefly.

use std::collections::BTreeSet;

use anyhow::Result;
use rangemap::RangeSet;

use super::job::{Job, Outcome};
use super::mending::take_losses_in;
use crate::archive::{Effort, Loss, State, StreamWriter, Transaction};
use crate::market::{Reason, Span, Stream, Time, overlap};
use crate::splice::{RecordingId, Step};

/// By `Step::bytes`. Each transaction ends a record, so it should hold several.
const TRANSACTION_BYTES: usize = 6 << 20;

pub struct Commit<'a> {
    job: &'a Job<'a>,
    stream: &'a Stream,
    writer: StreamWriter,
    waiting: Vec<Step>,
    waiting_bytes: usize,
    /// The recordings whose times were estimated.
    pub estimated: BTreeSet<RecordingId>,
    /// Our damaged records that nothing has replaced yet.
    losses: Vec<Loss>,
    /// Our marks of damaged and pruned time.
    marks: Vec<(Span, State)>,
    /// Where a database has the points of lost messages, under other times than these will get.
    delivered: RangeSet<Time>,
}

impl<'a> Commit<'a> {
    pub fn new(
        job: &'a Job,
        stream: &'a Stream,
        is_copy: bool,
        losses: Vec<Loss>,
        span: &Span,
    ) -> Result<Self> {
        let is_spliced = stream.dataset.is_spliced();
        let marks = job.into.coverage(stream, span)?.into_iter();
        Ok(Self {
            job,
            stream,
            writer: StreamWriter::new(stream.clone(), Effort::Lasting),
            waiting: Vec::new(),
            waiting_bytes: 0,
            estimated: BTreeSet::new(),
            losses,
            marks: marks.filter(|_| is_spliced).collect(),
            delivered: if is_spliced && !is_copy {
                job.into.delivered(stream, None)?
            } else {
                RangeSet::new()
            },
        })
    }

    /// The steps of one call are committed together.
    pub fn add(&mut self, steps: impl Iterator<Item = Step>, outcome: &mut Outcome) -> Result<()> {
        for step in steps {
            self.waiting_bytes += step.bytes();
            self.waiting.push(step);
        }
        if self.waiting_bytes >= TRANSACTION_BYTES { self.flush(outcome) } else { Ok(()) }
    }

    pub fn finish(mut self, outcome: &mut Outcome) -> Result<()> {
        if self.waiting.is_empty() { Ok(()) } else { self.flush(outcome) }
    }

    fn flush(&mut self, outcome: &mut Outcome) -> Result<()> {
        let (steps, mut filled) = (std::mem::take(&mut self.waiting), Vec::new());
        self.job.into.write(|transaction| {
            for mut step in steps {
                match &mut step {
                    Step::Message { received, stamp: Some(_), is_restored, .. } => {
                        *is_restored |= self.delivered.contains(received);
                        self.replace_losses(transaction, &received.instant())?;
                    }
                    Step::Cover { span, .. } => {
                        self.replace_losses(transaction, span)?;
                        self.lift_marks(transaction, span)?;
                        filled.push(span.clone());
                    }
                    _ => {}
                }
                self.writer.apply(transaction, &step, &mut |recording, segment| {
                    segment.estimated = self.estimated.contains(&recording);
                    // If the fill is killed, no recorder will end it.
                    segment.ended = Some(Reason::CaptureBreak);
                })?;
            }
            self.writer.save(transaction)
        })?;
        outcome.added += std::mem::take(&mut self.writer.added);
        outcome.filled.extend(filled);
        self.writer.ended.clear();
        self.waiting_bytes = 0;
        Ok(())
    }

    /// From now on the damaged segment's own holes say what is still missing.
    fn replace_losses(&mut self, transaction: &Transaction, span: &Span) -> Result<()> {
        for loss in take_losses_in(&mut self.losses, span) {
            transaction.replace_loss(&loss)?;
            transaction.withdraw(self.stream, &loss.gap, Some(Reason::Damaged), |_| true)?;
            transaction.uncover(self.stream, &loss.gap, State::Damaged)?;
        }
        Ok(())
    }

    /// The segments under a mark must not cover its time again once it is gone.
    fn lift_marks(&self, transaction: &Transaction, span: &Span) -> Result<()> {
        for (mark, state) in &self.marks {
            if let Some(part) = overlap(mark, span) {
                transaction.withdraw(self.stream, &part, None, |_| true)?;
                transaction.uncover(self.stream, &part, *state)?;
            }
        }
        Ok(())
    }
}
