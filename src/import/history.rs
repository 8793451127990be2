//! Imports the boards that an earlier recorder left in InfluxDB, an hour at a time.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail};
use rangemap::RangeSet;

use super::importer::Importer;
use crate::archive::{ANY_DESTINATION, Entry, History, Interleave, State};
use crate::fill::{Beat, Staging, fill};
use crate::influx::{Client, HistoryPages, Recorded, RecordedBoard, recorded_boards};
use crate::market::{
    Kind, Message, Offset, Reason, Span, Stream, TICK, Time, count, overlap, widen,
};
use crate::splice::{LONGEST_BEAT, Way};

/// What an interruption can cost.
const PART: Duration = Duration::from_hours(1);
/// A stretch is read this far into the next, so that they share a snapshot.
const OVERLAP: Duration = LONGEST_BEAT.saturating_mul(3);
/// The first and last of boardd's own time may be the earlier recorder's too.
const HANDOVER: Duration = Duration::from_mins(1);
const PAGES_READ_AHEAD: usize = 1;

/// One product's import.
struct BoardImport<'a, 'i> {
    importer: &'a mut Importer<'i>,
    stream: Stream,
    database: String,
    /// What its segments name as their origin.
    name: String,
    /// The archive's note of the times that have been imported.
    note: String,
    part: Option<Part>,
    broken_messages: u64,
}

/// It ends with the snapshot that the next begins with.
struct Part {
    staging: Staging,
    start: Time,
    /// The last snapshot at which it could end.
    last_seam: Time,
    /// The times in which the recorder was writing.
    runs: Vec<Span>,
    /// Whether the part before it has its first message too.
    goes_on: bool,
}

/// What has failed is in `importer.failures`. The error is for a database that has nothing to give.
pub fn import_history(importer: &mut Importer, client: &mut Client, span: &Span) -> Result<()> {
    let database = client.config.database.clone();
    let mut boards = recorded_boards(client)?;
    if boards.is_empty() {
        bail!(
            "InfluxDB has no lightning_board_* in a database `{database}`: name the earlier recorder's with --database"
        );
    }
    for named in importer.products {
        if !boards.iter().any(|board| board.product == *named) {
            importer.fail(
                [named.as_str()],
                anyhow::anyhow!("the database `{database}` has no board of it"),
            )?;
        }
    }
    boards.retain(|board| importer.wants(board.product.as_str()));
    leave_out_cut_prices(importer, &mut boards);
    for board in &boards {
        let mut import = BoardImport {
            importer,
            stream: board.stream(),
            database: database.clone(),
            name: format!("InfluxDB {database}"),
            note: format!("imported from {} {}", client.config.destination(), board.product),
            part: None,
            broken_messages: 0,
        };
        let outcome = import.run(client, board, span);
        outcome.or_else(|error| importer.fail([board.product.as_str()], error))?;
    }
    Ok(())
}

/// Their books would be wrong, and yet count as covered. So they are taken only by name.
fn leave_out_cut_prices(importer: &Importer, boards: &mut Vec<RecordedBoard>) {
    let may_be_cut =
        |board: &RecordedBoard| board.has_integer_prices && !board.product.has_whole_prices();
    let cut = Vec::from_iter(
        boards.iter().filter(|board| may_be_cut(board)).map(|board| board.product.as_str()),
    );
    if cut.is_empty() {
        return;
    }
    let fault = format!(
        "{}: the prices are stored as integers, so any fraction was cut off, and such a price cannot be told from a whole one",
        cut.join(", ")
    );
    if importer.products.is_empty() {
        importer.observer.remark(&format!("{fault}. Left out; --product takes one as it is"));
        boards.retain(|board| !may_be_cut(board));
    } else {
        importer
            .observer
            .remark(&format!("{fault}. Where there were fractions, the books will be wrong"));
    }
}

