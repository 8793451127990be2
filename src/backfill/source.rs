//! What the runner needs to know about a source.

use std::time::Duration;

use anyhow::Result;

use crate::archive::{Archive, Transaction};
use crate::http::{self, Reply};
use crate::market::{Dataset, Product, Span, Time};

/// A request rate, shared by all that use the same name.
#[derive(Clone, Debug)]
pub struct Budget {
    pub name: String,
    pub requests: u32,
    pub window: Duration,
}

/// What the user asked for.
#[derive(Clone, Debug)]
pub struct Wanted {
    /// Empty for all that the config names.
    pub products: Vec<String>,
    pub span: Span,
    pub retry_empty: bool,
    /// Executions newer than this are left to the stream.
    pub behind_live: Duration,
}

impl Default for Wanted {
    fn default() -> Self {
        Self {
            products: Vec::new(),
            span: Time::ALWAYS,
            retry_empty: false,
            behind_live: Duration::ZERO,
        }
    }
}

/// An HTTP request. With a body it is a POST.
#[derive(Default)]
pub struct Call {
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
}

pub struct Answer {
    pub reply: Reply,
    /// When it came. The server's `Date` corrects a clock that is behind.
    pub received: Time,
    /// The time that it speaks for, which is earlier if a cache has kept it.
    pub as_of: Time,
}

/// The rows that a reply brought, and the requests that it calls for.
pub struct Absorbed<R> {
    pub rows: usize,
    pub next: Vec<R>,
}

/// An error that asking again would only repeat.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Hopeless(pub String);

/// An error after which the source must be left alone for a while.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct KeepAway {
    pub cause: String,
    pub pause: Duration,
}

pub trait Source {
    type Request;

    fn dataset(&self) -> Dataset;
    fn budget(&self) -> Budget;
    fn client(&self) -> &http::Client;
    /// How often the daemon looks for what is new.
    fn sweep_every(&self) -> Duration;

    /// The requests for what is missing, the most urgent first.
    fn plan(&mut self, archive: &Archive, wanted: &Wanted, now: Time)
    -> Result<Vec<Self::Request>>;
    fn call(&self, request: &Self::Request) -> Result<Call>;
    /// Stores a reply with its coverage. An error undoes it all.
    fn absorb(
        &mut self,
        transaction: &Transaction,
        request: &Self::Request,
        answer: &Answer,
    ) -> Result<Absorbed<Self::Request>>;
    fn describe(&self, request: &Self::Request) -> String;

    /// Whether it can be asked about this product or symbol.
    fn knows(&self, product: &str) -> bool {
        product.parse::<Product>().is_ok()
    }

    /// How many requests this one will lead to, itself included.
    fn expected_requests(&self, _: &Self::Request) -> u64 {
        1
    }

    /// Whether the replies showed that a second plan will find more.
    fn wants_another_plan(&mut self) -> bool {
        false
    }
}
