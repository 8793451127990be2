//! Brings what is still readable in a file that was set aside back into the archive.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rusqlite::{Connection, OpenFlags, params};

use super::directory::{rename_database, with_suffix};
use super::record::Effort;
use super::salvage::Salvage;
use super::{Archive, Reason, Record, Segment, SegmentWriter, State, Stream};
use crate::bitflyer::Feed;
use crate::market::Time;

#[derive(Debug, Default)]
pub struct Recovered {
    pub messages: u64,
    /// Whether the file may have held more.
    pub lost_some: bool,
    /// The damaged file's new name. It is the owner's to delete.
    pub kept_as: PathBuf,
}

/// A run of one old segment that is being copied.
struct Copy {
    writer: SegmentWriter,
    old: Option<Segment>,
    old_id: i64,
    next_position: i64,
}

impl Archive {
    /// The file itself is only renamed. Running this twice on it stores nothing twice.
    pub fn recover(&self, damaged: &Path) -> Result<Recovered> {
        let scratch =
            tempfile::Builder::new().prefix(".recover-").tempdir_in(self.directory.path())?;
        let copy = scratch.path().join("copy");
        let unreadable = || format!("cannot read a copy of {}", damaged.display());
        for suffix in
            ["", "-wal"].into_iter().filter(|suffix| with_suffix(damaged, suffix).exists())
        {
            fs::copy(with_suffix(damaged, suffix), with_suffix(&copy, suffix))
                .with_context(unreadable)?;
        }
        let tables = Tables::read(&copy).ok();
        let salvage = Salvage::scan(self, &copy).with_context(unreadable)?;

        let (mut messages, mut run) = (0, None);
        for &place in &salvage.places {
            if let Some(record) = salvage.record(place)? {
                messages += record.len() as u64;
                let old = salvage.segments.get(&record.header.segment);
                self.write(|| self.copy_record(&record, old, &mut run))?;
            }
        }
        let lost_some =
            tables.as_ref().is_none_or(|tables| tables.records > salvage.places.len() as i64);
        self.write(|| {
            run.map(|run| self.finish_copy(run)).transpose()?;
            // If records were lost, what was fetched is left uncovered, so that it is fetched again.
            for (dataset, product, low, high, state) in
                tables.into_iter().flat_map(|tables| tables.coverage)
            {
                if state != State::Damaged && !(lost_some && state == State::Have) {
                    self.cover(&Stream { dataset, product }, low..high, state)?;
                }
            }
            Ok(())
        })?;
        let kept_as = with_suffix(damaged, ".recovered");
        rename_database(damaged, &kept_as)?;
        Ok(Recovered { messages, lost_some, kept_as })
    }

    fn copy_record(
        &self,
        record: &Record,
        old: Option<&Segment>,
        run: &mut Option<Copy>,
    ) -> Result<()> {
        let header = &record.header;
        let is_executions = header.stream.feed() == Some(Feed::Executions);
        if header.segment == 0 {
            return self.copy_reply(record, is_executions);
        }
        let is_over =
            |run: &mut Copy| (run.old_id, run.next_position) != (header.segment, header.position);
        run.take_if(is_over).map(|run| self.finish_copy(run)).transpose()?;
        let copy = match run {
            Some(run) => run,
            None => run.insert(self.begin_copy(old.cloned(), record)?),
        };
        copy.next_position = record.next_position();
        for entry in record.entries() {
            let message = match is_executions {
                true => self.claim_executions(&header.stream.product, entry.message)?.message,
                false => Some(entry.message),
            };
            message
                .into_iter()
                .for_each(|message| copy.writer.push(entry.received, entry.stamp, message));
        }
        if copy.writer.is_full() || is_executions {
            copy.writer.save_merged(self)?;
        }
        Ok(())
    }

    fn begin_copy(&self, old: Option<Segment>, record: &Record) -> Result<Copy> {
        let header = &record.header;
        let whole = old.as_ref().filter(|_| header.position == 0);
        let start = whole.map_or(header.span.start, |old| old.span.start);
        let source = old.as_ref().map_or("recovered", |old| &old.source);
        let mut segment = Segment::new(header.stream.clone(), source, start);
        (segment.estimated, segment.layer) =
            old.as_ref().map_or((false, 0), |old| (old.estimated, old.layer));
        segment.ended = Some(Reason::Damaged);
        // The same run always gets the same id, and replaces what an interrupted attempt left.
        // Executions cannot be stored twice anyway, and must not be deleted once claimed.
        if header.stream.feed() != Some(Feed::Executions) {
            segment.id = (header.segment ^ header.position).max(1);
            let delete = "DELETE FROM records WHERE dataset = ? AND product = ? AND segment = ?";
            self.execute(
                delete,
                params![header.stream.dataset, header.stream.product, segment.id],
            )?;
        }
        let mut writer = SegmentWriter::new(segment);
        if whole
            .is_some_and(|old| old.covered.as_ref().is_some_and(|covered| covered.start == start))
        {
            writer.cover_from_start();
        }
        Ok(Copy { writer, old, old_id: header.segment, next_position: header.position })
    }

    fn finish_copy(&self, mut copy: Copy) -> Result<()> {
        if let Some(old) = &copy.old {
            let reason = old.ended.filter(|_| copy.next_position == old.messages);
            let trusted_until = old.covered.as_ref().map_or(Time::MIN, |covered| covered.end);
            copy.writer.end(reason.unwrap_or(Reason::Damaged), trusted_until);
        }
        copy.writer.save_merged(self)
    }

    fn copy_reply(&self, record: &Record, is_executions: bool) -> Result<()> {
        let (header, entry) = (&record.header, record.entry(0));
        if is_executions {
            let new = self.claim_executions(&header.stream.product, entry.message)?;
            let Some(message) = new.message else { return Ok(()) };
            return self.add_reply(&header.stream, new.about, entry.received, &message.body);
        }
        let body = self.encode(record, Effort::Lasting)?;
        let same = "SELECT id FROM records
                    WHERE dataset = ? AND product = ? AND segment = 0 AND end = ? AND body = ?";
        let values = params![header.stream.dataset, header.stream.product, header.span.end, body];
        match self.value::<i64>(same, values)? {
            Some(_) => Ok(()),
            None => self.insert(None, header, &body),
        }
    }
}

/// What only an ordinary query can tell, if the file still answers one.
struct Tables {
    records: i64,
    coverage: Vec<(String, String, i64, i64, State)>,
}

impl Tables {
    fn read(copy: &Path) -> rusqlite::Result<Self> {
        let sql = Connection::open_with_flags(copy, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        // This lets SQLite read a file that is shorter than its header says.
        sql.execute_batch("PRAGMA writable_schema = ON; PRAGMA cell_size_check = ON")?;
        let records = sql.query_row("SELECT count(*) FROM records", [], |row| row.get(0))?;
        let coverage = sql
            .prepare("SELECT * FROM coverage")?
            .query_map([], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        Ok(Self { records, coverage })
    }
}
