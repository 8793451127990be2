//! Notices that one of a product's channels has gone silent on one connection.
//!
//! Only snapshots come on a beat. The other channels are judged by what their siblings show.

use std::time::Duration;

use crate::backoff::Backoff;
use crate::bitflyer::Channel;
use crate::market::{Shared, Ticker, Time};
use crate::splice::Evidence;

/// Twice the longest beat, since subscribing again can itself lose messages.
const SILENCE: Duration = Duration::from_secs(15);
const SIBLING_PATIENCE: Duration = Duration::from_secs(30);
const DIFFS_A_TICKER: u32 = 50;
const LONGEST_PAUSE: Duration = Duration::from_mins(2);
/// A silence of all channels that may be a lapse of the connection.
const SUSPECT_SILENCE: Duration = Duration::from_secs(1);

pub struct Watch {
    /// `None` if the board is not subscribed to, without which silence tells nothing.
    pub evidence: Option<Evidence>,
    channels: [ChannelState; 4],
    /// When the last suspect silence ended.
    silence_ended: Time,
    diffs_without_ticker: u32,
    last_price: Option<f64>,
    traded_unseen_at: Option<Time>,
}

#[derive(Clone, Copy)]
struct ChannelState {
    heard: Time,
    next_retry: Time,
    backoff: Backoff,
}

impl ChannelState {
    fn heard_at(now: Time) -> Self {
        Self { heard: now, next_retry: now, backoff: Backoff::new(SILENCE, LONGEST_PAUSE) }
    }
}

impl Watch {
    pub fn new(has_board: bool, now: Time) -> Self {
        Self {
            evidence: has_board.then(|| Evidence::new(now)),
            channels: [ChannelState::heard_at(now); 4],
            silence_ended: Time::MIN,
            diffs_without_ticker: 0,
            last_price: None,
            traded_unseen_at: None,
        }
    }

    pub fn hear(&mut self, channel: Channel, message: &Shared, now: Time) {
        if self.silent_for(now) >= SUSPECT_SILENCE {
            self.silence_ended = now;
        }
        self.channels[channel as usize] = ChannelState::heard_at(now);
        if let (Channel::Snapshots | Channel::Diffs, Some(evidence)) = (channel, &mut self.evidence)
        {
            evidence.see(now, message);
        }
        match channel {
            Channel::Snapshots => {}
            Channel::Diffs => {
                self.diffs_without_ticker = self.diffs_without_ticker.saturating_add(1)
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

    /// How long no channel has had a message.
    pub fn silent_for(&self, now: Time) -> Duration {
        now.since(self.channels.iter().map(|channel| channel.heard).fold(Time::MIN, Time::max))
    }

    /// When all channels were last silent together, which is `Time::MAX` if they still are.
    pub fn last_silence(&self, now: Time) -> Time {
        if self.silent_for(now) >= SUSPECT_SILENCE { Time::MAX } else { self.silence_ended }
    }

    pub fn is_dead(&self, channel: Channel, now: Time) -> bool {
        let quiet_for = |channel| now.since(self.heard(channel));
        let by_its_own_signs = match channel {
            Channel::Snapshots => quiet_for(channel) >= SILENCE,
            Channel::Diffs => self.evidence.as_ref().is_some_and(Evidence::diffs_are_dead),
            Channel::Ticker => {
                self.diffs_without_ticker >= DIFFS_A_TICKER
                    && quiet_for(channel) >= SIBLING_PATIENCE
            }
            Channel::Executions => {
                self.traded_unseen_at.is_some_and(|at| at + SIBLING_PATIENCE <= now)
            }
        };
        let is_silent_with_the_board = [channel, Channel::Snapshots, Channel::Diffs]
            .into_iter()
            .all(|channel| quiet_for(channel) >= SILENCE);
        by_its_own_signs || (self.evidence.is_some() && is_silent_with_the_board)
    }

    /// If a dead channel is due to be subscribed to again, the number of that attempt.
    pub fn retry(&mut self, channel: Channel, now: Time) -> Option<u32> {
        if !self.is_dead(channel, now) || now < self.channels[channel as usize].next_retry {
            return None;
        }
        let state = &mut self.channels[channel as usize];
        state.next_retry = now + state.backoff.fail();
        Some(state.backoff.failures())
    }
}
