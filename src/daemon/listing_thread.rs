//! The listing's thread: checks the product codes each hour. The replies also tell the time, so it
//! asks more often while the clock wants that.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use log::error;
use tokio::sync::mpsc::Sender;

use super::shared::SharedState;
use crate::archive::{Archive, Directory};
use crate::backfill::listing::{self, Listing};
use crate::backoff::Backoff;
use crate::http::ServerTime;
use crate::market::Uptime;

const RETRY_AFTER: Duration = Duration::from_mins(1);
/// Long enough for the next reply to have another `Date`.
const NEXT_DATE: Duration = Duration::from_millis(1100);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// So many replies in a row should settle the time. After that it asks ever more rarely.
const QUICK_REPLIES: u32 = 4;

pub struct ListingThread {
    pub listing: Listing,
    pub directory: Directory,
    pub shared: Arc<SharedState>,
    pub replies: Sender<ServerTime>,
}

impl ListingThread {
    pub fn run(self) {
        let (mut due, mut due_for_clock) = (Uptime::BOOT, Uptime::BOOT);
        let (mut backoff, mut replies) = (Backoff::new(NEXT_DATE, LONGEST_PAUSE), 0);
        loop {
            let is_wanted = self.shared.state().clock_wants_replies;
            if !is_wanted {
                backoff.reset();
                replies = 0;
            }
            if due <= Uptime::now() || (is_wanted && due_for_clock <= Uptime::now()) {
                let is_checked = self.check_products().is_ok();
                due = Uptime::now() + if is_checked { listing::EVERY } else { RETRY_AFTER };
                replies += u32::from(is_checked);
                let pause =
                    if is_checked && replies < QUICK_REPLIES { NEXT_DATE } else { backoff.fail() };
                due_for_clock = Uptime::now() + pause;
            }
            std::thread::sleep(NEXT_DATE);
        }
    }

    fn check_products(&self) -> Result<()> {
        let archive = Archive::open(&self.directory)?;
        let (unlisted, listed) =
            self.listing.unlisted(Some(&archive), |time| drop(self.replies.try_send(time)))?;
        let known =
            std::mem::replace(&mut self.shared.state().heartbeat.unlisted, unlisted.clone());
        if !unlisted.is_empty() && unlisted != known {
            error!(
                "bitFlyer does not list {}: correct `products`. It has {}",
                unlisted.join(", "),
                listed.join(", ")
            );
        }
        Ok(())
    }
}
