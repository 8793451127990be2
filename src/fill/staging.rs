//! Makes segments in a scratch archive out of messages that say nothing of their coverage, such as
//! a capture's. What they cover is judged as a link's is, once they have shown a beat.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use rangemap::RangeSet;

use crate::archive::{Archive, Directory, Effort, Entry, Scratch, Segment, SegmentWriter, State};
use crate::market::{Dataset, Kind, Reason, Span, Stamper, Stream, TICK, Time, hull, widen};
use crate::splice::{Evidence, Finding, LONGEST_BEAT, Origin, Way};

/// A board with a single snapshot is broken by a silence of this length.
const LONGEST_LULL: Duration = Duration::from_mins(10);
/// A snapshot soon after a silence of this length is that of a new connection.
const RECONNECTED_AFTER: Duration = Duration::from_secs(30);

/// So many are no run of short outages.
const BEATS_BEYOND_DOUBT: u32 = 100;
/// Executions that lie further apart are not shown as one stretch that is held.
const LONGEST_PAUSE_IN_TRADING: Duration = Duration::from_hours(1);

/// What is known of a recording's snapshots before it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Beat {
    /// It has a beat if it shows one, and is otherwise broken by a long silence.
    Unknown,
    /// Nothing but the beat tells of an outage.
    Required,
    /// It has a beat, or else a snapshot after each outage and nowhere else, as a table of levels has.
    OrAfterOutages,
}

pub struct Staging {
    pub archive: Archive,
    beat: Beat,
    /// Why a run ends.
    reason: Reason,
    streams: BTreeMap<Stream, Staged>,
    /// The times of executions, each widened by half the longest pause.
    traded: BTreeMap<Stream, RangeSet<Time>>,
    _scratch: Scratch,
}

#[derive(Default)]
struct Staged {
    run: Option<OpenRun>,
    stamper: Stamper,
    last_stamp: Option<Time>,
    /// How many snapshots have followed another on the beat.
    beats: u32,
    /// The messages that came within a beat of a snapshot, less those that did not.
    majority_near_a_snapshot: i64,
}

struct OpenRun {
    writer: SegmentWriter,
    last: Time,
    last_snapshot: Option<Time>,
    evidence: Evidence,
    /// What the evidence has found. It counts only if the recording has a beat.
    doubts: RangeSet<Time>,
    /// Whether the pause before the next message is suspect, however short it is.
    may_have_reconnected: bool,
    /// The latest suspect silence, unless a snapshot has come since.
    silence: Option<Span>,
    reconnects: RangeSet<Time>,
    /// The time between each snapshot and the message before it, for `Beat::OrAfterOutages`.
    pauses_before_snapshots: Vec<Span>,
}

impl Staging {
    pub fn new(directory: &Directory, reason: Reason, beat: Beat) -> Result<Self> {
        let scratch = directory.scratch()?;
        Ok(Self {
            archive: Archive::open_scratch(&scratch)?,
            beat,
            reason,
            streams: BTreeMap::new(),
            traded: BTreeMap::new(),
            _scratch: scratch,
        })
    }

    /// A stamp for a message that has none yet.
    pub fn stamp(&mut self, stream: &Stream, received: Time) -> Time {
        let staged = self.staged(stream);
        staged.stamper.forget_before(Time::MAX);
        let after = staged.last_stamp.unwrap_or(Time::MIN);
        *staged.last_stamp.insert(staged.stamper.between(received, after, Time::MAX))
    }

    fn staged(&mut self, stream: &Stream) -> &mut Staged {
        if !self.streams.contains_key(stream) {
            self.streams.insert(stream.clone(), Staged::default());
        }
        self.streams.get_mut(stream).expect("it was just put in")
    }

