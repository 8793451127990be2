//! Finds the rows of a damaged file page by page, so that it needs no header, index or tree.
//!
//! A copy gets a new first page that defines one table, and that table is pointed at each leaf page
//! in turn. Records and segments carry checksums, which tell them from all else that turns up.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, OpenFlags, params};

use super::connection::{Archive, Transaction};
use super::coverage::State;
use super::directory::with_suffix;
use super::fault::{self, is_damage};
use super::record::Header;
use super::schema::PAGE_BYTES;
use super::segment::{Segment, SegmentId};
use super::segment_store;
use crate::market::{Reason, Span};
use crate::splice::{Origin, Way};

const PAGE: usize = PAGE_BYTES as usize;
/// From SQLite's file format.
const TABLE_LEAF: u8 = 0x0D;
const PAGE_COUNT_AT: usize = 28;
const WAL_HEADER_BYTES: usize = 32;
const WAL_FRAME_HEADER_BYTES: usize = 24;
/// As many as the widest table has after its id.
const COLUMNS: &str = "a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p";
const PAGES_A_TRANSACTION: usize = 64;

pub struct Salvaged {
    /// Whether the file may have held more.
    pub lost_some: bool,
    /// Segments of which only records were found. They are not in the list of segments.
    pub orphans: Vec<Segment>,
}

/// What the search has found so far.
#[derive(Default)]
struct Finds {
    segments: HashMap<SegmentId, Segment>,
    /// Each segment's records.
    records: BTreeMap<SegmentId, Vec<FoundRecord>>,
    replies: i64,
}

struct FoundRecord {
    id: i64,
    header: Header,
    next_position: i64,
}

impl Archive {
    /// Fills this empty scratch archive with what is whole in a damaged file, which stays as it is.
    pub fn salvage(&self, damaged: &Path) -> Result<Salvaged> {
        let copy = self.directory().path().join("copy");
        for suffix in
            ["", "-wal"].into_iter().filter(|suffix| with_suffix(damaged, suffix).exists())
        {
            fs::copy(with_suffix(damaged, suffix), with_suffix(&copy, suffix))?;
        }
        let tables = Tables::read(&copy);
        let leaves = prepare_pages(&copy)?;
        let pages = Connection::open(&copy)?;
        pages
            .execute_batch(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cell_size_check = ON",
            )
            .map_err(|error| fault::explain(&pages, error.into()))?;
        let mut finds = Finds::default();
        for leaves in leaves.chunks(PAGES_A_TRANSACTION) {
            self.write(|transaction| {
                leaves
                    .iter()
                    .try_for_each(|&page| rows_of(&pages, page, |row| finds.take(transaction, row)))
                    .map_err(|error| fault::explain(&pages, error))
            })?;
        }
        drop(pages);
        fs::remove_file(copy)?;
        self.write(|transaction| {
            let (records, orphans) = finds.store(transaction, &tables.destinations)?;
            let lost_some = tables.records.is_none_or(|expected| records < expected);
            tables.store(transaction, lost_some)?;
            Ok(Salvaged { lost_some, orphans })
        })
    }
}

impl Finds {
    fn take(&mut self, transaction: &Transaction, row: &rusqlite::Row) -> Result<()> {
        if let Ok(segment) = segment_store::read(row) {
            // Freed pages still hold its earlier states.
            let age = |segment: &Segment| {
                let withdrawn: Duration =
                    segment.withdrawn().map(|(hole, _)| hole.end.since(hole.start)).sum();
                (segment.messages, segment.ended.is_some(), withdrawn)
            };
            if self.segments.get(&segment.id).is_none_or(|kept| age(kept) < age(&segment)) {
                self.segments.insert(segment.id, segment);
            }
        }
        let Ok(record) = transaction.decode(row) else { return Ok(()) };
        let (id, next_position) = (row.get::<_, i64>(0)?, record.next_position());
        // A merged record has the id of its last part, and begins earlier.
        let query = "SELECT position FROM records WHERE id = ?";
        match transaction.value::<i64>(query, [id])? {
            Some(position) if position <= record.header.position => return Ok(()),
            Some(_) => transaction.execute("DELETE FROM records WHERE id = ?", [id])?,
            None => 0,
        };
        transaction.insert(Some(id), &record.header, row.get_ref(8)?.as_blob()?)?;
        match record.header.segment {
            Some(segment) => {
                let found = FoundRecord { id, header: record.header, next_position };
                self.records.entry(segment).or_default().push(found);
            }
            None => self.replies += 1,
        }
        Ok(())
    }

