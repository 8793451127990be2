//! Deletes the levels that are older than `levels_retention`, where they can be sent again.

use std::time::Duration;

use anyhow::{Result, bail};
use rangemap::RangeSet;

use super::client::Client;
use super::compare::{Comparison, STAMP_REACH};
use super::points;
use super::query::{STATEMENTS_A_REQUEST, Unanswered, during, is_denied, name};
use super::selection::{Selection, kept_levels, levels_from};
use super::verifier::HOUR;
use crate::archive::{Archive, OldLevels, Segment};
use crate::market::{Dataset, Span, Stream, Time, overlap, widen};

/// Each deletion makes InfluxDB write the shard again.
pub const AT_ONCE: Duration = Duration::from_hours(24);

/// One board's expiry.
struct Expiry<'a> {
    archive: &'a Archive,
    client: &'a mut Client,
    destination: &'a str,
    stream: &'a Stream,
    now: Time,
    progress: &'a mut dyn FnMut(Time) -> Result<()>,
}

/// Expires what is due before `until`. `progress` is told each hour, and its error ends the work.
/// Returns how many levels it has deleted, as far as InfluxDB would count them.
pub fn expire_levels(
    archive: &Archive,
    client: &mut Client,
    until: Time,
    now: Time,
    progress: &mut dyn FnMut(Time) -> Result<()>,
) -> Result<u64> {
    if client.has_third_engine() {
        bail!(Unanswered::Unable(client.why_it_cannot_delete()?.unwrap_or_default()));
    }
    let (destination, until) =
        (&client.config.destination(), until.min(levels_from(&client.config, now)));
    let mut deleted = 0;
    for stream in archive.streams()?.iter().filter(|stream| stream.dataset == Dataset::Board) {
        if !archive.is_left_to_another(destination, stream)? {
            deleted += Expiry { archive, client, destination, stream, now, progress }.run(until)?;
        }
    }
    Ok(deleted)
}

impl Expiry<'_> {
    fn run(&mut self, until: Time) -> Result<u64> {
        let mut deleted = 0;
        for mut due in self.due(until)? {
            while !due.is_empty() {
                let last = self.archive.last_instant_before(self.stream, due.end + STAMP_REACH)?;
                let start =
                    last.map_or(Time::MIN, |last| last.min(due.end.just_before()).floor(AT_ONCE));
                let day = start.max(due.start)..due.end;
                deleted += self.expire(&day)?;
                self.archive.write(|transaction| {
                    let kept = self.kept()?;
                    let expired = kept.gaps(&day).map(|span| (span, OldLevels::Expired));
                    transaction
                        .change_marks(self.destination, self.stream, |marks| marks.extend(expired))
                })?;
                due.end = day.start;
            }
        }
        Ok(deleted)
    }

    fn due(&self, until: Time) -> Result<RangeSet<Time>> {
        // The retention may have grown, and those levels have been sent again.
        let unexpired = levels_from(&self.client.config, self.now)..Time::MAX;
        self.archive.write(|transaction| {
            transaction.change_marks::<OldLevels>(self.destination, self.stream, |marks| {
                marks.remove(unexpired)
            })
        })?;
        let mut due = RangeSet::from([Time::MIN..until]);
        let (expired, brought_back): (Vec<_>, _) = self
            .archive
            .marks::<OldLevels>(self.destination, self.stream)?
            .into_iter()
            .partition(|(_, mark)| *mark == OldLevels::Expired);
        expired.into_iter().for_each(|(span, _)| due.remove(span));
        due.extend(
            brought_back
                .iter()
                .filter_map(|(span, _)| overlap(&widen(span, STAMP_REACH), &(Time::MIN..until))),
        );
        self.kept()?.into_iter().for_each(|span| due.remove(span));
        Ok(due)
    }

    /// The times of the points that were brought back, and may still stay.
    fn kept(&self) -> Result<RangeSet<Time>> {
        let kept = kept_levels(self.archive, self.destination, self.stream, self.now)?;
        Ok(kept.iter().map(|span| widen(span, STAMP_REACH)).collect())
    }

    fn expire(&mut self, span: &Span) -> Result<u64> {
        let mut copied = self.archive.copied_times(self.destination, self.stream)?;
        let earlier = self.archive.times_of_earlier_levels(self.destination, self.stream, span)?;
        copied.extend(earlier.iter().map(|earlier| widen(earlier, STAMP_REACH)));
        let timeline = self.archive.timeline(self.stream, &widen(span, STAMP_REACH), self.now)?;
        let covered = timeline
            .covered()
            .filter_map(|(covered, segment)| overlap(&stamped(covered, segment?), span));
        let covered: RangeSet<Time> = covered.collect();
        let (mut doomed, mut levels) = (RangeSet::new(), 0);
        for mut rest in covered.iter().flat_map(|covered| copied.gaps(covered)) {
            while !rest.is_empty() {
                let hour = rest.start..rest.end.min(rest.start.floor(HOUR) + HOUR);
                (self.progress)(hour.start)?;
                rest.start = hour.end;
                if let Some(found) = self.own_levels(&hour)? {
                    levels += found;
                    doomed.insert(hour);
                }
            }
        }
        // A command may have brought some back meanwhile.
        self.kept()?.into_iter().for_each(|kept| doomed.remove(kept));
        let measurement = name(&points::measurement(self.stream));
        let delete = |span| format!("DELETE FROM {measurement} WHERE {}", during(span));
        for statements in Vec::from_iter(doomed.iter().map(delete)).chunks(STATEMENTS_A_REQUEST) {
            self.client.query_all(statements)?;
        }
        Ok(levels)
    }

    /// How many levels are there, if there are any and all can be sent again. Another recorder's
    /// would fall into other seconds than ours.
    fn own_levels(&mut self, span: &Span) -> Result<Option<u64>> {
        let mut selection = Selection::new(self.archive, self.destination, self.now);
        let comparison =
            Comparison::new(self.client, &mut selection, self.stream, span, Duration::from_secs(1));
        let comparison = match comparison {
            // For a user that may only write, the archive's word must do.
            Err(error) if is_denied(&error) => {
                let losses = self.archive.losses(self.stream, span)?;
                return Ok(losses.iter().all(|loss| loss.is_replaced()).then_some(0));
            }
            comparison => comparison?,
        };
        let seconds = || comparison.measurements[0].steps.values();
        let found = seconds().map(|counts| counts.found).sum();
        Ok((found > 0 && seconds().all(|counts| counts.surplus() == 0)).then_some(found))
    }
}

/// The times of the points of a covered span's messages.
fn stamped(covered: Span, segment: &Segment) -> Span {
    let stamps = segment.stamps.as_ref().filter(|_| covered.end >= segment.span.end);
    // The last 100 ns of a stamp number its levels.
    let end = stamps.map_or(covered.end, |stamps| stamps.end + Duration::from_nanos(100));
    covered.start.floor(Duration::from_millis(1))..end.max(covered.end)
}
