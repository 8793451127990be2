//! boardd as its users meet it: the real binary, against real or simulated servers on loopback.
//!
//! The ignored tests need what a checkout lacks: real captures in `$BOARDD_CAPTURES`, or other builds.

mod alerts;
mod api;
mod backfill;
mod bad_input;
mod books;
mod builds;
mod charts;
mod clock;
mod damage;
mod exports;
mod full_disk;
mod import;
mod import_files;
mod import_history;
mod import_tables;
mod influx_checks;
mod influx_expiry;
mod influx_faults;
mod influx_sharing;
mod influx_versions;
mod late_links;
mod layout;
mod links;
mod mending;
mod migration;
mod other_tools;
mod page;
mod parsers;
mod queries;
mod read_errors;
mod recording;
mod source_examples;
mod sources;
mod status;
mod support;
mod transports;
mod upkeep;
