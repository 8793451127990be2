//! `boardd status`

use std::time::Duration;

use anyhow::Result;
use console::style;
use indicatif::HumanBytes;
use serde::Serialize;

use super::setup::{Setup, true_now};
use super::terminal::{count, say};
use crate::archive::health::{Heartbeat, InfluxHealth, LinkHealth, ProductHealth};
use crate::archive::{Archive, Refused, Role};
use crate::market::{Time, brief_duration};

mod verdict;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Status {
    healthy: bool,
    running: bool,
    maintenance: bool,
    /// What makes it unhealthy, and what needs attention without doing so.
    problems: Vec<String>,
    warnings: Vec<String>,
    archive_bytes: u64,
    disk_free_bytes: u64,
    disk_days_left: Option<f64>,
    refused: Vec<Refused>,
    /// The running daemon's last heartbeat.
    daemon: Option<Heartbeat>,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<bool> {
    let mut status = Status {
        running: setup.directory.is_locked(Role::Recorder),
        archive_bytes: setup.directory.archive_bytes(),
        disk_free_bytes: setup.directory.disk()?.free_bytes,
        ..Status::default()
    };
    if let Err(error) = read(setup, &mut status) {
        status.problems.push(format!("{error:#}"));
    }
    status.healthy = status.problems.is_empty();
    if arguments.json {
        say(serde_json::to_string(&status)?)?;
    } else {
        status.print(setup)?;
    }
    Ok(status.healthy)
}

fn read(setup: &Setup, status: &mut Status) -> Result<()> {
    if !status.running && setup.directory.has_archive().is_ok() {
        status
            .problems
            .push("boardd is not running: `sudo systemctl start boardd`, or `boardd run`".into());
    }
    let archive = Archive::read(&setup.directory)?;
    status.disk_days_left =
        Some(archive.disk_days_left(setup.config.expected_bytes_a_day())?.floor());
    status.refused = archive.refusals(&setup.config.influx.destination())?;
    status.daemon = archive.heartbeat()?.filter(|_| status.running);
    verdict::judge(setup, &archive, true_now(&archive)?, status)
}

impl Status {
    fn print(&self, setup: &Setup) -> Result<()> {
        let verdict = match (self.healthy, self.maintenance) {
            (false, _) => style("unhealthy").red().bold(),
            (true, true) => style("healthy, in bitFlyer's daily maintenance").yellow().bold(),
            (true, false) => style("healthy").green().bold(),
        };
        let row = |label: &str, text: String| say(format_args!("{label:<10} {text}"));
        match &self.daemon {
            Some(Heartbeat {
                version,
                pid,
                uptime_secs,
                memory_bytes,
                feed,
                influx,
                written,
                ..
            }) => {
                let (uptime, memory) =
                    (brief_duration(Duration::from_secs(*uptime_secs)), HumanBytes(*memory_bytes));
                row(
                    "boardd",
                    format!("{verdict}   version {version}, pid {pid}, up {uptime}, {memory}"),
                )?;
                // Ages are as of the heartbeat, which matters once that is old.
                let late = Some(Time::now().since(*written))
                    .filter(|late| late.as_secs() > 10)
                    .unwrap_or_default();
                feed.links.iter().try_for_each(|link| row("link", describe_link(link, late)))?;
                feed.products
                    .iter()
                    .try_for_each(|product| row("product", describe_product(product, late)))?;
                row("InfluxDB", influx.as_ref().map_or("disabled".into(), describe_influx))?;
            }
            None => row("boardd", verdict.to_string())?,
        }
        let (size, free) = (HumanBytes(self.archive_bytes), HumanBytes(self.disk_free_bytes));
        row("archive", format!("{size} in {}", setup.directory.path().display()))?;
        let days =
            self.disk_days_left.map(|days| format!(", about {} left", count(days as u64, "day")));
        row("disk", format!("{free} free{}", days.unwrap_or_default()))?;
        if let Some((time, error)) =
            self.daemon.as_ref().and_then(|daemon| daemon.last_error.as_ref())
        {
            row(
                "last error",
                format!("{} ago: {error}", brief_duration(Time::now().since(*time))),
            )?;
        }
        self.warnings
            .iter()
            .try_for_each(|text| say(format_args!("{:<10} {text}", style("warning").yellow())))?;
        self.problems
            .iter()
            .try_for_each(|text| say(format_args!("{:<10} {text}", style("problem").red())))
    }
}

fn last_message(millis: Option<u64>, late: Duration) -> String {
    let age = millis.map(|millis| brief_duration(Duration::from_millis(millis) + late));
    age.map_or("no message yet".into(), |age| format!("last message {age} ago"))
}

fn describe_link(link: &LinkHealth, late: Duration) -> String {
    let state = match (link.connected, &link.error) {
        (true, _) => style("up".into()).green(),
        (false, Some(error)) => style(format!("down ({error})")).red(),
        (false, None) => style("connecting".into()).yellow(),
    };
    let connections = count(link.connections, "connection");
    format!(
        "{:<11} {state}, {}, {connections}",
        link.name,
        last_message(link.last_message_ms, late)
    )
}

fn describe_product(product: &ProductHealth, late: Duration) -> String {
    let source = product.link.as_ref().map(|link| format!("from {link}, ")).unwrap_or_default();
    format!("{:<11} {source}{}", product.product, last_message(product.last_message_ms, late))
}

fn describe_influx(influx: &InfluxHealth) -> String {
    let state = match (&influx.error, &influx.version) {
        (Some(_), _) => style("failing".into()).red(),
        (None, Some(version)) => style(format!("version {version}")).green(),
        (None, None) => style("connecting".into()).yellow(),
    };
    format!("{state}, {} behind", brief_duration(Duration::from_millis(influx.lag_ms)))
}
