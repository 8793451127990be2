//! What a fill is asked to do, and what it says afterwards.

use std::collections::BTreeMap;

use rangemap::RangeSet;

use crate::archive::{Archive, Segment};
use crate::market::{Offset, Product, Span, Stream, Time};
use crate::splice::{Origin, Way};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Asked for by the user, and so it refills pruned time too.
    Import,
    /// Brings a copy up to date. It reads only what the copy lacks, or knows to be damaged.
    Backup,
    /// Takes back what was salvaged from this archive's own damaged file.
    Recover,
}

pub struct Job<'a> {
    pub from: &'a Archive,
    pub into: &'a Archive,
    pub purpose: Purpose,
    /// What new segments name as their origin, unless `from` is a copy of `into`.
    pub name: &'a str,
    /// Empty for all.
    pub products: &'a [Product],
    pub span: Span,
    /// What is known to take the times of `from` to ours, before anything is measured.
    pub offset: Offset,
    /// That offset is exact, so nothing is measured, and twins are at the very same time.
    pub knows_offset: bool,
    /// `from` may have diffs that the exchange never sent, such as those into which an export turns
    /// snapshots. So it adds nothing to covered time.
    pub is_derived: bool,
    pub observer: &'a dyn Observer,
}

/// The world around a fill.
pub trait Observer {
    /// The present, which nothing that is taken in may lie beyond.
    fn now(&self) -> Time;

    fn progress(&self, _stream: &Stream, _reached: Time) {}

    /// How far an import has got through its input. `all` is 0 where that is not known.
    fn reading(&self, _what: &str, _done: u64, _all: u64) {}

    fn remark(&self, _text: &str) {}

    /// The recorder may still fill a recent gap by itself. Returns whether to look again.
    fn wait_for_recorder(&self) -> bool {
        false
    }
}

/// Stands still at one time, and waits for nothing.
pub struct Unobserved(pub Time);

impl Observer for Unobserved {
    fn now(&self) -> Time {
        self.0
    }
}

/// What a fill did to one stream.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Messages, or else executions or rows.
    pub seen: u64,
    pub added: u64,
    /// Those that could not be lined up, in time that is covered.
    pub unplaced: u64,
    /// The time that has become covered.
    pub filled: RangeSet<Time>,
    /// The largest difference between the two clocks that was measured.
    pub offset: Offset,
    /// Times that were left alone, because the two archives hold other messages there.
    pub contradicted: RangeSet<Time>,
    /// A gap from here on was left to the running recorder.
    pub left_from: Option<Time>,
}

impl Outcome {
    /// Whether nothing was left for a later fill.
    pub fn is_whole(&self) -> bool {
        self.contradicted.is_empty() && self.left_from.is_none()
    }
}

#[derive(Debug, Default)]
pub struct Report(pub BTreeMap<Stream, Outcome>);

impl Report {
    pub fn of(&mut self, stream: &Stream) -> &mut Outcome {
        self.0.entry(stream.clone()).or_default()
    }

    pub fn added(&self) -> u64 {
        self.0.values().map(|outcome| outcome.added).sum()
    }
}

impl<'a> Job<'a> {
    /// For everything that `from` has.
    pub fn new(
        from: &'a Archive,
        into: &'a Archive,
        purpose: Purpose,
        observer: &'a dyn Observer,
    ) -> Self {
        let (name, products, span, offset) = ("", &[][..], Time::ALWAYS, Offset::ZERO);
        Self {
            from,
            into,
            purpose,
            name,
            products,
            span,
            offset,
            knows_offset: false,
            is_derived: false,
            observer,
        }
    }

    pub(super) fn wants(&self, stream: &Stream) -> bool {
        let is_named = |product: &Product| Some(product.as_str()) == stream.product();
        self.products.is_empty() || self.products.iter().any(is_named)
    }

    pub(super) fn refills_pruned_time(&self) -> bool {
        self.purpose == Purpose::Import
    }

    /// The origin of the segments that are made from one of `from`.
    pub(super) fn origin_of(&self, segment: &Segment, is_copy: bool) -> Origin {
        let origin =
            if is_copy { segment.origin.clone() } else { Origin::new(Way::Import, self.name) };
        // A capture's segments have no life of their own.
        let is_staged =
            segment.origin.way == Way::Import && segment.origin.name.is_empty() && !is_copy;
        Origin { copy_of: (!is_staged).then_some(segment.original_id().0), ..origin }
    }
}
