//! Notices that one of a product's channels has gone silent on one link.
//!
//! Only snapshots come on a beat. The other channels are judged by what their siblings show.

use std::time::Duration;

use crate::bitflyer::{Channel, Message, Ticker};
use crate::market::Time;

/// Snapshots come at most 6.1 s apart.
pub const SILENCE: Duration = Duration::from_secs(15);
const SIBLING_PATIENCE: Duration = Duration::from_secs(30);
/// One snapshot shows the last diff, and the next may run a diff ahead. So only a third that
/// changes points to missing diffs, or a second where they had been coming this thick.
const SUSPECT_CHANGES: u32 = 3;
const BUSY_DIFFS_A_SNAPSHOT: u32 = 10;
const DIFFS_A_TICKER: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub struct Watch {
    channels: [Pulse; 4],
    last_snapshot: Vec<u8>,
    changes_without_diff: u32,
    /// The diffs since the last snapshot, and in the last two periods that had any.
    diffs: [u32; 3],
    /// The last message before which no diff can be missing.
    diffs_whole_at: Time,
    diffs_without_ticker: u32,
    last_price: Option<f64>,
    traded_unseen_at: Option<Time>,
}

#[derive(Clone, Copy, Default)]
struct Pulse {
    heard: Time,
    /// When to subscribe again, and the pause after that.
    retry: Option<(Time, Duration)>,
}

impl Watch {
    pub fn new(now: Time) -> Self {
        Self {
            channels: [Pulse { heard: now, retry: None }; 4],
            diffs_whole_at: now,
            ..Self::default()
        }
    }

    pub fn hear(&mut self, channel: Channel, message: &Message, now: Time) {
        self.channels[channel as usize] = Pulse { heard: now, retry: None };
        if channel == Channel::Snapshots && self.diffs[0] > 0 {
            self.diffs = [0, self.diffs[0], self.diffs[1]];
        }
        match channel {
            Channel::Snapshots if *message.body != self.last_snapshot => {
                self.changes_without_diff += u32::from(!self.last_snapshot.is_empty());
                (*message.body).clone_into(&mut self.last_snapshot);
            }
            Channel::Snapshots
                if self.changes_without_diff == 0 && self.heard(Channel::Diffs) + SILENCE < now =>
            {
                self.diffs_whole_at = now;
            }
            Channel::Snapshots => {}
            Channel::Diffs => {
                (self.changes_without_diff, self.diffs_whole_at) = (0, now);
                self.diffs[0] += 1;
                self.diffs_without_ticker += 1;
            }
            Channel::Executions => self.traded_unseen_at = None,
            Channel::Ticker => {
                self.diffs_without_ticker = 0;
                let price = Ticker::parse(&message.body).ok().and_then(|ticker| ticker.ltp);
                let has_traded = std::mem::replace(&mut self.last_price, price)
                    .is_some_and(|old| Some(old) != price);
                if has_traded && self.heard(Channel::Executions) + SIBLING_PATIENCE < now {
                    self.traded_unseen_at.get_or_insert(now);
                }
            }
        }
    }

    fn heard(&self, channel: Channel) -> Time {
        self.channels[channel as usize].heard
    }

    fn suspect_changes(&self) -> u32 {
        SUSPECT_CHANGES - u32::from(self.diffs.iter().any(|&diffs| diffs >= BUSY_DIFFS_A_SNAPSHOT))
    }

    /// How far the board on this link can be relied on.
    pub fn trusted_until(&self) -> Time {
        if self.changes_without_diff >= self.suspect_changes() {
            self.diffs_whole_at
        } else {
            Time::MAX
        }
    }

    /// Neither snapshots nor diffs are coming.
    pub fn board_is_silent(&self, now: Time) -> bool {
        self.heard(Channel::Snapshots).max(self.heard(Channel::Diffs)) + SILENCE <= now
    }

    /// `has_board` says whether the board is subscribed to, without which silence tells nothing.
    pub fn is_dead(&self, channel: Channel, has_board: bool, now: Time) -> bool {
        let quiet_for = now.since(self.heard(channel));
        let by_its_own_signs = match channel {
            Channel::Snapshots => quiet_for >= SILENCE,
            Channel::Diffs => self.changes_without_diff > self.suspect_changes(),
            Channel::Ticker => {
                self.diffs_without_ticker >= DIFFS_A_TICKER && quiet_for >= SIBLING_PATIENCE
            }
            Channel::Executions => {
                self.traded_unseen_at.is_some_and(|at| at + SIBLING_PATIENCE <= now)
            }
        };
        by_its_own_signs || (has_board && quiet_for >= SILENCE && self.board_is_silent(now))
    }

    /// For a dead channel: whether to subscribe again now, and if so whether it is the first time.
    pub fn retry(&mut self, channel: Channel, now: Time) -> Option<bool> {
        let retry = &mut self.channels[channel as usize].retry;
        let (due, pause) = retry.unwrap_or((now, SILENCE));
        (due <= now).then(|| retry.replace((now + pause, (pause * 2).min(LONGEST_PAUSE))).is_none())
    }
}
