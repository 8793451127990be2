//! `boardd serve`: the page, the API and `/metrics`. It is a process of its own, and only reads.

mod api;
mod download;
mod guard;
mod heatmap;
mod metrics;
mod page;
mod page_api;
mod parameters;
mod reply;
mod routes;
mod server;
mod site;

pub use guard::Guard;
pub use server::serve;
