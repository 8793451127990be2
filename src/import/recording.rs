//! The messages of one file after another, as one recording for as long as each goes on from the last.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Result, ensure};

use super::importer::Importer;
use crate::archive::Entry;
use crate::bitflyer::Channel;
use crate::fill::{Beat, Job, Staging, fill};
use crate::market::{Dataset, Message, Reason, Span, Stream, Time};

/// This long without a message is a break in all but a board, which its snapshots speak for.
const SILENCE: Duration = Duration::from_secs(30);
/// Where the time goes back by more than this, another recording begins.
const STEP_BACK: Duration = Duration::from_secs(1);
/// Between two files, a shorter pause is never a break.
const SHORT_PAUSE: Duration = Duration::from_secs(1);
/// A longer one always is.
const LONG_PAUSE: Duration = Duration::from_mins(1);
const MAX_STEPS_BACK: u32 = 1000;
const MAX_PRODUCTS: usize = 256;

pub struct Recording<'a, 'i> {
    pub importer: &'a mut Importer<'i>,
    /// Of all files, by index.
    names: &'a [String],
    beat: Beat,
    staging: Option<Staging>,
    /// The files that have messages in the staging.
    staged_files: Vec<usize>,
    /// For each product, by channel.
    streams: HashMap<String, [Stream; 4]>,
    /// Of the streams in the staging.
    tails: HashMap<Stream, Tail>,
    /// Of the files that have been read.
    timings: HashMap<usize, Timing>,
    file: OpenFile,
}

/// Where a file stands among all that are read.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub bytes_before: u64,
    pub all_bytes: u64,
}

/// Where a stream has got to.
struct Tail {
    time: Time,
    /// The file whose end is the stream's too.
    file: usize,
}

/// What a file and those that it goes on from have shown.
#[derive(Clone, Copy, Default)]
struct Timing {
    last: Time,
    longest_pause: Duration,
    longest_file: Duration,
}

#[derive(Default)]
struct OpenFile {
    index: usize,
    progress: Progress,
    shown_bytes: u64,
    times: Option<Span>,
    timing: Timing,
    has_broken_off: bool,
    steps_back: u32,
    products: HashSet<String>,
}

impl Timing {
    /// A missing file makes a pause that is as long as a file.
    fn goes_on_at(&self, time: Time) -> bool {
        time.since(self.last) <= self.longest_file.clamp(SHORT_PAUSE, LONG_PAUSE)
    }

    fn is_usual_pause_until(&self, time: Time) -> bool {
        time.since(self.last) <= (2 * self.longest_pause).max(SHORT_PAUSE)
    }
}

impl<'a, 'i> Recording<'a, 'i> {
    pub fn new(importer: &'a mut Importer<'i>, names: &'a [String]) -> Self {
        Self {
            importer,
            names,
            beat: Beat::Unknown,
            staging: None,
            staged_files: Vec::new(),
            streams: HashMap::new(),
            tails: HashMap::new(),
            timings: HashMap::new(),
            file: OpenFile::default(),
        }
    }

