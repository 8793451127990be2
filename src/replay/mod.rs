//! The archive played back: the book through time, trades in order, exports and charts.

mod book_json;
pub mod chart;
pub mod export;
mod follower;
mod instant;
mod neighbours;
mod playback;
pub mod plot;
mod reorder;
mod seeker;
mod trades;

pub use book_json::BookJson;
pub use follower::Follower;
pub use instant::{Uncovered, book_at, latest_book, shown_book};
pub use neighbours::{message_after, message_before, trades_until};
pub use playback::{Change, Event, play};
