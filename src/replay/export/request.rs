//! What an export is asked for.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use anyhow::Result;

use super::sink::FileType;
use crate::archive::Archive;
use crate::market::{Dataset, Gap, Span, Stream, Time};

#[derive(Debug)]
pub enum Target {
    /// Standard output or a socket.
    Open(OwnedFd, FileType),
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
