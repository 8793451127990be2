//! Where all links report. It hands each event to the part that decides about it, and gathers the
//! steps into batches. No I/O.

use std::time::Duration;

use log::{error, info, warn};

use super::batch::Batch;
use super::clock::Clock;
use super::link_states::LinkStates;
use super::maintenance::Maintenance;
use super::plain_stream::PlainStream;
use super::previous::Previous;
use super::product_feed::{ProductFeed, Silent};
use crate::archive::heartbeat::{FeedHealth, ProductHealth};
use crate::bitflyer::maintenance::is_scheduled;
use crate::bitflyer::{Channel, Delivery};
use crate::config::Config;
use crate::http::ServerTime;
use crate::market::{Dataset, Kind, Message, Reason, Stream, Time, Uptime};

/// Hours of one product, and minutes of all thirteen on a crash day.
const QUEUE_BYTES: usize = 32 << 20;
/// With this much waiting, the archive gets it without waiting for the second to end.
const EARLY_BATCH_BYTES: usize = 1 << 20;
/// Trading stops a few minutes before the close that announces maintenance.
const MAINTENANCE_NOTICE: Duration = Duration::from_mins(5);

pub struct Feed {
    products: Vec<ProductFeed>,
    unreadable: PlainStream,
    unreadable_frames: u64,
    links: LinkStates,
    clock: Clock,
    maintenance: Maintenance,
    /// Messages are dropped until the archive has caught up.
    is_overflowing: bool,
    last_batch: Time,
    bytes_since_batch: usize,
}

/// The batches that the archive has yet to commit.
#[derive(Clone, Copy, Debug, Default)]
pub struct QueueState {
    pub bytes: usize,
    pub disk_is_full: bool,
}

impl Feed {
    pub fn new(config: &Config, mut previous: Previous, system: Time, now: Uptime) -> Self {
        let (names, mut clock) =
            (config.bitflyer.link_names(), Clock::new(previous.boot.as_ref(), system, now));
        let time = clock.time(now);
        let product =
            |product| ProductFeed::new(product, &config.channels, names.len(), &mut previous, time);
        Self {
            products: config.products.iter().map(product).collect(),
            unreadable: PlainStream::new(Stream::without_product(Dataset::Unreadable)),
            unreadable_frames: 0,
            links: LinkStates::new(names),
            clock,
            maintenance: Maintenance::None,
            is_overflowing: false,
            last_batch: time,
            bytes_since_batch: 0,
        }
    }

    pub fn channel_names(&self) -> impl Iterator<Item = String> {
        self.products
            .iter()
            .flat_map(|feed| feed.channels.iter().map(|channel| channel.name(&feed.product)))
    }

    /// Whether anything that is subscribed to comes even in a quiet market.
    pub fn expects_a_beat(&self) -> bool {
        self.products.iter().any(ProductFeed::has_board)
    }

    pub fn connected(&mut self, link: usize, now: Uptime) {
        self.links.connect(link, now);
        if !self.is_overflowing {
            self.record_from(link, now);
        }
    }

    fn record_from(&mut self, link: usize, now: Uptime) {
        let time = self.clock.time(now);
        self.products
            .iter_mut()
            .for_each(|product| product.open(link, self.links.name(link), time));
    }

    /// A connection ended, or could not be made.
    pub fn disconnected(
        &mut self,
        link: usize,
        cause: &str,
        announces_maintenance: bool,
        now: Uptime,
    ) {
        if announces_maintenance {
            self.maintenance.announce(is_scheduled(self.clock.true_time(now)), now);
        }
        let is_expected = self.maintenance != Maintenance::None;
        self.links.disconnect(link, cause, is_expected);
        let reason = if is_expected { Reason::Maintenance } else { Reason::Disconnected };
        let time = self.clock.time(now);
        self.products.iter_mut().for_each(|product| product.close(link, reason, time));
    }

    /// Whether a link other than this one is bringing data.
    pub fn others_deliver(&self, link: usize, now: Uptime) -> bool {
        self.links.delivering(now).any(|other| other != link)
    }

    pub fn deliver(&mut self, link: usize, delivery: Delivery, now: Uptime) {
        let Delivery { channel, product, message, stated } = delivery;
        let is_wanted = |feed: &&mut ProductFeed| {
            feed.product.as_str() == product && feed.channels.contains(&channel)
        };
        let Some(feed) = self.products.iter_mut().find(is_wanted) else { return };
        self.bytes_since_batch += message.bytes();
        self.clock.see_message(stated, now);
        self.maintenance.see_message(self.links.see_message(link, now), now);
        feed.push(link, channel, message.into(), self.clock.time(now));
    }

