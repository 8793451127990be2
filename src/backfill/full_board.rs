//! The uncut board, sampled every five minutes. Only the present can be asked for.

use std::time::Duration;

use anyhow::{Context, Result};

use super::exchange::{self, Exchange};
use super::source::{Absorbed, Answer, Budget, Call, Source, Wanted};
use crate::archive::{Archive, Entry, State, Transaction};
use crate::bitflyer::rest;
use crate::http;
use crate::market::{Dataset, Product, Stream, Time};

const EVERY: Duration = Duration::from_mins(5);

pub struct FullBoard(pub Exchange);

impl Source for FullBoard {
    type Request = Product;

    fn dataset(&self) -> Dataset {
        Dataset::FullBoard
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
                .replies(&Stream::new(Dataset::FullBoard, &product), &(now - EVERY / 2..now))?
                .is_empty();
            if !is_fresh && wanted.span.contains(&now) {
                due.push(product);
            }
        }
        Ok(due)
    }

    fn call(&self, product: &Product) -> Result<Call> {
        Ok(self.0.get(&rest::board_path(product)))
    }

    fn absorb(
        &mut self,
        transaction: &Transaction,
        product: &Product,
        answer: &Answer,
    ) -> Result<Absorbed<Product>> {
        let body = exchange::body(&answer.reply)?;
        let board = rest::parse_board(body).context("the reply is not a board")?;
        let (stream, now) = (Stream::new(Dataset::FullBoard, product), answer.received);
        // The time between two samples counts as covered unless one was missed.
        let previous = transaction.replies(&stream, &(now - 2 * EVERY..now))?.pop();
        transaction.add_reply(&stream, now.instant(), &Entry::reply(now, body))?;
        let since = previous.map_or(now, |previous| previous.about.start);
        transaction.cover(&stream, &(since..now.just_after()), State::Have)?;
        Ok(Absorbed { rows: board.levels().count(), next: Vec::new() })
    }

    fn describe(&self, product: &Product) -> String {
        format!("{product} as it is now")
    }
}
