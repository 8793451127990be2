//! From the archive to InfluxDB, and back for checking. docs/architecture.md names the files.

mod backlog;
mod batch;
mod board_points;
mod check_budget;
mod checker;
mod claims;
mod client;
mod compare;
mod coverage_points;
mod database;
mod estimate;
mod executions;
mod expiry;
mod exposure;
mod lanes;
mod line;
mod points;
mod prices;
mod query;
mod range_reader;
mod reply;
mod resend;
mod selection;
mod sender;
mod shipper;
mod verifier;

pub use checker::Checker;
pub use client::Client;
pub use coverage_points::STEP as COVERAGE_STEP;
pub use database::Database;
pub use expiry::expire_levels;
pub use exposure::is_open_to_the_network;
pub use query::Unanswered;
pub use resend::ask_to_resend;
pub use shipper::{Driver, Role, Shipper};
pub use verifier::{Finding, SHIPPED_AFTER, Verifier};
