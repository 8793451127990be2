//! Where a time axis has its labels.

use std::time::Duration;

use jiff::tz::TimeZone;

use crate::market::{Span, Time};

const TICK_SECS: [u64; 16] =
    [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 604_800];

/// Round times of the system's zone, and their format.
pub fn ticks(span: &Span, zone: &TimeZone) -> (Vec<i64>, &'static str) {
    let secs = span.end.since(span.start).as_secs();
    let step =
        TICK_SECS.into_iter().find(|step| secs / step < 10).unwrap_or(secs / 8 / 86_400 * 86_400);
    let format = match step {
        ..60 => "%T",
        60..10_800 => "%R",
        10_800..86_400 => "%m-%d %R",
        _ => "%F",
    };
    let offset = Time::from_secs(zone.to_offset(span.start.timestamp()).seconds().into()).0;
    let step = Duration::from_secs(step);
    let first = Time(Time(span.start.0 + offset).floor(step).0 - offset);
    let ticks = std::iter::successors(Some(first), |&tick| Some(tick + step));
    let ticks = ticks.take_while(|&tick| tick < span.end).filter(|&tick| tick >= span.start);
    (ticks.map(|tick| tick.0).collect(), format)
}
