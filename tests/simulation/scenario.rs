//! What happens in one run, drawn from its seed. Times are nanoseconds since the run began.

use std::fmt;
use std::ops::Range;

use boardd_sim::{Mode, SECOND};
use fastrand::Rng;

pub const MS: i64 = SECOND / 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    Cut,
    /// Silent with its socket open, until it is found out and reconnected.
    Mute,
    /// Drops everything, and then carries on.
    Lapse,
    /// Held up, and then delivered in a burst.
    Stall,
    DeadDiffs,
    DeadSnapshots,
}

#[derive(Clone, Debug)]
pub struct Outage {
    pub trouble: Trouble,
    /// By when the exchange sent the messages.
    pub during: Range<i64>,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub lag: i64,
    /// Its server joins diffs in pairs.
    pub rebatches: bool,
    pub outages: Vec<Outage>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Stop {
        down: i64,
    },
    Kill {
        down: i64,
    },
    /// The power fails, and the clock comes back this far off.
    Reboot {
        down: i64,
        clock_error: i64,
    },
    StepClock(i64),
    /// The next reply's `Date` is this far off.
    FalseDate(i64),
    RestDown {
        length: i64,
    },
    /// Each read fails with this chance.
    ReadErrors {
        length: i64,
        percent: u8,
    },
    FlipByte,
    Check,
    Backup,
    ImportBackup,
    /// The archive is set aside, and the backup takes its place.
    Restore,
    Recover,
    Prune {
        before: i64,
    },
    /// Another recorder's capture of a time that has passed.
    Import {
        span: Range<i64>,
        skew: i64,
    },
    Influx(InfluxFault),
}

#[derive(Clone, Debug, PartialEq)]
pub enum InfluxFault {
    Misbehaves {
        mode: Mode,
        length: i64,
    },
    /// It restarts without these points.
    Loses {
        span: Range<i64>,
    },
    /// It is backed up, or else that backup is restored.
    BackupOrRestore,
    DatabaseIsDropped,
}

impl InfluxFault {
    fn new(random: &mut Rng, time: i64) -> Self {
        let modes = [
            Mode::Intercepting(503, "down"),
            Mode::Intercepting(200, "<html>Sign in</html>"),
            Mode::Refusing(500, "cache full"),
            Mode::Refusing(404, "no dbrp mapping found"),
            Mode::RefusingMeasurement("lightning_board"),
            Mode::RefusingMeasurement("lightning_executions"),
            Mode::RefusingMeasurement("quote"),
            Mode::Mute,
            Mode::TooLarge { over_bytes: 2000 },
        ];
        let start = random.i64(0..time);
        match random.u8(..8) {
            0 => Self::Loses { span: start..random.i64(start..=time) },
            1 | 2 => Self::BackupOrRestore,
            3 => Self::DatabaseIsDropped,
            _ => Self::Misbehaves {
                mode: random.choice(modes).unwrap(),
                length: millis(random, 1000..50_000),
            },
        }
    }
}

#[derive(Debug)]
pub struct Scenario {
    pub seed: u64,
    pub length: i64,
    pub diffs_a_second: f64,
    pub has_ticker: bool,
    pub routes: Vec<Route>,
    pub clock_error: i64,
    pub handshakes_have_dates: bool,
    /// In order of time.
    pub actions: Vec<(i64, Action)>,
    /// That of the whole recording which fills the gaps in the end.
    pub last_skew: i64,
}

fn millis(random: &mut Rng, range: Range<i64>) -> i64 {
    random.i64(range) * MS
}

fn one_in(random: &mut Rng, runs: u32) -> bool {
    random.u32(..runs) == 0
}

fn skew(random: &mut Rng) -> i64 {
    let most = random.choice([1, 300, 12_000, 240_000]).unwrap();
    millis(random, -most..most)
}

fn clock_error(random: &mut Rng) -> i64 {
    random.choice([-3 * 3600, -600, -40, -5, 5, 600]).unwrap() * SECOND
}

impl Route {
    fn new(random: &mut Rng, link: usize, length: i64) -> Self {
        let lags = if one_in(random, 4 - 2 * link.min(1) as u32) {
            [3000, 20_000, 31_000, 50_000]
        } else {
            [5, 5, 200, 900]
        };
        let most_lag = random.choice(lags).unwrap();
        let (mut outages, mut time) = (Vec::new(), millis(random, 0..90_000));
        while time < length {
            use Trouble::*;
            let trouble = random
                .choice([Cut, Cut, Mute, Lapse, Lapse, Stall, DeadDiffs, DeadSnapshots])
                .unwrap();
            let longest = random.choice([4000, 14_000, 30_000]).unwrap();
            let during = time..time + millis(random, 200..longest);
            time = during.end + millis(random, 100..110_000);
            outages.push(Outage { trouble, during });
        }
        Self {
            lag: millis(random, most_lag / 3..most_lag),
            rebatches: link > 0 && one_in(random, 5),
            outages,
        }
    }
}

