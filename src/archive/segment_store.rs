//! The table of segments.

use std::time::Duration;

use anyhow::Result;
use rusqlite::{Params, params};
use serde::{Deserialize, Serialize};

use super::columns::{first_and_last, span_at, stream_at};
use super::connection::{Archive, Transaction};
use super::fault::Damage;
use super::record::checksum;
use super::schema::Format;
use super::segment::{Segment, SegmentId};
use crate::market::{Reason, Span, Stream, Time};
use crate::splice::{Origin, Way};

/// In the table's own order, which `read` relies on when a damaged file's pages are searched.
const COLUMNS: &str = "id, dataset, product, source, estimated, layer, start, end, covered_from, \
                       covered_to, first_stamp, last_stamp, messages, ended, checksum, merged";
const IMPORT: &str = "import";
/// The longest segment of each scale, as in format_2.sql. The last scale has no limit.
const SCALE_LIMITS: [Duration; 10] = {
    let (mut limits, mut scale) = ([Duration::MAX; 10], 0);
    while scale < 9 {
        limits[scale] = Duration::from_secs(16 << (3 * scale));
        scale += 1;
    }
    limits
};

/// What few segments have.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Detail {
    #[serde(skip_serializing_if = "Option::is_none")]
    copy_of: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    holes: Vec<(i64, i64, Option<Reason>)>,
}

fn ends(span: &Option<Span>) -> [Option<Time>; 2] {
    span.as_ref().map_or([None; 2], |span| first_and_last(span).map(Some))
}

fn seal(segment: &Segment, detail: Option<&str>) -> u32 {
    let [start, end] = first_and_last(&segment.span);
    let numbers = [segment.id.0, segment.layer.into(), start.0, end.0, segment.messages];
    let times = [ends(&segment.reach), ends(&segment.stamps)].into_iter().flatten();
    let numbers = numbers.into_iter().chain(times.map(|time| time.unwrap_or_default().0));
    let (dataset, product) = segment.stream.names();
    checksum(&[dataset, product, detail.unwrap_or_default()], numbers)
}

/// Fails with `Damage` on a row that is not a whole segment.
pub(super) fn read(row: &rusqlite::Row) -> Result<Segment> {
    let span = |at| row.get::<_, Option<Time>>(at)?.map(|_| span_at(row, at)).transpose();
    let damage = || Damage("a segment is damaged".into());
    let json: Option<String> = row.get(16)?;
    let detail = json.as_deref().map(serde_json::from_str::<Detail>).transpose();
    let Detail { copy_of, holes } = detail.map_err(|_| damage())?.unwrap_or_default();
    let holes = holes.into_iter().filter(|(start, end, _)| start < end);
    let source: String = row.get(3)?;
    let origin = match source.strip_prefix(IMPORT) {
        Some(name) => Origin::new(Way::Import, name.trim_start()),
        None => Origin::new(Way::Link, &source),
    };
    let segment = Segment {
        id: SegmentId(row.get(0)?),
        stream: stream_at(row, 1)?,
        origin: Origin { copy_of, ..origin },
        estimated: row.get(4)?,
        layer: row.get(5)?,
        span: span_at(row, 6)?,
        reach: span(8)?,
        holes: holes.map(|(start, end, reason)| (Time(start)..Time(end), reason)).collect(),
        stamps: span(10)?,
        messages: row.get(12)?,
        ended: row.get(13)?,
    };
    if seal(&segment, json.as_deref()) != row.get::<_, u32>(14)? {
        return Err(damage().into());
    }
    Ok(segment)
}

impl Archive {
    /// Damaged rows are left out. `condition` may end in an order and a limit.
    pub(super) fn segments_where(
        &self,
        condition: &str,
        values: impl Params + Copy,
    ) -> Result<Vec<Segment>> {
        let detail = if self.format == Format::FIRST { "NULL" } else { "detail" };
        let query = format!("SELECT {COLUMNS}, {detail} FROM segments WHERE {condition}");
        let rows = |archive: &Self| archive.all(&query, values, |row| Ok(read(row)));
        match self.unless_damaged(|archive| rows(archive)?.into_iter().collect())? {
            Some(segments) => Ok(segments),
            None => Ok(rows(self)?.into_iter().flatten().collect()),
        }
    }

    pub fn segment(&self, id: SegmentId) -> Result<Option<Segment>> {
        Ok(self.segments_where("id = ?", [id.0])?.pop())
    }

    /// A stream's segments that reach into `span`, by start.
    pub fn segments(&self, stream: &Stream, span: &Span) -> Result<Vec<Segment>> {
        let (dataset, product) = stream.names();
        let overlapping = "dataset = ?1 AND product = ?2 AND end >= ?3 AND start < ?4";
        let mut segments = Vec::new();
        self.at_one_instant(|| {
            if self.format == Format::FIRST {
                segments = self
                    .segments_where(overlapping, params![dataset, product, span.start, span.end])?;
                return Ok(());
            }
            let of_a_scale = format!("{overlapping} AND scale = ?5 AND start >= ?6");
            for (scale, limit) in (0u32..).zip(SCALE_LIMITS) {
                let earliest = if limit == Duration::MAX { Time::MIN } else { span.start - limit };
                let values = params![dataset, product, span.start, span.end, scale, earliest];
                segments.append(&mut self.segments_where(&of_a_scale, values)?);
            }
            Ok(())
        })?;
        segments.sort_by_key(|segment| (segment.span.start, segment.span.end, segment.id));
        Ok(segments)
    }

