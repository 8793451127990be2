//! Times as people type them.

use jiff::civil;
use jiff::tz::TimeZone;

use super::values::Period;
use crate::market::{TICK, Time, pad_date_and_time};

const MICROSECOND_DIGITS: usize = 16;

pub fn parse_time(text: &str) -> Result<Time, String> {
    parse_at(text, Time::now(), &TimeZone::system())
}

/// Like `parse_time`, for the book at an instant. An export rounds receive times down to the
/// microsecond, so such a number takes in all of its microsecond.
pub fn parse_instant(text: &str) -> Result<Time, String> {
    let is_exported = text.trim().len() == MICROSECOND_DIGITS && text.trim().parse::<u64>().is_ok();
    parse_time(text).map(|time| if is_exported { time + 9 * TICK } else { time })
}

fn parse_at(text: &str, now: Time, zone: &TimeZone) -> Result<Time, String> {
    let text = text.trim();
    if text == "now" {
        return Ok(now);
    }
    if let Some(ago) = text.strip_prefix('-') {
        return ago.parse().map(|Period(ago)| now - ago);
    }
    if let Some(time) = Time::since_1970(text) {
        return Ok(time);
    }
    if let Ok(timestamp) = text.parse::<jiff::Timestamp>() {
        return timestamp.try_into();
    }
    let padded = pad_date_and_time(text);
    let today = zone.to_datetime(now.timestamp()).date();
    let time_of_day = || padded.parse::<civil::Time>().ok().filter(|_| padded.find(':') == Some(2));
    let local = padded.parse().ok().or_else(|| Some(today.to_datetime(time_of_day()?)));
    let local =
        local.ok_or("it is not a time like 2027-01-04T09:30:00Z, 2027-01-04, 09:30 or -1h")?;
    let timestamp = zone.to_ambiguous_timestamp(local).unambiguous();
    timestamp.map_err(|_| "the clocks changed then: add the offset, as in 01:30-05:00")?.try_into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_they_are_typed() {
        let now = Time::parse_in("2027-01-04T03:00:00Z", &TimeZone::UTC).unwrap();
        let zone = TimeZone::fixed(jiff::tz::offset(9));
        for (text, expected) in [
            ("2027-01-04T00:30:00.1234567Z", "2027-01-04T00:30:00.1234567Z"),
            ("2027-01-04 09:30:00+09:00", "2027-01-04T00:30:00Z"),
            ("2027-01-04", "2027-01-03T15:00:00Z"),
            (" 2027/1/4 9:30:00.5 ", "2027-01-04T00:30:00.5Z"),
            ("9:30", "2027-01-04T00:30:00Z"),
            ("-1h30m", "2027-01-04T01:30:00Z"),
            ("-2d", "2027-01-02T03:00:00Z"),
            ("1799022600123456", "2027-01-04T00:30:00.123456Z"),
            ("2027-01-04 09:30:00.1234567+09:00", "2027-01-04T00:30:00.1234567Z"),
            ("now", "2027-01-04T03:00:00Z"),
        ] {
            assert_eq!(parse_at(text, now, &zone).unwrap().to_string(), expected, "{text}");
        }
        for text in ["", "2027", "1h", "-1", "04/01/2027", "2027-02-30", "9999-01-01"] {
            assert!(parse_at(text, now, &zone).is_err(), "{text}");
        }
    }

    #[test]
    fn a_time_that_came_twice_is_refused() {
        let zone = TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
        assert!(
            parse_at("2026-11-01 01:30", Time(0), &zone).unwrap_err().contains("add the offset")
        );
    }
}
