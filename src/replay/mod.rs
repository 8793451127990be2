//! The archive played back: the book through time, trades in order, exports and plots.

pub mod export;
mod follower;
mod instant;
mod playback;
pub mod plot;
mod reorder;
mod trades;

pub use follower::Follower;
pub use instant::{book_at, latest_book};
pub use playback::{Change, Event, play};
