//! Receive time: the uptime, plus the time at which the machine booted.
//!
//! A Pi has no clock battery, and boots with the time of its last shutdown. So the system clock is
//! believed only once the exchange agrees with it. From then on the monotonic clock carries the
//! time, and a step of the system clock alone changes nothing.

use std::time::Duration;

use log::{info, warn};

use super::batch::{Reading, Standing};
use super::statements::Statements;
use crate::archive::heartbeat::Boot;
use crate::http::ServerTime;
use crate::market::{Offset, TICK, Time, Uptime, brief_duration};

/// A larger correction is a step, which ends every segment.
const LARGEST_SLEW: Duration = Duration::from_secs(2);
const SLEW_A_TICK: Duration = Duration::from_millis(5);
/// How long messages wait for a better time, once more waiting is unlikely to bring one.
const SHORT_PATIENCE: Duration = Duration::from_secs(15);
/// The same while the exchange has said nothing of use.
const LONG_PATIENCE: Duration = Duration::from_secs(75);

pub struct Clock {
    /// The boot by the feed's own times, which is slewed and never steps.
    feed_boot: Time,
    follows_earlier_run: bool,
    last_time: Time,
    correction: Offset,
    /// The boot that is believed, which `feed_boot` and `correction` together move towards.
    believed: Time,
    standing: Standing,
    last_vouched: Option<Time>,
    system_boot: Time,
    /// What `system_boot` was when fresh replies last settled the time.
    checked_system_boot: Option<Time>,
    statements: Statements,
    /// When the first message came that still awaits its time.
    waiting_since: Option<Uptime>,
    rest_answered: Option<Uptime>,
    /// Since when the exchange has ruled out every other time than its own.
    estimated_since: Option<Uptime>,
    /// As the log last said.
    was_estimated: bool,
}

impl Clock {
    /// `earlier` is the boot by which an earlier run since then has filed its messages.
    pub fn new(earlier: Option<&Boot>, system: Time, now: Uptime) -> Self {
        let system_boot = now.boot_if(system);
        let boot = earlier.map_or(system_boot, |boot| boot.time);
        let vouched = earlier.filter(|boot| boot.is_vouched).map(|boot| boot.time);
        let is_vouched = vouched.is_some() && boot.distance(system_boot) <= LARGEST_SLEW;
        Self {
            feed_boot: boot,
            follows_earlier_run: earlier.is_some(),
            last_time: Time::MIN,
            correction: Offset::ZERO,
            believed: boot,
            standing: if is_vouched { Standing::Vouched } else { Standing::Awaited },
            last_vouched: vouched,
            system_boot,
            checked_system_boot: None,
            statements: Statements::default(),
            waiting_since: None,
            rest_answered: None,
            estimated_since: None,
            was_estimated: false,
        }
    }

    /// The feed's own time.
    pub fn time(&mut self, now: Uptime) -> Time {
        self.last_time = self.last_time.max(now.after(self.feed_boot).floor(TICK));
        self.last_time
    }

    /// The time of day, as far as it is known.
    pub fn true_time(&self, now: Uptime) -> Time {
        now.after(self.believed)
    }

    pub fn see_message(&mut self, stated: Option<Time>, now: Uptime) {
        self.waiting_since.get_or_insert(now);
        if let Some(time) = stated {
            self.statements.hear(time, now..now, false);
        }
    }

    pub fn see_reply(&mut self, reply: &ServerTime) {
        if reply.is_from_rest {
            self.rest_answered.get_or_insert(reply.during.end);
        }
        if let Some(date) = reply.date {
            self.statements.hear(date, reply.during.clone(), reply.is_fresh);
        }
        self.review(reply.during.end, false);
    }

    /// Call this about once a second.
    pub fn tick(&mut self, system: Time, now: Uptime) {
        self.system_boot = now.boot_if(system);
        if self.standing != Standing::Awaited {
            let error = self.believed.offset_from(self.feed_boot + self.correction);
            self.feed_boot =
                self.feed_boot + error.clamp(-Offset::from(SLEW_A_TICK), SLEW_A_TICK.into());
        }
        self.review(now, false);
    }

