//! Finds the rows of a damaged file page by page, so that it needs no header, index or tree.
//!
//! A copy gets a new first page that defines one table, and that table is pointed at each leaf page
//! in turn. Records and segments carry checksums, which tell them from all else that turns up.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use rusqlite::Connection;

use super::directory::with_suffix;
use super::schema::PAGE_BYTES;
use super::{Archive, Found, Record, Segment, unless_damaged};

const PAGE: usize = PAGE_BYTES as usize;
/// From SQLite's file format.
const TABLE_LEAF: u8 = 0x0D;
const PAGE_COUNT_AT: usize = 28;
const WAL_HEADER_BYTES: usize = 32;
const WAL_FRAME_HEADER_BYTES: usize = 24;
/// As many as the widest table has after its id.
const COLUMNS: &str = "a, b, c, d, e, f, g, h, i, j, k, l, m, n, o";

pub(super) struct Salvage<'a> {
    /// Only its codec is used.
    archive: &'a Archive,
    sql: Connection,
    pub segments: BTreeMap<i64, Segment>,
    /// Each segment's records in order, after the REST replies.
    pub places: Vec<Place>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    page: u32,
    id: i64,
    segment: i64,
    position: i64,
    next_position: i64,
}

impl<'a> Salvage<'a> {
    /// Overwrites parts of `copy`.
    pub fn scan(archive: &'a Archive, copy: &Path) -> Result<Self> {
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
        let sql = Connection::open(copy)?;
        sql.execute_batch(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cell_size_check = ON",
        )?;
        let mut salvage = Self { archive, sql, segments: BTreeMap::new(), places: Vec::new() };
        leaves.into_iter().try_for_each(|page| salvage.scan_page(page))?;
        salvage.drop_stale_records();
        Ok(salvage)
    }

    fn scan_page(&mut self, page: u32) -> Result<()> {
        let (mut places, mut segments) = (Vec::new(), Vec::new());
        self.rows_of(page, |row| {
            segments.extend(Segment::read(row)?);
            if let Found::Record(record) = self.archive.found(row)? {
                let (segment, position) = (record.header.segment, record.header.position);
                places.push(Place {
                    page,
                    id: row.get(0)?,
                    segment,
                    position,
                    next_position: record.next_position(),
                });
            }
            Ok(())
        })?;
        self.places.append(&mut places);
        for segment in segments {
            let age = |segment: &Segment| (segment.messages, segment.ended.is_some());
            if self.segments.get(&segment.id).is_none_or(|kept| age(kept) < age(&segment)) {
                self.segments.insert(segment.id, segment);
            }
        }
        Ok(())
    }

    /// Freed pages still hold the small records that a merge has replaced.
    fn drop_stale_records(&mut self) {
        self.places
            .sort_by_key(|place| (place.segment, place.position, -place.next_position, place.id));
        self.places.dedup_by(|later, kept| match later.segment {
            0 => later.id == kept.id,
            segment => segment == kept.segment && later.position < kept.next_position,
        });
    }

    pub fn record(&self, place: Place) -> Result<Option<Record>> {
        let mut record = None;
        self.rows_of(place.page, |row| {
            if row.get::<_, i64>(0)? == place.id
                && let Found::Record(found) = self.archive.found(row)?
            {
                record = Some(found);
            }
            Ok(())
        })?;
        Ok(record)
    }

    /// Each row is asked for apart, because one whose overflow pages are gone ends its query.
    fn rows_of(&self, page: u32, mut each: impl FnMut(&rusqlite::Row) -> Result<()>) -> Result<()> {
        self.sql.execute_batch(&format!(
            "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET rootpage = {page}; PRAGMA writable_schema = RESET"
        ))?;
        let mut query =
            self.sql.prepare(&format!("SELECT rowid, {COLUMNS} FROM leaf LIMIT 1 OFFSET ?"))?;
        // No row of these tables is under 32 bytes.
        for offset in 0..PAGE_BYTES / 32 {
            let mut read = || query.query([offset])?.next()?.map(&mut each).transpose();
            if let Some(None) = unless_damaged(read())? {
                break;
            }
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
        let frames = frames.chunks_exact(WAL_FRAME_HEADER_BYTES + PAGE);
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
    Connection::open(template)?.execute_batch(&definition)?;
    let mut page = fs::read(template)?;
    page.truncate(PAGE);
    // Zero makes SQLite measure the file.
    page[PAGE_COUNT_AT..][..4].fill(0);
    Ok(page)
}
