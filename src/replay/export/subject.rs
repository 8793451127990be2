//! The kinds of export.

use crate::market::{Dataset, Stream};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Book,
    /// With this many levels a side.
    Snapshots(usize),
    Trades,
    Raw,
    Unreadable,
    FullBoard,
    /// Funding rates, or a declared source.
    Rows(Dataset),
}

impl Subject {
    pub fn named(name: &str, depth: usize) -> Self {
        match (name, Dataset::named(name)) {
            ("book", _) | (_, Dataset::Board) => Self::Book,
            ("snapshots", _) => Self::Snapshots(depth),
            ("trades", _) | (_, Dataset::Executions) => Self::Trades,
            ("raw", _) => Self::Raw,
            (_, Dataset::Unreadable) => Self::Unreadable,
            (_, Dataset::FullBoard) => Self::FullBoard,
            (_, dataset) => Self::Rows(dataset),
        }
    }

    /// Whether the export draws on this stream's dataset.
    pub fn reads(&self, Stream { dataset, .. }: &Stream) -> bool {
        match self {
            Self::Book | Self::Snapshots(_) => *dataset == Dataset::Board,
            Self::Trades => *dataset == Dataset::Executions,
            Self::Raw => dataset.is_live(),
            Self::Unreadable => *dataset == Dataset::Unreadable,
            Self::FullBoard => *dataset == Dataset::FullBoard,
            Self::Rows(wanted) => dataset == wanted && !dataset.is_live(),
        }
    }
}
