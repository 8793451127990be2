//! What bitFlyer sends and expects: messages, the two wire protocols, REST shapes. No I/O.

pub mod board_json;
pub mod capture;
mod channel;
mod execution;
pub mod json_rpc;
pub mod maintenance;
mod message;
pub mod packed;
pub mod rest;
pub mod socket_io;
pub mod wire;

pub use channel::{Channel, Feed};
pub use execution::{Execution, Taker};
pub use message::{Kind, Message, Spelling, Ticker};

/// The longest frame, REST reply or capture line that is read.
pub const MAX_FRAME_BYTES: usize = 16 << 20;
/// Levels are told apart by 512 tags and under 100 ns, which must be enough for a side.
pub const MAX_LEVELS_A_SIDE: usize = 50_000;
