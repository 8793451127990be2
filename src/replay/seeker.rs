//! Moves a segment's book forward to any instant, skipping what a later snapshot makes needless.

use anyhow::Result;

use super::follower::Follower;
use crate::archive::{Archive, Next, Segment, Walk};
use crate::market::Time;

pub struct Seeker {
    pub walk: Walk,
    pub follower: Follower,
    /// What the walk stands at. It has not been applied.
    pub next: Next,
}

impl Seeker {
    /// With the book after every message that was received up to and at `time`.
    pub fn new(archive: &Archive, segment: &Segment, time: Time) -> Result<Self> {
        let mut walk = Walk::from_state(archive, segment.clone(), time)?;
        let next = walk.advance(archive)?;
        let mut seeker = Self { walk, follower: Follower::default(), next };
        seeker.play_until(archive, time).map(|()| seeker)
    }

    /// `time` is not before the last one.
    pub fn go_to(&mut self, archive: &Archive, time: Time) -> Result<()> {
        if self.next == Next::Entry && !self.walk.record_reaches(time) {
            let mut later = Walk::from_state(archive, self.walk.segment.clone(), time)?;
            let next = later.advance(archive)?;
            // A recording without a beat may have had no snapshot since.
            if next != Next::Entry || later.position() > self.walk.position() {
                (self.walk, self.next) = (later, next);
                self.follower.lose();
            }
        }
        self.play_until(archive, time)
    }

    fn play_until(&mut self, archive: &Archive, time: Time) -> Result<()> {
        if self.next == Next::Entry {
            self.walk.skip_to_state(time);
        }
        loop {
            match &self.next {
                Next::Entry if self.walk.entry().received <= time => {
                    self.follower.apply(&self.walk.entry().message)?;
                }
                Next::Absent(absence) if absence.span.start <= time => self.follower.lose(),
                _ => return Ok(()),
            }
            self.next = self.walk.advance(archive)?;
        }
    }
}
