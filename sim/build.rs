//! Builds the library that makes a recorder's disk misbehave.

use std::env::var;
use std::process::Command;

const SOURCE: &str = "faulty_disk/preload.rs";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let mut rustc = Command::new(var("RUSTC").unwrap());
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-O", SOURCE, "--out-dir"]);
    assert!(rustc.arg(var("OUT_DIR").unwrap()).status().unwrap().success());
}
