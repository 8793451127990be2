//! Makes a copy of the archive, or brings one up to date.

use anyhow::{Context, Result, ensure};

use super::job::{Job, Observer, Purpose, Report};
use super::run::fill;
use crate::archive::{Archive, Directory, Duty};
use crate::market::{Span, Time};

pub enum BackedUp {
    /// A new copy of everything, made page by page, which is far quicker.
    Whole,
    Filled(Report),
}

/// `pages` is told how many of how many have been copied.
pub fn back_up(
    from: &Archive,
    into: &Directory,
    span: Span,
    observer: &dyn Observer,
    pages: impl FnMut(u64, u64),
) -> Result<BackedUp> {
    ensure!(!from.is_at(&into.archive()), "that is the archive itself: name another directory");
    let _lock = into.lock(Duty::Importer)?.context("another boardd command is writing to it")?;
    let is_new = !into.has_archive()?;
    if is_new && span == Time::ALWAYS {
        return from.copy_pages(into, pages).map(|()| BackedUp::Whole);
    }
    let (copy, mut report) = (Archive::open(into)?, Report::default());
    let adopt_identity = || match from.identity()? {
        Some(identity) => copy.write(|transaction| transaction.set_identity(identity)),
        None => Ok(()),
    };
    if is_new {
        adopt_identity()?;
    }
    fill(&Job { span, ..Job::new(from, &copy, Purpose::Backup, observer) }, &mut report)?;
    // Unless it has proved to be another recorder's archive, it is a copy from now on.
    if report
        .0
        .values()
        .all(|outcome| outcome.offset.size().is_zero() && outcome.contradicted.is_empty())
    {
        adopt_identity()?;
    }
    // The file alone is then the whole copy.
    ensure!(copy.checkpoint()?, "a reader keeps part of the copy in its WAL: run this again");
    Ok(BackedUp::Filled(report))
}
