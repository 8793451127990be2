//! What all readers share: where their messages go, the user's options, and what has come of it.

use anyhow::Result;
use jiff::tz::TimeZone;

use crate::archive::{Archive, is_disk_full};
use crate::fill::{Job, Observer, Purpose, Report};
use crate::market::Product;

/// The caller holds the importer's lock.
pub struct Importer<'a> {
    pub into: &'a Archive,
    /// Empty for all.
    pub products: &'a [Product],
    /// That of the times which name none.
    pub zone: Option<&'a TimeZone>,
    pub observer: &'a dyn Observer,
    pub report: Report,
    pub failures: Vec<Failure>,
}

/// An input that was not imported, or not whole.
#[derive(Debug, PartialEq, Eq)]
pub struct Failure {
    pub name: String,
    pub cause: String,
}

impl Failure {
    pub(super) fn new(name: &str, error: &anyhow::Error) -> Self {
        Self { name: name.into(), cause: format!("{error:#}").replace(char::is_control, " ") }
    }
}

impl<'a> Importer<'a> {
    /// For all products.
    pub fn new(into: &'a Archive, observer: &'a dyn Observer) -> Self {
        Self {
            into,
            products: &[],
            zone: None,
            observer,
            report: Report::default(),
            failures: Vec::new(),
        }
    }

    pub(super) fn wants(&self, product: &str) -> bool {
        self.products.is_empty() || self.products.iter().any(|wanted| wanted.as_str() == product)
    }

    /// `name` is what the new segments give as their origin.
    pub(super) fn job<'j>(&self, name: &'j str, from: &'j Archive) -> Job<'j>
    where
        'a: 'j,
    {
        Job {
            name,
            products: self.products,
            ..Job::new(from, self.into, Purpose::Import, self.observer)
        }
    }

    /// Notes that these inputs have failed. Only an error that would meet all others too is returned.
    pub(super) fn fail<'n>(
        &mut self,
        names: impl IntoIterator<Item = &'n str>,
        error: anyhow::Error,
    ) -> Result<()> {
        if is_disk_full(&error) {
            return Err(error);
        }
        self.failures.extend(names.into_iter().map(|name| Failure::new(name, &error)));
        Ok(())
    }
}
