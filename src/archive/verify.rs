//! Finds damage by reading everything, and copies the archive.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};

use super::{Archive, Directory, Found, Segment, State, Step, Stream, Walk, unless_damaged};
use crate::bitflyer::{Feed, Kind};
use crate::market::{Span, Time};

impl Archive {
    /// Decompresses every record. Returns the times that are lost to damage.
    pub fn verify(&self, mut progress: impl FnMut(&Stream)) -> Result<Vec<(Stream, Span)>> {
        let mut lost = Vec::new();
        for stream in self.streams()? {
            progress(&stream);
            let mut spans = Vec::new();
            for segment in self.segments(&stream, &Time::ALWAYS)? {
                spans.extend(self.lost_in(segment, Time::MIN)?);
            }
            for (id, span) in self.replies(&stream, &Time::ALWAYS)? {
                if let Some(Found::Damaged(_)) = self.record(id)? {
                    spans.push(span.start..span.end.just_after());
                }
            }
            lost.extend(spans.into_iter().map(|span| (stream.clone(), span)));
        }
        Ok(lost)
    }

    /// The unreadable parts of a segment. A board's book is unknown up to the next snapshot.
    pub(super) fn lost_in(&self, segment: Segment, from: Time) -> Result<Vec<Span>> {
        let is_board = segment.stream.feed() == Some(Feed::Board);
        let after_end = segment.span.end.just_after();
        let (mut walk, mut lost, mut since) = (Walk::new(self, segment, from), Vec::new(), None);
        loop {
            match walk.advance()? {
                Step::Damaged(span) => since = since.or(Some(span.start)),
                Step::Entry if is_board && walk.entry().message.kind != Kind::Snapshot => {}
                Step::Entry => lost.extend(since.take().map(|since| since..walk.entry().received)),
                Step::End => break,
            }
        }
        lost.extend(since.map(|since| since..after_end));
        Ok(lost)
    }

    /// Makes `gaps` report what is unreadable in a segment from `from` on.
    pub fn note_damage_in(&self, segment: Segment, from: Time) -> Result<()> {
        let stream = segment.stream.clone();
        let lost = self.lost_in(segment, from)?;
        self.write(|| {
            lost.iter().try_for_each(|span| self.cover_time(&stream, span, State::Damaged))
        })
    }

    /// What is wrong with the file's pages and its list of segments, if anything.
    pub fn structure_fault(&self) -> Result<Option<String>> {
        let check = || -> Result<Option<String>> {
            let verdict: Option<String> = self.value("PRAGMA integrity_check(1)", [])?;
            let _snapshot = self.sql.unchecked_transaction()?;
            let rows: i64 = self.value("SELECT count(*) FROM segments", [])?.unwrap_or(0);
            let bad = rows - self.segments_where("true", [])?.len() as i64;
            let bad = (bad > 0).then(|| format!("{bad} segments cannot be read"));
            Ok(verdict.filter(|verdict| verdict != "ok").or(bad))
        };
        Ok(unless_damaged(check())?.unwrap_or_else(|| Some("its pages cannot be read".into())))
    }

    /// Copies the archive as it is at one instant into another data directory.
    pub fn back_up(&self, into: &Path, mut progress: impl FnMut(u64, u64)) -> Result<PathBuf> {
        let target = Directory::new(into).archive();
        ensure!(!target.exists(), "{} exists: name a new directory", target.display());
        std::fs::create_dir_all(into)?;
        let unfinished = tempfile::Builder::new()
            .prefix(".backup-")
            .permissions(Permissions::from_mode(0o640))
            .tempfile_in(into)?;
        let mut copy = Connection::open(unfinished.path())?;
        copy.execute_batch("PRAGMA journal_mode = OFF")?;
        // Without a snapshot held open, every commit of the recorder would restart the copy.
        let _snapshot = self.sql.unchecked_transaction()?;
        self.last_record_id()?;
        let backup = Backup::new(&self.sql, &mut copy)?;
        while backup.step(8192)? != StepResult::Done {
            let pages = backup.progress();
            progress((pages.pagecount - pages.remaining) as u64, pages.pagecount as u64);
        }
        drop(backup);
        drop(copy);
        unfinished.as_file().sync_all()?;
        unfinished.persist_noclobber(&target).context("cannot finish the copy")?;
        Ok(target)
    }
}