    pub fn add(&mut self, stream: &Stream, entry: Entry) -> Result<()> {
        // As it will be stored. One that lay before its segment's start would count as lead-in.
        let entry = Entry { received: entry.received.floor(TICK), ..entry };
        if self
            .staged(stream)
            .run
            .as_ref()
            .is_some_and(|run| run.last + LONGEST_BEAT < entry.received)
        {
            self.note_silence(stream, entry.received)?;
        }
        if stream.dataset == Dataset::Executions {
            self.note_trade(stream, entry.received);
        }
        let staged = self.streams.get_mut(stream).expect("it was just put in");
        let run = staged.run.get_or_insert_with(|| OpenRun::new(stream, entry.received));
        let time = entry.received.max(run.last);
        if stream.dataset == Dataset::Board {
            let is_on_the_beat = run.last_snapshot.is_some_and(|last| time <= last + LONGEST_BEAT);
            staged.beats += u32::from(entry.message.kind == Kind::Snapshot && is_on_the_beat);
            staged.majority_near_a_snapshot += if is_on_the_beat { 1 } else { -1 };
            let may_end_an_outage = !is_on_the_beat || staged.beats < BEATS_BEYOND_DOUBT;
            if self.beat == Beat::OrAfterOutages
                && entry.message.kind == Kind::Snapshot
                && may_end_an_outage
            {
                run.pauses_before_snapshots.push(run.last.just_after()..time);
            }
            run.see(time, &entry);
        }
        run.last = time;
        run.writer.append(entry);
        if run.writer.is_full() {
            self.archive.write(|transaction| run.writer.save(transaction))?;
        }
        Ok(())
    }

    /// Takes executions that have no receive time, as REST's have none. `times` are theirs, in order.
    pub fn add_executions(&mut self, stream: &Stream, times: &[Time], reply: &Entry) -> Result<()> {
        let Some((&first, last)) = times.first().zip(times.last()) else { return Ok(()) };
        times.iter().for_each(|&time| self.note_trade(stream, time));
        self.archive
            .write(|transaction| transaction.add_reply(stream, first..last.just_after(), reply))
    }

    fn note_trade(&mut self, stream: &Stream, time: Time) {
        let around = widen(&time.instant(), LONGEST_PAUSE_IN_TRADING / 2);
        self.traded.entry(stream.clone()).or_default().insert(around);
    }

    /// Ends an import's runs, and marks the times of its executions as held but unconfirmed.
    pub fn finish(&mut self) -> Result<()> {
        self.end_runs(|_| true)?;
        let margin = LONGEST_PAUSE_IN_TRADING / 2;
        self.archive.write(|transaction| {
            for (stream, stretches) in &self.traded {
                for Span { start, end } in stretches.iter().cloned() {
                    let held = (start + margin).floor(TICK)..end - margin;
                    transaction.cover(stream, &held, State::Unconfirmed)?;
                }
            }
            Ok(())
        })
    }

    /// A ticker may well be quiet, but not together with a board that has a beat.
    fn note_silence(&mut self, stream: &Stream, now: Time) -> Result<()> {
        let product = stream.names().1;
        let [board, ticker] =
            [Dataset::Board, Dataset::Ticker].map(|dataset| Stream::new(dataset, product));
        let silence = |stream| Some(now.since(self.streams.get(stream)?.run.as_ref()?.last));
        let shows_a_beat = self.streams.get(&board).is_some_and(|staged| staged.beats > 1);
        let longest = match self.beat {
            Beat::OrAfterOutages => Duration::MAX,
            Beat::Unknown if !shows_a_beat => LONGEST_LULL,
            Beat::Unknown | Beat::Required => LONGEST_BEAT,
        };
        if silence(&board).is_some_and(|silence| silence > longest) {
            if silence(&ticker).is_some_and(|silence| silence > longest) {
                self.end_run(&ticker)?;
            }
            self.end_run(&board)?;
        }
        Ok(())
    }

