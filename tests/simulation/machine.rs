//! A machine with a clock of its own, and the daemon's parts wired as its threads wire them.

use std::time::Duration;

use anyhow::Result;
use boardd::archive::heartbeat::Heartbeat;
use boardd::archive::{Archive, Directory};
use boardd::bitflyer::{self, Transport};
use boardd::config::Config;
use boardd::feed::{Batch, Feed, QueueState, Writer};
use boardd::http::ServerTime;
use boardd::influx::{Checker, Client, Driver, Finding, Role, Shipper, Verifier};
use boardd::market::{Board, Time, Uptime};
use boardd_sim::{Frame, Gateway, SECOND};

pub struct Machine {
    pub config: Config,
    pub directory: Directory,
    /// The true time.
    pub now: i64,
    pub booted: i64,
    pub clock_error: i64,
    pub daemon: Option<Daemon>,
    _place: tempfile::TempDir,
}

pub struct Daemon {
    pub feed: Feed,
    writer: Writer,
    pub shipper: Option<Shipper>,
}

struct Unattended(Time);

impl Driver for Unattended {
    fn prepare(&mut self, _: &mut Shipper) -> Result<Time> {
        Ok(self.0)
    }

    fn sent(&mut self, _: &mut Shipper, _: bool) -> Result<bool> {
        Ok(false)
    }
}

impl Machine {
    pub fn new(links: usize, has_ticker: bool, influx: &Gateway, now: i64) -> Self {
        // In memory, because every commit is flushed.
        let place = tempfile::tempdir_in("/dev/shm").unwrap();
        let links = "{ transport = 'json-rpc', url = 'ws://127.0.0.1:1' },".repeat(links);
        let channels = if has_ticker { "" } else { "channels = ['board']" };
        let settings = format!(
            "{channels}\n[bitflyer]\nrest_url = 'http://127.0.0.1:1'\nlinks = [{links}]\n[influx]\nurl = '{}'",
            influx.url()
        );
        let (config, directory) =
            (Config::parse(&settings).unwrap(), Directory::new(place.path().join("data")));
        Self {
            config,
            directory,
            now,
            booted: now - 30 * SECOND,
            clock_error: 0,
            daemon: None,
            _place: place,
        }
    }

    pub fn uptime(&self) -> Uptime {
        Uptime(Duration::from_nanos((self.now - self.booted) as u64))
    }

    fn system_time(&self) -> Time {
        Time(self.now + self.clock_error)
    }

    pub fn start(&mut self) -> Result<()> {
        let mut writer = Writer::new(&self.directory, &self.booted.to_string())?;
        let previous = writer.begin(&self.config, self.system_time(), self.uptime())?;
        writer.commit(Some(&Heartbeat::default()), Time(self.now))?;
        let feed = Feed::new(&self.config, previous, self.system_time(), self.uptime());
        self.daemon = Some(Daemon { feed, writer, shipper: None });
        Ok(())
    }

    /// Gives the feed to `act`, if the daemon is running.
    pub fn with_feed(&mut self, act: impl FnOnce(&mut Feed, Uptime)) {
        let uptime = self.uptime();
        if let Some(daemon) = &mut self.daemon {
            act(&mut daemon.feed, uptime);
        }
    }

    pub fn deliver(&mut self, link: usize, frame: &Frame) {
        let (transport, text) = if link == 1 {
            (Transport::SocketIo, frame.socket_io())
        } else {
            (Transport::JsonRpc, frame.json_rpc())
        };
        self.with_feed(|feed, now| {
            let mut take = |decoded| {
                let bitflyer::Frame::Delivery(delivery) = decoded else {
                    panic!("it is no message")
                };
                feed.deliver(link, delivery, now);
            };
            transport.decode(&text, &mut Board::default(), &mut take).unwrap();
        });
    }

    /// A reply whose `Date` is `error` off.
    pub fn hear_date(&mut self, error: i64, is_from_rest: bool) {
        let date = Some(Time(self.now + error).floor(Duration::from_secs(1)));
        self.with_feed(|feed, now| {
            feed.see_reply(&ServerTime { date, during: now..now, is_fresh: true, is_from_rest })
        });
    }

    /// What the daemon does each second.
    pub fn tick(&mut self) -> Result<()> {
        let (system, uptime) = (self.system_time(), self.uptime());
        let Some(daemon) = &mut self.daemon else { return Ok(()) };
        daemon.feed.tick(system, uptime);
        let batch = daemon.feed.take_batch(
            QueueState { bytes: daemon.writer.waiting_bytes(), disk_is_full: false },
            uptime,
        );
        daemon.commit(batch, self.now, uptime)?;
        while daemon.writer.tidy(Time(self.now))? {}
        Ok(())
    }

    pub fn stop(&mut self) -> Result<()> {
        let Some(mut daemon) = self.daemon.take() else { return Ok(()) };
        let batch = daemon.feed.last_batch(self.uptime());
        daemon.commit(batch, self.now, self.uptime())
    }

    /// As the daemon's shipper does, or else as `boardd ship`.
    pub fn ship(&mut self, saves_cursor: bool) -> Result<()> {
        let (mut passing, role) =
            (None, if self.daemon.is_some() { Role::Recorder } else { Role::Command });
        let kept = self.daemon.as_mut().map_or(&mut passing, |daemon| &mut daemon.shipper);
        let shipper = match kept.take().filter(|shipper| shipper.archive().is_current()) {
            Some(shipper) => kept.insert(shipper),
            None => kept.insert(Shipper::open(&self.directory, &self.config.influx, role)?),
        };
        shipper.drain(&mut Unattended(Time(self.now)))?;
        if saves_cursor { shipper.save_cursor() } else { Ok(()) }
    }

    /// What the daemon's checker does when InfluxDB has restarted.
    pub fn recheck(&mut self) -> Result<()> {
        self.ship(true)?;
        let mut checker = Checker::new(&self.directory, &self.config.influx);
        checker.suspect();
        checker.verify(&mut || Ok(Time(self.now)))
    }

    /// One round of `boardd ship --verify`.
    pub fn verify(&mut self) -> Result<Vec<Finding>> {
        self.ship(true)?;
        let (archive, now) = (Archive::open(&self.directory)?, Time(self.now));
        let client = &mut Client::new(&self.config.influx);
        let mut verifier = Verifier::new(&archive, client, &Time::ALWAYS, now)?;
        let findings =
            std::iter::from_fn(|| verifier.verify_next(&archive, client, now).transpose());
        findings.collect::<Result<_>>().and_then(|findings| self.ship(true).map(|()| findings))
    }
}

impl Daemon {
    fn commit(&mut self, batch: Batch, now: i64, uptime: Uptime) -> Result<()> {
        self.writer.push(batch);
        let heartbeat = Heartbeat { feed: self.feed.health(uptime), ..Heartbeat::default() };
        self.writer.commit(Some(&heartbeat), Time(now))
    }
}
