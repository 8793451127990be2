//! The time and the stamp that a recording's message gets in the archive.

use std::time::Duration;

use super::Recording;
use crate::market::{Kind, TICK, Time};
use crate::splice::comparison::Place;
use crate::splice::held::Held;
use crate::splice::line_up::Twin;
use crate::splice::pairing::NEAR;
use crate::splice::queue::Incoming;

/// Between the messages of a link that was far ahead when it took over. A late link needs room there.
const SQUEEZED: Duration = Duration::from_micros(100);

impl Recording {
    /// A message without a twin goes between its neighbours that have one. Where that squeezes
    /// messages together they stay apart, so that a gap among them still has a length.
    pub(super) fn time_for(
        &self,
        incoming: &Incoming,
        twin: Option<Twin>,
        ceiling: Option<Place>,
        twin_ahead: u32,
    ) -> Time {
        // A link that is ahead has what it fills in earlier than the recorded one would have.
        let offset = match (self.last_twin, ceiling) {
            (_, None) => self.lag.applied,
            (Some(_), Some(_)) => self.lag.applied.max(self.lag.expected),
            (None, Some(_)) => self.lag.applied.max(self.lag.unstalled()),
        };
        let own = (incoming.mark.time + offset).floor(TICK);
        let reached = self.reached().unwrap_or(self.floor);
        let apart = match reached.since(own) {
            Duration::ZERO => own,
            behind => reached + if behind > NEAR { SQUEEZED } else { TICK },
        };
        let time = match (twin, ceiling) {
            (Some(Twin::Same(_) | Twin::Rebatched(_)), Some(ceiling)) => ceiling.time,
            (_, Some(ceiling)) => apart.min(ceiling.time - TICK * twin_ahead.max(1)),
            _ => apart,
        };
        time.max(reached)
    }

    /// With no other link to be measured against, the lag must not outlive its cause.
    pub(super) fn lead_alone(&mut self, kind: Kind, time: Time) {
        self.lag.lead(time);
        match (kind, self.last_snapshot) {
            (Kind::Snapshot, Some(last)) => self.lag.follow_beat(last, time),
            (Kind::Ticker, _) => self.lag.forget(time),
            _ => {}
        }
    }

    pub(super) fn stamp_for(
        &mut self,
        incoming: &Incoming,
        time: Time,
        ceiling: Option<Place>,
        held: &mut Held,
    ) -> Time {
        let own =
            incoming.stamp.filter(|&stamp| time == incoming.mark.time && held.stamper.take(stamp));
        let latest = held.last().filter(|last| ceiling.is_none() && last.mark.time <= time);
        let after = [self.last_twin.map(|twin| twin.stamp), latest.map(|last| last.stamp)]
            .into_iter()
            .flatten();
        let after = after.fold(self.last_stamp, Time::max);
        let before = ceiling.map_or(Time::MAX, |ceiling| ceiling.stamp);
        self.last_stamp = own.unwrap_or_else(|| held.stamper.between(time, after, before));
        self.last_stamp
    }
}
