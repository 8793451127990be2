//! Keeps the book of one segment as its messages go by.

use anyhow::Result;

use crate::archive::{Archive, Header, Step, Walk};
use crate::bitflyer::{Kind, Message};
use crate::market::{Board, Book};

#[derive(Default)]
pub struct Follower {
    /// The last message's levels.
    pub board: Board,
    book: Book,
    is_known: bool,
}

impl Follower {
    /// With the book as it stood before a record's first message.
    pub fn before(archive: &Archive, header: &Header) -> Result<Self> {
        let mut follower = Self::default();
        let Some((basis, segment)) = header.basis.zip(archive.segment(header.segment)?) else {
            return Ok(follower);
        };
        let mut walk = Walk::new(archive, segment, basis);
        loop {
            match walk.advance()? {
                Step::Entry if walk.position() < header.position => {
                    follower.apply(&walk.entry().message)?
                }
                Step::Damaged(_) => follower.lose(),
                _ => return Ok(follower),
            }
            if walk.next_position() == Some(header.position) {
                return Ok(follower);
            }
        }
    }

    /// `None` until a snapshot has come.
    pub fn book(&self) -> Option<&Book> {
        self.is_known.then_some(&self.book)
    }

    pub fn lose(&mut self) {
        self.is_known = false;
    }

    pub fn apply(&mut self, message: &Message) -> Result<()> {
        message.unpack(&mut self.board)?;
        if message.kind == Kind::Snapshot {
            self.book.replace(&self.board);
            self.is_known = true;
        } else if self.is_known {
            self.book.update(&self.board);
        }
        Ok(())
    }
}
