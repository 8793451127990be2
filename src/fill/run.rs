//! A whole fill: measures the other clock, and then takes each stream in its dataset's way.

use anyhow::{Result, bail};

use super::clock::Clocks;
use super::job::{Job, Purpose, Report};
use super::{executions, history, plain, replies, spliced};
use crate::market::{Dataset, Stream, brief_duration};

/// The caller holds the importer's lock on `job.into`. What it did is added to `report`, also if it fails.
pub fn fill(job: &Job, report: &mut Report) -> Result<()> {
    let streams: Vec<Stream> =
        job.from.streams()?.into_iter().filter(|stream| job.wants(stream)).collect();
    let shares_identity = job
        .from
        .identity()?
        .is_some_and(|own| job.into.identity().is_ok_and(|other| other == Some(own)));
    let is_copy = shares_identity || job.purpose != Purpose::Import;
    let clocks = match shares_identity || job.purpose == Purpose::Recover {
        true => Clocks::same(is_copy),
        false => Clocks::measure(job, &streams, is_copy)?,
    };
    if !is_copy && let Some((end, ahead)) = clocks.future(job, &streams)? {
        bail!(
            "it runs until {}, which is {} in the future, so nothing of it is taken. Its times may be \
             local ones that are marked as UTC (Japan's are 9 hours ahead), or this machine's clock may be behind",
            end.local(),
            brief_duration(ahead)
        );
    }
    for streams in streams.chunk_by(|one, next| one.dataset == next.dataset) {
        for stream in streams {
            if stream.dataset == Dataset::Board {
                history::carry(job, &clocks, stream)?;
            }
            match stream.dataset {
                Dataset::Board | Dataset::Ticker => {
                    spliced::fill(job, &clocks, stream, report.of(stream))?
                }
                Dataset::Executions => executions::fill(job, &clocks, stream, report.of(stream))?,
                Dataset::Unreadable => {
                    plain::fill_unreadable(job, &clocks, stream, report.of(stream))?
                }
                _ => {}
            }
            if is_copy {
                carry_deliveries(job, stream)?;
            }
        }
        if !streams[0].dataset.is_live() && streams[0].dataset != Dataset::Unreadable {
            replies::fill(job, streams, report)?;
        }
    }
    Ok(())
}

/// A copy that takes the archive's place must know what InfluxDB has of its lost messages.
fn carry_deliveries(job: &Job, stream: &Stream) -> Result<()> {
    let deliveries = job.from.deliveries(stream)?;
    if job.purpose == Purpose::Import || deliveries.is_empty() {
        return Ok(());
    }
    job.into.write(|transaction| {
        deliveries
            .iter()
            .try_for_each(|(destination, span)| transaction.add_delivery(stream, destination, span))
    })
}
