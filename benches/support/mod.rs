//! What the benchmarks share. Each prints Markdown tables.

use boardd_sim::Recorder;

pub const FX: &str = "FX_BTC_JPY";

/// `BOARDD_BINARY` names another build to measure.
pub fn recorder() -> Recorder {
    Recorder::new(std::env::var_os("BOARDD_BINARY").unwrap_or(env!("CARGO_BIN_EXE_boardd").into()))
}

/// Whether the command line names this part, or none.
pub fn is_asked_for(part: &str) -> bool {
    let parts: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    parts.is_empty() || parts.iter().any(|asked| asked == part)
}

pub fn table(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}
