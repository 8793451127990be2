//! The one way to fill time that is not covered: from another archive. A capture or a damaged file
//! first becomes one, in a scratch directory.
//!
//! A fill never deletes a message, adds none twice, and changes nothing the second time. It keeps
//! out of the time that a running recorder may still write to.

mod backup;
mod clock;
mod commit;
mod executions;
mod history;
mod job;
mod mending;
mod plain;
mod recover;
mod replies;
mod run;
mod segment_reader;
mod spliced;
mod staging;
mod wanted;

pub use backup::{BackedUp, back_up};
pub use clock::FUTURE_TOLERANCE;
pub use job::{Job, Observer, Outcome, Purpose, Report, Unobserved};
pub use mending::verify;
pub use recover::{Recovered, TooEarly, needs_recovery, recover};
pub use run::fill;
pub use staging::{Beat, Staging};
