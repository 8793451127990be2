//! The exchange's daily maintenance.

use std::time::Duration;

use crate::market::Time;

/// The WebSocket close code that announces it.
pub const CLOSE_CODE: u16 = 1012;
/// It sometimes overruns. Beyond this it counts as an outage.
pub const LONGEST: Duration = Duration::from_hours(1);

/// From 04:00 to 04:15 in Japan.
pub fn is_scheduled(time: Time) -> bool {
    let since_midnight_utc = time.since(time.floor(Duration::from_hours(24)));
    (19 * 60..19 * 60 + 15).contains(&(since_midnight_utc.as_secs() / 60))
}
