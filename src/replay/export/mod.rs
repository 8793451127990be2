//! Exports. Each kind makes rows, `table` spells them, and `files` decides where they go.

mod columnar;
mod files;
mod raw;
mod rows;
mod sink;
mod table;
mod tardis;

use anyhow::Result;

pub use files::{Target, Written};

use super::Gap;
use crate::archive::{Archive, FULL_BOARD, Stream, UNREADABLE};
use crate::bitflyer::Feed;
use crate::market::{Span, Time};

/// What can be exported.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    Book,
    /// With this many levels a side.
    Snapshots(usize),
    Trades,
    Raw,
    Unreadable,
    FullBoard,
    /// Funding rates, or a declared source.
    Rows(String),
}

impl Kind {
    pub fn named(name: &str, depth: usize) -> Self {
        match name {
            "book" | "board" => Self::Book,
            "snapshots" => Self::Snapshots(depth),
            "trades" | "executions" => Self::Trades,
            "raw" => Self::Raw,
            UNREADABLE => Self::Unreadable,
            FULL_BOARD => Self::FullBoard,
            dataset => Self::Rows(dataset.into()),
        }
    }

    /// Whether the export draws on this dataset.
    pub fn reads(&self, stream: &Stream) -> bool {
        match self {
            Self::Book | Self::Snapshots(_) => stream.feed() == Some(Feed::Board),
            Self::Trades => stream.feed() == Some(Feed::Executions),
            Self::Raw => stream.feed().is_some(),
            Self::Unreadable => stream.dataset == UNREADABLE,
            Self::FullBoard => stream.dataset == FULL_BOARD,
            Self::Rows(dataset) => stream.dataset == *dataset && stream.feed().is_none(),
        }
    }
}

pub struct Request<'a> {
    pub archive: &'a Archive,
    pub product: &'a str,
    pub span: Span,
    pub target: Target,
    /// Told now and then how far the export has got.
    pub progress: &'a dyn Fn(Time),
}

/// Returns what was written, and the gaps that it crosses.
pub fn export(kind: &Kind, request: &Request) -> Result<(Written, Vec<Gap>)> {
    match kind {
        Kind::Book => tardis::book(request),
        Kind::Snapshots(depth) => tardis::snapshots(request, *depth),
        Kind::Trades => tardis::trades(request),
        Kind::FullBoard => tardis::full_board(request),
        Kind::Raw => raw::capture(request),
        Kind::Unreadable => raw::unreadable(request),
        Kind::Rows(dataset) => rows::export(request, dataset),
    }
}

impl Request<'_> {
    fn gaps(&self, dataset: &str) -> Result<Vec<Gap>> {
        let stream = Stream::new(dataset, self.product);
        Ok(self.archive.timeline(&stream, &self.span, Time::now())?.gaps().collect())
    }
}
