//! Plays a product's book through a span, across segments and gaps.

use anyhow::Result;

use super::{Follower, Gap};
use crate::archive::{Archive, Reason, Segment, Step, Stream, Walk};
use crate::bitflyer::{Feed, Kind};
use crate::market::{Board, Book, Span, Time};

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
    let timeline = archive.timeline(&Stream::of(Feed::Board, product), span, Time::now())?;
    let mut player = Player { each, before: Book::default(), is_open: false, lost_since: None };
    let mut gaps = timeline.gaps().peekable();
    for (part, segment) in timeline.covered() {
        while let Some(gap) = gaps.next_if(|(gap, _)| gap.start < part.start) {
            player.gap(gap)?;
        }
        segment.map(|segment| player.play(archive, segment, &part)).transpose()?;
    }
    gaps.try_for_each(|gap| player.gap(gap))
}

struct Player<'a> {
    each: &'a mut dyn FnMut(Event) -> Result<()>,
    before: Book,
    is_open: bool,
    /// Since when damage has left the book unknown.
    lost_since: Option<Time>,
}

impl Player<'_> {
    fn gap(&mut self, gap: Gap) -> Result<()> {
        self.is_open = false;
        (self.each)(Event::Gap(gap))
    }

    fn play(&mut self, archive: &Archive, segment: &Segment, part: &Span) -> Result<()> {
        let mut walk = Walk::from_snapshot(archive, segment.clone(), part.start)?;
        let mut follower = Follower::default();
        let mut step = walk.advance()?;
        loop {
            match &step {
                Step::Entry if walk.entry().received <= part.start => {
                    follower.apply(&walk.entry().message)?;
                }
                Step::Damaged(lost) if lost.start <= part.start => follower.lose(),
                _ => break,
            }
            step = walk.advance()?;
        }
        match follower.book() {
            Some(book) => self.replace(part.start, book)?,
            None => self.lost_since = Some(part.start),
        }
        loop {
            match step {
                Step::Entry if walk.entry().received < part.end => {
                    self.apply(&walk, &mut follower)?
                }
                Step::Damaged(lost) if lost.start < part.end => {
                    follower.lose();
                    self.lost_since.get_or_insert(lost.start);
                }
                _ => break,
            }
            step = walk.advance()?;
        }
        follower.book().into_iter().for_each(|book| self.before.copy(book));
        self.report_loss(part.end)
    }

    fn apply(&mut self, walk: &Walk, follower: &mut Follower) -> Result<()> {
        let entry = walk.entry();
        let (time, is_snapshot) = (entry.received, entry.message.kind == Kind::Snapshot);
        follower.book().filter(|_| is_snapshot).into_iter().for_each(|book| self.before.copy(book));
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
        self.lost_since.take().map_or(Ok(()), |since| self.gap((since..until, Reason::Damaged)))
    }
}
