//! Holds the archive and InfluxDB against the truth.

mod influx;
mod limits;

use std::collections::HashMap;
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use boardd::archive::{Archive, Interleave, Segment, Timeline};
use boardd::fill::Report;
use boardd::market::{self, Board, Dataset, Reason, Side, Stream, Time};
use boardd::replay::{Event, play};
use boardd_sim::{Gateway, Kind, SECOND};

use crate::network::Network;
use crate::scenario::{MS, Scenario};
use crate::truth::{PRODUCT, START, Truth, hash, levels_value};

/// How long a message can wait for its verdict.
const LONGEST_WAIT: i64 = 103 * SECOND;

/// What has happened to the recorder.
#[derive(Clone, Default)]
pub struct History {
    /// When each true frame reached it.
    pub deliveries: Vec<Vec<i64>>,
    pub runs: Vec<Range<i64>>,
    pub kills: Vec<i64>,
    pub reboots: Vec<i64>,
    pub has_lost_records: bool,
    pub influx_has_lost_points: bool,
}

impl History {
    pub fn new(truth: &Truth) -> Self {
        Self { deliveries: vec![Vec::new(); truth.frames.len()], ..Self::default() }
    }
}

pub struct Oracle<'a> {
    pub scenario: &'a Scenario,
    pub truth: &'a Truth,
    pub network: &'a Network,
    pub history: &'a History,
    pub archive: &'a Archive,
    pub influx: &'a Gateway,
}

/// When the archive has each value, and whether some messages were filed by a wrong clock.
struct Held {
    times: HashMap<u64, Vec<i64>>,
    has_misfiled: bool,
}

fn ms(time: i64) -> i64 {
    (time - START) / MS
}

fn plain(levels: &[market::Level]) -> Vec<(f64, f64)> {
    levels.iter().map(|level| (level.price.to_f64(), level.size.to_f64())).collect()
}

fn held(archive: &Archive, dataset: Dataset) -> Result<Held> {
    let segments = archive.segments(&Stream::new(dataset, PRODUCT), &Time::ALWAYS)?;
    let (mut messages, mut board) =
        (Interleave::new(archive, segments, Time::ALWAYS), Board::default());
    let mut held = Held { times: HashMap::new(), has_misfiled: false };
    while let Some(walk) = messages.next()? {
        let entry = walk.entry();
        if walk.segment.withdrawn().any(|(_, reason)| reason == Reason::WrongClock) {
            held.has_misfiled = true;
        }
        let value = match entry.message.kind {
            market::Kind::Ticker => hash(&*entry.message.body),
            kind => {
                entry.message.unpack(&mut board)?;
                levels_value(
                    kind == market::Kind::Snapshot,
                    &[plain(&board.bids), plain(&board.asks)],
                )
            }
        };
        held.times.entry(value).or_default().push(entry.received.0);
    }
    Ok(held)
}

/// Whether the archive shares enough diffs with a span of the truth to measure a clock by.
pub fn holds_enough_of(archive: &Archive, truth: &Truth, span: &Range<i64>) -> Result<bool> {
    let held = held(archive, Dataset::Board)?;
    let is_held = |(frame, value): &(&boardd_sim::Frame, &u64)| {
        frame.kind == Kind::Diff
            && span.contains(&frame.time)
            && held.times.get(value).is_some_and(|times| times.len() == 1)
    };
    Ok(truth.frames.iter().zip(&truth.values).filter(is_held).count() >= 8)
}

