//! Lines that InfluxDB has yet to accept, and where in the archive each has come from.

use std::time::Duration;

use super::line;
use crate::market::{Span, Stream, hull, widen};

/// About the 5,000 lines that InfluxData advises.
pub const USUAL_BYTES: usize = 512 << 10;
/// Lines that are further apart get parts of their own, so that a refusal names little time.
const NEAR: Duration = Duration::from_mins(1);

/// How lines came into a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// From a link, a moment ago.
    Live,
    Old,
    /// Executions that take the place of lost ones, which InfluxDB may have under other times.
    Restored,
    Coverage,
    /// The recorder's own health and claims.
    Own,
}

#[derive(Clone, Debug)]
pub struct Part {
    pub stream: Option<Stream>,
    /// As the ledger counts time.
    pub span: Span,
    pub lane: Lane,
    /// Where its lines end.
    end: usize,
}

pub struct Batch {
    /// Whoever adds to them calls `note`.
    pub lines: Vec<u8>,
    parts: Vec<Part>,
    pub full_bytes: usize,
    /// The times of messages that were left out, because InfluxDB may have another recorder's copies.
    pub held_back: Vec<(Stream, Span)>,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            lines: Vec::new(),
            parts: Vec::new(),
            full_bytes: USUAL_BYTES,
            held_back: Vec::new(),
        }
    }
}

fn are_near(one: &Span, other: &Span) -> bool {
    widen(one, NEAR).contains(&other.start)
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.lines.len() >= self.full_bytes
    }

    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// Says where the lines since the last call have come from.
    pub fn note(&mut self, stream: Option<&Stream>, span: Span, lane: Lane) {
        let end = self.lines.len();
        match self.parts.last_mut() {
            last if last.as_ref().map_or(0, |last| last.end) == end => {}
            Some(last)
                if (last.stream.as_ref(), last.lane) == (stream, lane)
                    && are_near(&last.span, &span) =>
            {
                (last.span, last.end) = (hull(Some(last.span.clone()), span), end);
            }
            _ => self.parts.push(Part { stream: stream.cloned(), span, lane, end }),
        }
    }

    pub fn hold_back(&mut self, stream: &Stream, span: Span) {
        match self.held_back.iter_mut().rfind(|(other, _)| other == stream) {
            Some((_, last)) if are_near(last, &span) => *last = hull(Some(last.clone()), span),
            _ => self.held_back.push((stream.clone(), span)),
        }
    }

    pub fn clear(&mut self) {
        self.lines.clear();
        self.lines.shrink_to(2 * self.full_bytes);
        self.parts.clear();
        self.held_back.clear();
    }

    pub fn lines_by_part(&self) -> impl Iterator<Item = (&Part, impl Iterator<Item = &[u8]>)> {
        let starts = std::iter::once(0).chain(self.parts.iter().map(|part| part.end));
        let parts = self.parts.iter().zip(starts);
        parts.map(|(part, start)| (part, line::split(&self.lines[start..part.end])))
    }

    /// A batch of what `write` makes of each line.
    pub fn rewritten(&self, mut write: impl FnMut(&Part, &[u8], &mut Vec<u8>)) -> Self {
        let mut new = Self::default();
        for (part, lines) in self.lines_by_part() {
            lines.for_each(|line| write(part, line, &mut new.lines));
            new.note(part.stream.as_ref(), part.span.clone(), part.lane);
        }
        new
    }

    pub fn filtered(&self, is_kept: impl Fn(&Part, &[u8]) -> bool) -> Self {
        self.rewritten(|part, line, out| {
            if is_kept(part, line) {
                out.extend_from_slice(line);
            }
        })
    }
}
