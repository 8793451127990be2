//! One product's channels across all links: routes each message, and acts on silence.

use super::batch::StreamSteps;
use super::plain_stream::PlainStream;
use super::previous::Previous;
use super::spliced_stream::SplicedStream;
use super::watch::Watch;
use crate::bitflyer::Channel;
use crate::market::{Dataset, Product, Reason, Shared, Stream, Time};
use crate::splice::{Finding, LONGEST_BEAT};

pub struct ProductFeed {
    pub product: Product,
    pub channels: Vec<Channel>,
    pub last_message: Option<Time>,
    /// What a silence is put down to.
    pub silence_reason: Reason,
    board: SplicedStream,
    ticker: SplicedStream,
    executions: PlainStream,
    /// By link, for those that are being recorded.
    watches: Vec<Option<Watch>>,
}

/// A channel to subscribe to again.
pub struct Silent {
    pub link: usize,
    pub channel: String,
    pub is_news: bool,
}

impl ProductFeed {
    pub fn new(
        product: &Product,
        datasets: &[Dataset],
        links: usize,
        previous: &mut Previous,
        now: Time,
    ) -> Self {
        let [board, ticker] = [Dataset::Board, Dataset::Ticker].map(|dataset| {
            let stream = Stream::new(dataset, product);
            let held = previous.held.remove(&stream);
            SplicedStream::new(stream, links, held, now)
        });
        Self {
            product: product.clone(),
            channels: Channel::ALL
                .into_iter()
                .filter(|channel| datasets.contains(&channel.dataset()))
                .collect(),
            last_message: None,
            silence_reason: Reason::Silent,
            board,
            ticker,
            executions: PlainStream::new(Stream::new(Dataset::Executions, product)),
            watches: (0..links).map(|_| None).collect(),
        }
    }

    pub fn has_board(&self) -> bool {
        self.channels.contains(&Channel::Snapshots)
    }

    pub fn leading_link(&self) -> Option<usize> {
        self.board.leading_link().or(self.ticker.leading_link())
    }

    pub fn open(&mut self, link: usize, name: &str, now: Time) {
        self.watches[link] = Some(Watch::new(self.has_board(), now));
        self.board.open(link, name);
        self.ticker.open(link, name);
    }

    pub fn close(&mut self, link: usize, reason: Reason, now: Time) {
        if let Some(evidence) =
            self.watches[link].as_mut().and_then(|watch| watch.evidence.as_mut())
        {
            evidence.conclude();
            self.act_on_findings(link, now);
        }
        self.watches[link] = None;
        self.board.close(link, reason);
        self.ticker.close(link, reason);
    }

    /// Ends every segment, with whatever still waits.
    pub fn stop(&mut self, reason: Reason, now: Time) {
        (0..self.watches.len()).for_each(|link| self.close(link, reason, now));
        self.board.drain(now);
        self.ticker.drain(now);
        self.executions.close(reason);
    }

    pub fn push(&mut self, link: usize, channel: Channel, message: Shared, now: Time) {
        self.last_message = Some(now);
        let Some(watch) = &mut self.watches[link] else { return };
        if watch.evidence.is_some() && watch.silent_for(now) > LONGEST_BEAT {
            self.ticker.break_off(link, self.silence_reason, now);
        }
        watch.hear(channel, &message, now);
        self.act_on_findings(link, now);
        match channel {
            Channel::Snapshots | Channel::Diffs => self.board.push(link, message, now),
            Channel::Ticker => self.ticker.push(link, message, now),
            Channel::Executions => self.executions.push(message, now),
        }
    }

    /// A message of this channel could not be read.
    pub fn lose(&mut self, link: usize, channel: Channel, now: Time) {
        match channel {
            Channel::Snapshots | Channel::Diffs => {
                self.board.break_off(link, Reason::Unreadable, now)
            }
            Channel::Ticker => self.ticker.break_off(link, Reason::Unreadable, now),
            Channel::Executions => {}
        }
    }

    fn act_on_findings(&mut self, link: usize, now: Time) {
        let Some(watch) = &mut self.watches[link] else { return };
        let (last_silence, reason) = (watch.last_silence(now), self.silence_reason);
        let Some(evidence) = &mut watch.evidence else { return };
        self.board.hold_back(link, evidence.undecided_from());
        for finding in evidence.take_findings() {
            // A ticker has no beat of its own, and shares the board's lapse if it shared its silence.
            match &finding {
                Finding::Doubt(span) if span.start < last_silence => {
                    self.ticker.doubt(link, span.start..last_silence.min(now), reason);
                    if last_silence == Time::MAX {
                        self.ticker.break_off(link, reason, now);
                    }
                }
                _ => {}
            }
            self.board.act_on(link, finding, reason);
        }
    }

    pub fn tick(&mut self, now: Time) -> Vec<Silent> {
        let mut silent = Vec::new();
        for link in 0..self.watches.len() {
            let Some(watch) = &mut self.watches[link] else { continue };
            if let Some(evidence) = &mut watch.evidence {
                evidence.pass_time(now);
            }
            for &channel in &self.channels {
                let Some(attempt) = watch.retry(channel, now) else { continue };
                if channel == Channel::Ticker {
                    self.ticker.break_off(link, self.silence_reason, now);
                }
                silent.push(Silent {
                    link,
                    channel: channel.name(&self.product),
                    is_news: attempt == 1,
                });
            }
            self.act_on_findings(link, now);
        }
        silent
    }

    /// The channels that are dead on every connected link.
    pub fn silent_channels(&self, now: Time) -> Vec<String> {
        let watches = || self.watches.iter().flatten();
        let is_silent = |channel: &&Channel| {
            watches().next().is_some() && watches().all(|watch| watch.is_dead(**channel, now))
        };
        self.channels.iter().filter(is_silent).map(|channel| channel.name(&self.product)).collect()
    }

    pub fn take_steps(&mut self, now: Time) -> impl Iterator<Item = StreamSteps> {
        let all =
            [self.board.take_steps(now), self.executions.take_steps(), self.ticker.take_steps(now)];
        all.into_iter().filter(|steps| {
            self.channels.iter().any(|channel| channel.dataset() == steps.stream.dataset)
        })
    }
}
