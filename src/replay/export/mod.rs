//! Exports. Each subject makes rows, `table` spells them, and `files` decides where they go.

mod cell;
mod columnar;
mod files;
mod raw;
mod request;
mod rows;
mod sink;
mod table;
mod tardis;

use anyhow::{Context, Result};

pub use files::Written;
pub use request::{Request, Target};

use crate::market::{Dataset, Gap, Stream};

/// What can be exported.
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

/// Returns what was written, and the gaps that it crosses. Only rows and unreadable frames can be
/// exported without a `product`.
pub fn export(
    subject: &Subject,
    product: Option<&str>,
    request: &Request,
) -> Result<(Written, Vec<Gap>)> {
    let one = || product.context("name a product");
    match subject {
        Subject::Book => tardis::book(request, one()?),
        Subject::Snapshots(depth) => tardis::snapshots(request, one()?, *depth),
        Subject::Trades => tardis::trades(request, one()?),
        Subject::FullBoard => tardis::full_board(request, one()?),
        Subject::Raw => raw::capture(request, one()?),
        Subject::Unreadable => raw::unreadable(request),
        Subject::Rows(dataset) => rows::export(request, dataset, product),
    }
}
