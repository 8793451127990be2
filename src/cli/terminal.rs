//! What commands say and show. Results go to standard output, and remarks to standard error.

use std::fmt::Display;
use std::io::Write;

use anyhow::Result;
use console::Term;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::market::{Gap, Span, Time, brief_duration};

const NARROWEST: usize = 24;

pub fn say(line: impl Display) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{line}")?)
}

/// The terminal's columns, or `$COLUMNS`. What goes to another program is not wrapped.
pub fn width() -> usize {
    let terminal = Term::stdout().size_checked().map(|(_, columns)| columns.into());
    let named = || std::env::var("COLUMNS").ok()?.parse().ok();
    terminal.or_else(named).unwrap_or(usize::MAX).max(NARROWEST)
}

/// Breaks a long line between words. What follows its first part is indented.
pub fn say_wrapped(line: impl Display, indent: usize) -> Result<()> {
    let indent = " ".repeat(indent);
    let options =
        textwrap::Options::new(width()).word_splitter(textwrap::WordSplitter::NoHyphenation);
    say(textwrap::fill(&line.to_string(), options.subsequent_indent(&indent)))
}

/// Rounded down, so that 100% means all.
pub fn percent(share: f64) -> String {
    format!("{:.2}%", (share * 10_000.0).floor() / 100.0)
}

pub fn note(line: impl Display) {
    writeln!(std::io::stderr(), "{line}").ok();
}

/// Shown only on a terminal, and gone when dropped.
pub fn progress_bar(label: &str, length: Option<u64>) -> ProgressBar {
    let style = bar_style(length.is_some());
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_prefix(label.to_owned()).with_finish(ProgressFinish::AndClear)
}

pub fn bar_style(has_length: bool) -> ProgressStyle {
    let template = match has_length {
        true => "{prefix} [{wide_bar}] {percent}%, {eta} left {msg}",
        false => "{prefix} {spinner} {msg}",
    };
    ProgressStyle::with_template(template).expect("a fixed template").progress_chars("=> ")
}

/// A progress bar that is told how far through `span` the work has got.
pub fn time_bar(label: &str, span: &Span) -> impl Fn(Time) + use<> {
    let (start, length) = (span.start, span.end.since(span.start));
    let bar = progress_bar(label, Some(length.as_secs()));
    move |time| bar.set_position(time.since(start).as_secs())
}

pub fn describe_gap((gap, reason): &Gap) -> String {
    format!("{}  {:>8}  {reason}", gap.start.local(), brief_duration(gap.end.since(gap.start)))
}