impl BoardImport<'_, '_> {
    fn run(&mut self, client: &mut Client, board: &RecordedBoard, span: &Span) -> Result<()> {
        let Some(span) = overlap(span, &(Time(0)..self.importer.observer.now())) else {
            return Ok(());
        };
        let Some(extent) = board.extent(client, &span)? else { return Ok(()) };
        let unread = Vec::from_iter(self.known_times(client, &extent)?.gaps(&extent));
        let seconds = |span: &Span| span.end.since(span.start).as_secs();
        let (mut done, all) = (0, unread.iter().map(seconds).sum());
        for span in unread {
            let (observer, label) = (self.importer.observer, board.product.as_str());
            let progress =
                |time: Time| observer.reading(label, done + time.since(span.start).as_secs(), all);
            self.read(client, span.start..extent.end.min(span.end + OVERLAP), progress)?;
            done += seconds(&span);
        }
        if self.broken_messages > 0 {
            let broken = count(self.broken_messages, "message");
            self.importer
                .observer
                .remark(&format!("{}: left out {broken} with missing levels", self.stream));
        }
        Ok(())
    }

    /// What has been imported, and what boardd has itself shipped to this database.
    fn known_times(&self, client: &Client, extent: &Span) -> Result<RangeSet<Time>> {
        let (archive, destination) = (self.importer.into, client.config.destination());
        let mut known = self.imported_times()?;
        for state in [State::Damaged, State::Pruned] {
            let lost = archive.times_in_state(&self.stream, extent, state)?;
            lost.iter().for_each(|lost| known.remove(widen(lost, OVERLAP)));
        }
        let shipped =
            Time::MIN..archive.unshipped_before(&destination, Time::MAX)?.unwrap_or(Time::MAX);
        let timeline = archive.timeline(&self.stream, extent, self.importer.observer.now())?;
        let recorded = timeline
            .covered()
            .filter(|(_, segment)| segment.is_some_and(|own| own.origin.way == Way::Link));
        let recorded = RangeSet::from_iter(recorded.map(|(span, _)| span));
        known.extend(
            recorded.iter().filter_map(|span| {
                overlap(&(span.start + HANDOVER..span.end - HANDOVER), &shipped)
            }),
        );
        Ok(known)
    }

    fn imported_times(&self) -> Result<RangeSet<Time>> {
        Ok(self.importer.into.note::<Vec<Span>>(&self.note)?.into_iter().flatten().collect())
    }