    pub fn end_run(&mut self, stream: &Stream) -> Result<()> {
        let Some(staged) = self.streams.get_mut(stream) else { return Ok(()) };
        let Some(mut run) = staged.run.take() else { return Ok(()) };
        run.evidence.conclude();
        run.take_findings();
        let mut doubts = run.reconnects;
        match self.beat {
            // Snapshots that stop for good may be those of a client that asks for only one or two.
            Beat::Unknown => doubts.extend(
                run.doubts
                    .into_iter()
                    .filter(|doubt| staged.beats > u32::from(doubt.end == Time::MAX)),
            ),
            Beat::OrAfterOutages if staged.beats < 2 || staged.majority_near_a_snapshot < 0 => {
                doubts = run
                    .pauses_before_snapshots
                    .into_iter()
                    .filter(|pause| !pause.is_empty())
                    .collect()
            }
            Beat::OrAfterOutages | Beat::Required => doubts.extend(run.doubts),
        }
        for whole in doubts.gaps(&run.writer.segment.span.clone()) {
            run.writer.cover(&whole);
        }
        run.writer.segment.ended = Some(self.reason);
        self.archive.write(|transaction| run.writer.save(transaction))
    }

    /// Whether the last snapshot would be doubted, if the run ended before the diffs that explain it.
    pub fn awaits_diffs(&self, stream: &Stream) -> bool {
        let run = self.streams.get(stream).and_then(|staged| staged.run.as_ref());
        run.is_some_and(|run| run.evidence.undecided_from().is_some())
    }

    /// The next message may be of a new connection. A board's will show that by a snapshot.
    pub fn suspect_a_reconnection(&mut self, stream: &Stream) -> Result<()> {
        if stream.dataset != Dataset::Board {
            return self.end_run(stream);
        }
        if let Some(run) = &mut self.staged(stream).run {
            run.may_have_reconnected = true;
        }
        Ok(())
    }

    pub fn has_open_runs(&self) -> bool {
        self.streams.values().any(|staged| staged.run.is_some())
    }

    /// Ends the runs of the streams that `is_meant` picks.
    pub fn end_runs(&mut self, is_meant: impl Fn(&Stream) -> bool) -> Result<()> {
        let open =
            self.streams.iter().filter(|(stream, staged)| staged.run.is_some() && is_meant(stream));
        let open: Vec<_> = open.map(|(stream, _)| stream.clone()).collect();
        open.iter().try_for_each(|stream| self.end_run(stream))
    }
}

impl OpenRun {
    fn new(stream: &Stream, start: Time) -> Self {
        let segment = Segment::new(stream.clone(), Origin::new(Way::Import, ""), start);
        Self {
            writer: SegmentWriter::new(segment, Effort::Quick),
            last: start,
            last_snapshot: None,
            evidence: Evidence::new(start),
            doubts: RangeSet::new(),
            may_have_reconnected: false,
            silence: None,
            reconnects: RangeSet::new(),
            pauses_before_snapshots: Vec::new(),
        }
    }

    fn see(&mut self, time: Time, entry: &Entry) {
        self.evidence.see(time, &entry.message.to_shared());
        self.take_findings();
        // A new connection has its first snapshot within a beat.
        self.silence.take_if(|silence| silence.end + LONGEST_BEAT < time);
        if std::mem::take(&mut self.may_have_reconnected) || self.last + RECONNECTED_AFTER <= time {
            self.silence = Some(hull(self.silence.take(), self.last..time));
        }
        if entry.message.kind == Kind::Snapshot {
            self.last_snapshot = Some(time);
            let lost = self.silence.take().map(|silence| silence.start.just_after()..time);
            self.reconnects.extend(lost.filter(|lost| !lost.is_empty()));
        }
    }

    fn take_findings(&mut self) {
        for finding in self.evidence.take_findings() {
            match finding {
                Finding::Doubt(span) => {
                    self.doubts.extend(Some(span).filter(|span| !span.is_empty()))
                }
                Finding::Recovered(time) => self.doubts.remove(time..Time::MAX),
            }
        }
    }
}
