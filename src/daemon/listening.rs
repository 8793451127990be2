//! The feed's thread: runs the links, and hands the archive a batch each second. It never blocks.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use log::{error, info};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, mpsc};
use tokio::time::MissedTickBehavior;

use super::pulse::Pulse;
use crate::archive::Reason;
use crate::config::Config;
use crate::feed::{Batch, Desk, Link, Order};
use crate::market::{Span, Time};

/// Hours of one product, and minutes of all thirteen on a crash day.
const QUEUE_BYTES: usize = 32 << 20;
const TICK: Duration = Duration::from_secs(1);
/// Enough to subscribe to everything again at once.
const ORDERS_A_PRODUCT: usize = 8;

pub struct Listening<'a> {
    pub config: &'a Config,
    pub pulse: &'a Pulse,
    pub queue: crossbeam_channel::Sender<Batch>,
    /// `Date` headers from REST, each with the time that its request took.
    pub dates: mpsc::Receiver<(Time, Span)>,
}

impl Listening<'_> {
    /// Returns when a signal asks it to.
    pub fn run(self) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = tokio::task::LocalSet::new().block_on(&runtime, self.listen());
        // A name lookup may be stuck.
        runtime.shutdown_background();
        outcome
    }

    async fn listen(mut self) -> Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let desk = Rc::new(RefCell::new(Desk::new(self.config, Time::now(), Time::monotonic())));
        let batch_is_full = Rc::new(Notify::new());
        let spawn = |(index, config): (usize, &crate::config::Link)| {
            let (sender, orders) =
                mpsc::channel(ORDERS_A_PRODUCT * (self.config.products.len() + 1));
            let link = Link {
                index,
                config: config.clone(),
                desk: desk.clone(),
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
                Some((date, during)) = self.dates.recv() => desk.borrow_mut().see_date(date, &during),
                _ = batch_is_full.notified() => self.hand_over(&mut desk.borrow_mut()),
                _ = ticks.tick() => self.tick(&mut desk.borrow_mut(), &links),
            }
        }
        // Lets the links read what has already arrived.
        tokio::time::sleep(Duration::from_millis(50)).await;
        let mut desk = desk.borrow_mut();
        desk.stop(Reason::Stopped, Time::monotonic());
        self.send(desk.take_batches(Time::monotonic()));
        Ok(())
    }

    fn tick(&self, desk: &mut Desk, links: &[mpsc::Sender<Order>]) {
        // A link that is not connected takes no orders, and needs none.
        for (link, channel) in desk.tick(Time::now(), Time::monotonic()) {
            links[link].try_send(Order::Resubscribe(channel)).ok();
        }
        links.iter().for_each(|link| drop(link.try_send(Order::Tick)));
        self.pulse.vitals().heartbeat.feed = desk.health(Time::monotonic());
        self.hand_over(desk);
    }

    fn hand_over(&self, desk: &mut Desk) {
        let now = Time::monotonic();
        let (queued_bytes, disk_is_full) = {
            let vitals = self.pulse.vitals();
            (vitals.queued_bytes, vitals.disk_is_full)
        };
        if queued_bytes > QUEUE_BYTES && !desk.is_stopped() {
            error!("the queue to the archive is full: messages are lost until it drains");
            desk.stop(if disk_is_full { Reason::DiskFull } else { Reason::Overflow }, now);
        } else if queued_bytes < QUEUE_BYTES / 2 && desk.is_stopped() {
            info!("recording again");
            desk.resume(now);
        }
        self.send(desk.take_batches(now));
    }

    fn send(&self, batches: Vec<Batch>) {
        self.pulse.vitals().queued_bytes += batches.iter().map(|batch| batch.bytes).sum::<usize>();
        batches.into_iter().for_each(|batch| drop(self.queue.send(batch)));
    }
}
