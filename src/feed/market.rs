//! One product's channels across all links: routes each message, and acts on silence.

use std::sync::Arc;

use super::op::{Coverage, Op, Role, Shared};
use super::splicer::Splicer;
use super::watch::Watch;
use crate::archive::{Reason, Stream};
use crate::bitflyer::{Channel, Feed, Kind};
use crate::market::{Product, Time};

pub struct Market {
    pub product: Product,
    pub channels: Vec<Channel>,
    pub last_message: Option<Time>,
    pub board: Splicer,
    pub ticker: Splicer,
    /// Executions have ids, so every link's are taken and the archive keeps each once.
    pub executions: Plain,
    streams: [Arc<Stream>; 3],
    /// One for each connected link.
    watches: Vec<Option<Watch>>,
}

/// A stream that takes whatever comes, and claims no coverage.
#[derive(Default)]
pub struct Plain {
    is_open: bool,
    pub ops: Vec<Op>,
}

impl Plain {
    pub fn message(&mut self, message: Shared, now: Time) {
        if !std::mem::replace(&mut self.is_open, true) {
            self.ops.push(Op::Begin { link: None, start: now, coverage: Coverage::Withheld });
        }
        self.ops.push(Op::Message { received: now, role: Role::Fresh, message });
    }

    pub fn stop(&mut self, reason: Reason) {
        if std::mem::take(&mut self.is_open) {
            self.ops.push(Op::End { reason, trusted_until: Time::MAX });
        }
    }
}

/// A channel to subscribe to again.
pub struct Silent {
    pub link: usize,
    pub channel: Channel,
    pub is_news: bool,
}

impl Market {
    pub fn new(product: Product, feeds: &[Feed], links: usize) -> Self {
        Self {
            channels: feeds.iter().flat_map(|feed| feed.channels()).copied().collect(),
            last_message: None,
            board: Splicer::new(&[Kind::Snapshot, Kind::Diff], links),
            ticker: Splicer::new(&[Kind::Ticker], links),
            executions: Plain::default(),
            streams: Feed::ALL.map(|feed| Stream::of(feed, &product).into()),
            watches: vec![None; links],
            product,
        }
    }

    pub fn splicers(&mut self) -> [&mut Splicer; 2] {
        [&mut self.board, &mut self.ticker]
    }

    pub fn take_ops(&mut self) -> impl Iterator<Item = (Arc<Stream>, Op)> {
        let ops = [&mut self.board.ops, &mut self.executions.ops, &mut self.ticker.ops];
        self.streams
            .iter()
            .zip(ops)
            .flat_map(|(stream, ops)| ops.drain(..).map(|op| (stream.clone(), op)))
    }

    pub fn connected(&mut self, link: usize, now: Time) {
        self.watches[link] = Some(Watch::new(now));
        self.splicers().into_iter().for_each(|splicer| splicer.connected(link, now));
    }

    pub fn disconnected(&mut self, link: usize, reason: Reason, now: Time) {
        let Some(watch) = self.watches[link].take() else { return };
        self.board.disconnected(link, reason, watch.trusted_until(), now);
        self.ticker.disconnected(link, reason, Time::MAX, now);
    }

    /// While `is_kept` is false the message only shows that its channel is alive.
    pub fn message(
        &mut self,
        link: usize,
        channel: Channel,
        message: Shared,
        is_kept: bool,
        now: Time,
    ) {
        self.last_message = Some(now);
        if let Some(watch) = &mut self.watches[link] {
            // Diffs that come back before they were missed still leave a hole behind them.
            if channel == Channel::Diffs && watch.trusted_until() != Time::MAX {
                self.board.diffs_died(link, watch.trusted_until(), now);
            }
            watch.hear(channel, &message, now);
        }
        match channel.feed() {
            _ if !is_kept => {}
            Feed::Board => self.board.message(link, message, now),
            Feed::Ticker => self.ticker.message(link, message, now),
            Feed::Executions => self.executions.message(message, now),
        }
    }

    pub fn stop(&mut self, reason: Reason, now: Time) {
        if let Some(link) = self.board.link()
            && let Some(watch) =
                self.watches[link].as_ref().filter(|watch| watch.trusted_until() != Time::MAX)
        {
            self.board.diffs_died(link, watch.trusted_until(), now);
        }
        self.splicers().into_iter().for_each(|splicer| splicer.stop(reason, now));
        self.executions.stop(reason);
    }

    /// `reason` is what a silence is put down to.
    pub fn tick(&mut self, reason: Reason, now: Time) -> Vec<Silent> {
        self.splicers().into_iter().for_each(|splicer| splicer.tick(now));
        let has_board = self.channels.contains(&Channel::Snapshots);
        let mut silent = Vec::new();
        for (link, watch) in self.watches.iter_mut().enumerate() {
            let Some(watch) = watch else { continue };
            for &channel in &self.channels {
                let is_dead = watch.is_dead(channel, has_board, now);
                let Some(is_news) = is_dead.then(|| watch.retry(channel, now)).flatten() else {
                    continue;
                };
                match channel {
                    Channel::Diffs if watch.board_is_silent(now) => {
                        self.board.broken(link, reason, watch.trusted_until(), now);
                    }
                    Channel::Diffs => self.board.diffs_died(link, watch.trusted_until(), now),
                    Channel::Ticker => self.ticker.broken(link, reason, Time::MAX, now),
                    Channel::Snapshots | Channel::Executions => {}
                }
                silent.push(Silent { link, channel, is_news });
            }
        }
        silent
    }

    /// The channels that are dead on every connected link.
    pub fn silent_channels(&self, now: Time) -> Vec<String> {
        let has_board = self.channels.contains(&Channel::Snapshots);
        let watches = || self.watches.iter().flatten();
        let is_silent = |&&channel: &&Channel| {
            watches().next().is_some()
                && watches().all(|watch| watch.is_dead(channel, has_board, now))
        };
        self.channels.iter().filter(is_silent).map(|channel| channel.name(&self.product)).collect()
    }
}
