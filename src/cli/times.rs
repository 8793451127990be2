//! The options that take times.

use anyhow::Result;

use crate::config::parse_time;
use crate::health::TimeRange;
use crate::market::{Span, Time};

pub const HELP: &str = "A TIME is RFC 3339 (2027-01-04T09:30:00+09:00), a date or time in this \
machine's zone (2027-01-04, \"2027-01-04 09:30\", 09:30), a time ago (-90s, -1h, -7d), or \
microseconds since 1970 as exports write them.";

#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct Range {
    /// Start here
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    pub from: Option<Time>,
    /// End just before this; a date means its first instant
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    pub to: Option<Time>,
}

impl Range {
    pub fn ends(&self) -> TimeRange {
        TimeRange { from: self.from, to: self.to }
    }

    /// An end that is not given is that of `usual`.
    pub fn or(&self, usual: &Span) -> Result<Span> {
        self.ends().or(usual)
    }
}
