//! The `coverage` points. What they have said is remembered, and any difference from the
//! archive is sent: so imports, backfill and late findings all correct it by the same path.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use rangemap::{RangeMap, RangeSet};

use super::batch::{Batch, Lane};
use super::line::Line;
use crate::archive::{Archive, State, Transaction};
use crate::market::{Dataset, Reason, Span, Stream, Time, overlap, round_out};

pub const STEP: Duration = Duration::from_secs(10);
/// By then a change of links has been decided.
const SETTLES_AFTER: Duration = Duration::from_secs(10);
/// By then backfill has swept.
const EXECUTIONS_SETTLE_AFTER: Duration = Duration::from_mins(3);
const HOUR: Duration = Duration::from_hours(1);

/// `None` is covered.
type Shipped = RangeMap<Time, Option<Reason>>;
type StoredShipped = Vec<(String, String, Vec<(Span, Option<Reason>)>)>;

#[derive(Default)]
pub struct CoveragePoints {
    shipped: BTreeMap<Stream, Shipped>,
    due: BTreeMap<Stream, RangeSet<Time>>,
}

impl CoveragePoints {
    pub fn load(archive: &Archive, destination: &str) -> Result<Self> {
        let stored: StoredShipped = archive.shipped_coverage(destination)?;
        let stream = |(dataset, product, spans): (String, String, Vec<(Span, _)>)| {
            (
                Stream::named(&dataset, &product),
                spans.into_iter().filter(|(span, _)| !span.is_empty()).collect(),
            )
        };
        Ok(Self { shipped: stored.into_iter().map(stream).collect(), due: BTreeMap::new() })
    }

    /// Only true once the batch has been sent, and nothing is due.
    pub fn save(&self, transaction: &Transaction, destination: &str) -> Result<()> {
        let stream = |(stream, shipped): (&Stream, &Shipped)| {
            let (dataset, product) = stream.names();
            (dataset.into(), product.into(), shipped.clone().into_iter().collect())
        };
        transaction.set_shipped_coverage(
            destination,
            &self.shipped.iter().map(stream).collect::<StoredShipped>(),
        )
    }

    pub fn is_done(&self) -> bool {
        self.due.is_empty()
    }

    /// The steps in `span` that have been given a point, but for those that cannot be given it again.
    pub fn said(&self, archive: &Archive, stream: &Stream, span: &Span) -> Result<RangeSet<Time>> {
        let Some(shipped) = self.shipped.get(stream) else { return Ok(RangeSet::new()) };
        let said = shipped.overlapping(span).filter_map(|(said, _)| overlap(said, span));
        let mut steps: RangeSet<Time> = said.map(|said| round_out(&said, STEP)).collect();
        for pruned in archive.times_in_state(stream, span, State::Pruned)? {
            steps.remove(round_out(&pruned, STEP));
        }
        Ok(steps)
    }

    pub fn last_said_before(&self, stream: &Stream, time: Time) -> Option<Time> {
        let (said, _) = self.shipped.get(stream)?.overlapping(Time::MIN..time).next_back()?;
        Some(said.end.min(time).just_before())
    }

    pub fn say_again(&mut self, archive: &Archive, stream: &Stream, span: &Span) -> Result<()> {
        for steps in self.said(archive, stream, span)? {
            self.due.entry(stream.clone()).or_default().insert(steps);
        }
        Ok(())
    }

    /// Compares all of history. `recorded` streams also get points up to the present.
    pub fn compare_all(&mut self, archive: &Archive, recorded: &[Stream], now: Time) -> Result<()> {
        for stream in archive.streams()?.iter().filter(|stream| stream.dataset.is_live()) {
            let Some(extent) = archive.extent(stream)? else { continue };
            let end = if recorded.contains(stream) { settled(stream, now) } else { extent.end };
            self.compare(archive, stream, extent.start..end, now)?;
        }
        Ok(())
    }

