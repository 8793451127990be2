//! How the recorder is doing, and what is missing. Whoever shows these only prints them.

pub mod alerts;
mod finding;
mod gaps;
mod history;
mod shipping;
mod status;
mod verdict;

pub use finding::{Finding, Topic};
pub use gaps::{GapReport, LastDay, PartCoverage, StreamGaps, TimeRange, remedy};
pub use history::{History, Trouble};
pub use status::Status;
pub use verdict::{is_in_maintenance, judge_archive, judge_daemon};
