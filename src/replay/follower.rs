//! Keeps the book of one segment as its messages go by.

use anyhow::Result;

use crate::archive::{Archive, Header, Next, Walk};
use crate::market::{Board, Book, Kind, Message};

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
        let (Some(basis), Some(id)) = (header.basis, header.segment) else { return Ok(follower) };
        let Some(segment) = archive.segment(id)? else { return Ok(follower) };
        let mut walk = Walk::new(segment, basis);
        loop {
            match walk.advance(archive)? {
                Next::Entry if walk.position() < header.position => {
                    follower.apply(&walk.entry().message)?
                }
                Next::Absent(_) => follower.lose(),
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