impl Oracle<'_> {
    pub fn judge_recording(&self) -> Result<()> {
        let excused = self.excused();
        for dataset in self.datasets() {
            let (held, timeline) = (self.held(dataset.clone())?, self.timeline(dataset.clone())?);
            self.judge_messages(&dataset, &held, &timeline, &excused)?;
            if !self.history.has_lost_records {
                self.judge_losses(&dataset, &held, &timeline)?;
            }
        }
        self.judge_books(&excused)?;
        self.judge_influx(false)
    }

    pub fn judge_filled(&self, report: &Report) -> Result<()> {
        for dataset in self.datasets() {
            let (held, timeline) = (self.held(dataset.clone())?, self.timeline(dataset.clone())?);
            self.judge_messages(&dataset, &held, &timeline, &[])?;
            let outcome = &report.0[&Stream::new(dataset.clone(), PRODUCT)];
            ensure!(outcome.contradicted.is_empty(), "{dataset}: the whole recording is refused");
            let covered = Vec::from_iter(timeline.covered().map(|(span, _)| span));
            let inside = covered[0].start..covered[covered.len() - 1].end;
            if self.is_hard_to_line_up() {
                continue;
            }
            if let Some((gap, reason)) =
                timeline.gaps().find(|(gap, _)| inside.contains(&gap.start))
            {
                bail!(
                    "{dataset}: a gap is left from {} to {} ms ({reason})",
                    ms(gap.start.0),
                    ms(gap.end.0)
                );
            }
            if let Some(&index) = self.missing(&dataset, &held).first() {
                bail!(
                    "{dataset}: the message of {} ms is still missing",
                    ms(self.truth.frames[index].time)
                );
            }
        }
        self.judge_books(&[])?;
        self.judge_influx(true)
    }

    /// Prints the segments, if this is the only run.
    pub fn show(&self) -> Result<()> {
        let span = |span: &market::Span| {
            format!(
                "{}..{}",
                (span.start.0 - START) as f64 / 1e6,
                (span.end.0 - START) as f64 / 1e6
            )
        };
        for dataset in self.datasets().filter(|_| crate::seeds().count() == 1) {
            println!("{dataset}:");
            for segment in self.archive.segments(&Stream::new(dataset, PRODUCT), &Time::ALWAYS)? {
                let covered = Vec::from_iter(segment.covered().map(|covered| span(&covered)));
                let withdrawn =
                    Vec::from_iter(segment.withdrawn().map(|(hole, reason)| (span(&hole), reason)));
                let Segment { origin, messages, ended, .. } = &segment;
                println!(
                    "  {} {}: {messages} messages, covers {covered:?}, withdrawn {withdrawn:?}, {ended:?}",
                    origin.name,
                    span(&segment.span)
                );
            }
        }
        Ok(())
    }

    fn datasets(&self) -> impl Iterator<Item = Dataset> {
        [Dataset::Board, Dataset::Ticker]
            .into_iter()
            .take(1 + usize::from(self.scenario.has_ticker))
    }

    fn timeline(&self, dataset: Dataset) -> Result<Timeline> {
        self.archive.timeline(&Stream::new(dataset, PRODUCT), &Time::ALWAYS, Time::MAX)
    }

    /// A diff that joins several counts as each of them.
    fn held(&self, dataset: Dataset) -> Result<Held> {
        let mut held = held(self.archive, dataset)?;
        for (value, parts) in &self.network.joined {
            for time in held.times.remove(value).unwrap_or_default() {
                parts.iter().for_each(|&part| {
                    held.times.entry(self.truth.values[part]).or_default().push(time)
                });
            }
        }
        Ok(held)
    }

    /// The true frames of a dataset, by value.
    fn sent(&self, dataset: &Dataset) -> HashMap<u64, Vec<usize>> {
        let mut sent = HashMap::<_, Vec<_>>::new();
        for (index, frame) in self.truth.frames.iter().enumerate() {
            if if *dataset == Dataset::Board {
                frame.is_board()
            } else {
                frame.kind == Kind::Ticker
            } {
                sent.entry(self.truth.values[index]).or_default().push(index);
            }
        }
        sent
    }

    /// The frames of every value of which the archive has too few, in order.
    fn missing(&self, dataset: &Dataset, held: &Held) -> Vec<usize> {
        let lacks = |(value, frames): &(u64, Vec<usize>)| {
            held.times.get(value).map_or(0, Vec::len) < frames.len()
        };
        let mut missing = Vec::from_iter(
            self.sent(dataset).into_iter().filter(lacks).flat_map(|(_, frames)| frames),
        );
        missing.retain(|&index| !self.may_be_batched_away(index));
        missing.sort_unstable();
        missing
    }

    /// Each message is there once at most and at about its time, and each that is not lies in a gap.
    fn judge_messages(
        &self,
        dataset: &Dataset,
        held: &Held,
        timeline: &Timeline,
        excused: &[Range<i64>],
    ) -> Result<()> {
        let (sent, frames) = (self.sent(dataset), &self.truth.frames);
        let mut landmarks = Vec::new();
        for (value, times) in &held.times {
            let Some(copies) = sent.get(value) else {
                bail!("{dataset}: a message at {} ms was never sent", ms(times[0]))
            };
            let (first, last) = (frames[copies[0]].time, frames[copies[copies.len() - 1]].time);
            let may_double = held.has_misfiled
                || self.is_hard_to_line_up()
                || (!self.scenario.batches_equally() && frames[copies[0]].kind == Kind::Diff);
            ensure!(
                may_double || times.len() <= copies.len(),
                "{dataset}: the {:?} of {} ms is doubled",
                frames[copies[0]].kind,
                ms(first)
            );
            if let Some(&time) = times.iter().find(|time| !self.window(first, last).contains(time))
            {
                bail!("{dataset}: the message of {} ms is filed at {} ms", ms(first), ms(time));
            }
            if let (&[index], &[time]) = (&copies[..], &times[..]) {
                landmarks.push((index, time));
            }
        }
        landmarks.sort_unstable();
        let is_in_a_gap = |index: usize| {
            let next = landmarks.partition_point(|&(other, _)| other < index);
            let before = next.checked_sub(1).map_or(i64::MIN, |before| landmarks[before].1);
            let after = landmarks.get(next).map_or(i64::MAX, |&(_, time)| time);
            let between = Time(before.min(after))..Time(before.max(after)).just_after();
            let time = frames[index].time;
            self.may_be_batched_away(index)
                || timeline.gaps().any(|(gap, _)| market::overlap(&gap, &between).is_some())
                || excused.iter().any(|span| span.contains(&time))
        };
        for (value, copies) in &sent {
            let lacking = copies.len().saturating_sub(held.times.get(value).map_or(0, Vec::len));
            let is_ambiguous = self.is_hard_to_line_up() && copies.len() > 1;
            if lacking > 0
                && !is_ambiguous
                && copies.iter().filter(|&&index| is_in_a_gap(index)).count() < lacking
            {
                bail!(
                    "{dataset}: the {:?} of {} ms is missing in covered time",
                    frames[copies[0]].kind,
                    ms(frames[copies[0]].time)
                );
            }
        }
        Ok(())
    }

    /// What has reached the recorder is kept, and a healthy link leaves no gap.
    fn judge_losses(&self, dataset: &Dataset, held: &Held, timeline: &Timeline) -> Result<()> {
        // A change of links may cost the time up to the next snapshot, unless they are alike.
        let first_link_is_late = self.scenario.routes[0].lag > 2 * SECOND;
        let links_differ = !self.scenario.batches_equally() || first_link_is_late;
        let may_leave_a_gap = links_differ || held.has_misfiled || !self.history.reboots.is_empty();
        let is_safe = |&time: &i64| {
            !self.history.kills.iter().any(|kill| (time..time + LONGEST_WAIT).contains(kill))
                && !self.history.reboots.iter().any(|&reboot| reboot > time)
        };
        for (value, copies) in self.sent(dataset) {
            let delivered =
                copies.iter().filter(|&&index| self.history.deliveries[index].iter().any(is_safe));
            let (frame, times) = (
                &self.truth.frames[copies[0]],
                held.times.get(&value).map_or(&[][..], Vec::as_slice),
            );
            let is_backed = |route| {
                !self.is_hard_to_line_up() && self.is_healthy(route, frame.time..frame.time)
            };
            if self.scenario.routes.iter().any(is_backed)
                && copies.len() == 1
                && !self.may_be_batched_away(copies[0])
            {
                ensure!(
                    times.len() >= delivered.count() || first_link_is_late,
                    "{dataset}: the {:?} of {} ms has come, and is lost",
                    frame.kind,
                    ms(frame.time)
                );
                let is_covered = |&time: &i64| {
                    timeline
                        .summary(&Time(time).instant())
                        .1
                        .is_none_or(|reason| reason == Reason::ClockStep)
                };
                ensure!(
                    may_leave_a_gap || times.iter().any(is_covered),
                    "{dataset}: {} ms is not covered, though a link was healthy",
                    ms(frame.time)
                );
            }
        }
        Ok(())
    }

    /// Each covered book that stands for a millisecond is one that the exchange had, at about that time.
    fn judge_books(&self, excused: &[Range<i64>]) -> Result<()> {
        let mut standing: Option<(i64, u64)> = None;
        play(self.archive, PRODUCT, &Time::ALWAYS, &mut |event| {
            let (time, book) = match event {
                Event::Book { time, book, .. } => (
                    time.0,
                    Some(levels_value(true, &Side::BOTH.map(|side| plain(book.side(side))))),
                ),
                Event::Gap((gap, _)) => (gap.start.0, None),
            };
            let Some((since, book)) =
                std::mem::replace(&mut standing, book.map(|book| (time, book)))
            else {
                return Ok(());
            };
            let is_right = |time: i64| {
                let mut spans = self
                    .truth
                    .books
                    .get(&book)
                    .into_iter()
                    .flatten()
                    .copied()
                    .chain(excused.iter().map(|span| (span.start, span.end)));
                spans.any(|(from, until)| self.window(from, until).contains(&time))
            };
            ensure!(
                time - since < MS || (is_right(since) && is_right(time)),
                "the book is wrong from {} to {} ms",
                (since - START) as f64 / 1e6,
                (time - START) as f64 / 1e6
            );
            Ok(())
        })
    }
}