    /// Compares the last minutes, at a cost that does not grow with the archive.
    pub fn compare_latest(
        &mut self,
        archive: &Archive,
        recorded: &[Stream],
        now: Time,
    ) -> Result<()> {
        for stream in recorded {
            let start = match self
                .shipped
                .get(stream)
                .and_then(|shipped| shipped.iter().next().zip(shipped.iter().next_back()))
            {
                Some(((first, _), (last, _))) => Some((last.end - 6 * STEP).max(first.start)),
                None => archive.extent(stream)?.map(|extent| extent.start),
            };
            if let Some(start) = start {
                self.compare(archive, stream, start..settled(stream, now), now)?;
            }
        }
        Ok(())
    }

    fn compare(&mut self, archive: &Archive, stream: &Stream, span: Span, now: Time) -> Result<()> {
        let timeline = archive.timeline(stream, &span, now)?;
        let end = timeline.arriving_from().map_or(span.end, |arriving| arriving.floor(STEP));
        let covered = timeline.covered().map(|(span, _)| (span, None));
        let gaps = timeline.gaps().map(|(gap, reason)| {
            (gap.start..gap.end.min(gap.start + points_for(reason)), Some(reason))
        });
        let shipped = self.shipped.entry(stream.clone()).or_default();
        for (span, state) in covered.chain(gaps) {
            let span = span.start..span.end.min(end);
            if span.is_empty() {
                continue;
            }
            let differing = shipped.overlapping(&span).filter(|(_, old)| **old != state);
            let differing =
                differing.map(|(old, _)| old.start.max(span.start)..old.end.min(span.end));
            for Span { start, end } in differing.chain(shipped.gaps(&span)) {
                self.due.entry(stream.clone()).or_default().insert(round_out(&(start..end), STEP));
            }
            shipped.insert(span, state);
        }
        Ok(())
    }

    /// Adds due points until the batch is full.
    pub fn fill(
        &mut self,
        archive: &Archive,
        destination: &str,
        batch: &mut Batch,
        now: Time,
    ) -> Result<()> {
        while let Some(mut due) = self.due.first_entry().filter(|_| !batch.is_full()) {
            let is_ours = !archive.is_left_to_another(destination, due.key())?;
            let Some(Span { start, end }) = due.get().iter().next().filter(|_| is_ours).cloned()
            else {
                due.remove();
                continue;
            };
            let (span, stream) = (start..end.min(start + 2000 * STEP), due.key());
            let timeline = archive.timeline(stream, &span, now)?;
            for step in std::iter::successors(Some(start), |&step| Some(step + STEP))
                .take_while(|&step| step < span.end)
            {
                let (covered, reason) = timeline.summary(&(step..step + STEP));
                let line = Line::new(&mut batch.lines, &["coverage"]);
                let mut line =
                    line.tag("dataset", stream.dataset.name()).tag("product", stream.names().1);
                line.float("covered", covered.as_millis() as f64 / 1000.0);
                line.text("reason", &reason.map_or("covered".into(), |reason| reason.to_string()));
                line.at(step);
            }
            batch.note(Some(stream), span.clone(), Lane::Coverage);
            due.get_mut().remove(span);
        }
        Ok(())
    }
}

fn settled(stream: &Stream, now: Time) -> Time {
    (now - if stream.dataset == Dataset::Executions {
        EXECUTIONS_SETTLE_AFTER
    } else {
        SETTLES_AFTER
    })
    .floor(STEP)
}

/// How much of a gap gets points. One old capture must not fill the years since with them.
fn points_for(reason: Reason) -> Duration {
    match reason {
        // InfluxDB keeps what the archive gives up.
        Reason::Pruned => Duration::ZERO,
        Reason::NotRecorded | Reason::CaptureBreak | Reason::Expired | Reason::Unconfirmed => HOUR,
        _ => 31 * 24 * HOUR,
    }
}