    pub fn name_of(&self, index: usize) -> &'a str {
        &self.names[index]
    }

    pub fn begin_file(&mut self, index: usize, beat: Beat, progress: Progress) -> Result<()> {
        if beat != self.beat {
            self.finish()?;
        }
        (self.beat, self.file) = (beat, OpenFile { index, progress, ..OpenFile::default() });
        Ok(())
    }

    pub fn show_progress(&mut self, bytes_of_the_file: u64) {
        let OpenFile { index, progress, shown_bytes, .. } = &mut self.file;
        if std::mem::replace(shown_bytes, bytes_of_the_file) != bytes_of_the_file {
            self.importer.observer.reading(
                &self.names[*index],
                progress.bytes_before + bytes_of_the_file,
                progress.all_bytes,
            );
        }
    }

    /// Fails if the file has too many products.
    pub fn admit(&mut self, product: &str) -> Result<()> {
        if !self.file.products.contains(product) {
            ensure!(self.file.products.len() < MAX_PRODUCTS, "more than {MAX_PRODUCTS} products");
            self.file.products.insert(product.into());
            let streams = Channel::ALL.map(|channel| Stream::new(channel.dataset(), product));
            self.streams.insert(product.into(), streams);
        }
        Ok(())
    }

    /// For the open file to add to.
    pub fn staging(&mut self) -> Result<&mut Staging> {
        if self.staged_files.last() != Some(&self.file.index) {
            self.staged_files.push(self.file.index);
        }
        if self.staging.is_none() {
            let directory = self.importer.into.directory();
            self.staging = Some(Staging::new(directory, Reason::CaptureBreak, self.beat)?);
        }
        Ok(self.staging.as_mut().expect("it was just made"))
    }

    pub fn add(
        &mut self,
        received: Time,
        product: &str,
        channel: Channel,
        message: Message,
    ) -> Result<()> {
        if !self.importer.wants(product) {
            return Ok(());
        }
        self.admit(product)?;
        let (stream, file) = (self.streams[product][channel as usize].clone(), self.file.index);
        match self.tails.get(&stream) {
            Some(tail) if tail.file != file => {
                self.meet_earlier_file(tail.file, tail.time >= received)?
            }
            Some(tail) if received + STEP_BACK < tail.time => {
                self.file.steps_back += 1;
                ensure!(
                    self.file.steps_back <= MAX_STEPS_BACK,
                    "its times go back over {MAX_STEPS_BACK} times, which is the limit: sort it"
                );
                self.finish()?;
            }
            _ => {}
        }
        let staging = self.staging()?;
        let stamp = staging.stamp(&stream, received);
        staging.add(&stream, Entry::new(received, Some(stamp), message))?;
        self.tails.insert(stream, Tail { time: received, file });
        Ok(())
    }

    /// Is told the time of each message, of whatever product, in the file's order.
    pub fn pass_time(&mut self, now: Time) -> Result<()> {
        let file = &mut self.file;
        let times = file.times.get_or_insert(now..now);
        let pause = now.since(std::mem::replace(&mut times.end, now));
        if pause < SILENCE {
            file.timing.longest_pause = file.timing.longest_pause.max(pause);
            return Ok(());
        }
        self.end_runs(|stream| stream.dataset != Dataset::Board)
    }

    /// The open file has a stream of an earlier one for the first time.
    fn meet_earlier_file(&mut self, earlier: usize, overlaps: bool) -> Result<()> {
        // Only a fill can tell which of their messages are the same.
        if overlaps {
            return self.finish();
        }
        let (timing, start) = (
            self.timings[&earlier],
            self.file.times.as_ref().map_or(Time::MAX, |times| times.start),
        );
        if self.file.has_broken_off || !timing.goes_on_at(start) {
            self.end_runs_of(|file| file == earlier, |_| true)?;
            let is_over = self.staging.as_ref().is_some_and(|staging| !staging.has_open_runs());
            return if is_over { self.finish() } else { Ok(()) };
        }
        let own = &mut self.file.timing;
        own.longest_pause = own.longest_pause.max(timing.longest_pause);
        own.longest_file = own.longest_file.max(timing.longest_file);
        for (stream, tail) in self.tails.iter_mut().filter(|(_, tail)| tail.file == earlier) {
            tail.file = self.file.index;
            if let Some(staging) =
                self.staging.as_mut().filter(|_| !timing.is_usual_pause_until(start))
            {
                staging.suspect_a_reconnection(stream)?;
            }
        }
        Ok(())
    }

    /// Messages may be missing here.
    pub fn break_off(&mut self) -> Result<()> {
        self.file.has_broken_off = true;
        self.end_runs(|_| true)
    }

    /// Of the open file's streams.
    fn end_runs(&mut self, is_meant: impl Fn(&Stream) -> bool) -> Result<()> {
        let open = self.file.index;
        self.end_runs_of(|file| file == open, is_meant)
    }

    fn end_runs_of(
        &mut self,
        is_file: impl Fn(usize) -> bool,
        is_meant: impl Fn(&Stream) -> bool,
    ) -> Result<()> {
        let Some(staging) = &mut self.staging else { return Ok(()) };
        staging.end_runs(|stream| {
            is_meant(stream) && self.tails.get(stream).is_some_and(|tail| is_file(tail.file))
        })
    }

    pub fn end_file(&mut self) {
        let OpenFile { index, times, timing, .. } = &self.file;
        if let Some(times) = times {
            let longest_file = timing.longest_file.max(times.end.since(times.start));
            self.timings.insert(*index, Timing { last: times.end, longest_file, ..*timing });
        }
    }

    /// Throws away what the last file has added. Returns the other files that must be read again for that.
    pub fn discard_file(&mut self, index: usize) -> Vec<usize> {
        if self.staged_files.pop_if(|last| *last == index).is_none() {
            return Vec::new();
        }
        self.staging = None;
        self.tails.clear();
        std::mem::take(&mut self.staged_files)
    }

    /// Fills the archive with what has been read. If that fails, so have its files.
    pub fn finish(&mut self) -> Result<()> {
        self.tails.clear();
        let names = Vec::from_iter(self.staged_files.drain(..).map(|index| &*self.names[index]));
        let Some(mut staging) = self.staging.take() else { return Ok(()) };
        let name = match names[..] {
            [first, .., last] => format!("{first} to {last}"),
            _ => names.concat(),
        };
        let is_derived = self.beat == Beat::OrAfterOutages;
        let filled = staging.finish().and_then(|()| {
            let job = Job { is_derived, ..self.importer.job(&name, &staging.archive) };
            fill(&job, &mut self.importer.report)
        });
        filled.or_else(|error| self.importer.fail(names, error))
    }
}
