//! Times as other recorders and spreadsheets write them. Nothing that is ambiguous is guessed.

use anyhow::{Result, anyhow, bail, ensure};
use jiff::tz::{self, TimeZone};
use jiff::{Timestamp, civil};

use crate::market::{Decimal, Time, pad_date_and_time};

#[derive(Debug, thiserror::Error)]
#[error("the time `{0:.40}` has no zone: name it, as in --zone Asia/Tokyo or --zone UTC")]
pub struct NeedsZone(String);

/// `zone` is for a time that names none.
pub fn read(text: &str, zone: Option<&TimeZone>) -> Result<Time> {
    if let Some(time) = Time::since_1970(text) {
        return Ok(time);
    }
    let timestamp = match text.parse() {
        Ok(timestamp) => timestamp,
        Err(_) => loosely_spelled(text, zone)?,
    };
    timestamp.try_into().map_err(anyhow::Error::msg)
}

fn loosely_spelled(text: &str, zone: Option<&TimeZone>) -> Result<Timestamp> {
    // Java writes seconds so. A spreadsheet keeps six digits at most.
    if let Some((digits, "9" | "+9" | "+09")) = text.split_once(['e', 'E'])
        && digits.len() > "1.79385".len()
        && let Ok(seconds) = text.parse::<Decimal>()
    {
        return Ok(Timestamp::from_nanosecond(i128::from(seconds.units()) * 10)?);
    }
    ensure!(
        text.replace(',', ".").parse::<f64>().is_err(),
        "`{text:.40}` is not a Unix time with all its digits; a spreadsheet may have rounded it"
    );
    let (bare, zone) = match text.rsplit_once(' ') {
        Some((bare, "UTC" | "GMT" | "Z")) => (bare, Some(TimeZone::UTC)),
        Some((bare, "JST")) => (bare, Some(TimeZone::fixed(tz::offset(9)))),
        _ => (text, zone.cloned()),
    };
    let padded = pad_date_and_time(bare).replace(" +", "+").replace(" -", "-");
    if let Ok(timestamp) = padded.parse() {
        return Ok(timestamp);
    }
    let Ok(local) = padded.parse::<civil::DateTime>() else {
        bail!("`{text:.40}` is not a time like 2027-01-04T09:30:00.5+09:00, with the year first");
    };
    ensure!(
        padded.matches(':').count() == 2,
        "`{text:.40}` has no seconds; a spreadsheet may have dropped them"
    );
    let zone = zone.ok_or_else(|| NeedsZone(text.into()))?;
    let timestamp = zone.to_ambiguous_timestamp(local).unambiguous();
    timestamp.map_err(|_| anyhow!("`{text:.40}` is ambiguous, since the clocks changed then"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_the_same_instant() {
        let japan = TimeZone::fixed(tz::offset(9));
        for text in [
            "1793847601.5",
            "1.7938476015E9",
            "1793847601500",
            "1793847601500000.0",
            "1793847601500000000",
            "2026-11-05T03:00:01.5Z",
            "2026-11-05 12:00:01.500000+09:00",
            "2026-11-05 03:00:01.5 +0000 UTC",
            "2026-11-04 22:00:01.5 -0500",
            "2026-11-05 03:00:01.5 UTC",
            "2026-11-05 12:00:01,500",
            "2026/11/5 12:00:01.5",
        ] {
            assert_eq!(
                read(text, Some(&japan)).unwrap(),
                Time(1_793_847_601_500_000_000),
                "{text}"
            );
        }
    }

    #[test]
    fn what_is_ambiguous_or_rounded_is_refused_with_its_cause() {
        for (text, cause) in [
            ("2026-11-05 12:00:01", "--zone"),
            ("1.79385E+15", "rounded"),
            ("46331.125", "rounded"),
            ("2026/11/5 3:00", "no seconds"),
            ("11/05/2026 03:00:01", "year first"),
            ("00:01.5", "not a time"),
        ] {
            assert!(read(text, None).unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