    /// Keeps a frame that was not understood. Any channel that it names has lost a message.
    pub fn unreadable(&mut self, link: usize, frame: &[u8], cause: &str, now: Uptime) {
        self.unreadable_frames += 1;
        let what =
            format!("sent a frame that cannot be read (it is kept in the archive): {cause:.200}");
        self.links.complain(link, &what, now);
        let time = self.clock.time(now);
        for (channel, product) in Channel::named_in(frame) {
            if let Some(feed) =
                self.products.iter_mut().find(|feed| feed.product.as_str() == product)
            {
                feed.lose(link, channel, time);
            }
        }
        if !self.is_overflowing {
            self.bytes_since_batch += frame.len();
            self.clock.see_message(None, now);
            self.unreadable.push(Message::plain(Kind::Unreadable, frame.to_vec()).into(), time);
        }
    }

    pub fn refused(&mut self, link: usize, cause: &str, now: Uptime) {
        self.links.complain(link, &format!("refused a request: {cause}"), now);
    }

    pub fn see_reply(&mut self, reply: &ServerTime) {
        self.clock.see_reply(reply);
    }

    /// Whether the clock needs `Date` headers.
    pub fn wants_replies(&self) -> bool {
        self.clock.wants_replies()
    }

    /// Call this about once a second. Returns the links and channels to subscribe to again.
    pub fn tick(&mut self, system: Time, now: Uptime) -> Vec<(usize, String)> {
        self.clock.tick(system, now);
        let (time, is_closed) = (self.clock.time(now), self.maintenance.is_in_force());
        let is_expected = is_closed || is_scheduled(self.clock.true_time(now));
        let mut again = Vec::new();
        for feed in &mut self.products {
            feed.silence_reason = if is_closed { Reason::Maintenance } else { Reason::Silent };
            let silent = feed.tick(time);
            if !is_expected {
                mention_silence(&silent, feed.product.as_str(), &self.links);
            }
            again.extend(silent.into_iter().map(|silent| (silent.link, silent.channel)));
        }
        again
    }

    pub fn has_a_full_batch(&self) -> bool {
        self.bytes_since_batch >= EARLY_BATCH_BYTES
    }

    pub fn take_batch(&mut self, queue: QueueState, now: Uptime) -> Batch {
        if queue.bytes > QUEUE_BYTES && !self.is_overflowing {
            error!("the queue to the archive is full: messages are lost until it drains");
            self.stop(if queue.disk_is_full { Reason::DiskFull } else { Reason::Overflow }, now);
        } else if queue.bytes < QUEUE_BYTES / 2 && self.is_overflowing {
            info!("recording again");
            self.is_overflowing = false;
            for link in Vec::from_iter(self.links.connected_links()) {
                self.record_from(link, now);
            }
        }
        self.clock.review(now, queue.bytes > QUEUE_BYTES / 2);
        self.make_batch(now)
    }

    pub fn last_batch(&mut self, now: Uptime) -> Batch {
        self.stop(Reason::Stopped, now);
        self.clock.stop(now);
        self.make_batch(now)
    }

    fn stop(&mut self, reason: Reason, now: Uptime) {
        let time = self.clock.time(now);
        self.is_overflowing = true;
        self.products.iter_mut().for_each(|product| product.stop(reason, time));
        self.unreadable.close(reason);
    }

    fn make_batch(&mut self, now: Uptime) -> Batch {
        let time = self.clock.time(now);
        let announced = self.maintenance.review(self.links.delivering(now).next().is_some(), now);
        let streams = self.products.iter_mut().flat_map(|product| product.take_steps(time));
        self.bytes_since_batch = 0;
        Batch {
            streams: streams.chain([self.unreadable.take_steps()]).collect(),
            began: std::mem::replace(&mut self.last_batch, time),
            clock: self.clock.reading(),
            maintenance_since: announced.map(|at| time - now.since(at) - MAINTENANCE_NOTICE),
        }
    }

    pub fn health(&mut self, now: Uptime) -> FeedHealth {
        let time = self.clock.time(now);
        let product = |feed: &ProductFeed| ProductHealth {
            product: feed.product.to_string(),
            link: feed.leading_link().map(|link| self.links.name(link).to_owned()),
            last_message_ms: feed.last_message.map(|last| time.since(last).as_millis() as u64),
            silent: feed.silent_channels(time),
        };
        FeedHealth {
            links: self.links.health(now),
            products: self.products.iter().map(product).collect(),
            maintenance: self.maintenance.is_in_force(),
            overflowing: self.is_overflowing,
            unreadable_frames: self.unreadable_frames,
            clock_correction_ms: self
                .clock
                .system_correction()
                .map(|correction| correction.millis()),
            awaits_clock: self.clock.holds_messages_back(),
        }
    }
}

fn mention_silence(silent: &[Silent], product: &str, links: &LinkStates) {
    for on_one_link in silent.chunk_by(|one, next| one.link == next.link) {
        let link = on_one_link[0].link;
        let news: Vec<_> = on_one_link
            .iter()
            .filter(|silent| silent.is_news)
            .map(|silent| &*silent.channel)
            .collect();
        if !news.is_empty() && links.is_worth_a_warning(link) {
            let name = links.name(link);
            warn!(link = name, product; "{} silent on {name}: subscribing again", news.join(", "));
        }
    }
}
