//! What is wrong with InfluxDB, by the daemon's heartbeat and the ledger.

use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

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

#[derive(Default)]
pub struct Shipping {
    pub refused: Vec<Refused>,
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

impl Shipping {
    pub fn read(
        archive: &Archive,
        config: &config::Influx,
        daemon: Option<&InfluxHealth>,
    ) -> Result<Self> {
        let mut shipping = Self::default();
        if let Some(daemon) = daemon {
            shipping.judge_daemon(daemon);
        }
        if !config.enabled {
            return Ok(shipping);
        }
        for (_, span, owed) in archive.owed(&config.destination())? {
            let Some(cause) = owed.refusal else { continue };
            match shipping.refused.iter_mut().find(|known| known.cause == cause) {
                Some(known) => {
                    (known.from, known.to) = (known.from.min(span.start), known.to.max(span.end))
                }
                None => shipping.refused.push(Refused { from: span.start, to: span.end, cause }),
            }
        }
        shipping.problems.extend(shipping.refused.iter().map(|Refused { from, to, cause }| {
            let (from, to) = (from.local(), to.local());
            format!("InfluxDB lacks points from {from} to {to}, because {cause}. They are then sent again")
        }));
        let surplus = archive.all_marks::<Surplus>(&config.destination())?;
        shipping
            .warnings
            .extend(surplus.chunk_by(|one, next| one.0 == next.0).map(describe_surplus));
        Ok(shipping)
    }

    fn judge_daemon(&mut self, daemon: &InfluxHealth) {
        let lag = Duration::from_millis(daemon.lag_ms);
        if let Some(error) = &daemon.error {
            self.problems.push(format!("{error}. Nothing is lost: the points wait in the archive"));
        } else if lag > LONGEST_LAG {
            self.problems
                .push(format!("InfluxDB is {} behind, and is catching up", brief_duration(lag)));
        }
        self.warnings.extend(daemon.remarks.iter().chain(&daemon.check_errors).cloned());
    }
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