    /// Draws the conclusions from all that has been seen.
    pub fn review(&mut self, now: Uptime, cannot_wait: bool) {
        self.statements.dismiss_outlier(
            self.last_vouched.unwrap_or(self.system_boot),
            self.system_boot,
            now,
        );
        if let Some(boot) = self.vouched_boot(now) {
            (self.last_vouched, self.estimated_since) = (Some(boot), None);
            return self.believe(boot, Standing::Vouched);
        }
        let usual = self.last_vouched.unwrap_or(self.system_boot);
        let estimate = self.statements.estimate().filter(|_| self.statements.rules_out(usual, now));
        let guess = estimate.unwrap_or(usual);
        self.estimated_since = estimate.map(|_| self.estimated_since.unwrap_or(now));
        let goes_on =
            self.standing == Standing::Unvouched && guess.distance(self.believed) <= LARGEST_SLEW;
        if goes_on || cannot_wait || self.has_waited_enough(now) {
            self.believe(guess, Standing::Unvouched);
        } else {
            (self.believed, self.standing) = (guess, Standing::Awaited);
        }
    }

    /// Settles for the exchange's word, if nothing better was ever known.
    pub fn stop(&mut self, now: Uptime) {
        self.review(now, false);
        self.review(now, self.last_vouched.is_none() && self.estimated_since.is_some());
    }

    fn vouched_boot(&mut self, now: Uptime) -> Option<Time> {
        let (system, statements) = (self.system_boot, &self.statements);
        let candidates = [system, self.last_vouched.unwrap_or(system)];
        if let Some(boot) = statements.settle(&candidates, now) {
            self.checked_system_boot = Some(system);
            return Some(boot);
        }
        if self.standing == Standing::Vouched && !statements.rules_out(self.believed, now) {
            let is_close = system.distance(self.believed) <= LARGEST_SLEW
                && !statements.rules_out(system, now);
            return Some(if is_close { system } else { self.believed });
        }
        candidates.into_iter().find(|&boot| statements.confirms(boot, now))
    }

    fn has_waited_enough(&self, now: Uptime) -> bool {
        let Some(since) = self.waiting_since.filter(|_| self.standing == Standing::Awaited) else {
            return false;
        };
        let answered = self.estimated_since.or(self.rest_answered);
        since + LONG_PATIENCE <= now
            || answered.is_some_and(|answered| answered.max(since) + SHORT_PATIENCE <= now)
    }

    fn believe(&mut self, boot: Time, standing: Standing) {
        if boot.distance(self.feed_boot + self.correction) > LARGEST_SLEW {
            self.correction = Offset::from_millis(boot.offset_from(self.feed_boot).millis());
        }
        if standing == Standing::Unvouched && self.standing != standing {
            warn!(
                "nothing vouches for the clock, so messages are filed by the best guess: check `rest_url`"
            );
        }
        (self.believed, self.standing, self.waiting_since) = (boot, standing, None);
        self.mention_change();
    }

    fn is_estimated(&self) -> bool {
        self.believed.distance(self.system_boot) > LARGEST_SLEW / 2
    }

    fn mention_change(&mut self) {
        let is_estimated = self.is_estimated();
        let was_estimated = std::mem::replace(&mut self.was_estimated, is_estimated);
        match self.system_correction() {
            Some(off) if !was_estimated => {
                warn!(
                    "the system clock is off by {}: using bitFlyer's time",
                    brief_duration(off.size())
                );
            }
            None if was_estimated => info!("the system clock is right again, and is followed"),
            _ => {}
        }
    }

    /// What must be added to the system clock, while that is wrong.
    pub fn system_correction(&self) -> Option<Offset> {
        self.is_estimated().then(|| self.believed.offset_from(self.system_boot))
    }

    pub fn holds_messages_back(&self) -> bool {
        self.standing == Standing::Awaited && self.waiting_since.is_some()
    }

    /// Whether fresh replies would settle something.
    pub fn wants_replies(&self) -> bool {
        let was_checked = self
            .checked_system_boot
            .is_some_and(|boot| boot.distance(self.system_boot) < LARGEST_SLEW);
        self.standing != Standing::Vouched
            || self.statements.questions(self.believed)
            || (self.is_estimated() && !was_checked)
    }

