//! The archive: one SQLite file, and the only source of truth. All SQL is in this module.
//!
//! - A *stream* is one dataset of one product. A *segment* is an unbroken run of its messages.
//! - A *record* holds consecutive messages of a segment, or one REST reply. Record ids only grow,
//!   and a merged record takes the highest id of its parts, so a cursor never skips a message.
//! - Coverage commits with the records that it describes.
//! - Transactions are short. Readers go by key, one record at a time, and hold no snapshot open.
//! - A failed read is not damage. Bytes are damaged once they fail again on a fresh connection.

mod book_samples;
mod budget;
mod columns;
mod compaction;
mod connection;
mod copy;
mod coverage;
mod cursors;
mod damage;
mod delivered;
mod directory;
mod executions;
mod fault;
pub mod heartbeat;
mod interleave;
mod ledger;
mod notes;
mod products;
mod prune;
mod record;
mod replies;
mod rows;
mod salvage;
mod schema;
mod sealed;
mod segment;
mod segment_store;
mod segment_writer;
mod store;
mod stream_writer;
mod timeline;
mod trade_sums;
mod walk;

pub use book_samples::FINEST_SAMPLING;
pub use connection::{Archive, Transaction};
pub use coverage::State;
pub use damage::Loss;
pub use delivered::JITTER;
pub use directory::{Directory, Disk, Duty, Lock, Scratch};
pub use fault::{is_damage, is_disk_full, is_read_failure};
pub use interleave::Interleave;
pub use ledger::{ANY_DESTINATION, EarlierLevels, Foreign, History, OldLevels, Owed, Surplus};
pub use record::{Effort, Entry, Header, Record};
pub use replies::StoredReply;
pub use rows::{Row, Rows, number_in};
pub use salvage::Salvaged;
pub use schema::is_foreign_database;
pub use segment::{Segment, SegmentId};
pub use segment_writer::SegmentWriter;
pub use store::Found;
pub use stream_writer::StreamWriter;
pub use timeline::Timeline;
pub use trade_sums::{SUMMED_HOUR, SumDetail};
pub use walk::{Absence, Next, Walk};
