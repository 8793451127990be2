//! The alerts' thread: judges the daemon as `status` would, keeps its troubles, and tells the owner.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use log::{info, warn};

use super::shared::SharedState;
use super::trouble::Trouble;
use crate::archive::heartbeat::Heartbeat;
use crate::archive::{Archive, Directory};
use crate::backoff::Backoff;
use crate::config::Config;
use crate::health::alerts::{Look, SecretUrl, Tracker, write_message};
use crate::health::{Finding, History, is_in_maintenance, judge_archive, judge_daemon};
use crate::market::{Dataset, Time, Uptime};

const QUICKEST_LOOK: Duration = Duration::from_millis(500);
const SLOWEST_LOOK: Duration = Duration::from_secs(5);
const PING_EVERY: Duration = Duration::from_mins(1);
/// The archive is judged this often if nobody is to be told, and else as often as the ping.
const IDLE_JUDGING: Duration = Duration::from_mins(10);
const RETRY: Backoff = Backoff::new(Duration::from_secs(2), Duration::from_mins(2));

pub struct AlertThread {
    config: Config,
    directory: Directory,
    shared: Arc<SharedState>,
    tracker: Tracker,
    saved: History,
    started: Time,
    /// What was found in the archive, and when that is done again.
    findings: Vec<Finding>,
    next_judging: Uptime,
    ping: Option<Receiver>,
    webhook: Option<Receiver>,
}

/// One of the two URLs.
struct Receiver {
    name: &'static str,
    url: Result<SecretUrl>,
    due: Uptime,
    backoff: Backoff,
    trouble: Trouble,
}

impl AlertThread {
    /// `previous` is the last heartbeat of the run before.
    pub fn new(
        config: Config,
        directory: Directory,
        shared: Arc<SharedState>,
        previous: Option<&Heartbeat>,
    ) -> Self {
        let saved = Archive::read(&directory)
            .and_then(|archive| History::read(&archive))
            .unwrap_or_default();
        let (alerts, started) = (&config.alerts, shared.now());
        Self {
            tracker: Tracker::new(saved.clone(), previous, alerts.after.0, started),
            ping: alerts.ping_url_file.as_deref().map(|path| Receiver::new("ping", path)),
            webhook: alerts.webhook_url_file.as_deref().map(|path| Receiver::new("webhook", path)),
            config,
            directory,
            shared,
            saved,
            started,
            findings: Vec::new(),
            next_judging: Uptime::BOOT,
        }
    }

    pub fn run(mut self) {
        let pause = (self.config.alerts.after.0 / 4).clamp(QUICKEST_LOOK, SLOWEST_LOOK);
        self.save();
        self.ping();
        let mut last = Uptime::now();
        loop {
            std::thread::sleep(if self.tracker.is_resuming() { QUICKEST_LOOK } else { pause });
            if self.shared.state().is_stopping {
                return;
            }
            let now = Uptime::now();
            let is_healthy = self.look(now.since(std::mem::replace(&mut last, now)));
            self.save();
            if is_healthy {
                self.ping();
            }
            self.post();
            let failing = [&self.ping, &self.webhook].into_iter().flatten();
            self.shared.state().heartbeat.alert_errors =
                failing.filter_map(|receiver| receiver.trouble.cause()).collect();
        }
    }

    /// Returns whether the daemon is healthy.
    fn look(&mut self, elapsed: Duration) -> bool {
        let (heartbeat, now) = (self.shared.heartbeat_as_committed(), self.shared.now());
        if self.next_judging <= Uptime::now() {
            let is_watched = self.ping.is_some() || self.webhook.is_some();
            let often = self.config.alerts.after.0.min(PING_EVERY);
            self.next_judging = Uptime::now() + if is_watched { often } else { IDLE_JUDGING };
            // An archive that cannot be read cannot be written either, and that is found below.
            if let Ok(verdict) = Archive::read(&self.directory)
                .and_then(|archive| judge_archive(&self.config, &archive, Some(&heartbeat), now))
            {
                self.findings = verdict.findings;
            }
        }
        let findings =
            [judge_daemon(&self.config, &heartbeat, now), self.findings.clone()].concat();
        let look = Look {
            findings: &findings,
            is_maintenance: is_in_maintenance(&heartbeat, now),
            has_resumed: self.tracker.is_resuming() && self.has_resumed().unwrap_or(false),
            now,
            elapsed,
        };
        for news in self.tracker.look(&look) {
            if self.webhook.is_some() {
                self.tracker.past.unsent.push_back(write_message(
                    &news,
                    &self.config,
                    &self.directory,
                    now,
                ));
            }
        }
        !findings.iter().any(|finding| finding.topic.is_problem())
    }

    fn has_resumed(&self) -> Result<bool> {
        let archive = Archive::read(&self.directory)?;
        for stream in self.config.recorded().filter(|stream| stream.dataset == Dataset::Board) {
            let timeline = archive.timeline(&stream, &(self.started..Time::MAX), self.started)?;
            if timeline.arriving_from().is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A failure is the archive thread's to report. The next look tries again.
    fn save(&mut self) {
        let history = self.tracker.history();
        if history != self.saved
            && Archive::open(&self.directory).and_then(|archive| history.save(&archive)).is_ok()
        {
            self.saved = history;
        }
    }

    fn ping(&mut self) {
        let began = Uptime::now();
        if let Some(ping) = &mut self.ping
            && ping.call(SecretUrl::ping)
        {
            // Early rather than late, since it is only looked at now and then.
            ping.due = began + (PING_EVERY - SLOWEST_LOOK / 2);
        }
    }

    /// One message a look, which keeps within every service's rate.
    fn post(&mut self) {
        if let (Some(webhook), Some(message)) =
            (&mut self.webhook, self.tracker.past.unsent.front())
            && webhook.call(|url| url.post(message))
        {
            self.tracker.past.unsent.pop_front();
            self.save();
        }
    }
}

impl Receiver {
    fn new(name: &'static str, path: &Path) -> Self {
        let mut receiver = Self {
            name,
            url: SecretUrl::read(path),
            due: Uptime::BOOT,
            backoff: RETRY,
            trouble: Trouble::default(),
        };
        if let Err(error) = &receiver.url {
            receiver.fail(format!("{error:#}"));
        }
        receiver
    }

    /// Returns whether it was due, and has worked.
    fn call(&mut self, send: impl FnOnce(&mut SecretUrl) -> Result<()>) -> bool {
        let Some(url) = self.url.as_mut().ok().filter(|_| self.due <= Uptime::now()) else {
            return false;
        };
        if let Err(error) = send(url) {
            self.due = Uptime::now() + self.backoff.fail().max(url.retry_after.unwrap_or_default());
            self.fail(format!("{error:#}"));
            return false;
        }
        self.backoff.reset();
        if self.trouble.end() {
            info!("the {} works again", self.name);
        }
        true
    }

    fn fail(&mut self, cause: String) {
        if let Some(news) = self.trouble.begin(format!("the {} cannot be sent: {cause}", self.name))
        {
            warn!("{news}");
        }
    }
}
