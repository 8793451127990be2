//! How the recorder is doing, and what is missing. Whoever shows these only prints them.

mod gaps;
mod shipping;
mod verdict;

pub use gaps::{StreamGaps, TimeRange, remedy, reported_streams, stream_gaps};
pub use verdict::Status;
