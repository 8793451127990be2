//! Commits the feed's batches, whatever has happened to the disk or the file. They wait in memory
//! until that works.

use std::collections::VecDeque;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use log::error;

use super::batch::{Batch, Standing};
use super::filing::Filings;
use super::previous::Previous;
use super::untimed::{self, Untimed};
use crate::archive::heartbeat::{Boot, Heartbeat, Progress};
use crate::archive::{Archive, Directory, Duty, Lock, Segment, is_damage};
use crate::config::Config;
use crate::market::{Time, Uptime};
use crate::splice::REACH;

/// Keeps a transaction short while a backlog is written.
const TRANSACTION_BYTES: usize = 2 << 20;

pub struct Writer {
    directory: Directory,
    lock: Lock,
    boot_id: String,
    /// Dropped after any error, since SQLite remembers a failed read.
    archive: Option<Archive>,
    /// The file that `filings` are about.
    inode: Option<u64>,
    filings: Filings,
    progress: Progress,
    waiting: VecDeque<Batch>,
    untimed: Option<Untimed>,
    /// Copies of messages that have their times now, to delete once those are committed.
    superseded: Vec<Directory>,
    /// What earlier runs have left without times.
    left_untimed: Vec<Directory>,
    unmerged: Vec<Segment>,
}

impl Writer {
    /// `boot_id` tells this boot of the machine from any other.
    pub fn new(directory: &Directory, boot_id: &str) -> Result<Self> {
        let lock = directory.lock(Duty::Recorder)?;
        Ok(Self {
            lock: lock.with_context(|| {
                format!("another boardd is already recording into {}", directory.path().display())
            })?,
            directory: directory.clone(),
            boot_id: boot_id.into(),
            archive: None,
            inode: None,
            filings: Filings::default(),
            progress: Progress::default(),
            waiting: VecDeque::new(),
            untimed: None,
            superseded: Vec::new(),
            left_untimed: directory.untimed(),
            unmerged: Vec::new(),
        })
    }

    /// Opens the archive, and reads what the feed takes over from the run before.
    pub fn begin(&mut self, config: &Config, system: Time, now: Uptime) -> Result<Previous> {
        self.with_archive(system, |writer, archive| {
            let boot = archive.heartbeat()?.and_then(|heartbeat| heartbeat.progress.boot);
            writer.progress.boot = boot.filter(|boot| boot.id == writer.boot_id);
            let boot = writer.progress.boot.as_ref().map(|boot| boot.time);
            for stream in config.recorded().filter(|stream| stream.dataset.is_spliced()) {
                writer
                    .progress
                    .settle(&stream, boot.map_or(system, |boot| now.after(boot)) - REACH);
            }
            Previous::read(archive, config.recorded(), writer.progress.boot.clone(), system, now)
        })
    }

    pub fn push(&mut self, batch: Batch) {
        self.waiting.pop_back_if(|last| last.is_empty());
        if !batch.awaits_clock() {
            for earlier in
                self.waiting.iter_mut().rev().take_while(|earlier| earlier.awaits_clock())
            {
                earlier.clock = batch.clock;
            }
            self.superseded.extend(self.untimed.take().map(|untimed| untimed.directory));
        }
        if !(batch.awaits_clock() && batch.is_empty()) {
            self.waiting.push_back(batch);
        }
    }

    /// What `Batch::bytes` gives for all that is not committed.
    pub fn waiting_bytes(&self) -> usize {
        self.waiting.iter().map(Batch::bytes).sum()
    }

    /// Where the messages are that still await the clock.
    pub fn untimed_directory(&self) -> Option<&Directory> {
        self.untimed.as_ref().map(|untimed| &untimed.directory)
    }

    /// Commits what waits, and the heartbeat with it.
    pub fn commit(&mut self, heartbeat: Option<&Heartbeat>, now: Time) -> Result<()> {
        self.with_archive(now, |writer, archive| writer.commit_timed(archive, heartbeat))?;
        for directory in self.superseded.drain(..) {
            // The next run deletes what is left.
            std::fs::remove_dir_all(directory.path()).ok();
        }
        if let Some(first) = self.waiting.front().filter(|first| first.awaits_clock()) {
            let new = || Untimed::new(&self.directory, &self.filings, first.clock, &self.boot_id);
            self.untimed.get_or_insert_with(new).save(self.waiting.make_contiguous())?;
        }
        Ok(())
    }

