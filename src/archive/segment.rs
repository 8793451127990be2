//! Segments: one stream's unbroken run from one source on one clock.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use rusqlite::params;

use super::record::checksum;
use super::{Archive, Reason, Stream, unless_damaged};
use crate::market::{Span, Stamper, Time};

/// Stamps that are ahead by less than this are simply continued.
const STAMP_SLACK: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Random, so that it stays valid when a segment is recovered into another file.
    pub id: i64,
    pub stream: Stream,
    /// The link's name, or `import`.
    pub source: String,
    /// The system clock was wrong, and receive times rest on the exchange's `Date` header.
    pub estimated: bool,
    pub layer: u32,
    /// The time that it accounts for, both ends included. A lead-in lies before it.
    pub span: Span,
    /// When its book is known, both ends included.
    pub covered: Option<Span>,
    pub stamps: Option<Span>,
    pub messages: i64,
    /// `None` while it is being recorded.
    pub ended: Option<Reason>,
}

impl Segment {
    pub fn new(stream: Stream, source: &str, start: Time) -> Self {
        Self {
            id: fastrand::i64(1..),
            stream,
            source: source.to_owned(),
            estimated: false,
            layer: 0,
            span: start..start,
            covered: None,
            stamps: None,
            messages: 0,
            ended: None,
        }
    }

    fn checksum(&self) -> u32 {
        let ends =
            |span: &Option<Span>| span.as_ref().map_or([0, 0], |span| [span.start.0, span.end.0]);
        let numbers =
            [self.id, self.layer.into(), self.span.start.0, self.span.end.0, self.messages];
        let numbers = numbers.into_iter().chain(ends(&self.covered)).chain(ends(&self.stamps));
        checksum(&[&self.stream.dataset, &self.stream.product], numbers)
    }

    /// `None` if the row is damaged.
    pub(super) fn read(row: &rusqlite::Row) -> Result<Option<Self>> {
        let span = |at| -> Result<Option<Span>> {
            let ends: (Option<Time>, Option<Time>) = (row.get(at)?, row.get(at + 1)?);
            Ok(ends.0.zip(ends.1).map(|(start, end)| start..end))
        };
        let read = || -> Result<Option<Self>> {
            let segment = Self {
                id: row.get(0)?,
                stream: Stream { dataset: row.get(1)?, product: row.get(2)? },
                source: row.get(3)?,
                estimated: row.get(4)?,
                layer: row.get(5)?,
                span: row.get(6)?..row.get(7)?,
                covered: span(8)?,
                stamps: span(10)?,
                messages: row.get(12)?,
                ended: row.get(13)?,
            };
            Ok((segment.checksum() == row.get::<_, u32>(14)?).then_some(segment))
        };
        Ok(unless_damaged(read())?.flatten())
    }
}

impl Archive {
    pub(super) fn put_segment(&self, segment: &Segment) -> Result<()> {
        let Segment {
            id,
            stream,
            source,
            estimated,
            layer,
            span,
            covered,
            stamps,
            messages,
            ended,
        } = segment;
        let ends = |span: &Option<Span>| span.as_ref().map(|span| (span.start, span.end)).unzip();
        let (covered, stamps) = (ends(covered), ends(stamps));
        self.execute(
            "INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, 0)
             ON CONFLICT DO UPDATE SET end = ?8, covered_from = ?9, covered_to = ?10,
                 first_stamp = ?11, last_stamp = ?12, messages = ?13, ended = ?14, checksum = ?15",
            params![
                id, stream.dataset, stream.product, source, estimated, layer, span.start, span.end,
                covered.0, covered.1, stamps.0, stamps.1, messages, ended, segment.checksum()
            ],
        )?;
        Ok(())
    }

    pub(super) fn segments_where(
        &self,
        condition: &str,
        values: impl rusqlite::Params,
    ) -> Result<Vec<Segment>> {
        let query = format!("SELECT * FROM segments WHERE {condition}");
        let rows = self.all(&query, values, |row| Ok(Segment::read(row)))?;
        rows.into_iter().filter_map(Result::transpose).collect()
    }

    pub fn segment(&self, id: i64) -> Result<Option<Segment>> {
        Ok(self.segments_where("id = ?", [id])?.pop())
    }

    /// A stream's segments that reach into `span`, by start.
    pub fn segments(&self, stream: &Stream, span: &Span) -> Result<Vec<Segment>> {
        self.segments_where(
            "dataset = ? AND product = ? AND end >= ? AND start <= ? ORDER BY start, end",
            params![stream.dataset, stream.product, span.start, span.end],
        )
    }

    /// The last covered segment that started before `time`, whose end explains a gap there.
    pub(super) fn covered_before(&self, stream: &Stream, time: Time) -> Result<Option<Segment>> {
        let condition = "dataset = ? AND product = ? AND start < ? AND covered_to IS NOT NULL
                         ORDER BY start DESC LIMIT 1";
        Ok(self.segments_where(condition, params![stream.dataset, stream.product, time])?.pop())
    }

    /// Ends the segments that a recorder left open when it died.
    pub fn end_open_segments(&self) -> Result<()> {
        self.execute("UPDATE segments SET ended = ? WHERE ended IS NULL", [Reason::Crashed])?;
        Ok(())
    }

    /// Names maintenance as the cause of the silences and cuts since `time`.
    pub fn blame_maintenance(&self, time: Time) -> Result<()> {
        self.execute(
            "UPDATE segments SET ended = ? WHERE end >= ? AND ended IN (?, ?)",
            params![Reason::Maintenance, time, Reason::Silent, Reason::Disconnected],
        )?;
        Ok(())
    }

    /// The lowest layer that is free from `start` on, and its stamper.
    pub fn free_layer(&self, stream: &Stream, start: Time) -> Result<(u32, Stamper)> {
        let last_stamps: BTreeMap<u32, Time> = BTreeMap::from_iter(self.all(
            "SELECT layer, max(last_stamp) FROM segments
             WHERE dataset = ? AND product = ? AND last_stamp IS NOT NULL GROUP BY layer",
            [&stream.dataset, &stream.product],
            |row| row.try_into(),
        )?);
        let is_free =
            |layer: &u32| last_stamps.get(layer).is_none_or(|&last| last < start + STAMP_SLACK);
        let layer = (0..).find(is_free).expect("layers are endless");
        Ok((layer, Stamper::new(layer, last_stamps.get(&layer).copied())))
    }
}
