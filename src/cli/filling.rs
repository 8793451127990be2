//! What the commands that add to an archive show of it, and do afterwards.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::{HumanCount, ProgressBar};

use super::terminal::{bar_style, note, progress_bar, say};
use crate::archive::Archive;
use crate::fill::{Observer, Outcome, Report};
use crate::market::{Dataset, Offset, Stream, Time, Uptime, brief_duration, count};
use crate::replay::chart::Summing;

/// By then a late link has had its chance to fill a gap.
const RECORDER_PATIENCE: Duration = Duration::from_mins(2);
const POLL: Duration = Duration::from_secs(1);
/// Two recorders on right clocks differ by less.
const NOTABLE_OFFSET: Duration = Duration::from_secs(1);

pub struct FillProgress {
    bar: ProgressBar,
    clock_correction: Offset,
    waiting_since: Cell<Option<Uptime>>,
}

impl FillProgress {
    /// `archive` is the one that a recorder may be running on.
    pub fn new(label: &str, archive: &Archive) -> Result<Self> {
        let clock_correction = archive.true_now()?.offset_from(Time::now());
        Ok(Self {
            bar: progress_bar(label, None),
            clock_correction,
            waiting_since: Cell::new(None),
        })
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

impl Observer for FillProgress {
    fn now(&self) -> Time {
        Time::now() + self.clock_correction
    }

    fn progress(&self, stream: &Stream, reached: Time) {
        if !self.bar.is_hidden() {
            self.bar.set_message(format!("{stream} at {}", reached.local()));
        }
    }

    fn reading(&self, what: &str, done: u64, all: u64) {
        if all > 0 && self.bar.length() != Some(all) {
            self.bar.set_style(bar_style(true));
            self.bar.set_length(all);
            self.bar.reset_eta();
        }
        if self.bar.prefix() != what {
            self.bar.set_prefix(what.to_owned());
        }
        self.bar.set_position(done);
    }

    fn remark(&self, text: &str) {
        self.bar.suspend(|| note(text));
    }

    fn wait_for_recorder(&self) -> bool {
        let since = self.waiting_since.get().unwrap_or_else(|| {
            self.remark("waiting for the recorder, whose links may yet fill the latest gap");
            Uptime::now()
        });
        self.waiting_since.set(Some(since));
        let is_patient = since.elapsed() < RECORDER_PATIENCE;
        if is_patient {
            std::thread::sleep(POLL);
        }
        is_patient
    }
}

/// The data is safe in the archive, so a failure here is only remarked on.
pub fn sum_trades(archive: &Archive) {
    let bar = progress_bar("summing trades", None);
    let sum = || -> Result<()> {
        let mut summing = Summing::plan(archive, archive.true_now()?)?;
        while summing.step(archive)? {
            bar.tick();
        }
        Ok(())
    };
    if let Err(error) = sum() {
        bar.suspend(|| {
            note(format_args!("trades are not summed yet ({error:#}): `boardd run` will do it"))
        });
    }
}

pub fn print(report: &Report, is_dry_run: bool) -> Result<()> {
    let mut touched =
        report.0.iter().filter(|(_, outcome)| outcome.seen > 0 || !outcome.filled.is_empty());
    touched.try_for_each(|(stream, outcome)| say(describe(stream, outcome, is_dry_run)))
}

/// Fails if something was left that the user should know of.
pub fn check(report: &Report) -> Result<()> {
    for (stream, outcome) in &report.0 {
        if let Some(span) = outcome.contradicted.first() {
            bail!(
                "{stream} from {} is left out: the archive holds other messages at that time. \
                 One of the two clocks may be over 10 minutes off, or in another time zone",
                span.start.local()
            );
        }
        if let Some(time) = outcome.left_from {
            bail!(
                "{stream} from {} on is left out, as the recorder may still write there: run this again later",
                time.local()
            );
        }
    }
    Ok(())
}

fn describe(stream: &Stream, outcome: &Outcome, is_dry_run: bool) -> String {
    let [fill, add, skip] = if is_dry_run {
        ["would fill", "would add", "and skip"]
    } else {
        ["filled", "added", "skipped"]
    };
    let noun = match stream.dataset {
        Dataset::Board | Dataset::Ticker | Dataset::Unreadable => "message",
        Dataset::Executions => "execution",
        Dataset::FullBoard => "board",
        Dataset::FundingRate | Dataset::Declared(_) => "row",
    };
    let length = brief_duration(outcome.filled.iter().map(|span| span.end.since(span.start)).sum());
    let filled = match (outcome.filled.first(), outcome.filled.len()) {
        (None, _) => String::new(),
        (Some(only), 1) => format!("{fill} {length} from {}; ", only.start.local()),
        (_, places) => format!("{fill} {length} in {places} places; "),
    };
    let held = HumanCount(outcome.seen.saturating_sub(outcome.added + outcome.unplaced));
    let mut text = format!(
        "{stream}: {filled}{add} {}, {skip} {held} already held",
        count(outcome.added, noun)
    );
    if outcome.unplaced > 0 {
        text += &format!(", and {} that could not be lined up", HumanCount(outcome.unplaced));
    }
    if outcome.offset.size() >= NOTABLE_OFFSET {
        let way = if outcome.offset < Offset::ZERO { "ahead" } else { "behind" };
        text += &format!("; its clock was {} {way}", brief_duration(outcome.offset.size()));
    }
    text
}
