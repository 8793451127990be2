//! The live way in. Each `link` reads a socket and reports to the `Feed`, which does no I/O: it
//! splices the links' messages, times them by its `clock`, and makes batches for the `Writer`.

mod batch;
mod clock;
mod filing;
mod link;
mod link_states;
mod maintenance;
mod plain_stream;
mod previous;
mod product_feed;
mod reconnect;
mod router;
mod spliced_stream;
mod statements;
mod untimed;
mod watch;
mod writer;

pub use batch::Batch;
pub use link::{Link, Order};
pub use previous::Previous;
pub use router::{Feed, QueueState};
pub use writer::Writer;
