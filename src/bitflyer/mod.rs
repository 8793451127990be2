//! What bitFlyer sends and expects: the two wire protocols, captures, REST shapes. No I/O.

pub mod board_json;
pub mod capture;
mod channel;
mod envelope;
mod frame;
pub mod json_rpc;
pub mod maintenance;
pub mod rest;
pub mod socket_io;
mod transport;

pub use channel::Channel;
pub use envelope::write_frame;
pub use frame::{Delivery, Frame, MAX_FRAME_BYTES, MAX_LEVELS_A_SIDE, Payload};
pub use transport::Transport;
