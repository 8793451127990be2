//! The live way in: `link` reads sockets, `desk` decides what is recorded, `scribe` stores it.

mod backoff;
mod clock;
mod desk;
mod handover;
mod link;
mod market;
mod op;
mod recent;
mod scribe;
mod splicer;
mod watch;

pub use desk::{Batch, Desk};
pub use link::{Link, Order};
pub use scribe::Scribe;
