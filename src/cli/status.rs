//! `boardd status`

use std::fmt::Display;
use std::time::Duration;

use anyhow::Result;
use console::style;
use indicatif::HumanBytes;

use super::setup::Setup;
use super::terminal::{percent, say, say_wrapped, width};
use crate::archive::heartbeat::{Heartbeat, InfluxHealth, LinkHealth, ProductHealth};
use crate::health::{LastDay, Status, Trouble};
use crate::market::{Time, brief_duration, count};

const LABEL_WIDTH: usize = 10;
/// On a narrower terminal, the lines after a row's first begin further left.
const ROOMY_WIDTH: usize = 60;
const TROUBLES_LISTED: usize = 5;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<bool> {
    let status = Status::read(&setup.config, &setup.directory)?;
    if arguments.json {
        say(serde_json::to_string(&status)?)?;
    } else {
        print(&status, setup)?;
    }
    Ok(status.healthy)
}

fn print(status: &Status, setup: &Setup) -> Result<()> {
    let verdict = match (status.healthy, status.maintenance) {
        (false, _) => style("unhealthy").red().bold(),
        (true, true) => style("healthy, in bitFlyer's daily maintenance").yellow().bold(),
        (true, false) => style("healthy").green().bold(),
    };
    match &status.daemon {
        Some(Heartbeat {
            version, pid, uptime_secs, memory_bytes, feed, influx, written, ..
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
    if let Some(LastDay { covered, gaps, restarts }) = status.last_day {
        let (gaps, restarts) = (count(gaps as u64, "gap"), count(restarts as u64, "restart"));
        row("24 hours", format!("{} covered, {gaps}, {restarts}", percent(covered)))?;
    }
    let (size, free) = (HumanBytes(status.archive_bytes), HumanBytes(status.disk_free_bytes));
    row("archive", format!("{size} in {}", setup.directory.path().display()))?;
    let days =
        status.disk_days_left.map(|days| format!(", about {} left", count(days as u64, "day")));
    row("disk", format!("{free} free{}", days.unwrap_or_default()))?;
    if let Some((time, error)) =
        status.daemon.as_ref().and_then(|daemon| daemon.last_error.as_ref())
    {
        row("last error", format!("{} ago: {error}", brief_duration(Time::now().since(*time))))?;
    }
    let over = status.troubles.iter().filter(|trouble| trouble.to.is_some() || !status.running);
    for trouble in Vec::from_iter(over.rev().take(TROUBLES_LISTED)).into_iter().rev() {
        row("earlier", describe_trouble(trouble))?;
    }
    status.warnings.iter().try_for_each(|text| row(style("warning").yellow(), text))?;
    status.problems.iter().try_for_each(|text| row(style("problem").red(), text))
}

fn row(label: impl Display, text: impl Display) -> Result<()> {
    let indent = if width() < ROOMY_WIDTH { 2 } else { LABEL_WIDTH + 1 };
    say_wrapped(format_args!("{label:<LABEL_WIDTH$} {text}"), indent)
}

fn describe_trouble(Trouble { text, from, to, .. }: &Trouble) -> String {
    let length = to.map(|to| format!(", for {}", brief_duration(to.since(*from))));
    format!("{}{}: {text}", from.local(), length.unwrap_or_default())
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
    let backlog = match (influx.backlog_points, influx.backlog_secs) {
        (0, _) => String::new(),
        (points, None) => format!("; a backlog of about {}", count(points, "point")),
        (points, Some(secs)) => {
            let time = brief_duration(Duration::from_secs(secs.max(1)));
            format!("; a backlog of about {}, which will take about {time}", count(points, "point"))
        }
    };
    let lag = brief_duration(Duration::from_millis(influx.lag_ms));
    format!("{state}, live points {lag} behind{backlog}")
}
