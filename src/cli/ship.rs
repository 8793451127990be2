//! `boardd ship`

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::setup::Setup;
use super::shipping::{refuse_if_owed, send, send_pending};
use super::terminal::{progress_bar, say};
use super::times::Range;
use crate::archive::Archive;
use crate::influx::{
    Client, Finding, Role, SHIPPED_AFTER, Unanswered, Verifier, ask_to_resend, expire_levels,
};
use crate::market::{Span, Time, count};

const HOURS_LISTED: usize = 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Compare InfluxDB with the archive hour by hour, send what it lacks, and name any surplus
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    range: Range,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    let config = &setup.config.influx;
    ensure!(config.enabled, "InfluxDB is disabled: set `enabled = true` under [influx]");
    Archive::read(&setup.directory)?;
    let (archive, span) = (Archive::open(&setup.directory)?, arguments.range.or(&Time::ALWAYS)?);
    let role = if span == Time::ALWAYS { Role::Command } else { Role::Resender };
    let shipped = if arguments.verify {
        verify(&archive, setup, &span, role)
    } else if role == Role::Resender {
        ask_to_resend(&archive, config, &span, archive.true_now()?)?;
        send(&archive, setup, role).and_then(|sent| {
            refuse_if_owed(&archive, setup)?;
            say(sent.map_or("the recorder has sent it again".into(), |sent| {
                format!("sent {} again", count(sent, "point"))
            }))
        })
    } else {
        send_pending(&archive, setup).and_then(say)
    };
    // One measurement's trouble must not fill the disk.
    let expired = expire(&archive, setup);
    shipped.and(expired)
}

fn expire(archive: &Archive, setup: &Setup) -> Result<()> {
    if setup.config.influx.levels_retention.is_none() {
        return Ok(());
    }
    let (bar, now) = (progress_bar("expiring", None), archive.true_now()?);
    let mut client = Client::patient(&setup.config.influx);
    client.ping()?;
    let mut show = |time: Time| {
        bar.set_message(time.local());
        Ok(())
    };
    match expire_levels(archive, &mut client, now, now, &mut show)
        .context("levels do not expire")?
    {
        0 => Ok(()),
        levels => bar.suspend(|| say(format_args!("expired {}", count(levels, "level")))),
    }
}

fn verify(archive: &Archive, setup: &Setup, span: &Span, role: Role) -> Result<()> {
    send(archive, setup, role)?;
    let (mut client, now) = (Client::patient(&setup.config.influx), archive.true_now()?);
    let end = if archive.live_heartbeat()?.is_some() { now - SHIPPED_AFTER } else { Time::MAX };
    client.ping()?;
    let mut verifier = Verifier::new(archive, &mut client, &(span.start..span.end.min(end)), now)?;
    let (bar, mut findings, mut hours) =
        (progress_bar("comparing", None), Vec::new(), BTreeSet::new());
    while let Some(finding) = verifier.verify_next(archive, &mut client, now).map_err(explain)? {
        bar.set_message(finding.span.start.local());
        hours.insert(finding.span.start);
        if finding.missing > 0 || finding.surplus > 0 {
            findings.push(finding);
        }
    }
    drop(bar);
    findings.reverse();
    list(&findings, |finding| finding.missing, "lacked")?;
    send(archive, setup, role)?;
    let missing: u64 = findings.iter().map(|finding| finding.missing).sum();
    for finding in findings.iter_mut().filter(|finding| finding.missing > 0) {
        *finding = verifier.verify(archive, &mut client, &finding.stream, &finding.span, now)?;
    }
    list(&findings, |finding| finding.surplus, "has a surplus of")?;
    list(&findings, |finding| finding.missing, "still lacks")?;
    refuse_if_owed(archive, setup)?;
    if findings.iter().any(|finding| finding.missing > 0) {
        bail!(
            "InfluxDB does not keep all that it is sent. If the database has a retention, give that as `retention`"
        );
    }
    let hours = count(hours.len() as u64, "hour");
    match missing {
        0 => say(format_args!("compared {hours}: InfluxDB lacks nothing")),
        _ => say(format_args!(
            "compared {hours}, and sent the {} that InfluxDB lacked",
            count(missing, "point")
        )),
    }
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    match error.is::<Unanswered>() {
        true => error.context(
            "cannot check InfluxDB, so to be sure of a range send it again with `ship --from`",
        ),
        false => error,
    }
}

/// The first hours that have such points, and a sum of the others.
fn list(findings: &[Finding], points: fn(&Finding) -> u64, verb: &str) -> Result<()> {
    let mut findings = findings.iter().filter(|finding| points(finding) > 0);
    for finding in findings.by_ref().take(HOURS_LISTED) {
        let (from, stream) = (finding.span.start.local(), &finding.stream);
        say(format_args!("{from}  {stream} {verb} {}", count(points(finding), "point")))?;
    }
    match findings.map(points).sum() {
        0 => Ok(()),
        rest => say(format_args!("in later hours, InfluxDB {verb} {}", count(rest, "point"))),
    }
}
