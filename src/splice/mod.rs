//! Lines up other recordings of a stream with the messages that are held, and decides what they
//! add. A link and a segment of another archive are both such recordings. No I/O.
//!
//! - Messages have no sequence number, and identical ones are legitimate. So a message is held only
//!   if it has a *twin*: a held message of the same value, at the same place in the run.
//! - A message without a twin is added once. Every other is at most repeated, to give the book.
//! - A recording covers time only where it has a snapshot, every message since, and every message
//!   that is held there. A seam that cannot be matched therefore stays a gap.
//! - Covered time is taken back only when a recording proves that it lacks a message.

mod claims;
mod comparison;
mod evidence;
mod held;
mod lag;
mod line_up;
mod mark;
mod measure;
mod output;
mod pairing;
mod queue;
mod recording;
mod splicer;
mod step;
#[cfg(test)]
mod tests;
mod verdict;

pub use evidence::{Evidence, Finding, LONGEST_BEAT};
pub use held::Held;
pub use mark::Mark;
pub use measure::{Measurement, measure};
pub use pairing::REACH;
pub use queue::Incoming;
pub use recording::{Provenance, Timing};
pub use splicer::Splicer;
pub use step::{Origin, RecordingId, Step, Way};