    /// Returns how many records are left, and the segments that have no row.
    fn store(
        mut self,
        transaction: &Transaction,
        destinations: &[(String,)],
    ) -> Result<(i64, Vec<Segment>)> {
        let (mut count, mut orphans) = (self.replies, Vec::new());
        for id in self.segments.keys() {
            self.records.entry(*id).or_default();
        }
        for (id, records) in self.records {
            let records = drop_stale(transaction, records)?;
            count += records.len() as i64;
            let has_row = self.segments.contains_key(&id);
            let mut segment = self.segments.remove(&id).unwrap_or_else(|| {
                let Header { stream, span, .. } = &records[0].header;
                Segment {
                    id,
                    ..Segment::new(stream.clone(), Origin::new(Way::Link, "recovered"), span.start)
                }
            });
            if let Some(last) = records.last() {
                segment.messages = segment.messages.max(last.next_position);
                segment.span.end = segment.span.end.max(last.header.span.end);
            }
            segment.ended.get_or_insert(Reason::Damaged);
            for lost in lost_parts(&segment, &records) {
                for (destination,) in destinations {
                    transaction.add_delivery(&segment.stream, destination, &lost)?;
                }
            }
            if has_row {
                transaction.put_segment(&segment)?;
            } else {
                orphans.push(segment);
            }
        }
        Ok((count, orphans))
    }
}

/// Freed pages still hold the small records that a merge has replaced. Returns the rest in order.
fn drop_stale(
    transaction: &Transaction,
    mut records: Vec<FoundRecord>,
) -> Result<Vec<FoundRecord>> {
    records.sort_by_key(|record| (record.header.position, -record.next_position, record.id));
    let mut kept: Vec<FoundRecord> = Vec::new();
    for record in records {
        if kept.last().is_some_and(|last| record.next_position <= last.next_position) {
            let delete = "DELETE FROM records WHERE id = ? AND position = ?";
            transaction.execute(delete, [record.id, record.header.position])?;
        } else {
            kept.push(record);
        }
    }
    Ok(kept)
}

/// The times of a segment's messages that no record has.
fn lost_parts(segment: &Segment, records: &[FoundRecord]) -> Vec<Span> {
    let (mut parts, mut position, mut since) = (Vec::new(), 0, segment.span.start);
    for record in records {
        if position < record.header.position {
            parts.push(since..record.header.span.start.just_after());
        }
        (position, since) = (record.next_position, record.header.span.end.just_before());
    }
    if position < segment.messages {
        parts.push(since..segment.span.end);
    }
    parts
}

/// Makes each page of the copy readable by itself. Returns the numbers of the leaves.
fn prepare_pages(copy: &Path) -> Result<Vec<u32>> {
    let file = File::options().read(true).write(true).open(copy)?;
    apply_wal(&file, copy)?;
    let pages = file.metadata()?.len().div_ceil(PAGE_BYTES.into()).max(2);
    file.set_len(pages * u64::from(PAGE_BYTES))?;
    file.write_all_at(&first_page(&with_suffix(copy, ".template"))?, 0)?;
    let (mut leaves, mut reader, mut page) = (Vec::new(), BufReader::new(file), [0; PAGE]);
    for number in 1..=pages as u32 {
        reader.read_exact(&mut page)?;
        leaves.extend((page[0] == TABLE_LEAF).then_some(number));
    }
    Ok(leaves)
}

