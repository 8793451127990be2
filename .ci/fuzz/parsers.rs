#![no_main]

#[path = "../../tests/boardd/parsers/checks.rs"]
mod checks;

libfuzzer_sys::fuzz_target!(|input: &[u8]| checks::check(input));
