//! `boardd check`

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use console::style;
use indicatif::HumanBytes;

use super::setup::Setup;
use super::terminal::{progress_bar, say};
use crate::archive::{Archive, Loss, State, is_damage, is_read_failure};
use crate::backfill::listing::Listing;
use crate::backoff::Backoff;
use crate::config::Alerts;
use crate::fill::verify;
use crate::health::alerts::{SecretUrl, test_message};
use crate::http::Secret;
use crate::influx::{Client, Database, is_open_to_the_network};
use crate::market::{Dataset, Stream, Time, brief_duration, count};
use crate::web::Guard;

const RECOVER: &str = "run `sudo boardd recover`";
const LOSSES_LISTED: usize = 10;
/// A disk on a weak power supply comes back within seconds.
const READ_ATTEMPTS: u32 = 5;

/// A check that passes may still have something to point out. One that fails is an error.
enum Finding {
    Fine(String),
    Warning(String),
}
use Finding::{Fine, Warning};

type Check = fn(&Setup) -> Result<Finding>;

#[derive(clap::Args)]
pub struct Arguments {
    /// Only send a test to the ping and the webhook
    #[arg(long)]
    alerts: bool,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<bool> {
    match arguments.alerts {
        true => {
            let Alerts { ping_url_file, webhook_url_file, .. } = &setup.config.alerts;
            ensure!(
                ping_url_file.is_some() || webhook_url_file.is_some(),
                "there is nobody to tell: set `ping_url_file` or `webhook_url_file` under [alerts]"
            );
            report(&[("ping", test_ping), ("webhook", test_webhook)], setup)
        }
        false => report(&CHECKS, setup),
    }
}

const CHECKS: [(&str, Check); 7] = [
    ("settings", settings),
    ("web", web),
    ("alerts", alerts),
    ("products", products),
    ("InfluxDB", influx),
    ("disk", disk),
    ("archive", archive),
];

fn report(checks: &[(&str, Check)], setup: &Setup) -> Result<bool> {
    let mut is_sound = true;
    for (name, check) in checks {
        let (label, text) = match check(setup) {
            Ok(Fine(text)) => (style("ok").green(), text),
            Ok(Warning(text)) => (style("warning").yellow(), text),
            Err(error) => {
                is_sound = false;
                (style("FAULT").red().bold(), format!("{error:#}"))
            }
        };
        say(format_args!("{label:<8} {name:<9} {text}"))?;
    }
    Ok(is_sound)
}

/// The service gets its secrets from systemd, so one that this user may not read is no fault.
fn unreadable_secret(path: Option<&Path>) -> Result<Option<Finding>> {
    let is_denied = |error: &anyhow::Error| {
        error.downcast_ref().is_some_and(|error: &std::io::Error| {
            error.kind() == std::io::ErrorKind::PermissionDenied
        })
    };
    match path.map(Secret::read) {
        Some(Err(error)) if is_denied(&error) => {
            Ok(Some(Warning(format!("{error}: run `sudo boardd check`"))))
        }
        secret => secret.transpose().map(|_| None),
    }
}

fn settings(setup: &Setup) -> Result<Finding> {
    for (name, source) in &setup.config.sources {
        crate::backfill::jobs(&setup.config, [Dataset::named(name)])
            .into_iter()
            .try_for_each(|job| job.map(drop))?;
        if let Some(finding) = unreadable_secret(source.secret_file.as_deref())? {
            return Ok(finding);
        }
    }
    Ok(Fine(
        setup.config_path.as_ref().map_or("the defaults".into(), |path| path.display().to_string()),
    ))
}

fn web(setup: &Setup) -> Result<Finding> {
    let config = &setup.config.web;
    if let Some(finding) = unreadable_secret(config.secret_file.as_deref())? {
        return Ok(finding);
    }
    Guard::new(config)?;
    let who =
        if config.secret_file.is_some() { "with a password" } else { "for this machine only" };
    Ok(Fine(format!("`boardd serve` would listen on {}, {who}", config.listen.0)))
}

fn alerts(setup: &Setup) -> Result<Finding> {
    let Alerts { ping_url_file, webhook_url_file, .. } = &setup.config.alerts;
    for path in [ping_url_file, webhook_url_file].into_iter().flatten() {
        if let Some(finding) = unreadable_secret(Some(path))? {
            return Ok(finding);
        }
        SecretUrl::read(path)?;
    }
    Ok(Fine(match (ping_url_file, webhook_url_file) {
        (None, None) => "none are set up, so nobody is told when recording stops".into(),
        _ => "`boardd check --alerts` sends a test".into(),
    }))
}

fn test_ping(setup: &Setup) -> Result<Finding> {
    let Some(path) = &setup.config.alerts.ping_url_file else {
        return Ok(Warning("not set up, so nothing reports a dead machine".into()));
    };
    SecretUrl::read(path)?.ping().map(|()| Fine("it was called".into()))
}

fn test_webhook(setup: &Setup) -> Result<Finding> {
    let Some(path) = &setup.config.alerts.webhook_url_file else {
        return Ok(Fine("not set up".into()));
    };
    SecretUrl::read(path)?.post(&test_message()).map(|()| Fine("a test message was sent".into()))
}

fn products(setup: &Setup) -> Result<Finding> {
    if setup.config.products.is_empty() {
        return Ok(Fine("none are recorded".into()));
    }
    // Whoever cannot write to the archive cannot count requests there, and these are three at most.
    // Nor is a backup migrated for their sake.
    let is_migrated = Archive::read(&setup.directory).is_ok_and(|found| found.has_latest_format());
    let archive = if is_migrated { Archive::open(&setup.directory).ok() } else { None };
    match Listing::new(&setup.config).unlisted(archive.as_ref(), |_| {}) {
        Ok((unlisted, _)) if unlisted.is_empty() => Ok(Fine("bitFlyer lists them all".into())),
        Ok((unlisted, listed)) => {
            bail!(
                "bitFlyer does not list {}: correct `products`. It has {}",
                unlisted.join(", "),
                listed.join(", ")
            )
        }
        Err(error) => {
            Ok(Warning(format!("not checked ({error:#}): check the network and `rest_url`")))
        }
    }
}

fn influx(setup: &Setup) -> Result<Finding> {
    let config = &setup.config.influx;
    if !config.enabled {
        return Ok(Fine("disabled".into()));
    }
    if let Some(finding) = unreadable_secret(config.secret_file.as_deref())? {
        return Ok(finding);
    }
    let mut client = Client::new(config);
    if let Err(error) = client.ping() {
        bail!(
            "{error:#}. Start it (`sudo apt install influxdb`), correct [influx], or set `enabled = false` there"
        );
    }
    let (version, database) = (client.version.clone().unwrap_or_default(), &config.database);
    let (archive, exists) = (Archive::read(&setup.directory).ok(), client.probe()?);
    let heartbeat = archive.as_ref().and_then(|archive| archive.live_heartbeat().ok().flatten());
    if let Some(error) = heartbeat.and_then(|heartbeat| heartbeat.influx?.error)
        && error.contains(Secret::RESTART)
    {
        bail!(
            "these settings work, but the service still has its old secret: run `sudo systemctl restart boardd`"
        );
    }
    let mut warnings = Vec::new();
    if exists == Some(false) {
        warnings.push(format!(
            "`{database}` does not exist yet: `boardd run` creates it, if its user has the right to"
        ));
    } else {
        warnings.extend(Database::ask(&mut client)?.remark(&client, archive.as_ref())?);
    }
    if config.levels_retention.is_some()
        && (exists != Some(false) || client.has_third_engine())
        && let Some(cause) = client.why_it_cannot_delete()?
    {
        warnings.push(format!("levels do not expire, whatever `levels_retention` says: {cause}"));
    }
    if is_open_to_the_network(config) {
        warnings.push(
            "it is open to the network without a password, so anyone there can drop the database: the Pi guide says how to close it".into(),
        );
    }
    let found = match exists {
        Some(true) => format!("takes writes to `{database}`"),
        _ => "answers".into(),
    };
    let found = format!("version {version} at {} {found}", config.url);
    Ok(if warnings.is_empty() {
        Fine(found)
    } else {
        Warning(format!("{found}, but\n  {}", warnings.join("\n  ")))
    })
}

fn disk(setup: &Setup) -> Result<Finding> {
    let (disk, path) = (setup.directory.disk()?, setup.directory.path());
    let free = HumanBytes(disk.free_bytes);
    ensure!(!disk.is_low(), "only {free} is free: free some space, or run `boardd prune`");
    let device =
        path.ancestors().find_map(|path| path.metadata().ok()).map_or(0, |found| found.dev());
    let device =
        format!("/sys/dev/block/{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
    if std::fs::read_link(device).is_ok_and(|device| is_sd_card(&device)) {
        return Ok(Warning(format!(
            "{} is on an SD card, which a write each second wears out: move it to an SSD",
            path.display()
        )));
    }
    Ok(Fine(format!("{free} free")))
}

fn is_sd_card(device: &Path) -> bool {
    device.iter().any(|part| part.as_encoded_bytes().starts_with(b"mmcblk"))
}

fn archive(setup: &Setup) -> Result<Finding> {
    if let Some(file) = setup.directory.set_aside_files().first() {
        bail!("a damaged archive was set aside as {}: {RECOVER}", file.display());
    }
    if !setup.directory.has_archive()? {
        return Ok(Fine(format!("none yet in {}", setup.directory.path().display())));
    }
    let mut backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(2));
    let (lost, is_noted) = loop {
        match read_everything(setup) {
            Err(error) if is_read_failure(&error) && backoff.failures() < READ_ATTEMPTS => {
                std::thread::sleep(backoff.fail())
            }
            Err(error) if is_damage(&error) => {
                return Err(error.context(format!("it is damaged: {RECOVER}")));
            }
            outcome => break outcome?,
        }
    };
    if lost.is_empty() {
        return Ok(Fine(format!(
            "{}, and every record is whole",
            HumanBytes(setup.directory.archive_bytes())
        )));
    }
    let advice = if is_noted {
        "`boardd gaps` now lists them"
    } else {
        "run `sudo boardd check` for `gaps` to list them"
    };
    let losses = lost.iter().take(LOSSES_LISTED).map(|(stream, Loss { gap: span, .. })| {
        format!(
            "\n  {stream}: {} from {}",
            brief_duration(span.end.since(span.start)),
            span.start.local()
        )
    });
    bail!(
        "records are damaged in {}, which `boardd import` of a backup mends: check the disk; {advice}{}",
        count(lost.len() as u64, "place"),
        losses.collect::<String>()
    )
}

/// Returns the losses, and whether they could be marked in the archive.
fn read_everything(setup: &Setup) -> Result<(Vec<(Stream, Loss)>, bool)> {
    let (bar, archive) = (progress_bar("checking", None), Archive::read(&setup.directory)?);
    if let Some(fault) = archive.structure_fault()? {
        bail!("it is damaged ({}): {RECOVER}", crate::http::quote(&fault, None));
    }
    let (mut lost, mut is_noted) = (Vec::new(), true);
    for stream in archive.streams()? {
        bar.set_message(stream.to_string());
        let mut losses = archive.losses(&stream, &Time::ALWAYS)?;
        losses.retain(|loss| !loss.is_replaced());
        let is_marked = !archive.times_in_state(&stream, &Time::ALWAYS, State::Damaged)?.is_empty();
        // Opening it for writing would migrate a backup, so that is done only where it is needed.
        if is_marked || !losses.is_empty() {
            match Archive::open(&setup.directory)
                .and_then(|archive| verify(&archive, &stream, &Time::ALWAYS))
            {
                Ok(confirmed) => losses = confirmed,
                Err(error) if is_read_failure(&error) => return Err(error),
                Err(_) => is_noted = false,
            }
        }
        lost.extend(losses.into_iter().map(|loss| (stream.clone(), loss)));
    }
    Ok((lost, is_noted))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_sd_card_is_told_from_an_ssd() {
        assert!(is_sd_card(
            "../../devices/platform/emmc2bus/mmc_host/mmc0/mmc0:aaaa/block/mmcblk0/mmcblk0p2"
                .as_ref()
        ));
        assert!(!is_sd_card("../../devices/platform/scb/usb2/2-1/host0/block/sda/sda2".as_ref()));
    }
}
