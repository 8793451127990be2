//! Plays one scenario, and has the oracle judge what it leaves.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use boardd::archive::{Archive, Directory, is_read_failure};
use boardd::fill::{Report, TooEarly, Unobserved, back_up, recover, verify};
use boardd::import::Place;
use boardd::market::Time;
use boardd_sim::{DAY, Gateway, Mode, SECOND, Store};
use rangemap::RangeSet;

use crate::disk;
use crate::importing::{import, import_text};
use crate::machine::Machine;
use crate::network::{Event, Network};
use crate::oracle::{History, Oracle, holds_enough_of};
use crate::scenario::{Action, InfluxFault, MS, Scenario};
use crate::truth::{START, Truth};

struct Run<'a> {
    scenario: &'a Scenario,
    truth: &'a Truth,
    machine: Machine,
    influx: &'a Gateway,
    influx_backup: Option<Store>,
    influx_fails_until: i64,
    /// InfluxDB has lost points, and the daemon has yet to look.
    must_recheck: bool,
    backup: Directory,
    random: fastrand::Rng,
    history: History,
    links_up: Vec<bool>,
    starts_at: i64,
    rest_down_until: i64,
    reads_fail_until: i64,
    false_date: Option<i64>,
}

pub fn run(scenario: &Scenario, influx: &Gateway) -> Result<()> {
    // Segments take their ids from this thread's dice.
    fastrand::seed(scenario.seed);
    disk::fail_reads(0, 0);
    influx.state().store = Some(Store::default());
    influx.state().mode = Mode::Open;
    let truth = &Truth::new(scenario);
    let (network, links) = (Network::new(scenario, truth), scenario.routes.len());
    let mut machine = Machine::new(links, scenario.has_ticker, influx, START);
    machine.clock_error = scenario.clock_error;
    let mut run = Run {
        backup: Directory::new(machine.directory.path().with_file_name("backup")),
        random: fastrand::Rng::with_seed(scenario.seed),
        history: History::new(truth),
        links_up: vec![true; links],
        starts_at: START,
        rest_down_until: 0,
        reads_fail_until: 0,
        false_date: None,
        influx,
        influx_backup: None,
        influx_fails_until: 0,
        must_recheck: false,
        scenario,
        truth,
        machine,
    };
    run.play(&network).with_context(|| format!("at {} ms", (run.machine.now - START) / MS))?;
    run.wind_up().context("while winding up")?;

    let (archive, history) = (Archive::open(&run.machine.directory)?, run.history.clone());
    let oracle =
        Oracle { scenario, truth, network: &network, history: &history, archive: &archive, influx };
    oracle.show()?;
    oracle.judge_recording().context("as recorded")?;
    let is_measurable = holds_enough_of(&archive, truth, &(i64::MIN..i64::MAX))?;
    if !is_measurable && scenario.longest_delay() > SECOND {
        return Ok(());
    }
    let skew = if is_measurable { scenario.last_skew } else { 0 };
    let whole = truth.capture(&(i64::MIN..i64::MAX), skew);
    let report = run.import(&archive, &whole)?;
    // It finds nothing that shipping should have sent, or that an earlier check should have.
    let findings = run.machine.verify()?;
    oracle.show()?;
    oracle.judge_findings(&findings)?;
    oracle.judge_filled(&report).context("once filled")?;
    let records = archive.last_record_id()?;
    run.import(&archive, &whole)?;
    ensure!(
        archive.last_record_id()? == records
            || !scenario.batches_equally()
            || oracle.is_hard_to_line_up(),
        "a second import has changed the archive"
    );
    Ok(())
}

