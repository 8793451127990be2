//! What an export is asked for.

use std::path::PathBuf;

use anyhow::Result;

use crate::archive::Archive;
use crate::market::{Dataset, Gap, Span, Stream, Time};

#[derive(Clone, Debug)]
pub enum Target {
    StandardOutput,
    File(PathBuf),
    /// Each stretch's first time is put into this name.
    Stretches(PathBuf),
}

pub struct Request<'a> {
    pub archive: &'a Archive,
    pub span: Span,
    pub target: Target,
    /// Told now and then how far the export has got.
    pub progress: &'a dyn Fn(Time),
}

impl Request<'_> {
    pub(super) fn gaps(&self, dataset: Dataset, product: &str) -> Result<Vec<Gap>> {
        Ok(self
            .archive
            .timeline(&Stream::new(dataset, product), &self.span, Time::now())?
            .gaps()
            .collect())
    }
}
