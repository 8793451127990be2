//! Numbers the places where a source can have a row. Closed days get no numbers.

use std::time::Duration;

use anyhow::Result;
use jiff::civil::{self, Date};
use jiff::tz::TimeZone;

use super::planner::Slots;
use crate::market::{Span, Time};

const DAY: Duration = Duration::from_hours(24);

/// Where a source's days begin.
#[derive(Clone)]
pub struct Calendar {
    pub zone: TimeZone,
    pub day_starts: civil::Time,
}

pub struct Grid {
    /// The open days. The last lies after the time that the grid was made for.
    days: Vec<Day>,
    spacing_nanos: i64,
}

struct Day {
    span: Span,
    slots: Slots,
}

impl Grid {
    pub fn new(
        from: Date,
        until: Time,
        calendar: &Calendar,
        spacing: Duration,
        is_open: impl Fn(Date) -> bool,
    ) -> Result<Self> {
        // A day is one slot even when a change of the clocks makes it 25 hours long.
        let spacing_nanos = if spacing == DAY { 2 * DAY } else { spacing }.as_nanos() as i64;
        let mut days: Vec<Day> = Vec::new();
        let (mut date, mut start) = (from, calendar.start_of(from)?);
        while days.last().is_none_or(|day| day.span.start <= until) {
            let end = calendar.start_of(date.tomorrow()?)?;
            if is_open(date) || start > until + 30 * DAY {
                let first = days.last().map_or(0, |day| day.slots.end);
                days.push(Day {
                    span: start..end,
                    slots: first..first + (end.0 - start.0 - 1) / spacing_nanos + 1,
                });
            }
            (date, start) = (date.tomorrow()?, end);
        }
        Ok(Self { days, spacing_nanos })
    }

    fn day(&self, slot: i64) -> &Day {
        &self.days[self.days.partition_point(|day| day.slots.end <= slot).min(self.days.len() - 1)]
    }

    /// All the slots of this one's day.
    pub fn day_around(&self, slot: i64) -> Slots {
        self.day(slot).slots.clone()
    }

    /// The slot's own time.
    pub fn span(&self, slot: i64) -> Span {
        let day = self.day(slot);
        let start = Time(day.span.start.0 + (slot - day.slots.start) * self.spacing_nanos);
        start..day.span.end.min(Time(start.0 + self.spacing_nanos))
    }

    /// The slots' time together with the closed time after them, so that coverage joins up.
    pub fn stretch(&self, slots: &Slots) -> Span {
        self.span(slots.start).start..self.span(slots.end).start
    }

    /// How many slots start before `time`.
    pub fn started_before(&self, time: Time) -> i64 {
        let Some(day) = self.days[..self.days.partition_point(|day| day.span.start < time)].last()
        else {
            return 0;
        };
        let elapsed = time.min(day.span.end).0 - day.span.start.0;
        day.slots.start + (elapsed - 1) / self.spacing_nanos + 1
    }

    /// How many slots have ended by `time`.
    pub fn ended_by(&self, time: Time) -> i64 {
        let started = self.started_before(time);
        started - i64::from(started > 0 && self.span(started - 1).end > time)
    }

    /// The last slot that starts at or before `time`, or -1.
    pub fn slot_of(&self, time: Time) -> i64 {
        self.started_before(time.just_after()) - 1
    }
}

impl Calendar {
    pub fn from_midnight(zone: TimeZone) -> Self {
        Self { zone, day_starts: civil::Time::MIN }
    }

    pub fn start_of(&self, date: Date) -> Result<Time> {
        let start = self.zone.to_timestamp(date.to_datetime(self.day_starts))?;
        start.try_into().map_err(anyhow::Error::msg)
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    fn time(text: &str) -> Time {
        Time::parse_in(text, &TimeZone::UTC).unwrap()
    }

    #[test]
    fn a_weekend_has_no_slots_and_belongs_to_its_friday() {
        let is_weekday = |date: Date| date.weekday().to_monday_one_offset() <= 5;
        let grid = Grid::new(
            date(2026, 1, 1),
            time("2026-02-01"),
            &Calendar::from_midnight(TimeZone::UTC),
            DAY,
            is_weekday,
        )
        .unwrap();
        assert_eq!(grid.stretch(&(1..2)), time("2026-01-02")..time("2026-01-05"));
        assert_eq!([grid.slot_of(time("2026-01-04")), grid.slot_of(time("2026-01-05"))], [1, 2]);
        assert_eq!(
            [grid.ended_by(time("2026-01-02T23:59")), grid.ended_by(time("2026-01-03"))],
            [1, 2]
        );
    }

    #[test]
    fn a_long_day_has_one_daily_slot_and_25_hourly_ones() {
        let calendar = Calendar::from_midnight(TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap());
        let slots = |spacing| {
            let grid =
                Grid::new(date(2026, 11, 1), time("2026-11-09"), &calendar, spacing, |_| true)
                    .unwrap();
            grid.started_before(time("2026-11-02T05:00"))
        };
        assert_eq!([slots(DAY), slots(DAY / 24)], [1, 25]);
    }
}
