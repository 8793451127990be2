//! The uncut board, sampled every five minutes. Only the present can be asked for.

use std::time::Duration;

use anyhow::{Context, Result};

use super::exchange::{self, Exchange};
use super::source::{Answer, Budget, Call, Progress, Source, Wanted};
use crate::archive::{Archive, FULL_BOARD, State, Stream};
use crate::bitflyer::rest;
use crate::http;
use crate::market::{Product, Time};

const EVERY: Duration = Duration::from_secs(300);

pub struct FullBoard(pub Exchange);

impl Source for FullBoard {
    type Request = Product;

    fn dataset(&self) -> &str {
        FULL_BOARD
    }

    fn budget(&self) -> Budget {
        self.0.budget.clone()
    }

    fn client(&self) -> &http::Client {
        &self.0.client
    }

    fn sweep_every(&self) -> Duration {
        EVERY
    }

    fn plan(&mut self, archive: &Archive, wanted: &Wanted, now: Time) -> Result<Vec<Product>> {
        let mut due = Vec::new();
        for product in self.0.products(wanted) {
            let is_fresh = !archive
                .replies(&Stream::new(FULL_BOARD, &product), &(now - EVERY / 2..now))?
                .is_empty();
            due.extend((!is_fresh && wanted.span.contains(&now)).then_some(product));
        }
        Ok(due)
    }

    fn call(&self, product: &Product) -> Result<Call> {
        Ok(self.0.get(&rest::board_path(product)))
    }

    fn absorb(
        &mut self,
        archive: &Archive,
        product: &Product,
        answer: &Answer,
    ) -> Result<Progress<Product>> {
        let body = exchange::body(&answer.reply)?;
        let board = rest::parse_board(body).context("the reply is not a board")?;
        let (stream, now) = (Stream::new(FULL_BOARD, product), answer.received);
        // The time between two samples counts as covered unless one was missed.
        let previous = archive.replies(&stream, &(now - 2 * EVERY..now))?.pop();
        archive.add_reply(&stream, now..now, now, body)?;
        let since = previous.map_or(now, |(_, span)| span.start);
        archive.cover_time(&stream, &(since..now.just_after()), State::Have)?;
        Ok(Progress { rows: board.levels().count(), next: Vec::new() })
    }

    fn describe(&self, product: &Product) -> String {
        format!("{product} as it is now")
    }
}
