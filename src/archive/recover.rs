//! Brings what is still readable in a file that was set aside back into the archive.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rusqlite::{Connection, OpenFlags, params};

use super::directory::{rename_database, with_suffix};
use super::record::Effort;
use super::schema::{self, PAGE_BYTES};
use super::{
    Archive, Directory, Found, Reason, Record, Segment, SegmentWriter, State, Stream,
    unless_damaged,
};
use crate::bitflyer::Feed;
use crate::market::Time;

/// How many unreadable ids in a row mean that the file ends, when its own count is lost too.
const BLIND_IDS: i64 = 200_000;
/// Where SQLite's header keeps the file's length in pages. Zero makes it measure the file.
const PAGE_COUNT_AT: usize = 28;

#[derive(Debug, Default)]
pub struct Recovered {
    pub records: u64,
    pub messages: u64,
    /// Whether anything in the file could not be read.
    pub lost_some: bool,
    /// The damaged file's new name. It is the owner's to delete.
    pub kept_as: PathBuf,
}

/// A run of one old segment that is being copied.
struct Copy {
    writer: SegmentWriter,
    old: Option<Segment>,
    next_position: i64,
}

impl Archive {
    /// The file itself is only renamed. Running this twice on it stores nothing twice.
    pub fn recover(&self, damaged: &Path) -> Result<Recovered> {
        let scratch =
            tempfile::Builder::new().prefix(".recover-").tempdir_in(self.directory.path())?;
        let old = open_copy(damaged, &Directory::new(scratch.path()))
            .with_context(|| format!("cannot read a copy of {}", damaged.display()))?;
        let mut report = Recovered::default();
        let mut copies: BTreeMap<i64, Copy> = BTreeMap::new();
        let (mut id, mut blind) = (0, 0);
        let last_id = unless_damaged(old.last_record_id())?;
        while last_id.is_some_and(|last| id < last) || blind < BLIND_IDS {
            let next = unless_damaged(old.record_after(id))?
                .unwrap_or(Some((id + 1, Found::Damaged(None))));
            let Some((next, found)) = next else { break };
            id = next;
            let Found::Record(record) = found else {
                (report.lost_some, blind) = (true, blind + 1);
                continue;
            };
            blind = 0;
            report.records += 1;
            report.messages += record.len() as u64;
            self.write(|| self.copy_record(&old, &record, &mut copies))?;
        }
        self.write(|| {
            copies.into_values().try_for_each(|copy| self.finish_copy(copy))?;
            self.copy_coverage(&old, report.lost_some)
        })?;
        report.kept_as = with_suffix(damaged, ".recovered");
        rename_database(damaged, &report.kept_as)?;
        Ok(report)
    }

    fn copy_record(
        &self,
        old: &Archive,
        record: &Record,
        copies: &mut BTreeMap<i64, Copy>,
    ) -> Result<()> {
        let header = &record.header;
        let is_executions = header.stream.feed() == Some(Feed::Executions);
        if header.segment == 0 {
            return self.copy_reply(record, is_executions);
        }
        if let Some(copy) = copies.remove(&header.segment) {
            if copy.next_position == header.position {
                copies.insert(header.segment, copy);
            } else {
                self.finish_copy(copy)?;
            }
        }
        let copy = match copies.entry(header.segment) {
            std::collections::btree_map::Entry::Occupied(copy) => copy.into_mut(),
            std::collections::btree_map::Entry::Vacant(place) => {
                place.insert(self.begin_copy(old, record)?)
            }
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

    fn begin_copy(&self, old: &Archive, record: &Record) -> Result<Copy> {
        let header = &record.header;
        let old = unless_damaged(old.segment(header.segment))?.flatten();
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
        Ok(Copy { writer, old, next_position: header.position })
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

    /// If records were lost, what was fetched is left uncovered, so that it is fetched again.
    fn copy_coverage(&self, old: &Archive, lost_some: bool) -> Result<()> {
        let rows = old.all("SELECT * FROM coverage", [], |row| {
            <(String, String, i64, i64, State)>::try_from(row)
        });
        for (dataset, product, low, high, state) in unless_damaged(rows)?.unwrap_or_default() {
            if state != State::Damaged && !(lost_some && state == State::Have) {
                self.cover(&Stream { dataset, product }, low..high, state)?;
            }
        }
        Ok(())
    }
}

/// Opens a copy. If its header or table definitions are damaged, it gets those of a new archive.
fn open_copy(damaged: &Path, scratch: &Directory) -> Result<Archive> {
    let open = || {
        let tolerant = |sql: &Connection| {
            sql.execute_batch("PRAGMA writable_schema = ON; PRAGMA cell_size_check = ON")?;
            schema::prepare_reader(sql)
        };
        Archive::connect(scratch, OpenFlags::SQLITE_OPEN_READ_WRITE, tolerant)
    };
    for suffix in ["", "-wal"] {
        if with_suffix(damaged, suffix).exists() {
            fs::copy(with_suffix(damaged, suffix), with_suffix(&scratch.archive(), suffix))?;
        }
    }
    if let Some(archive) = unless_damaged(open())? {
        return Ok(archive);
    }
    let template = scratch.path().join("template");
    let sql = Connection::open(&template)?;
    schema::create(&sql)?;
    let mut pages = sql.prepare("SELECT pageno FROM dbstat WHERE name = 'sqlite_schema'")?;
    let pages: Vec<u32> = pages.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    sql.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
    let mut fresh = Vec::new();
    File::open(&template)?.read_to_end(&mut fresh)?;
    fresh[PAGE_COUNT_AT..PAGE_COUNT_AT + 4].fill(0);
    let mut copy = File::options().write(true).open(scratch.archive())?;
    for page in pages {
        let at = u64::from((page - 1) * PAGE_BYTES);
        std::io::Seek::seek(&mut copy, std::io::SeekFrom::Start(at))?;
        copy.write_all(&fresh[at as usize..][..PAGE_BYTES as usize])?;
    }
    drop(copy);
    open()
}
