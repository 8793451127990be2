//! boardd records bitFlyer's order book. docs/architecture.md follows a message through the code.
//!
//! The modules are listed from the top layer down, and import only from layers below their own.
#![deny(unsafe_code)]

pub mod cli;

pub mod daemon;
pub mod web;

pub mod health;

pub mod backfill;
pub mod feed;
pub mod import;

pub mod fill;
pub mod influx;

pub mod replay;

pub mod archive;
pub mod http;

pub mod splice;

pub mod config;

pub mod bitflyer;

pub mod backoff;
pub mod market;
