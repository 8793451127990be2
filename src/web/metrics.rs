//! `status` in Prometheus's text format.

use std::fmt::Write;

use anyhow::Result;

use super::parameters::Parameters;
use super::reply::Content;
use super::site::Site;
use crate::archive::heartbeat::Heartbeat;
use crate::health::Status;
use crate::market::Time;

#[derive(Default)]
struct Metrics(String);

impl Metrics {
    fn gauge(&mut self, name: &str, help: &str, value: Option<f64>) {
        self.family(name, help, value.map(|value| (String::new(), value)));
    }

    /// Each sample has its labels. A name that ends in `_total` is a counter's.
    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        writeln!(self.0, "# HELP boardd_{name} {help}\n# TYPE boardd_{name} {kind}").ok();
        for (labels, value) in samples.into_iter().filter(|(_, value)| value.is_finite()) {
            writeln!(self.0, "boardd_{name}{labels} {value}").ok();
        }
    }
}

fn label(name: &str, text: &str) -> String {
    let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("{{{name}=\"{text}\"}}")
}

pub fn metrics(site: &Site, _: Parameters, _: &str) -> Result<Content> {
    let (status, mut metrics) = (Status::read(&site.config, &site.directory)?, Metrics::default());
    let (day, flag) = (status.last_day.as_ref(), |is_set: bool| Some(f64::from(is_set)));
    for (name, help, value) in [
        ("healthy", "1 if status finds no problem.", flag(status.healthy)),
        ("running", "1 while the recorder runs.", flag(status.running)),
        ("maintenance", "1 in bitFlyer's maintenance.", flag(status.maintenance)),
        ("problems", "How many problems status lists.", Some(status.problems.len() as f64)),
        ("warnings", "How many warnings status lists.", Some(status.warnings.len() as f64)),
        (
            "last_day_covered_ratio",
            "The covered share of the boards in 24 hours.",
            day.map(|day| day.covered),
        ),
        ("last_day_gaps", "The boards' gaps in 24 hours.", day.map(|day| day.gaps as f64)),
        (
            "last_day_restarts",
            "The recorder's restarts in 24 hours.",
            day.map(|day| day.restarts as f64),
        ),
        ("archive_bytes", "The size of the archive.", Some(status.archive_bytes as f64)),
        ("disk_free_bytes", "The room on its disk.", Some(status.disk_free_bytes as f64)),
        (
            "disk_left_seconds",
            "Until that disk is full.",
            status.disk_days_left.map(|days| days * 86_400.0),
        ),
    ] {
        metrics.gauge(name, help, value);
    }
    if let Some(daemon) = &status.daemon {
        describe_daemon(daemon, &mut metrics);
    }
    Ok(Content { media_type: "text/plain; version=0.0.4; charset=utf-8", bytes: metrics.0.into() })
}

fn describe_daemon(daemon: &Heartbeat, metrics: &mut Metrics) {
    let (age, influx) = (Time::now().since(daemon.written).as_secs_f64(), daemon.influx.as_ref());
    let secs = |millis: u64| millis as f64 / 1e3;
    for (name, help, value) in [
        ("heartbeat_age_seconds", "Since the recorder wrote its state.", Some(age)),
        ("uptime_seconds", "Since the recorder started.", Some(daemon.uptime_secs as f64)),
        ("memory_bytes", "The recorder's resident memory.", Some(daemon.memory_bytes as f64)),
        (
            "influx_up",
            "1 while InfluxDB takes points.",
            influx.map(|influx| influx.error.is_none().into()),
        ),
        (
            "influx_lag_seconds",
            "How long live points have waited.",
            influx.map(|influx| secs(influx.lag_ms)),
        ),
        (
            "influx_backlog_points",
            "About how many older points wait.",
            influx.map(|influx| influx.backlog_points as f64),
        ),
    ] {
        metrics.gauge(name, help, value);
    }
    let links = || daemon.feed.links.iter().map(|link| (label("link", &link.name), link));
    let up = links().map(|(labels, link)| (labels, link.connected.into()));
    metrics.family("link_up", "1 while a link is connected.", up);
    let connections = links().map(|(labels, link)| (labels, link.connections as f64));
    metrics.family("link_connections_total", "How often a link has connected.", connections);
    let quiet = daemon.feed.products.iter().filter_map(|product| {
        Some((label("product", &product.product), secs(product.last_message_ms?)))
    });
    metrics.family(
        "last_message_age_seconds",
        "Since a product's last message, at the heartbeat.",
        quiet,
    );
}