/// Each row is asked for apart, because one whose overflow pages are gone ends its query.
fn rows_of(
    pages: &Connection,
    page: u32,
    mut each: impl FnMut(&rusqlite::Row) -> Result<()>,
) -> Result<()> {
    pages.execute_batch(&format!(
        "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET rootpage = {page}; PRAGMA writable_schema = RESET"
    ))?;
    let mut query =
        pages.prepare(&format!("SELECT rowid, {COLUMNS} FROM leaf LIMIT 1 OFFSET ?"))?;
    // No row of these tables is under 32 bytes.
    for offset in 0..PAGE_BYTES / 32 {
        match query.query([offset])?.next().map_err(|error| fault::explain(pages, error.into())) {
            Ok(Some(row)) => each(row)?,
            Ok(None) => break,
            Err(error) if is_damage(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// What only an ordinary query can tell, as far as the file still answers one.
#[derive(Default)]
struct Tables {
    records: Option<i64>,
    coverage: Vec<(String, String, i64, i64, State)>,
    destinations: Vec<(String,)>,
    delivered: Vec<(String, String, String, i64, i64)>,
    /// The ledger's rows that hold for any destination.
    history: Vec<(String, String, String, i64, i64, String)>,
}

impl Tables {
    fn read(copy: &Path) -> Self {
        fn rows<T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>>(
            sql: &Connection,
            query: &str,
        ) -> Vec<T> {
            let rows = || sql.prepare(query)?.query_map([], |row| row.try_into())?.collect();
            rusqlite::Result::unwrap_or_default(rows())
        }
        let Ok(sql) = Connection::open_with_flags(copy, OpenFlags::SQLITE_OPEN_READ_ONLY) else {
            return Self::default();
        };
        // This lets SQLite read a file that is shorter than its header says.
        sql.execute_batch("PRAGMA writable_schema = ON; PRAGMA cell_size_check = ON").ok();
        Self {
            records: rows::<(i64,)>(&sql, "SELECT count(*) FROM records")
                .pop()
                .map(|(count,)| count),
            coverage: rows(&sql, "SELECT dataset, product, low, high, state FROM coverage"),
            destinations: rows(&sql, "SELECT destination FROM cursors"),
            delivered: rows(
                &sql,
                "SELECT dataset, product, destination, start, end FROM delivered",
            ),
            history: rows(
                &sql,
                "SELECT list, dataset, product, start, end, mark FROM ledger WHERE destination = ''",
            ),
        }
    }

    fn store(&self, transaction: &Transaction, lost_some: bool) -> Result<()> {
        for (dataset, product, low, high, state) in &self.coverage {
            // If records were lost, what was fetched is left uncovered, so that it is fetched again.
            let has_rows = matches!(state, State::Have | State::Unconfirmed);
            if *state != State::Damaged && !(lost_some && has_rows) {
                let insert = "INSERT OR IGNORE INTO coverage VALUES (?, ?, ?, ?, ?)";
                transaction.execute(insert, params![dataset, product, low, high, state])?;
            }
        }
        for row in &self.delivered {
            transaction
                .execute("INSERT OR IGNORE INTO delivered VALUES (?, ?, ?, ?, ?)", row.clone())?;
        }
        for row in &self.history {
            transaction.execute(
                "INSERT OR IGNORE INTO ledger VALUES ('', ?, ?, ?, ?, ?, ?)",
                row.clone(),
            )?;
        }
        Ok(())
    }
}

/// Writes the WAL's pages into the file, which SQLite will not do for one that it cannot open.
fn apply_wal(file: &File, copy: &Path) -> Result<()> {
    let path = with_suffix(copy, "-wal");
    if !path.exists() {
        return Ok(());
    }
    let wal = fs::read(&path)?;
    if let Some((header, frames)) = wal.split_at_checked(WAL_HEADER_BYTES) {
        let frames = frames.as_chunks::<{ WAL_FRAME_HEADER_BYTES + PAGE }>().0.iter();
        let most_pages = file.metadata()?.len() / u64::from(PAGE_BYTES) + frames.len() as u64;
        // A frame with other salts is left over from before the last checkpoint.
        for frame in frames.take_while(|frame| frame[8..16] == header[16..24]) {
            let page = u64::from(u32::from_be_bytes(frame[..4].try_into()?));
            if (1..=most_pages).contains(&page) {
                file.write_all_at(
                    &frame[WAL_FRAME_HEADER_BYTES..],
                    (page - 1) * u64::from(PAGE_BYTES),
                )?;
            }
        }
    }
    Ok(fs::remove_file(path)?)
}

fn first_page(template: &Path) -> Result<Vec<u8>> {
    let definition = format!("PRAGMA page_size = {PAGE_BYTES}; CREATE TABLE leaf (id, {COLUMNS})");
    let sql = Connection::open(template).map_err(|error| fault::explain_code(error.into()))?;
    sql.execute_batch(&definition).map_err(|error| fault::explain(&sql, error.into()))?;
    drop(sql);
    let mut page = fs::read(template)?;
    page.truncate(PAGE);
    // Zero makes SQLite measure the file.
    page[PAGE_COUNT_AT..][..4].fill(0);
    Ok(page)
}
