//! Plays a product's book through a span, across segments and gaps.

use anyhow::Result;

use super::follower::Follower;
use super::seeker::Seeker;
use crate::archive::{Absence, Archive, Next, Segment, State, Walk};
use crate::market::{Board, Book, Dataset, Gap, Kind, Reason, Span, Stream, Time};

pub enum Event<'a> {
    Book { time: Time, book: &'a Book, change: Change<'a> },
    Gap(Gap),
}

pub enum Change<'a> {
    /// The first book of an unbroken stretch.
    Opened,
    Diff(&'a Board),
    /// By a snapshot, or by the next segment at a seam.
    Replaced {
        before: &'a Book,
    },
}

/// Calls `each` in order of time. A book is given only where it is covered.
pub fn play(
    archive: &Archive,
    product: &str,
    span: &Span,
    each: &mut dyn FnMut(Event) -> Result<()>,
) -> Result<()> {
    let timeline = archive.timeline(&Stream::new(Dataset::Board, product), span, Time::now())?;
    let mut player = Player { each, before: Book::default(), is_open: false, lost_since: None };
    let mut gaps = timeline.gaps().peekable();
    for (part, segment) in timeline.covered() {
        while let Some(gap) = gaps.next_if(|(gap, _)| gap.start < part.start) {
            player.gap(gap)?;
        }
        if let Some(segment) = segment {
            player.play(archive, segment, &part)?;
        }
    }
    gaps.try_for_each(|gap| player.gap(gap))
}

struct Player<'a> {
    each: &'a mut dyn FnMut(Event) -> Result<()>,
    before: Book,
    is_open: bool,
    /// Since when absent messages have left the book unknown, and why.
    lost_since: Option<(Time, Reason)>,
}

impl Player<'_> {
    fn gap(&mut self, gap: Gap) -> Result<()> {
        self.is_open = false;
        (self.each)(Event::Gap(gap))
    }

    fn play(&mut self, archive: &Archive, segment: &Segment, part: &Span) -> Result<()> {
        let Seeker { mut walk, mut follower, mut next } =
            Seeker::new(archive, segment, part.start)?;
        match follower.book() {
            Some(book) => self.replace(part.start, book)?,
            None => {
                let pruned = archive.times_in_state(
                    &segment.stream,
                    &part.start.instant(),
                    State::Pruned,
                )?;
                let reason =
                    if pruned.contains(&part.start) { Reason::Pruned } else { Reason::Damaged };
                self.lost_since = Some((part.start, reason));
            }
        }
        loop {
            match next {
                Next::Entry if walk.entry().received < part.end => {
                    self.apply(&walk, &mut follower)?
                }
                Next::Absent(Absence { span, reason, .. }) if span.start < part.end => {
                    follower.lose();
                    self.lost_since.get_or_insert((span.start, reason.unwrap_or(Reason::Damaged)));
                }
                _ => break,
            }
            next = walk.advance(archive)?;
        }
        if let Some(book) = follower.book() {
            self.before.copy(book);
        }
        self.report_loss(part.end)
    }

    fn apply(&mut self, walk: &Walk, follower: &mut Follower) -> Result<()> {
        let entry = walk.entry();
        let (time, is_snapshot) = (entry.received, entry.message.kind == Kind::Snapshot);
        if is_snapshot && let Some(book) = follower.book() {
            self.before.copy(book);
        }
        follower.apply(&entry.message)?;
        match follower.book() {
            Some(book) if is_snapshot => self.replace(time, book),
            Some(book) => {
                (self.each)(Event::Book { time, book, change: Change::Diff(&follower.board) })
            }
            None => Ok(()),
        }
    }

    fn replace(&mut self, time: Time, book: &Book) -> Result<()> {
        self.report_loss(time)?;
        let change = match std::mem::replace(&mut self.is_open, true) {
            true => Change::Replaced { before: &self.before },
            false => Change::Opened,
        };
        (self.each)(Event::Book { time, book, change })
    }

    fn report_loss(&mut self, until: Time) -> Result<()> {
        self.lost_since.take().map_or(Ok(()), |(since, reason)| self.gap((since..until, reason)))
    }
}
