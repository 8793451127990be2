//! Instants and spans, in nanoseconds since 1970 UTC.

use std::fmt;
use std::ops::{Add, AddAssign, Range, Sub};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Arithmetic saturates, so that `MIN` and `MAX` can stand for open ends.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

pub type Span = Range<Time>;

impl Time {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);
    pub const ALWAYS: Span = Self::MIN..Self::MAX;

    /// By the system clock.
    pub fn now() -> Self {
        Timestamp::now().try_into().unwrap_or(Self::MAX)
    }

    /// By a clock that never steps, and that starts with the process.
    pub fn monotonic() -> Self {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        Self::from_secs(1) + ORIGIN.elapsed()
    }

    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }

    pub const fn from_secs(secs: i64) -> Self {
        Self(secs.saturating_mul(1_000_000_000))
    }

    pub fn millis(self) -> i64 {
        self.0.div_euclid(1_000_000)
    }

    pub fn micros(self) -> i64 {
        self.0.div_euclid(1_000)
    }

    /// The end of a half-open span whose last instant is this one.
    pub fn just_after(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// The last instant of a half-open span that ends here.
    pub fn just_before(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    /// The latest multiple of `step` that is not after this time.
    pub fn floor(self, step: Duration) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(nanos(step))))
    }

    /// The time that has passed since `earlier`, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        if self > earlier { self.distance(earlier) } else { Duration::ZERO }
    }

    pub fn distance(self, other: Self) -> Duration {
        Duration::from_nanos(self.0.abs_diff(other.0))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_nanosecond(self.0.into()).expect("jiff's range is wider than an i64's")
    }

    /// Reads RFC 3339, or a date and time without a zone, which is then taken as `zone`.
    pub fn parse_in(text: &str, zone: &TimeZone) -> Result<Self, String> {
        let timestamp = text
            .parse::<Timestamp>()
            .or_else(|_| zone.to_timestamp(text.parse::<jiff::civil::DateTime>()?))
            .map_err(|_| format!("`{text:.40}` is not a date and time"))?;
        timestamp.try_into()
    }

    /// As people read it: in the system's zone, to the second.
    pub fn local(self) -> String {
        self.in_zone(&TimeZone::system())
    }

    pub fn in_zone(self, zone: &TimeZone) -> String {
        self.timestamp().to_zoned_datetime(zone.clone()).strftime("%F %T%:z").to_string()
    }
}

impl TryFrom<Timestamp> for Time {
    type Error = String;

    fn try_from(timestamp: Timestamp) -> Result<Self, String> {
        let nanos = i64::try_from(timestamp.as_nanosecond());
        nanos.map(Self).map_err(|_| format!("{timestamp} is outside the years 1678 to 2261"))
    }
}

fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }
}

impl AddAssign<Duration> for Time {
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.timestamp().fmt(formatter)
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl serde::Serialize for Time {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Time {
    /// The exchange's REST times carry no zone and are UTC.
    fn deserialize<D: serde::Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        Self::parse_in(&String::deserialize(json)?, &TimeZone::UTC)
            .map_err(serde::de::Error::custom)
    }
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
