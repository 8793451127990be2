//! Files one stream's steps under their final times, and deals with what a change of those times
//! means for the segments that are already there.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;

use super::batch::{Batch, Reading, Standing, StreamSteps};
use super::previous::STAMP_SLACK;
use crate::archive::{Archive, Effort, Segment, SegmentId, StreamWriter, Transaction};
use crate::market::{Offset, Reason, Stream, Time};
use crate::splice::{REACH, Step};

/// A quiet stream's records are merged after this long, however small they are.
const MERGE_AFTER: Duration = Duration::from_mins(5);
/// A clock that proves to have been further off has filed its messages under other books' times.
const TOLERABLE_ERROR: Duration = Duration::from_secs(30);

/// A copy taken before a transaction undoes a failed one.
#[derive(Clone)]
pub struct Filing {
    stream: Stream,
    writer: StreamWriter,
    epoch: Option<Epoch>,
    merged_at: Time,
}

/// A time in which the clock's correction stays the same.
#[derive(Clone)]
struct Epoch {
    correction: Offset,
    /// On the feed's clock.
    began: Time,
    /// That of the epoch before, whose coverage a late doubt can reach back to.
    earlier_correction: Option<Offset>,
    layer: u32,
    /// Its segments, until the clock is vouched for.
    unvouched: Option<HashSet<SegmentId>>,
    /// The archive covers later times, so a clock that nothing vouches for is probably behind.
    is_distrusted: bool,
}

impl Filing {
    pub fn new(stream: Stream) -> Self {
        Self {
            writer: StreamWriter::new(stream.clone(), Effort::Quick),
            stream,
            epoch: None,
            merged_at: Time::MIN,
        }
    }

    /// Segments that are being recorded go on there as new ones.
    pub fn for_another_archive(&self) -> Self {
        Self { writer: self.writer.for_another_archive(), ..Self::new(self.stream.clone()) }
    }

    pub fn file(
        &mut self,
        transaction: &Transaction,
        steps: &StreamSteps,
        batch: &Batch,
        clock: &Reading,
    ) -> Result<()> {
        let mut epoch = match self.epoch.take() {
            Some(epoch) if epoch.correction == clock.correction => epoch,
            earlier => self.begin_epoch(transaction, earlier, batch.began, clock)?,
        };
        let now = batch.began + epoch.correction;
        if clock.standing == Standing::Vouched
            && let Some(own) = epoch.unvouched.take()
        {
            epoch.is_distrusted = false;
            self.withdraw_future(transaction, now, |segment| !own.contains(&segment.id))?;
        }
        for step in &steps.steps {
            if let (Step::Withdraw { span, reason }, Some(earlier)) =
                (step, epoch.earlier_correction)
                && span.start < epoch.began
            {
                let before =
                    Step::Withdraw { span: span.start..span.end.min(epoch.began), reason: *reason };
                self.writer.apply(transaction, &before.shifted(earlier), &mut |_, _| {})?;
            }
            self.writer.apply(
                transaction,
                &step.shifted(epoch.correction),
                &mut |_, segment| {
                    (segment.layer, segment.estimated) = (epoch.layer, clock.is_estimated);
                    if let Some(own) = &mut epoch.unvouched {
                        own.insert(segment.id);
                    }
                },
            )?;
        }
        if epoch.is_distrusted {
            self.withdraw_epoch(transaction, &epoch)?;
        }
        if let Some(since) = batch.maintenance_since {
            self.writer.save(transaction)?;
            transaction.blame_maintenance(&self.stream, since + epoch.correction)?;
            // The daily pause is a chance to return to layer 0, whose stamps compress best.
            if epoch.layer > 0 && self.writer.open_writers().next().is_none() {
                epoch.layer = self.free_layer(transaction, now - REACH)?;
            }
        }
        self.epoch = Some(epoch);
        Ok(())
    }

    fn begin_epoch(
        &mut self,
        transaction: &Transaction,
        earlier: Option<Epoch>,
        began: Time,
        clock: &Reading,
    ) -> Result<Epoch> {
        let now = began + clock.correction;
        if let Some(earlier) = &earlier {
            self.writer.interrupt(transaction, Reason::ClockStep)?;
            let is_proven = clock.standing == Standing::Vouched || clock.is_estimated;
            if is_proven && earlier.correction.distance(clock.correction) > TOLERABLE_ERROR {
                self.withdraw_epoch(transaction, earlier)?;
            }
            let is_own = |segment: &Segment| {
                earlier.unvouched.as_ref().is_some_and(|own| own.contains(&segment.id))
            };
            self.withdraw_future(transaction, now, is_own)?;
        }
        // The feed goes round the stamps of an earlier run since the boot. Any other's lie before it.
        let taken_until = if earlier.is_some() {
            now - REACH
        } else if clock.follows_earlier_run && clock.correction == Offset::ZERO {
            now + STAMP_SLACK
        } else {
            now
        };
        Ok(Epoch {
            correction: clock.correction,
            began,
            earlier_correction: earlier.map(|earlier| earlier.correction),
            layer: self.free_layer(transaction, taken_until)?,
            unvouched: Some(HashSet::new()),
            is_distrusted: self.covered_until(transaction, now)? > now + TOLERABLE_ERROR,
        })
    }

