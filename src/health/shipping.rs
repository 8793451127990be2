//! What is wrong with InfluxDB, by the daemon's heartbeat and the ledger.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::finding::{Finding, Topic};
use crate::archive::heartbeat::InfluxHealth;
use crate::archive::{Archive, Surplus};
use crate::config;
use crate::market::{Span, Stream, Time, brief_duration, count, hull};

const LONGEST_LAG: Duration = Duration::from_mins(5);

/// From the first to the last time of which InfluxDB has refused points for one cause.
#[derive(Debug, Serialize)]
pub struct Refused {
    pub from: Time,
    pub to: Time,
    pub cause: String,
}

fn refused(archive: &Archive, config: &config::Influx) -> Result<Vec<Refused>> {
    let mut refused: Vec<Refused> = Vec::new();
    if !config.enabled {
        return Ok(refused);
    }
    for (_, span, owed) in archive.owed(&config.destination())? {
        let Some(cause) = owed.refusal else { continue };
        match refused.iter_mut().find(|known| known.cause == cause) {
            Some(known) => {
                (known.from, known.to) = (known.from.min(span.start), known.to.max(span.end))
            }
            None => refused.push(Refused { from: span.start, to: span.end, cause }),
        }
    }
    Ok(refused)
}

/// Also returns what InfluxDB has refused.
pub fn judge_ledger(
    archive: &Archive,
    config: &config::Influx,
    findings: &mut Vec<Finding>,
) -> Result<Vec<Refused>> {
    let refused = refused(archive, config)?;
    for Refused { from, to, cause } in &refused {
        let (from, to) = (from.local(), to.local());
        findings.push(Topic::Influx.found(format!(
            "InfluxDB lacks points from {from} to {to}, because {cause}. They are then sent again"
        )));
    }
    if config.enabled {
        let surplus = archive.all_marks::<Surplus>(&config.destination())?;
        let streams = surplus.chunk_by(|one, next| one.0 == next.0);
        findings.extend(streams.map(|hours| Topic::Remark.found(describe_surplus(hours))));
    }
    Ok(refused)
}

pub fn judge_shipper(shipper: &InfluxHealth, findings: &mut Vec<Finding>) {
    let lag = Duration::from_millis(shipper.lag_ms);
    if let Some(error) = &shipper.error {
        findings.push(
            Topic::Influx
                .found(format!("{error}. Nothing is lost: the points wait in the archive")),
        );
    } else if lag > LONGEST_LAG {
        let lag = brief_duration(lag);
        findings.push(Topic::Influx.found(format!("InfluxDB is {lag} behind, and is catching up")));
    }
    let remarks = shipper.remarks.iter().chain(&shipper.check_errors);
    findings.extend(remarks.map(|remark| Topic::Remark.found(remark)));
}

fn describe_surplus(hours: &[(Stream, Span, Surplus)]) -> String {
    let (stream, first, _) = &hours[0];
    let span = hull(Some(first.clone()), hours[hours.len() - 1].1.clone());
    format!(
        "InfluxDB has a surplus of {} of {stream} from {} to {}: `boardd ship --verify` names the hours",
        count(hours.iter().map(|(.., surplus)| surplus.points).sum(), "point"),
        span.start.local(),
        span.end.local()
    )
}
