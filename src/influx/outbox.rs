//! The lines that InfluxDB has yet to accept. They stay here through any failure.

use anyhow::{Result, bail};
use log::{info, warn};

use super::client::{Client, WriteOutcome};
use crate::archive::{Archive, Header, SegmentId};
use crate::config;
use crate::market::{Span, Time, hull};

/// About the 5,000 lines that InfluxData advises.
const FULL_BYTES: usize = 512 << 10;

pub struct Outbox {
    pub lines: Vec<u8>,
    pub client: Client,
    pub destination: String,
    /// The times that the lines are about.
    about: Option<Span>,
    /// The segment and receive time of the first message that waits.
    pub oldest: Option<(Option<SegmentId>, Time)>,
    body_limit: usize,
    pub points_sent: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Sent {
    All,
    /// Nothing yet: the database was missing, and has been created.
    DatabaseIsNew,
}

impl Outbox {
    pub fn new(config: &config::Influx) -> Self {
        Self {
            lines: Vec::new(),
            client: Client::new(config),
            destination: config.destination(),
            about: None,
            oldest: None,
            body_limit: 2 * FULL_BYTES,
            points_sent: 0,
        }
    }

    pub fn is_full(&self) -> bool {
        self.lines.len() >= FULL_BYTES
    }

    pub fn note(&mut self, header: &Header, received: Time) {
        self.oldest.get_or_insert((header.segment, received));
        self.note_span(&if header.segment.is_none() {
            header.span.clone()
        } else {
            received.instant()
        });
    }

    pub fn note_span(&mut self, span: &Span) {
        self.about = Some(hull(self.about.take(), span.clone()));
    }

    pub fn clear(&mut self) {
        self.lines.clear();
        self.lines.shrink_to(2 * FULL_BYTES);
        (self.about, self.oldest) = (None, None);
    }

    /// `before_creating` must make a lost database's records pending again. It runs first, so that
    /// a crash cannot leave an empty database behind an old cursor.
    pub fn send(
        &mut self,
        archive: &Archive,
        before_creating: impl FnOnce() -> Result<()>,
    ) -> Result<Sent> {
        while !self.lines.is_empty() {
            let first_line =
                memchr::memchr(b'\n', &self.lines).map_or(self.lines.len(), |end| end + 1);
            let allowed = &self.lines[..self.lines.len().min(self.body_limit)];
            let length = memchr::memrchr(b'\n', allowed).map_or(first_line, |end| end + 1);
            match self.client.write(&self.lines[..length])? {
                WriteOutcome::All => {}
                WriteOutcome::Some(cause) => self.note_refusal(archive, &cause)?,
                WriteOutcome::TooLarge if length == first_line => {
                    bail!("InfluxDB finds even one line too large")
                }
                WriteOutcome::TooLarge => {
                    self.body_limit = length / 2;
                    continue;
                }
                WriteOutcome::NoDatabase => {
                    before_creating()?;
                    self.client.create_database()?;
                    info!("created the database at {}", self.destination);
                    return Ok(Sent::DatabaseIsNew);
                }
            }
            self.points_sent += memchr::memchr_iter(b'\n', &self.lines[..length]).count() as u64;
            self.lines.drain(..length);
        }
        self.clear();
        Ok(Sent::All)
    }

    fn note_refusal(&self, archive: &Archive, cause: &str) -> Result<()> {
        let known = archive.refusals(&self.destination)?.len();
        let about = self.about.clone().unwrap_or_else(|| Time::now().instant());
        archive.write(|transaction| transaction.add_refusal(&self.destination, &about, cause))?;
        if archive.refusals(&self.destination)?.len() > known {
            warn!("InfluxDB dropped some points, which stay in the archive: {cause}");
        }
        Ok(())
    }
}
