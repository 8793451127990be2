//! The vocabulary of a market: numbers, products, books and times. No I/O.

mod book;
mod decimal;
mod product;
pub mod seam;
mod stamp;
mod time;

pub use book::{Board, Book, Level, Side};
pub use decimal::{Decimal, DecimalError};
pub use product::Product;
pub use stamp::Stamper;
pub use time::{Span, Time, brief_duration};