    /// InfluxDB works on the next page while this one is stored.
    fn read(&mut self, client: &mut Client, span: Span, progress: impl Fn(Time)) -> Result<()> {
        let (stream, (sender, pages)) =
            (self.stream.clone(), crossbeam_channel::bounded(PAGES_READ_AHEAD));
        self.part = Some(Part::new(self.importer, span.start, false)?);
        let outcome = std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut reader = HistoryPages::new(client, &stream, span);
                while let Some(page) = reader.next_page().transpose() {
                    let is_last = page.is_err();
                    if sender.send(page).is_err() || is_last {
                        break;
                    }
                }
            });
            pages.into_iter().try_for_each(|page| self.take_page(page?, &progress))
        });
        outcome.and(self.end_part())
    }

    fn take_page(&mut self, page: Vec<Recorded>, progress: impl Fn(Time)) -> Result<()> {
        let Some((first, last)) = page.first().zip(page.last()) else { return Ok(()) };
        progress(last.time);
        let own = self.own_stamps(&(first.time..last.time.just_after()))?;
        for Recorded { time, message } in
            page.into_iter().filter(|recorded| !own.contains(&recorded.time))
        {
            let part = self.part.as_mut().expect("a part is open while pages are read");
            let Some(message) = message else {
                part.note_write(time);
                self.broken_messages += 1;
                part.staging.end_run(&self.stream)?;
                continue;
            };
            part.add(&self.stream, time, &message)?;
            if part.last_seam >= part.start + PART {
                self.end_part()?;
                let next = Part::new(self.importer, time, true)?;
                self.part.insert(next).add(&self.stream, time, &message)?;
            }
        }
        Ok(())
    }

    /// The times of the points that boardd may have written among the earlier recorder's.
    fn own_stamps(&self, span: &Span) -> Result<HashSet<Time>> {
        let (archive, span) = (self.importer.into, widen(span, LONGEST_BEAT));
        let mut segments = archive.segments(&self.stream, &span)?;
        segments.retain(|segment| *segment.origin.name != self.name);
        let (mut messages, mut stamps) = (Interleave::new(archive, segments, span), HashSet::new());
        while let Some(walk) = messages.next()? {
            stamps.extend(walk.entry().stamp);
        }
        Ok(stamps)
    }

    /// Far from any other recording, a part has the clock of the parts beside it. To measure it
    /// against those could mistake a market maker's repeats for twins.
    fn known_offset(&self, part: &Staging) -> Result<Option<Offset>> {
        let Some(span) = part.archive.extent(&self.stream)? else { return Ok(None) };
        let (archive, around) = (self.importer.into, widen(&span, 2 * PART));
        if archive
            .segments(&self.stream, &around)?
            .iter()
            .any(|near| *near.origin.name != self.name)
        {
            return Ok(None);
        }
        let beside = archive.marks_during::<History>(ANY_DESTINATION, &self.stream, &around)?;
        let mut offsets = beside.iter().map(|(_, history)| history.offset);
        let offset = offsets.next().unwrap_or_default();
        Ok(offsets.all(|other| other == offset).then_some(offset))
    }

    fn end_part(&mut self) -> Result<()> {
        let Some(Part { mut staging, start, last_seam, runs, goes_on }) = self.part.take() else {
            return Ok(());
        };
        staging.finish()?;
        let history = History { database: self.database.clone(), offset: Offset::ZERO };
        staging.archive.write(|transaction| {
            let runs = runs.into_iter().map(|run| (run, history.clone()));
            transaction.change_marks(ANY_DESTINATION, &self.stream, |marks| marks.extend(runs))
        })?;
        let mut job = self.importer.job(&self.name, &staging.archive);
        if let Some(offset) = self.known_offset(&staging)? {
            (job.offset, job.knows_offset) = (offset, true);
        }
        fill(&job, &mut self.importer.report)?;
        let outcome = self.importer.report.of(&self.stream);
        outcome.seen = outcome.seen.saturating_sub(goes_on.into());
        // In a dry run the repeated snapshot was not found held.
        outcome.added = outcome.added.min(outcome.seen);
        let done = start..last_seam;
        if done.is_empty() || !outcome.is_whole() {
            return Ok(());
        }
        let mut imported = self.imported_times()?;
        imported.insert(done);
        self.importer
            .into
            .write(|transaction| transaction.put_note(&self.note, &Vec::from_iter(imported)))
    }
}

impl Part {
    fn new(importer: &Importer, start: Time, goes_on: bool) -> Result<Self> {
        let staging =
            Staging::new(importer.into.directory(), Reason::CaptureBreak, Beat::Required)?;
        Ok(Self { staging, start, last_seam: start, runs: Vec::new(), goes_on })
    }

    fn note_write(&mut self, time: Time) {
        match self.runs.last_mut() {
            Some(run) if time < run.end + LONGEST_BEAT => run.end = time.just_after(),
            _ => self.runs.push(time.floor(TICK)..time.just_after()),
        }
    }

    fn add(&mut self, stream: &Stream, time: Time, message: &Message) -> Result<()> {
        self.note_write(time);
        let stamp = self.staging.stamp(stream, time);
        self.staging.add(stream, Entry::new(time, Some(stamp), message.borrowed()))?;
        if message.kind == Kind::Snapshot && !self.staging.awaits_diffs(stream) {
            self.last_seam = time;
        }
        Ok(())
    }
}
