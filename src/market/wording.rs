//! Numbers and lengths of time as people read them.

use std::time::Duration;

use indicatif::HumanCount;

/// `1 file`, `1,200 files`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// The two largest units: `0.4s`, `12s`, `3m 20s`, `5h 2m`, `31d 4h`.
pub fn brief_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 if duration.as_millis() < 100 => format!("{}ms", duration.as_millis()),
        0..10 => format!("{:.1}s", duration.as_secs_f64()),
        secs @ 10..60 => format!("{secs}s"),
        secs @ 60..3600 => format!("{}m {}s", secs / 60, secs % 60),
        secs @ 3600..86_400 => format!("{}h {}m", secs / 3600, secs / 60 % 60),
        secs => format!("{}d {}h", secs / 86_400, secs / 3600 % 24),
    }
}
