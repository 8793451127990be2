//! Claims as InfluxDB has them.

use std::collections::HashMap;

use anyhow::Result;

use super::turn::Claim;
use crate::archive::Archive;
use crate::influx::client::Client;
use crate::influx::line::Line;
use crate::influx::query::{Series, during};
use crate::market::{Span, Time};

const MEASUREMENT: &str = "boardd_shipper";

/// Each recorder's latest claim, by product.
#[derive(Default)]
pub struct Shown(HashMap<String, Vec<Claim>>);

/// What this recorder's claims say of it.
pub struct Claimant {
    /// Stands for the machine and the data directory, so a new archive there is the same recorder.
    pub recorder: String,
    pub archive: String,
    host: String,
}

impl Shown {
    pub fn read(client: &mut Client, span: &Span) -> Result<Self> {
        let statement = format!(
            "SELECT last(host), archive, has_left FROM {MEASUREMENT} WHERE {} GROUP BY product, recorder",
            during(span)
        );
        let mut shown = Self::default();
        for series in client.query(&statement)? {
            if let Some((product, claim)) = series.tags.get("product").zip(claim(client, &series)) {
                shown.0.entry(product.clone()).or_default().push(claim);
            }
        }
        Ok(shown)
    }

    pub fn of(&self, product: &str) -> &[Claim] {
        self.0.get(product).map_or(&[], Vec::as_slice)
    }
}

fn claim(client: &Client, series: &Series) -> Option<Claim> {
    let [time, host, archive, has_left] = &series.values.first()?[..] else { return None };
    Some(Claim {
        recorder: series.tags.get("recorder")?.clone(),
        archive: archive.as_str()?.into(),
        host: client.quote(host.as_str()?),
        time: Time(time.as_i64()?),
        has_left: has_left.as_bool()?,
    })
}

impl Claimant {
    pub fn new(archive: &Archive) -> Result<Self> {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let machine = std::fs::read_to_string("/etc/machine-id").unwrap_or_default();
        let place = archive.directory().path().canonicalize()?;
        let mut recorder = flate2::Crc::new();
        recorder.update(format!("{host} {machine} {}", place.display()).as_bytes());
        let archive = format!("{:x}", archive.identity()?.unwrap_or(0));
        Ok(Self { recorder: format!("{:08x}", recorder.sum()), archive, host })
    }

    /// When the latest of these claims that is ours was made.
    pub fn last_claimed(&self, claims: &[Claim]) -> Time {
        claims
            .iter()
            .find(|claim| claim.recorder == self.recorder)
            .map_or(Time::MIN, |own| own.time)
    }

    pub fn lines(&self, products: &[String], has_left: bool, now: Time) -> Vec<u8> {
        let mut lines = Vec::new();
        for product in products {
            let line = Line::new(&mut lines, &[MEASUREMENT]);
            let mut line = line.tag("product", product).tag("recorder", &self.recorder);
            line.boolean("has_left", has_left);
            line.text("archive", &self.archive);
            line.text("host", &self.host);
            line.at(now);
        }
        lines
    }
}
