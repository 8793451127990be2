//! From the archive to InfluxDB: `backlog` reads records, `points` writes lines, `outbox` sends them.

mod backlog;
mod board_points;
mod client;
mod coverage_points;
mod line;
mod outbox;
mod points;
mod reply;
mod resend;
mod restored;
mod shipper;

pub use client::{Client, WriteOutcome};
pub use coverage_points::STEP as COVERAGE_STEP;
pub use shipper::{Driver, Shipper};
