//! Exports. Each subject makes rows, `table` spells them, and `files` decides where they go.

mod cell;
mod columnar;
mod files;
mod raw;
mod request;
mod rows;
mod selection;
mod sink;
mod subject;
mod table;
mod tardis;

use anyhow::{Context, Result};

pub use files::Written;
pub use request::{Request, Target};
pub use selection::{MOST_DEPTH, Selection, USUAL_DEPTH};
pub use sink::FileType;
pub use subject::Subject;

use crate::market::Gap;

/// Returns what was written, and the gaps that it crosses.
pub fn export(
    Selection { subject, product, .. }: &Selection,
    request: &Request,
) -> Result<(Written, Vec<Gap>)> {
    let product = product.as_deref();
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
