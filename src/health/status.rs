//! All that `status` shows.

use anyhow::Result;
use serde::Serialize;

use super::finding::{Finding, Topic};
use super::gaps::{LastDay, last_day};
use super::history::{History, Trouble};
use super::shipping::Refused;
use super::verdict::{is_in_maintenance, judge_archive, judge_daemon};
use crate::archive::heartbeat::Heartbeat;
use crate::archive::{Archive, Directory, Duty};
use crate::config::Config;
use crate::market::{Time, brief_duration};

#[derive(Default, Serialize)]
pub struct Status {
    pub healthy: bool,
    pub running: bool,
    pub maintenance: bool,
    /// What makes it unhealthy, and what needs attention without doing so.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    /// Both again, with their topics.
    pub findings: Vec<Finding>,
    /// The last sign of life of a daemon that is not running.
    pub down_since: Option<Time>,
    pub last_day: Option<LastDay>,
    /// The recent ones, the latest last.
    pub troubles: Vec<Trouble>,
    pub archive_bytes: u64,
    pub disk_free_bytes: u64,
    pub disk_days_left: Option<f64>,
    pub refused: Vec<Refused>,
    /// The running daemon's last heartbeat.
    pub daemon: Option<Heartbeat>,
}

impl Status {
    pub fn read(config: &Config, directory: &Directory) -> Result<Self> {
        let mut status = Self {
            running: directory.is_locked(Duty::Recorder),
            archive_bytes: directory.archive_bytes(),
            disk_free_bytes: directory.disk()?.free_bytes,
            ..Self::default()
        };
        let archive = Archive::read(directory);
        if !status.running && directory.has_archive().is_ok() {
            status
                .judge_absence(archive.as_ref().ok().and_then(|archive| archive.heartbeat().ok()?));
        }
        if let Err(error) = archive.and_then(|archive| status.judge(config, &archive)) {
            status.findings.push(Topic::Damage.found(format!("{error:#}")));
        }
        for Finding { topic, text } in &status.findings {
            let list = if topic.is_problem() { &mut status.problems } else { &mut status.warnings };
            list.push(text.clone());
        }
        status.healthy = status.problems.is_empty();
        Ok(status)
    }

    fn judge_absence(&mut self, last: Option<Heartbeat>) {
        self.down_since = last.as_ref().map(Heartbeat::true_time);
        let (topic, how) = match last.is_some_and(|last| last.is_running) {
            true => (Topic::Crashed, "it crashed or lost power"),
            false => (Topic::Stopped, "it was stopped"),
        };
        let since = self.down_since.map(|since| {
            let length = brief_duration(Time::now().since(since));
            format!(", and has been down since {} ({length}), when {how}", since.local())
        });
        self.findings.push(topic.found(format!(
            "boardd is not running{}: `sudo systemctl start boardd`, or `boardd run`",
            since.unwrap_or_default()
        )));
    }

    fn judge(&mut self, config: &Config, archive: &Archive) -> Result<()> {
        let now = archive.true_now()?;
        self.disk_days_left = Some(archive.disk_days_left(config.expected_bytes_a_day())?.floor());
        self.daemon = archive.heartbeat()?.filter(|_| self.running);
        if let Some(heartbeat) = &self.daemon {
            self.maintenance = is_in_maintenance(heartbeat, now);
            self.findings.extend(judge_daemon(config, heartbeat, now));
        }
        let verdict = judge_archive(config, archive, self.daemon.as_ref(), now)?;
        self.findings.extend(verdict.findings);
        self.refused = verdict.refused;
        let history = History::read(archive)?;
        self.last_day = last_day(archive, config, history.restarts_in_the_day_until(now), now)?;
        self.troubles = history.troubles;
        Ok(())
    }
}
