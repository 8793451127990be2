//! Logs to journald under systemd, and else to standard error.

use std::io::Write;
use std::sync::Mutex;

use console::style;
use log::{Level, LevelFilter, Log, Metadata, Record};
use systemd_journal_logger::{JournalLog, connected_to_journal};

use crate::market::Time;

static LAST_ERROR: Mutex<Option<(Time, String)>> = Mutex::new(None);

struct Logger(Option<JournalLog>);

pub fn install() {
    let journal = connected_to_journal().then(JournalLog::new).and_then(Result::ok);
    if log::set_boxed_logger(Box::new(Logger(journal))).is_ok() {
        log::set_max_level(LevelFilter::Info);
    }
}

/// The latest warning or error, for `status`.
pub fn last_error() -> Option<(Time, String)> {
    LAST_ERROR.lock().expect("a panic aborts").clone()
}

impl Log for Logger {
    /// Libraries log requests, which can hold secrets.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("boardd")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        if record.level() <= Level::Warn {
            *LAST_ERROR.lock().expect("a panic aborts") =
                Some((Time::now(), record.args().to_string()));
        }
        if let Some(journal) = &self.0 {
            return journal.log(record);
        }
        let label = match record.level() {
            Level::Error => style("error: ").red(),
            Level::Warn => style("warning: ").yellow(),
            _ => style(""),
        };
        // A closed terminal is no reason to stop recording.
        writeln!(
            std::io::stderr(),
            "{} {}{}",
            Time::now().local(),
            label.for_stderr(),
            record.args()
        )
        .ok();
    }

    fn flush(&self) {}
}
