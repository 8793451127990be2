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
mod shipper;

pub use client::{Client, Wait, Written};
pub use coverage_points::STEP as COVERAGE_STEP;
pub use shipper::{Shipper, leave_room};
