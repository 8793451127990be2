//! The way in for what was recorded elsewhere. Each kind has a reader that turns it into a scratch
//! archive. That, like any other archive, then goes through `fill`.

mod bad_lines;
mod book_rows;
mod capture;
mod content;
mod execution_rows;
mod files;
mod gzip;
mod history;
mod importer;
mod inputs;
mod lines;
mod recording;
mod rows;
pub mod spelling;
pub mod table;
pub mod times;

pub use files::import_files;
pub use history::import_history;
pub use importer::{Failure, Importer};
pub use inputs::{Input, Place, find_inputs};
