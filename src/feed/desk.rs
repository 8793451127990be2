//! Where all links report. It decides what is recorded and what each link must do, and does no I/O.
//! `now` is monotonic throughout, and becomes receive time as a batch is made.

use std::sync::Arc;
use std::time::Duration;

use log::{info, warn};

use super::clock::Clock;
use super::market::{Market, Plain, Silent};
use super::op::Op;
use super::watch::SILENCE;
use crate::archive::health::{FeedHealth, LinkHealth, ProductHealth};
use crate::archive::{ANY_PRODUCT, Reason, Stream, UNREADABLE};
use crate::bitflyer::{Channel, Kind, Message, maintenance};
use crate::config::Config;
use crate::market::{Span, Time, brief_duration};

/// How long the first messages wait for a `Date` header to vouch for the clock.
const CLOCK_PATIENCE: Duration = Duration::from_secs(2);
/// Trading stops a few minutes before the close that announces maintenance.
const MAINTENANCE_NOTICE: Duration = Duration::from_secs(300);
const COMPLAIN_EVERY: Duration = Duration::from_secs(60);

/// What goes to the archive in one transaction.
#[derive(Debug, Default)]
pub struct Batch {
    pub ops: Vec<(Arc<Stream>, Op)>,
    pub bytes: usize,
    pub estimated: bool,
    /// Maintenance explains the cuts and silences since this time.
    pub maintenance_since: Option<Time>,
}

pub struct Desk {
    markets: Vec<Market>,
    unreadable: Plain,
    links: Vec<Link>,
    clock: Clock,
    started: Time,
    batches: Vec<Batch>,
    waiting_bytes: usize,
    maintenance_since: Option<Time>,
    blame_from: Option<Time>,
    is_overflowing: bool,
    unreadable_frames: u64,
    complained: Option<Time>,
}

#[derive(Default)]
struct Link {
    health: LinkHealth,
    connected_at: Time,
    last_message: Option<Time>,
}

impl Desk {
    pub fn new(config: &Config, system: Time, now: Time) -> Self {
        let names = config.bitflyer.link_names();
        let market =
            |product: &_| Market::new(Clone::clone(product), &config.channels, names.len());
        let link = |name: &String| Link {
            health: LinkHealth { name: name.clone(), ..<_>::default() },
            ..<_>::default()
        };
        Self {
            markets: config.products.iter().map(market).collect(),
            unreadable: Plain::default(),
            links: names.iter().map(link).collect(),
            clock: Clock::new(system, now),
            started: now,
            batches: Vec::new(),
            waiting_bytes: 0,
            maintenance_since: None,
            blame_from: None,
            is_overflowing: false,
            unreadable_frames: 0,
            complained: None,
        }
    }

    pub fn channel_names(&self) -> Vec<String> {
        let names = |market: &Market| {
            market.channels.iter().map(|channel| channel.name(&market.product)).collect::<Vec<_>>()
        };
        self.markets.iter().flat_map(names).collect()
    }

    /// Whether anything that is subscribed to comes even in a quiet market.
    pub fn expects_a_beat(&self) -> bool {
        self.markets.iter().any(|market| market.channels.contains(&Channel::Snapshots))
    }

    pub fn connected(&mut self, link: usize, now: Time) {
        let Link { health, connected_at, .. } = &mut self.links[link];
        (health.connected, *connected_at) = (true, now);
        health.connections += 1;
        self.markets.iter_mut().for_each(|market| market.connected(link, now));
    }

    /// A connection ended, or could not be made.
    pub fn disconnected(&mut self, link: usize, cause: &str, is_maintenance: bool, now: Time) {
        if is_maintenance && self.maintenance_since.is_none() {
            info!("bitFlyer has closed for maintenance");
            (self.maintenance_since, self.blame_from) = (Some(now), Some(now - MAINTENANCE_NOTICE));
        }
        let health = &mut self.links[link].health;
        health.connected = false;
        if health.error.replace(cause.into()).is_none() && self.maintenance_since.is_none() {
            warn!(link = &*health.name; "{} is down, and will be retried: {cause}", health.name);
        }
        let reason = self.unless_maintenance(Reason::Disconnected);
        self.markets.iter_mut().for_each(|market| market.disconnected(link, reason, now));
    }