impl Run<'_> {
    fn play(&mut self, network: &Network) -> Result<()> {
        let mut events = network.events.iter().filter(|(time, ..)| *time >= START).peekable();
        let mut actions = self.scenario.actions.iter().peekable();
        for step in (START..START + self.scenario.length).step_by(100 * MS as usize) {
            while let Some((time, link, event)) = events.next_if(|(time, ..)| *time <= step) {
                self.machine.now = *time;
                self.receive(*link, event);
            }
            self.machine.now = step;
            if self.reads_fail_until <= step {
                disk::fail_reads(0, 0);
            }
            if self.influx_fails_until <= step {
                self.influx.state().mode = Mode::Open;
            }
            while let Some((_, action)) = actions.next_if(|(time, _)| START + time <= step) {
                let outcome = self.act(action);
                self.excuse(outcome).with_context(|| format!("{action:?}"))?;
            }
            if self.machine.daemon.is_none() && self.starts_at.max(self.reads_fail_until) <= step {
                self.start()?;
            }
            if (step - START) % SECOND == 0 {
                self.tick()?;
            }
        }
        Ok(())
    }

    fn receive(&mut self, link: usize, event: &Event) {
        match event {
            Event::Up => self.connect(link),
            Event::Down => {
                self.links_up[link] = false;
                self.machine.with_feed(|feed, now| feed.disconnected(link, "cut", false, now));
            }
            Event::Frame(frame, parts) if self.links_up[link] && self.machine.daemon.is_some() => {
                self.machine.deliver(link, frame);
                parts.iter().for_each(|&part| self.history.deliveries[part].push(self.machine.now));
            }
            Event::Frame(..) => {}
        }
    }

    fn connect(&mut self, link: usize) {
        self.links_up[link] = true;
        if self.scenario.handshakes_have_dates {
            self.machine.hear_date(0, false);
        }
        self.machine.with_feed(|feed, now| feed.connected(link, now));
    }

    fn start(&mut self) -> Result<()> {
        self.machine.start()?;
        self.history.runs.push(self.machine.now..i64::MAX);
        for link in Vec::from_iter((0..self.links_up.len()).filter(|&link| self.links_up[link])) {
            self.connect(link);
        }
        Ok(())
    }

    fn tick(&mut self) -> Result<()> {
        let wants_reply =
            self.machine.daemon.as_ref().is_some_and(|daemon| daemon.feed.wants_replies());
        if (wants_reply || self.false_date.is_some()) && self.rest_down_until <= self.machine.now {
            self.machine.hear_date(self.false_date.take().unwrap_or(0), true);
        }
        let outcome = self.machine.tick();
        self.excuse(outcome)?;
        if self.machine.daemon.is_some() && self.random.u8(..4) == 0 {
            let outcome = self.ship();
            self.excuse(outcome)?;
        }
        Ok(())
    }

    fn ship(&mut self) -> Result<()> {
        let outcome =
            if self.must_recheck { self.machine.recheck() } else { self.machine.ship(true) };
        self.must_recheck &= outcome.is_err();
        if self.machine.now < self.influx_fails_until { Ok(()) } else { outcome }
    }

    fn trouble_influx(&mut self, fault: &InfluxFault) {
        let state = &mut *self.influx.state();
        let store = state.store.as_mut().unwrap();
        match fault {
            InfluxFault::Misbehaves { mode, length } => {
                (state.mode, self.influx_fails_until) = (mode.clone(), self.machine.now + length);
                return;
            }
            InfluxFault::Loses { span } => store.lose(&(START + span.start..START + span.end)),
            InfluxFault::BackupOrRestore => match self.influx_backup.take() {
                Some(backup) => store.database = backup.database,
                None => return self.influx_backup = Some(store.clone()),
            },
            InfluxFault::DatabaseIsDropped => store.database = None,
        }
        (self.must_recheck, self.history.influx_has_lost_points) = (true, true);
    }

    /// Only the disk may fail anything, and the recorder may put off a recovery.
    fn excuse(&self, outcome: Result<()>) -> Result<()> {
        outcome.or_else(|error| {
            if error.is::<TooEarly>() || (is_read_failure(&error) && self.reads_fail_until > 0) {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    fn end_daemon(&mut self, is_killed: bool, down: i64) -> Result<()> {
        let now = self.machine.now;
        self.starts_at = self.starts_at.max(now + down);
        if self.machine.daemon.is_none() {
            return Ok(());
        }
        self.history.runs.last_mut().unwrap().end = now;
        if is_killed || now < self.reads_fail_until + SECOND {
            self.history.kills.push(now);
        }
        if is_killed {
            self.machine.daemon = None;
        }
        self.machine.stop()
    }

    fn act(&mut self, action: &Action) -> Result<()> {
        let (now, directory) = (self.machine.now, self.machine.directory.clone());
        match *action {
            Action::Stop { down } => self.end_daemon(false, down)?,
            Action::Kill { down } => self.end_daemon(true, down)?,
            Action::Reboot { down, clock_error } => {
                // A link that is later than the machine is down brings messages again, to a clock
                // that cannot place them.
                self.end_daemon(true, down + self.scenario.longest_delay())?;
                (self.machine.booted, self.machine.clock_error) = (now, clock_error);
                self.history.reboots.push(now);
            }
            Action::StepClock(step) => {
                self.machine.clock_error = if self.machine.clock_error == 0 { step } else { 0 }
            }
            Action::FalseDate(error) => self.false_date = Some(error),
            Action::RestDown { length } => self.rest_down_until = now + length,
            Action::ReadErrors { length, percent } => {
                self.reads_fail_until = self.reads_fail_until.max(now + length);
                disk::fail_reads(percent, self.random.u64(..));
            }
            Action::FlipByte if self.reads_fail_until <= now => {
                self.history.has_lost_records = true;
                disk::flip_byte(&directory.archive(), &mut self.random)?;
            }
            Action::Check => check(&Archive::open(&directory)?)?,
            Action::Backup => self.back_up()?,
            Action::ImportBackup if self.backup.has_archive()? => {
                import(&self.open_recovered()?, Place::Archive(self.backup.archive()), now)?;
            }
            Action::Restore if self.reads_fail_until <= now => {
                if !self.backup.has_archive()? {
                    return self.back_up();
                }
                self.end_daemon(false, SECOND + self.scenario.longest_delay())?;
                directory.set_aside(Time(now))?;
                std::fs::copy(self.backup.archive(), directory.archive())?;
            }
            Action::Recover => drop(self.open_recovered()?),
            Action::Prune { before } if self.reads_fail_until <= now => {
                self.ship()?;
                self.history.has_lost_records = true;
                Archive::open(&directory)?.prune(Time(START + before))?;
            }
            Action::Import { ref span, skew } => {
                self.import_part(START + span.start..START + span.end, skew)?
            }
            Action::Influx(ref fault) => self.trouble_influx(fault),
            Action::FlipByte | Action::ImportBackup | Action::Restore | Action::Prune { .. } => {}
        }
        Ok(())
    }

    fn back_up(&self) -> Result<()> {
        let (archive, now) = (Archive::read(&self.machine.directory)?, Time(self.machine.now));
        back_up(&archive, &self.backup, Time::ALWAYS, &Unobserved(now), |_, _| {})?;
        let copy = Archive::read(&self.backup)?;
        for stream in archive.streams()?.iter().filter(|stream| stream.dataset.is_spliced()) {
            let covered = |archive: &Archive| -> Result<RangeSet<Time>> {
                let timeline = archive.timeline(stream, &Time::ALWAYS, now)?;
                Ok(timeline.covered().map(|(span, _)| span).collect())
            };
            let copied = covered(&copy)?;
            let lacking = covered(&archive)?.iter().find_map(|span| copied.gaps(span).next());
            // A flipped byte may not have been found yet.
            ensure!(
                lacking.is_none() || self.history.has_lost_records,
                "the backup lacks {stream} in {lacking:?}"
            );
        }
        Ok(())
    }

    /// As `boardd import` and `boardd recover` open it.
    fn open_recovered(&self) -> Result<Archive> {
        let archive = Archive::open(&self.machine.directory)?;
        for file in self.machine.directory.set_aside_files() {
            recover(&file, &archive, &Unobserved(Time(self.machine.now)))?;
        }
        Ok(archive)
    }

    fn import_part(&mut self, span: Range<i64>, skew: i64) -> Result<()> {
        let archive = self.open_recovered()?;
        // A clock can be measured only where the two recordings meet.
        if holds_enough_of(&archive, self.truth, &span)? {
            self.import(&archive, &self.truth.capture(&span, skew))?;
        }
        Ok(())
    }

    fn import(&self, into: &Archive, capture: &str) -> Result<Report> {
        import_text(into, capture, self.machine.now + self.scenario.longest_delay())
    }

    /// Stops, and does what `status` would ask for.
    fn wind_up(&mut self) -> Result<()> {
        disk::fail_reads(0, 0);
        (self.reads_fail_until, self.rest_down_until, self.false_date) = (0, 0, None);
        (self.influx.state().mode, self.influx_fails_until) = (Mode::Open, 0);
        self.end_daemon(false, 0)?;
        if !self.machine.directory.untimed().is_empty() {
            self.machine.start()?;
            for _ in 0..120 {
                self.machine.now += SECOND;
                self.tick()?;
            }
            self.machine.stop()?;
            ensure!(
                self.machine.directory.untimed().is_empty() || !self.history.reboots.is_empty(),
                "messages are left without times"
            );
        }
        self.machine.now += DAY;
        check(&self.open_recovered()?)?;
        self.machine.ship(true)?;
        if self.history.influx_has_lost_points {
            self.machine.verify()?;
        }
        Ok(())
    }
}

fn check(archive: &Archive) -> Result<()> {
    archive
        .streams()?
        .iter()
        .try_for_each(|stream| verify(archive, stream, &Time::ALWAYS).map(drop))
}
