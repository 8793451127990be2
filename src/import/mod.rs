//! The way in for files: captures, which become scratch archives, and other archives. Both then go
//! through `fill`.

mod capture;
mod reader;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use self::capture::Capture;
pub use self::capture::Notice;
use crate::archive::{Archive, Directory};
use crate::fill::{Job, Observer, Purpose, Report, fill};
use crate::market::Product;

const SQLITE_HEADER: &[u8] = b"SQLite format 3\0";

/// The caller holds the importer's lock.
pub struct Import<'a> {
    pub into: &'a Archive,
    /// Empty for all.
    pub products: &'a [Product],
    pub observer: &'a dyn Observer,
    pub report: Report,
}

impl Import<'_> {
    /// After an error, what came before it is kept.
    pub fn capture(
        &mut self,
        name: &str,
        source: impl Read,
        notice: &mut dyn FnMut(Notice),
    ) -> Result<()> {
        let (directory, products) = (self.into.directory(), self.products);
        Capture::new(directory, products, &mut |staged| self.fill_from(name, staged))
            .read(source, notice)
    }

    pub fn archive(&mut self, name: &str, file: &Path) -> Result<()> {
        self.fill_from(name, &Archive::read_file(file)?)
    }

    fn fill_from(&mut self, name: &str, from: &Archive) -> Result<()> {
        let job = Job::new(from, self.into, Purpose::Import, self.observer);
        fill(&Job { name, products: self.products, ..job }, &mut self.report)
    }
}

/// The archive's file, if `path` is one or is a directory with one. Anything else is taken for a
/// capture. It must not be `own`, and this must come before that is opened: closing any descriptor
/// of an open database would drop SQLite's locks on it.
pub fn archive_at(path: &Path, own: &Directory) -> Result<Option<PathBuf>> {
    let mut file = path.to_owned();
    if path.metadata()?.is_dir() {
        let directory = Directory::new(path);
        ensure!(
            directory.has_archive()?,
            "it is a directory without an archive: name the captures in it"
        );
        file = directory.archive();
    } else if !path.is_file() || !starts_with(path, SQLITE_HEADER)? {
        return Ok(None);
    }
    ensure!(
        own.archive().canonicalize().ok() != Some(file.canonicalize()?),
        "it is this archive itself"
    );
    Ok(Some(file))
}

fn starts_with(path: &Path, header: &[u8]) -> Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(header.len() as u64).read_to_end(&mut start)?;
    Ok(start == header)
}