    fn unless_maintenance(&self, reason: Reason) -> Reason {
        if self.maintenance_since.is_some() { Reason::Maintenance } else { reason }
    }

    /// Whether a link other than this one is bringing data.
    pub fn others_deliver(&self, link: usize, now: Time) -> bool {
        let delivers = |other: &Link| {
            other.health.connected && other.last_message.is_some_and(|at| now < at + SILENCE)
        };
        self.links.iter().enumerate().any(|(index, other)| index != link && delivers(other))
    }

    pub fn message(
        &mut self,
        link: usize,
        channel: Channel,
        product: &str,
        message: Message<'static>,
        now: Time,
    ) {
        let is_wanted = |market: &&mut Market| {
            market.product.as_str() == product && market.channels.contains(&channel)
        };
        let Some(market) = self.markets.iter_mut().find(is_wanted) else { return };
        self.waiting_bytes += message.bytes();
        market.message(link, channel, message.into(), !self.is_overflowing, now);
        let Link { health, connected_at, last_message } = &mut self.links[link];
        if last_message.replace(now).is_none_or(|last| last < *connected_at) {
            health.error = None;
            info!(link = &*health.name; "{} is delivering", health.name);
            if let Some(since) = self.maintenance_since.take_if(|since| *since <= *connected_at) {
                info!("maintenance is over after {}", brief_duration(now.since(since)));
            }
        }
    }

    /// Keeps a frame that was not understood. Any board that it names has lost a message.
    pub fn unreadable(&mut self, link: usize, frame: &[u8], cause: &str, now: Time) {
        self.unreadable_frames += 1;
        self.complain(
            link,
            &format!("sent a frame that cannot be read (it is kept in the archive): {cause:.200}"),
            now,
        );
        for market in &mut self.markets {
            if Channel::boards_named(frame).any(|product| product == market.product.as_str()) {
                market.board.broken(link, Reason::Unreadable, Time::MAX, now);
            }
        }
        if !self.is_overflowing {
            self.waiting_bytes += frame.len();
            self.unreadable.message(Message::text(Kind::Unreadable, frame.to_vec()).into(), now);
        }
    }

    /// Logs a link's misbehaviour, at a limited rate.
    pub fn complain(&mut self, link: usize, what: &str, now: Time) {
        if self.complained.is_none_or(|last| last + COMPLAIN_EVERY <= now) {
            self.complained = Some(now);
            let name = &*self.links[link].health.name;
            warn!(link = name; "{name} {}", crate::http::quote(what, None));
        }
    }

    pub fn see_date(&mut self, date: Time, during: &Span) {
        let was_unsure = self.is_unsure_of_the_time(during.end);
        self.clock.see_date(date, during);
        self.settle_clock(was_unsure, during.end);
    }

    fn is_unsure_of_the_time(&self, now: Time) -> bool {
        !self.clock.is_checked() && now < self.started + CLOCK_PATIENCE
    }

    fn settle_clock(&mut self, nothing_is_stamped: bool, now: Time) {
        let mut clock = self.clock.clone();
        let steps = clock.settle();
        if steps {
            match clock.correction_ms() {
                Some(millis) => {
                    let off = brief_duration(Duration::from_millis(millis.unsigned_abs()));
                    warn!("the system clock is off by {off}: using bitFlyer's time")
                }
                None => info!("the system clock was set, and is followed"),
            }
        }
        let restarts = steps && !nothing_is_stamped;
        if restarts {
            self.markets
                .iter_mut()
                .flat_map(Market::splicers)
                .for_each(|splicer| splicer.suspend());
            self.markets.iter_mut().for_each(|market| market.executions.stop(Reason::ClockStep));
            self.unreadable.stop(Reason::ClockStep);
            self.seal();
        }
        self.clock = clock;
        if restarts {
            self.markets
                .iter_mut()
                .flat_map(Market::splicers)
                .for_each(|splicer| splicer.resume(now));
        }
    }

