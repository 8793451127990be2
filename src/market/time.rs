//! Times of day in nanoseconds since 1970 UTC, the spans between them, and offsets between clocks.

use std::fmt;
use std::ops::{Add, AddAssign, Neg, Range, Sub};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// Arithmetic saturates, so that `MIN` and `MAX` can stand for open ends.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

/// Always half-open: its start is in it, and its end is not.
pub type Span = Range<Time>;

/// What is added to one clock to get another.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    serde::Serialize,
    serde::Deserialize,
)]
pub struct Offset(pub i64);

/// Receive times keep a capture's seven decimals.
pub const TICK: Duration = Duration::from_nanos(100);

impl Time {
    pub const MIN: Self = Self(i64::MIN);
    pub const MAX: Self = Self(i64::MAX);
    pub const ALWAYS: Span = Self::MIN..Self::MAX;

    /// By the system clock.
    pub fn now() -> Self {
        Timestamp::now().try_into().unwrap_or(Self::MAX)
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

    /// The span that holds this instant alone.
    pub fn instant(self) -> Span {
        self..self.just_after()
    }

    /// What must be added to `other` to get this time.
    pub fn offset_from(self, other: Self) -> Offset {
        Offset(self.0.saturating_sub(other.0))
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

    /// Seconds, or their thousandths, millionths or billionths. From 2001 to 2261 the length tells which.
    pub fn since_1970(text: &str) -> Option<Self> {
        let (whole, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        let fraction = if rest.is_empty() { rest } else { rest.strip_prefix(['.', ','])? };
        if !matches!(whole.len(), 10 | 13 | 16 | 19)
            || !fraction.bytes().all(|byte| byte.is_ascii_digit())
        {
            return None;
        }
        let mut digits = fraction.bytes().chain(std::iter::repeat(b'0')).take(19 - whole.len());
        let append =
            |nanos: i64, digit: u8| nanos.checked_mul(10)?.checked_add((digit - b'0').into());
        digits.try_fold(whole.parse().ok()?, append).map(Self)
    }

    /// As people read it: in the system's zone, to the second.
    pub fn local(self) -> String {
        self.in_zone(&TimeZone::system())
    }

    /// Like `local`, with any fraction of a second, so that it can be typed back.
    pub fn local_exact(self) -> String {
        let local = self.timestamp().to_zoned_datetime(TimeZone::system());
        local.strftime("%F %T%.f%:z").to_string()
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

impl Add<Offset> for Time {
    type Output = Self;

    fn add(self, offset: Offset) -> Self {
        Self(self.0.saturating_add(offset.0))
    }
}

impl Offset {
    pub const ZERO: Self = Self(0);

    pub fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }

    pub fn millis(self) -> i64 {
        self.0 / 1_000_000
    }

    pub fn median(mut offsets: Vec<Self>) -> Option<Self> {
        offsets.sort_unstable();
        offsets.get(offsets.len() / 2).copied()
    }

    pub fn size(self) -> Duration {
        self.distance(Self::ZERO)
    }

    pub fn distance(self, other: Self) -> Duration {
        Duration::from_nanos(self.0.abs_diff(other.0))
    }
}

impl From<Duration> for Offset {
    fn from(duration: Duration) -> Self {
        Self(nanos(duration))
    }
}

impl Add for Offset {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Neg for Offset {
    type Output = Self;

    fn neg(self) -> Self {
        Self(self.0.saturating_neg())
    }
}

/// `2027/1/4 9:30` becomes `2027-01-04 09:30`.
pub fn pad_date_and_time(text: &str) -> String {
    let (whole, fraction) = text.split_at(text.find(['.', ',']).unwrap_or(text.len()));
    let whole = whole.replace('/', "-");
    let parts = whole.split_inclusive(|letter: char| !letter.is_ascii_digit());
    let pad = |part: &str| {
        if part.bytes().filter(u8::is_ascii_digit).count() == 1 {
            format!("0{part}")
        } else {
            part.into()
        }
    };
    parts.map(pad).chain([fraction.into()]).collect()
}

/// What two spans have in common, which may be nothing.
pub fn overlap(one: &Span, other: &Span) -> Option<Span> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|span| !span.is_empty())
}

/// The shortest span that holds both.
pub fn hull(one: Option<Span>, other: Span) -> Span {
    one.map_or(other.clone(), |one| one.start.min(other.start)..one.end.max(other.end))
}

/// The whole steps that a span reaches into.
pub fn round_out(span: &Span, step: Duration) -> Span {
    span.start.floor(step)..span.end.just_before().floor(step) + step
}

pub fn widen(span: &Span, margin: Duration) -> Span {
    span.start - margin..span.end + margin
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
