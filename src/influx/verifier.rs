//! Compares InfluxDB with the archive, one hour of one stream at a time, the latest first. What is
//! missing goes into the ledger, for the shipper to send.

use std::collections::{BinaryHeap, HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use rangemap::RangeSet;

use super::client::Client;
use super::compare::{Comparison, STAMP_REACH};
use super::coverage_points::{self, CoveragePoints};
use super::database::Database;
use super::executions::stored_near;
use super::query::{during, integers, name, text};
use super::range_reader::RangeReader;
use super::selection::{Selection, kept_levels};
use super::{line, points};
use crate::archive::{Archive, OldLevels, Owed, Rows, Surplus};
use crate::market::{Dataset, Span, Stream, Time, hull, overlap, round_out, widen};

pub const HOUR: Duration = Duration::from_hours(1);
const MINUTE: Duration = Duration::from_mins(1);
/// While boardd records, what is later may be on its way.
pub const SHIPPED_AFTER: Duration = Duration::from_secs(3);

pub struct Verifier {
    span: Span,
    database: Database,
    coverage: CoveragePoints,
    /// The last instant of each stream that has not been compared.
    next: BinaryHeap<(Time, Stream)>,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub stream: Stream,
    pub span: Span,
    pub missing: u64,
    /// Points that the archive does not have, or that are there twice.
    pub surplus: u64,
    /// InfluxDB is known to have refused points of this hour.
    was_refused: bool,
    /// What is to be sent again.
    due: RangeSet<Time>,
}

impl Finding {
    /// Whether points are missing, and no refusal says why.
    pub fn is_a_loss(&self) -> bool {
        self.missing > 0 && !self.was_refused
    }
}

impl Verifier {
    /// What the database's retention has dropped, or is about to, is left out.
    pub fn new(archive: &Archive, client: &mut Client, span: &Span, now: Time) -> Result<Self> {
        let database = Database::ask(client)?;
        let mut verifier = Self {
            span: span.start.max(database.oldest(now + 10 * MINUTE))..span.end,
            database,
            coverage: CoveragePoints::load(archive, &client.config.destination())?,
            next: BinaryHeap::new(),
        };
        for stream in archive.streams()? {
            if !matches!(stream.dataset, Dataset::FullBoard | Dataset::Unreadable) {
                verifier.queue(archive, stream, span.end)?;
            }
        }
        Ok(verifier)
    }

    fn queue(&mut self, archive: &Archive, stream: Stream, before: Time) -> Result<()> {
        let last = archive
            .last_instant_before(&stream, before)?
            .max(self.coverage.last_said_before(&stream, before));
        if let Some(last) = last.filter(|last| self.span.contains(last)) {
            self.next.push((last, stream));
        }
        Ok(())
    }

    /// The hour that comes next. All that is later has been compared.
    pub fn next_hour(&self) -> Option<Span> {
        overlap(&round_out(&self.next.peek()?.0.instant(), HOUR), &self.span)
    }

    /// `None` when nothing is left. After an error it can be called again.
    pub fn verify_next(
        &mut self,
        archive: &Archive,
        client: &mut Client,
        now: Time,
    ) -> Result<Option<Finding>> {
        let Some(((_, stream), span)) = self.next.peek().cloned().zip(self.next_hour()) else {
            return Ok(None);
        };
        let finding = self.verify(archive, client, &stream, &span, now)?;
        let first = self.next.pop();
        if let Err(error) = self.queue(archive, stream, span.start) {
            self.next.extend(first);
            return Err(error);
        }
        Ok(Some(finding))
    }

    pub fn verify(
        &self,
        archive: &Archive,
        client: &mut Client,
        stream: &Stream,
        span: &Span,
        now: Time,
    ) -> Result<Finding> {
        let destination = &client.config.destination();
        let owed = archive.marks::<Owed>(destination, stream)?;
        let mut finding = Finding {
            stream: stream.clone(),
            span: span.clone(),
            missing: 0,
            surplus: 0,
            was_refused: owed.overlapping(span).any(|(_, owed)| owed.refusal.is_some()),
            due: RangeSet::new(),
        };
        if archive.is_left_to_another(destination, stream)? {
            return Ok(finding);
        }
        let mut selection = Selection::new(archive, destination, now)
            .limited(self.database.oldest(now), &client.config);
        match stream.dataset {
            Dataset::Board | Dataset::Ticker => {
                compare_messages(client, &mut selection, &mut finding, now)?
            }
            Dataset::Executions => compare_executions(client, &mut selection, &mut finding)?,
            _ => compare_rows(client, &selection, &mut finding)?,
        }
        self.compare_coverage(archive, client, &mut finding)?;
        archive.write(|transaction| {
            transaction.change_marks(destination, stream, |owed| {
                finding.due.iter().for_each(|due| Owed::make_due(owed, due))
            })?;
            transaction.change_marks(destination, stream, |marks| match finding.surplus {
                0 => marks.remove(span.clone()),
                points => marks.insert(span.clone(), Surplus { points, from: span.start }),
            })
        })?;
        Ok(finding)
    }

    fn compare_coverage(
        &self,
        archive: &Archive,
        client: &mut Client,
        finding: &mut Finding,
    ) -> Result<()> {
        let (dataset, product) = finding.stream.names();
        let said = self.coverage.said(archive, &finding.stream, &finding.span)?;
        let Some(asked) = said.iter().cloned().reduce(|one, other| hull(Some(one), other)) else {
            return Ok(());
        };
        let secs = coverage_points::STEP.as_secs();
        let found = client.query(&format!(
            "SELECT count(covered) FROM coverage WHERE dataset = {} AND product = {} AND {} GROUP BY time({secs}s) fill(none)",
            text(dataset),
            text(product),
            during(&asked)
        ))?;
        let mut lacking = said;
        integers(&found).for_each(|(step, _)| lacking.remove(step..step + coverage_points::STEP));
        for steps in lacking {
            finding.missing += steps.end.since(steps.start).as_secs() / secs;
            finding.due.insert(steps);
        }
        Ok(())
    }
}

fn compare_messages(
    client: &mut Client,
    selection: &mut Selection,
    finding: &mut Finding,
    now: Time,
) -> Result<()> {
    let (archive, destination, stream) =
        (selection.archive, selection.destination, &finding.stream);
    let segments = archive.segments(stream, &widen(&finding.span, STAMP_REACH))?;
    // Elsewhere the database may hold any earlier recorder's history.
    let held: RangeSet<Time> = segments
        .into_iter()
        .flat_map(|segment| [Some(segment.span), segment.stamps])
        .flatten()
        .filter(|span| !span.is_empty())
        .collect();
    let parts = held.iter().filter_map(|held| {
        overlap(&(held.start..held.end + Duration::from_micros(1)), &finding.span)
    });
    let Some(span) = parts.reduce(|one, other| hull(Some(one), other)) else { return Ok(()) };
    let comparison = Comparison::new(client, selection, stream, &span, MINUTE)?;
    let mut explained = archive.copied_times(destination, stream)?;
    let earlier = archive.times_of_earlier_levels(destination, stream, &span)?;
    explained.extend(earlier.iter().map(|earlier| widen(earlier, STAMP_REACH)));
    explained.extend(comparison.absent.iter().map(|absent| widen(absent, STAMP_REACH)));
    let (kept, mut has_old_levels) = (kept_levels(archive, destination, stream, now)?, false);
    for (index, counted) in comparison.measurements.iter().enumerate() {
        for (&start, counts) in &counted.steps {
            let minute = start..start + MINUTE;
            finding.missing += counts.missing();
            let has_expired = index == 0
                && stream.dataset == Dataset::Board
                && start < selection.levels_from + STAMP_REACH;
            if has_expired {
                has_old_levels |=
                    counts.surplus() > 0 && !kept.overlaps(&minute) && !earlier.overlaps(&minute);
            } else if held.overlaps(&minute) && !explained.overlaps(&minute) {
                finding.surplus += counts.surplus();
            }
        }
    }
    let lacking = comparison.steps_where(|counts| counts.missing() > 0);
    finding.due.extend(
        lacking
            .iter()
            .filter_map(|minutes| overlap(minutes, &span))
            .map(|span| widen(&span, STAMP_REACH)),
    );
    // Where the other recorder's copies are gone, the shipper will find room for ours.
    let copied = comparison.steps_where(|counts| counts.surplus() > 0);
    finding.due.extend(
        comparison
            .held_back
            .iter()
            .flat_map(|held_back| copied.gaps(held_back))
            .filter_map(|free| overlap(&free, &span)),
    );
    if has_old_levels {
        // They have come back with a restored database.
        archive.write(|transaction| {
            transaction.change_marks::<OldLevels>(destination, stream, |marks| {
                let expired =
                    marks.overlapping(&span).filter(|(_, mark)| **mark == OldLevels::Expired);
                Vec::from_iter(expired.filter_map(|(expired, _)| overlap(expired, &span)))
                    .into_iter()
                    .for_each(|span| marks.remove(span));
            })
        })?;
    }
    Ok(())
}

/// By id, since an execution has two possible times.
fn compare_executions(
    client: &mut Client,
    selection: &mut Selection,
    finding: &mut Finding,
) -> Result<()> {
    let (archive, oldest, stream) =
        (selection.archive, selection.oldest + 10 * MINUTE, finding.stream.clone());
    let mut surplus = HashMap::new();
    RangeReader::new(archive, &stream, &finding.span)?.read_all(selection, |batch| {
        let times = line::split(&batch.lines).map(line::time_of).filter(|&time| time >= oldest);
        let (stored, mut own) = (stored_near(client, &stream, times)?, HashSet::new());
        for (part, lines) in batch.lines_by_part() {
            for id in lines
                .filter(|line| line::time_of(line) >= oldest)
                .filter_map(|line| line::integer_of(line, "id"))
            {
                own.insert(id);
                match stored.get(&id) {
                    Some(times) => {
                        surplus.extend((times.len() > 1).then_some((id, times.len() - 1)))
                    }
                    None => {
                        finding.missing += 1;
                        finding.due.insert(part.span.clone());
                    }
                }
            }
        }
        for (&id, times) in stored.iter().filter(|(id, _)| !own.contains(id)) {
            let is_in_the_hour = times.iter().any(|time| finding.span.contains(time));
            if is_in_the_hour && !archive.knows_execution(stream.names().1, id)? {
                surplus.insert(id, times.len());
            }
        }
        Ok(())
    })?;
    finding.surplus += surplus.values().sum::<usize>() as u64;
    Ok(())
}

/// Reply by reply, each by one of its fields. Other replies' rows may lie among its own, so no
/// surplus can be told.
fn compare_rows(client: &mut Client, selection: &Selection, finding: &mut Finding) -> Result<()> {
    let (archive, dataset) = (selection.archive, &finding.stream.dataset);
    for reply in archive.replies_ending_in(&finding.stream, &finding.span)? {
        let Some(record) = archive.read_reply(&reply, &mut Vec::new())? else { continue };
        let Rows { keys, rows } = serde_json::from_slice(&record.entry(0).message.body)?;
        let span = reply.about.start.max(selection.oldest + 10 * MINUTE)..reply.about.end;
        let (mut counted, mut expected) = (None, 0u64);
        for row in rows.iter().filter(|row| span.contains(&row.time)) {
            let fields = points::row_fields(dataset, &keys, row)?;
            counted = counted.or(fields.first().map(|(key, _)| key.clone()));
            expected += u64::from(fields.iter().any(|(key, _)| Some(key) == counted.as_ref()));
        }
        let Some(counted) = counted else { continue };
        let symbol = finding.stream.product().map(|symbol| {
            format!("{} = {} AND ", points::symbol_tag(dataset), text(&line::stored_name(symbol)))
        });
        let found = client.query(&format!(
            "SELECT count({}) FROM {} WHERE {}{}",
            name(&line::stored_name(&counted)),
            name(dataset.name()),
            symbol.unwrap_or_default(),
            during(&span)
        ))?;
        let missing =
            expected.saturating_sub(integers(&found).map(|(_, count)| count as u64).sum());
        if missing > 0 {
            finding.missing += missing;
            finding.due.insert(reply.about.end.just_before().instant());
        }
    }
    Ok(())
}