    /// Call this about once a second. Returns the links and channels to subscribe to again.
    pub fn tick(&mut self, system: Time, now: Time) -> Vec<(usize, String)> {
        self.clock.see_system(system, now);
        self.settle_clock(self.is_unsure_of_the_time(now), now);
        if self.maintenance_since.take_if(|since| *since + maintenance::LONGEST <= now).is_some() {
            warn!("bitFlyer has not come back from maintenance");
        }
        let (reason, mut again) = (self.unless_maintenance(Reason::Silent), Vec::new());
        let is_expected =
            reason == Reason::Maintenance || maintenance::is_scheduled(self.time(now));
        for market in &mut self.markets {
            let silent = market.tick(reason, now);
            for (index, link) in self.links.iter().enumerate() {
                let is_news = |silent: &&Silent| silent.link == index && silent.is_news;
                let names: Vec<_> = silent
                    .iter()
                    .filter(is_news)
                    .map(|silent| silent.channel.name(&market.product))
                    .collect();
                // A link that has never delivered gets its line in `status`, and no more.
                if !names.is_empty() && !is_expected && (link.last_message.is_some() || index == 0)
                {
                    let (name, product) = (&*link.health.name, market.product.as_str());
                    warn!(link = name, product; "{} silent on {name}: subscribing again", names.join(", "));
                }
            }
            again.extend(
                silent.iter().map(|silent| (silent.link, silent.channel.name(&market.product))),
            );
        }
        again
    }

    /// Ends every segment. Messages are dropped from now until `resume`.
    pub fn stop(&mut self, reason: Reason, now: Time) {
        self.is_overflowing = true;
        self.started = Time::MIN;
        self.markets.iter_mut().for_each(|market| market.stop(reason, now));
        self.unreadable.stop(reason);
    }

    pub fn resume(&mut self, now: Time) {
        // Stopping again marks the time in between as a hole on every link.
        self.stop(Reason::Overflow, now);
        self.is_overflowing = false;
    }

    pub fn is_stopped(&self) -> bool {
        self.is_overflowing
    }

    /// About how much has come since the last batch.
    pub fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    /// What is to be archived. There is always one batch, to show that the feed is alive.
    pub fn take_batches(&mut self, now: Time) -> Vec<Batch> {
        if self.is_unsure_of_the_time(now) && self.waiting_bytes < 1 << 20 {
            return vec![Batch::default()];
        }
        self.started = Time::MIN;
        self.seal();
        std::mem::take(&mut self.batches)
    }

    fn seal(&mut self) {
        let unreadable = self
            .unreadable
            .ops
            .drain(..)
            .map(|op| (Stream::new(UNREADABLE, ANY_PRODUCT).into(), op));
        let mut ops: Vec<_> =
            self.markets.iter_mut().flat_map(Market::take_ops).chain(unreadable).collect();
        ops.iter_mut().for_each(|(_, op)| op.shift(self.clock.offset));
        let bytes = ops.iter().map(|(_, op)| op.bytes()).sum();
        let maintenance_since = self.blame_from.take().map(|since| self.time(since));
        self.batches.push(Batch { ops, bytes, estimated: self.clock.estimated, maintenance_since });
        self.waiting_bytes = 0;
    }

    pub fn time(&self, now: Time) -> Time {
        Time(now.0 + self.clock.offset)
    }

    pub fn health(&self, now: Time) -> FeedHealth {
        let age = |time: Option<Time>| time.map(|time| now.since(time).as_millis() as u64);
        let link = |link: &Link| LinkHealth {
            last_message_ms: age(link.last_message),
            ..link.health.clone()
        };
        let product = |market: &Market| ProductHealth {
            product: market.product.to_string(),
            link: market
                .board
                .link()
                .or(market.ticker.link())
                .map(|link| self.links[link].health.name.clone()),
            last_message_ms: age(market.last_message),
            silent: market.silent_channels(now),
        };
        FeedHealth {
            links: self.links.iter().map(link).collect(),
            products: self.markets.iter().map(product).collect(),
            maintenance: self.maintenance_since.is_some(),
            overflowing: self.is_overflowing,
            unreadable_frames: self.unreadable_frames,
            clock_correction_ms: self.clock.correction_ms(),
        }
    }
}
