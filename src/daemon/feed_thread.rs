//! The feed's thread: runs the links, and hands the archive a batch each second. It never blocks.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, mpsc};
use tokio::time::MissedTickBehavior;

use super::shared::SharedState;
use crate::config::{Config, LinkAddress};
use crate::feed::{Batch, Feed, Link, Order};
use crate::http::ServerTime;
use crate::market::{Time, Uptime};

const TICK: Duration = Duration::from_secs(1);
/// Enough to subscribe to everything again at once.
const ORDERS_A_PRODUCT: usize = 8;

pub struct FeedThread<'a> {
    pub config: &'a Config,
    pub shared: &'a SharedState,
    pub queue: crossbeam_channel::Sender<Batch>,
    pub replies: mpsc::Receiver<ServerTime>,
}

impl FeedThread<'_> {
    /// Returns when a signal asks it to.
    pub fn run(self, feed: Feed) -> Result<()> {
        // Under a `LocalSet`, each frame of a link would poll all that `listen` waits for too.
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build_local(Default::default())?;
        let outcome = runtime.block_on(self.listen(feed));
        // A name lookup may be stuck.
        runtime.shutdown_background();
        outcome
    }

    async fn listen(mut self, feed: Feed) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let feed = Rc::new(RefCell::new(feed));
        let batch_is_full = Rc::new(Notify::new());
        let spawn = |(index, address): (usize, &LinkAddress)| {
            let (sender, orders) =
                mpsc::channel(ORDERS_A_PRODUCT * (self.config.products.len() + 1));
            let link = Link {
                index,
                address: address.clone(),
                feed: feed.clone(),
                orders,
                batch_is_full: batch_is_full.clone(),
            };
            tokio::task::spawn_local(link.run());
            sender
        };
        let used = self.config.bitflyer.links.iter().filter(|_| !self.config.products.is_empty());
        let links: Vec<_> = used.enumerate().map(spawn).collect();
        sd_notify::notify(&[sd_notify::NotifyState::Ready]).ok();

        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
                Some(reply) = self.replies.recv() => self.see_reply(&mut feed.borrow_mut(), &reply),
                _ = batch_is_full.notified() => self.hand_over(&mut feed.borrow_mut()),
                _ = ticks.tick() => self.tick(&mut feed.borrow_mut(), &links),
            }
        }
        self.shared.state().is_stopping = true;
        // Lets the links read what has already arrived.
        tokio::time::sleep(Duration::from_millis(50)).await;
        self.send(feed.borrow_mut().last_batch(Uptime::now()));
        Ok(())
    }

    fn see_reply(&self, feed: &mut Feed, reply: &ServerTime) {
        feed.see_reply(reply);
        self.shared.state().clock_wants_replies = feed.wants_replies();
    }

    fn tick(&self, feed: &mut Feed, links: &[mpsc::Sender<Order>]) {
        // A link that is not connected takes no orders, and needs none.
        for (link, channel) in feed.tick(Time::now(), Uptime::now()) {
            links[link].try_send(Order::Resubscribe(channel)).ok();
        }
        links.iter().for_each(|link| drop(link.try_send(Order::Tick)));
        self.hand_over(feed);
    }

    fn hand_over(&self, feed: &mut Feed) {
        let (queue, now) = (self.shared.state().queue, Uptime::now());
        let batch = feed.take_batch(queue, now);
        let mut state = self.shared.state();
        (state.heartbeat.feed, state.clock_wants_replies) =
            (feed.health(now), feed.wants_replies());
        drop(state);
        self.send(batch);
    }

    fn send(&self, batch: Batch) {
        self.shared.state().queue.bytes += batch.bytes();
        self.queue.send(batch).ok();
    }
}