impl Action {
    fn new(random: &mut Rng, time: i64) -> Self {
        let down = millis(random, 200..12_000);
        match random.u8(..17) {
            0 => Self::Stop { down },
            1 | 2 => Self::Kill { down },
            3 => Self::Reboot { down, clock_error: clock_error(random) },
            4 => Self::StepClock(clock_error(random)),
            5 => Self::FalseDate(clock_error(random) * 7 / 3),
            6 => Self::RestDown { length: 5 * down },
            7 => Self::ReadErrors { length: down, percent: random.choice([5, 30, 100]).unwrap() },
            8 | 9 => Self::FlipByte,
            10 => Self::Check,
            11 => Self::Backup,
            12 => Self::ImportBackup,
            13 => Self::Restore,
            14 => Self::Recover,
            15 => Self::Prune { before: random.i64(0..time) },
            _ => {
                let start = random.i64(0..time);
                Self::Import { span: start..random.i64(start..=time), skew: skew(random) }
            }
        }
    }
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let length = millis(random, 70_000..150_000);
        let links = random.choice([1, 2, 2, 2, 2, 3]).unwrap();
        let routes = (0..links).map(|link| Route::new(random, link, length)).collect();
        let mut actions = Vec::new();
        for _ in 0..random.choice([0, 0, 1, 2, 4, 8]).unwrap() {
            let time = millis(random, 2000..length / MS);
            actions.push((time, Action::new(random, time)));
        }
        if one_in(random, 6) {
            actions.push((0, Action::RestDown { length: millis(random, 500..60_000) }));
        }
        if one_in(random, 6) {
            actions.push((0, Action::FalseDate(-clock_error(random).abs() * 7 / 3)));
        }
        // Dice of their own, so that a seed has the same other faults with and without these.
        let for_influx = &mut Rng::with_seed(!seed);
        for _ in 0..for_influx.choice([0, 0, 0, 1, 3, 6]).unwrap() {
            let time = millis(for_influx, 2000..length / MS);
            actions.push((time, Action::Influx(InfluxFault::new(for_influx, time))));
        }
        actions.sort_by_key(|(time, _)| *time);
        Self {
            seed,
            length,
            diffs_a_second: random.choice([0.1, 0.5, 2.0, 2.0, 6.0, 20.0]).unwrap(),
            has_ticker: random.bool(),
            routes,
            clock_error: if one_in(random, 5) { clock_error(random) } else { 0 },
            handshakes_have_dates: random.bool(),
            actions,
            last_skew: skew(random),
        }
    }

    pub fn batches_equally(&self) -> bool {
        self.routes.iter().all(|route| !route.rebatches)
    }

    /// How late a message can be at most.
    pub fn longest_delay(&self) -> i64 {
        let stall = |outage: &Outage| {
            if outage.trouble == Trouble::Stall {
                outage.during.end - outage.during.start
            } else {
                0
            }
        };
        let delay = |route: &Route| route.lag + route.outages.iter().map(stall).max().unwrap_or(0);
        self.routes.iter().map(delay).max().unwrap()
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            seed,
            length,
            diffs_a_second,
            has_ticker,
            clock_error,
            handshakes_have_dates,
            last_skew,
            ..
        } = self;
        writeln!(
            out,
            "seed {seed}: {} ms, {diffs_a_second} diffs a second, ticker {has_ticker}",
            length / MS
        )?;
        writeln!(
            out,
            "clock {} ms off, dated handshakes {handshakes_have_dates}, last skew {} ms",
            clock_error / MS,
            last_skew / MS
        )?;
        for (link, Route { lag, rebatches, outages }) in self.routes.iter().enumerate() {
            write!(out, "link {link}: {} ms late, rebatches {rebatches}", lag / MS)?;
            for Outage { trouble, during } in outages {
                write!(out, ", {trouble:?} {}..{}", during.start / MS, during.end / MS)?;
            }
            writeln!(out)?;
        }
        self.actions
            .iter()
            .try_for_each(|(time, action)| writeln!(out, "at {} ms: {action:?}", time / MS))
    }
}
