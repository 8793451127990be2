//! Telling the owner: when, in what words, and how they are sent.

mod message;
mod sender;
mod tracker;

pub use message::{test_message, write_message};
pub use sender::SecretUrl;
pub use tracker::{Look, Tracker};