    /// The lowest layer that has no stamps from `time` on.
    fn free_layer(&self, archive: &Archive, time: Time) -> Result<u32> {
        let mut later = archive.segments(&self.stream, &(time - STAMP_SLACK..Time::MAX))?;
        later.retain(|segment| {
            self.stream.dataset.is_spliced()
                && segment.stamps.as_ref().is_some_and(|stamps| stamps.end > time)
        });
        Ok((0..)
            .find(|&layer| later.iter().all(|segment| segment.layer != layer))
            .expect("layers are endless"))
    }

    fn covered_until(&self, archive: &Archive, now: Time) -> Result<Time> {
        let later = archive.segments(&self.stream, &(now..Time::MAX))?;
        Ok(later.iter().flat_map(Segment::covered).map(|span| span.end).fold(now, Time::max))
    }

    /// Nothing can be known about the future, so a fast clock has filed what covers it.
    fn withdraw_future(
        &self,
        transaction: &Transaction,
        now: Time,
        is_meant: impl Fn(&Segment) -> bool,
    ) -> Result<()> {
        let is_far = self.covered_until(transaction, now)? > now + TOLERABLE_ERROR;
        let reason = if is_far { Reason::WrongClock } else { Reason::ClockStep };
        transaction.withdraw(&self.stream, &(now + STAMP_SLACK..Time::MAX), Some(reason), is_meant)
    }

    /// Takes back what an epoch covers, unless its clock was vouched for.
    fn withdraw_epoch(&mut self, transaction: &Transaction, epoch: &Epoch) -> Result<()> {
        let Some(own) = &epoch.unvouched else { return Ok(()) };
        self.writer.save(transaction)?;
        let span = epoch.began + epoch.correction - REACH..Time::MAX;
        transaction.withdraw(&self.stream, &span, Some(Reason::WrongClock), |segment| {
            own.contains(&segment.id)
        })
    }

    /// Must come before the transaction commits. Returns the segments that are due for merging.
    pub fn save(&mut self, transaction: &Transaction, now: Time) -> Result<Vec<Segment>> {
        self.writer.save(transaction)?;
        let mut due = std::mem::take(&mut self.writer.ended);
        if self.merged_at == Time::MIN {
            self.merged_at = now;
        }
        for writer in self.writer.open_writers().filter(|writer| writer.unmerged_bytes > 0) {
            if Archive::fills_a_record(writer.unmerged_bytes) || self.merged_at + MERGE_AFTER <= now
            {
                (writer.unmerged_bytes, self.merged_at) = (0, now);
                due.push(writer.segment.clone());
            }
        }
        Ok(due)
    }
}

/// One for each stream, in the order of a batch.
#[derive(Clone, Default)]
pub struct Filings(Vec<Filing>);

impl Filings {
    pub fn for_another_archive(&self) -> Self {
        Self(self.0.iter().map(Filing::for_another_archive).collect())
    }

    /// Commits the batches and whatever `also` writes, or leaves everything as it was. With
    /// `fixed`, their own readings are ignored. Returns the segments that are due for merging.
    pub fn commit(
        &mut self,
        archive: &Archive,
        batches: &[Batch],
        fixed: Option<&Reading>,
        also: impl FnOnce(&Transaction) -> Result<()>,
    ) -> Result<Vec<Segment>> {
        let (mut next, mut due) = (self.0.clone(), Vec::new());
        archive.write(|transaction| {
            for batch in batches {
                next.extend(
                    batch
                        .streams
                        .iter()
                        .skip(next.len())
                        .map(|steps| Filing::new(steps.stream.clone())),
                );
                for (filing, steps) in next.iter_mut().zip(&batch.streams) {
                    filing.file(transaction, steps, batch, fixed.unwrap_or(&batch.clock))?;
                }
            }
            if let Some(last) = batches.last() {
                for filing in &mut next {
                    due.append(&mut filing.save(transaction, last.began)?);
                }
            }
            also(transaction)
        })?;
        self.0 = next;
        Ok(due)
    }
}