    pub fn reading(&self) -> Reading {
        let correction = match self.standing {
            Standing::Awaited => {
                Offset::from_millis(self.believed.offset_from(self.feed_boot).millis())
            }
            _ => self.correction,
        };
        let boot = self.feed_boot + correction;
        Reading {
            correction,
            boot,
            standing: self.standing,
            is_estimated: self.is_estimated(),
            follows_earlier_run: self.follows_earlier_run,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOOT: Time = Time::from_secs(1_800_000_000);
    const HOUR: i64 = 3600;

    /// A machine whose system clock is `system_off` seconds off.
    struct Machine {
        clock: Clock,
        now: Uptime,
        system_off: i64,
    }

    impl Machine {
        fn new(system_off: i64) -> Self {
            let now = Uptime(Duration::from_millis(20_300));
            Self { clock: Clock::new(None, off_by(now, system_off), now), now, system_off }
        }

        /// A message comes each second, with a time that is `stated_off` seconds off.
        fn run(&mut self, secs: u32, stated_off: Option<i64>) -> &mut Self {
            for _ in 0..secs {
                self.now = self.now + Duration::from_secs(1);
                self.clock.see_message(stated_off.map(|off| off_by(self.now, off)), self.now);
                self.clock.tick(off_by(self.now, self.system_off), self.now);
            }
            self
        }

        fn reply(&mut self, off: i64, is_fresh: bool) -> &mut Self {
            let date = Some(off_by(self.now, off).floor(Duration::from_secs(1)));
            self.clock.see_reply(&ServerTime {
                date,
                during: self.now..self.now,
                is_fresh,
                is_from_rest: is_fresh,
            });
            self.run(1, None)
        }

        /// Its standing, and its error in whole seconds.
        fn state(&self) -> (Standing, i64) {
            let reading = self.clock.reading();
            (reading.standing, reading.boot.offset_from(BOOT).millis() / 1000)
        }
    }

    fn off_by(now: Uptime, secs: i64) -> Time {
        now.after(BOOT) + Offset::from_millis(secs * 1000)
    }

    #[test]
    fn one_statement_vouches_for_a_right_clock_and_stale_ones_change_nothing() {
        let mut machine = Machine::new(0);
        assert_eq!(machine.reply(-HOUR, true).state(), (Standing::Awaited, 0));
        assert_eq!(machine.reply(0, true).state(), (Standing::Vouched, 0));
        machine
            .reply(-HOUR, false)
            .reply(-HOUR, false)
            .reply(-HOUR, false)
            .reply(-HOUR, true)
            .run(60, Some(-30));
        assert_eq!(machine.state(), (Standing::Vouched, 0));
        assert!(machine.clock.wants_replies());
    }

    #[test]
    fn a_clock_that_is_behind_waits_for_fresh_replies_and_then_follows_ntp_without_a_step() {
        let mut machine = Machine::new(-3 * HOUR);
        assert_eq!(machine.run(60, None).state().0, Standing::Awaited);
        assert_eq!(
            machine.reply(0, true).reply(0, true).reply(0, true).state(),
            (Standing::Vouched, 0)
        );
        let before = machine.clock.reading();
        machine.system_off = 0;
        let after = machine.run(400, None).clock.reading();
        assert_eq!((after.boot, after.correction), (BOOT, before.correction));
        assert!(before.is_estimated && !after.is_estimated);
    }

    #[test]
    fn without_rest_the_stream_gives_the_time() {
        let mut machine = Machine::new(-3 * HOUR);
        assert_eq!(machine.run(14, Some(0)).state().0, Standing::Awaited);
        assert_eq!(machine.run(3, Some(0)).state(), (Standing::Unvouched, 0));
    }

    #[test]
    fn a_fast_clock_takes_three_fresh_replies() {
        let mut machine = Machine::new(HOUR);
        assert_eq!(machine.reply(0, true).reply(0, true).state().0, Standing::Awaited);
        assert_eq!(machine.reply(0, true).state(), (Standing::Vouched, 0));
        assert!(!machine.clock.wants_replies());
    }

    #[test]
    fn a_step_of_the_system_clock_alone_changes_nothing() {
        for step in [-600, 600] {
            let mut machine = Machine::new(0);
            machine.reply(0, true).system_off = step;
            assert_eq!(machine.run(900, None).state(), (Standing::Vouched, 0));
            assert_eq!(machine.clock.system_correction(), Some(Offset::from_millis(-step * 1000)));
        }
    }

    #[test]
    fn one_time_from_the_future_is_outvoted() {
        let mut machine = Machine::new(0);
        assert_eq!(machine.run(5, Some(0)).reply(HOUR, true).state().0, Standing::Awaited);
        assert_eq!(machine.run(3, Some(0)).state(), (Standing::Vouched, 0));
        assert_eq!(machine.clock.reading().correction, Offset::ZERO);
    }

    #[test]
    fn patience_starts_with_the_first_message() {
        let mut machine = Machine::new(0);
        machine.now = machine.now + 10 * LONG_PATIENCE;
        assert_eq!(machine.run(74, None).state().0, Standing::Awaited);
        assert_eq!(machine.run(2, None).state(), (Standing::Unvouched, 0));
    }
}