    fn commit_timed(&mut self, archive: &Archive, mut heartbeat: Option<&Heartbeat>) -> Result<()> {
        // An empty batch is always the last, and is worth no transaction of its own.
        while heartbeat.is_some()
            || self.waiting.front().is_some_and(|first| !first.is_empty() && !first.awaits_clock())
        {
            let (mut count, mut bytes, mut progress) = (0, 0, self.progress.clone());
            while let Some(batch) = self
                .waiting
                .get(count)
                .filter(|batch| !batch.awaits_clock() && bytes < TRANSACTION_BYTES)
            {
                note_progress(&mut progress, batch, &self.boot_id);
                (count, bytes) = (count + 1, bytes + batch.bytes());
            }
            let batches = &self.waiting.make_contiguous()[..count];
            let mut due =
                self.filings.commit(archive, batches, None, |transaction| {
                    match heartbeat.take() {
                        Some(heartbeat) => transaction.put_heartbeat(&Heartbeat {
                            progress: progress.clone(),
                            ..heartbeat.clone()
                        }),
                        None => Ok(()),
                    }
                })?;
            self.unmerged.append(&mut due);
            self.waiting.drain(..count);
            self.progress = progress;
        }
        Ok(())
    }

    /// The file is set aside only if a second connection finds it damaged too.
    fn with_archive<T>(
        &mut self,
        now: Time,
        work: impl Fn(&mut Self, &Archive) -> Result<T>,
    ) -> Result<T> {
        let attempt = |writer: &mut Self| {
            let archive = match writer.archive.take().filter(Archive::is_current) {
                Some(archive) => archive,
                None => writer.open()?,
            };
            let outcome = work(writer, &archive)?;
            writer.archive = Some(archive);
            Ok(outcome)
        };
        let damage = match attempt(self)
            .or_else(|error| if is_damage(&error) { attempt(self) } else { Err(error) })
        {
            Err(error) if is_damage(&error) => error,
            outcome => return outcome,
        };
        let aside = self.directory.set_aside(now)?;
        error!(
            "the archive is damaged ({damage:#}): it is kept as {}, and a new one is started. Run `boardd recover`",
            aside.display()
        );
        attempt(self)
    }

    /// In a file that is new to it, it ends what a dead recorder left open.
    fn open(&mut self) -> Result<Archive> {
        let archive = Archive::open_as_recorder(&self.directory, &self.lock)?;
        let inode = Some(self.directory.archive().metadata()?.ino());
        if self.inode != inode {
            archive.write(|transaction| transaction.end_open_segments())?;
            self.unmerged = archive.unmerged_segments()?;
            (self.filings, self.inode) = (self.filings.for_another_archive(), inode);
        }
        Ok(archive)
    }

    /// The archive, while it is open and has all that can be committed.
    pub fn idle_archive(&self) -> Option<&Archive> {
        self.archive.as_ref().filter(|_| self.waiting.iter().all(Batch::is_empty))
    }

    /// Does one piece of the work that can wait, and whose failure loses nothing. Returns whether
    /// there may be more.
    pub fn tidy(&mut self, now: Time) -> Result<bool> {
        let Some(archive) = self.archive.take_if(|_| self.waiting.iter().all(Batch::is_empty))
        else {
            return Ok(false);
        };
        let has_worked = self.tidy_in(&archive, now)?;
        self.archive = Some(archive);
        Ok(has_worked)
    }

    fn tidy_in(&mut self, archive: &Archive, now: Time) -> Result<bool> {
        if let Some(segment) = self.unmerged.pop() {
            return archive.merge(&segment).map(|()| true);
        }
        if let Some(boot) = self.progress.boot.as_ref().filter(|boot| boot.is_vouched)
            && let Some(left) = self.left_untimed.pop()
        {
            // The fill goes by the heartbeat.
            let settled = archive
                .heartbeat()?
                .and_then(|heartbeat| heartbeat.progress.all_settled())
                .unwrap_or(now);
            if untimed::take_in(&left, archive, boot, settled, now)? {
                return Ok(true);
            }
            self.left_untimed.push(left);
        }
        Ok(false)
    }
}

fn note_progress(progress: &mut Progress, batch: &Batch, boot_id: &str) {
    for steps in &batch.streams {
        if let Some(settled) = steps.settled {
            progress.settle(&steps.stream, settled + batch.clock.correction);
        }
    }
    let is_vouched = batch.clock.standing == Standing::Vouched;
    progress.boot = Some(Boot { id: boot_id.into(), time: batch.clock.boot, is_vouched });
}
