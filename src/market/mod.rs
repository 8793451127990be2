//! The vocabulary of a market: numbers, products, datasets, messages, books and times. No I/O.

mod book;
mod dataset;
mod decimal;
mod execution;
mod message;
pub mod packed;
mod product;
mod reason;
mod stamper;
mod time;
mod uptime;
mod wording;

pub use book::{Board, Book, Level, Side};
pub use dataset::{Dataset, Stream};
pub use decimal::{Decimal, DecimalError};
pub use execution::{EXECUTION_LATENCY, EXECUTIONS_KEPT, Execution, Taker};
pub use message::{Kind, Message, Shared, Spelling, Style, Ticker};
pub use product::Product;
pub use reason::{Gap, Reason};
pub use stamper::Stamper;
pub use time::{Offset, Span, TICK, Time, hull, overlap, pad_date_and_time, round_out, widen};
pub use uptime::Uptime;
pub use wording::{brief_duration, count};