    /// The start of the last segment that has covered anything before `time`.
    pub(super) fn last_covering_start(&self, stream: &Stream, time: Time) -> Result<Option<Time>> {
        let query = "SELECT start FROM segments WHERE dataset = ? AND product = ? AND start < ?3
                     AND covered_from <= ?3 ORDER BY start DESC LIMIT 1";
        let (dataset, product) = stream.names();
        self.value(query, params![dataset, product, time])
    }

    /// From the start of a stream's first segment to the end of its last.
    pub(super) fn segment_extent(&self, stream: &Stream) -> Result<Option<Span>> {
        let start = |order: &str| {
            let query =
                format!("SELECT {order}(start) FROM segments WHERE dataset = ? AND product = ?");
            self.value::<Time>(&query, stream.names())
        };
        let Some((first, last)) = start("min")?.zip(start("max")?) else { return Ok(None) };
        let ends = self.segments(stream, &(last..Time::MAX))?.into_iter().map(|last| last.span.end);
        Ok(Some(first..ends.fold(last.just_after(), Time::max)))
    }
}

impl Transaction<'_> {
    /// A segment's start, origin and layer are written only once.
    pub(super) fn put_segment(&self, segment: &Segment) -> Result<()> {
        let Segment { id, stream, origin, estimated, layer, span, messages, ended, .. } = segment;
        let holes = segment.holes.iter().map(|(hole, reason)| (hole.start.0, hole.end.0, *reason));
        let detail = Detail { copy_of: origin.copy_of, holes: holes.collect() };
        let detail =
            (detail != Detail::default()).then(|| serde_json::to_string(&detail)).transpose()?;
        let source = match origin.way {
            Way::Link => origin.name.to_string(),
            Way::Import => format!("{IMPORT} {}", origin.name),
        };
        let ((dataset, product), [start, end]) = (stream.names(), first_and_last(span));
        let (reach, stamps) = (ends(&segment.reach), ends(&segment.stamps));
        let insert = format!(
            "INSERT INTO segments ({COLUMNS}, detail)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, 0, ?16)
             ON CONFLICT DO UPDATE SET end = ?8, covered_from = ?9, covered_to = ?10, first_stamp = ?11,
                 last_stamp = ?12, messages = ?13, ended = ?14, checksum = ?15, detail = ?16"
        );
        self.execute(
            &insert,
            params![
                id.0,
                dataset,
                product,
                source,
                estimated,
                layer,
                start,
                end,
                reach[0],
                reach[1],
                stamps[0],
                stamps[1],
                messages,
                ended,
                seal(segment, detail.as_deref()),
                detail
            ],
        )?;
        // Apart from the rest, so that its index is not written at every commit.
        let scale = SCALE_LIMITS.partition_point(|&limit| limit <= end.since(start)) as i64;
        self.execute(
            "UPDATE segments SET scale = ?1 WHERE id = ?2 AND scale != ?1",
            [scale, id.0],
        )?;
        Ok(())
    }

    /// Takes `span` from the coverage of the segments that `is_meant` picks. Without a reason, it
    /// is left to another segment.
    pub fn withdraw(
        &self,
        stream: &Stream,
        span: &Span,
        reason: Option<Reason>,
        is_meant: impl Fn(&Segment) -> bool,
    ) -> Result<()> {
        for mut segment in self.segments(stream, span)? {
            if is_meant(&segment) && segment.withdraw(span, reason) {
                self.put_segment(&segment)?;
            }
        }
        Ok(())
    }

    /// Ends the segments that a recorder left open when it died.
    pub fn end_open_segments(&self) -> Result<()> {
        self.execute("UPDATE segments SET ended = ? WHERE ended IS NULL", [Reason::Crashed])
            .map(drop)
    }

    /// Names maintenance as the cause of a stream's silences and cuts since `time`.
    pub fn blame_maintenance(&self, stream: &Stream, time: Time) -> Result<()> {
        let is_explained = |reason| matches!(reason, Reason::Silent | Reason::Disconnected);
        for mut segment in self.segments(stream, &(time..Time::MAX))? {
            if segment.ended.is_some_and(is_explained) {
                segment.ended = Some(Reason::Maintenance);
            }
            let holes = segment
                .withdrawn()
                .filter(|(hole, reason)| hole.start >= time && is_explained(*reason));
            let holes: Vec<_> = holes.map(|(hole, _)| (hole, Some(Reason::Maintenance))).collect();
            segment.holes.extend(holes);
            self.put_segment(&segment)?;
        }
        Ok(())
    }
}
