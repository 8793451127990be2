//! A recorder under a stream of numbered levels, and the count of what became of them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use boardd_sim::{
    Exchange, Frame, Gateway, Influx, Kind, Process, Recorder, SECOND, Transport, nanos, now,
    oracle, sleep_ms, timestamp,
};

use crate::support::{FX, recorder};

pub const LEVELS_A_MESSAGE: usize = 4;

/// A stored level's time and its message's number.
pub type Found = Vec<(i64, usize)>;

#[derive(Clone, Copy, Default)]
pub struct Score {
    pub lost: usize,
    pub doubled: usize,
    pub unreported: usize,
}

impl std::ops::AddAssign for Score {
    fn add_assign(&mut self, other: Self) {
        self.lost += other.lost;
        self.doubled += other.doubled;
        self.unreported += other.unreported;
    }
}

#[derive(Clone, Copy)]
pub struct Sent {
    pub time: i64,
    pub had_a_subscriber: bool,
}

pub struct Trial {
    pub process: Option<Process>,
    pub recorder: Recorder,
    pub exchange: Arc<Exchange>,
    pub gateway: Gateway,
    pub influx: Influx,
    /// By number.
    pub sent: Arc<Mutex<Vec<Sent>>>,
    /// How late the last message arrives.
    pub lag_millis: u64,
    links: usize,
    started: i64,
    feeding: Option<(Arc<AtomicBool>, JoinHandle<()>)>,
}

/// Every level's size is its message's number, and every tenth message is a snapshot.
pub fn message(number: usize, time: i64) -> Frame {
    let kind = if number.is_multiple_of(10) { Kind::Snapshot } else { Kind::Diff };
    let level = |price: f64| (price, number as f64 + 1.0);
    Frame::board(time, kind, FX, &[level(99.0), level(98.0)], &[level(101.0), level(102.0)])
}

impl Trial {
    pub fn new(links: &[Transport], adjust: impl FnOnce(&mut Recorder, &Exchange)) -> Self {
        let (exchange, influx) = (Arc::new(Exchange::default()), Influx::default());
        let gateway = Gateway::start(Some(influx.url()), None);
        let mut recorder =
            recorder().recording(exchange.settings(links), &[FX]).shipping(gateway.url());
        adjust(&mut recorder, &exchange);
        let (sent, links, started) = (Arc::default(), links.len(), now());
        let mut trial = Self {
            process: None,
            recorder,
            exchange,
            gateway,
            influx,
            sent,
            lag_millis: 0,
            links,
            started,
            feeding: None,
        };
        trial.start();
        let (is_over, exchange, sent) =
            (Arc::new(AtomicBool::new(false)), trial.exchange.clone(), trial.sent.clone());
        let stop = is_over.clone();
        let thread = std::thread::spawn(move || {
            while !stop.load(Ordering::Relaxed) {
                let mut sent = sent.lock().unwrap();
                let frame = message(sent.len(), now() / 100 * 100);
                sent.push(Sent { time: frame.time, had_a_subscriber: exchange.publish(&frame) });
                drop(sent);
                sleep_ms(25);
            }
        });
        trial.feeding = Some((is_over, thread));
        sleep_ms(1500);
        trial
    }

    pub fn start(&mut self) {
        (0..self.links).for_each(|link| self.exchange.cut(link));
        self.process = Some(self.recorder.start());
        self.exchange.wait_for_subscribers(self.links, 4);
    }

    /// Lets it run on a little, and stops the exchange and then the recorder.
    pub fn stop(&mut self) {
        let Some((is_over, thread)) = self.feeding.take() else { return };
        sleep_ms(3000);
        is_over.store(true, Ordering::Relaxed);
        thread.join().unwrap();
        sleep_ms(3500 + self.lag_millis);
        self.process.take().unwrap().stop();
    }

    /// Stops it, and has it ship everything.
    pub fn finish(&mut self) -> Found {
        self.stop();
        self.recorder.ok(&["ship"]);
        self.influx
            .stamped_board(FX)
            .into_iter()
            .map(|(stamp, point)| (stamp, point.size as usize - 1))
            .collect()
    }

    pub fn score(mut self) -> Score {
        let found = self.finish();
        score(&self.recorder, self.sent.lock().unwrap().len(), &found, self.started - 3600 * SECOND)
    }
}

pub fn in_the_archive(recorder: &Recorder) -> Found {
    let levels = |frame: Frame| {
        oracle::points(&frame).into_iter().map(move |point| (frame.time, point.size as usize - 1))
    };
    recorder.frames(FX).into_iter().flat_map(levels).collect()
}

/// A lost message counts as reported if `gaps` has a gap between the stored ones around it.
pub fn score(recorder: &Recorder, messages: usize, found: &Found, since: i64) -> Score {
    let listed =
        recorder.ok(&["gaps", "--json", "--from", &timestamp(since).to_string(), "--to", "now"]);
    let listed: Vec<serde_json::Value> = serde_json::from_str(&listed).unwrap();
    let gap = |gap: &serde_json::Value| {
        nanos(gap["from"].as_str().unwrap())..nanos(gap["to"].as_str().unwrap())
    };
    let gaps = Vec::from_iter(listed.iter().filter(|gap| gap["dataset"] == "board").map(gap));
    let mut stored = vec![(0, 0); messages];
    found.iter().for_each(|&(time, number)| stored[number] = (stored[number].0 + 1, time));
    let mut score = Score::default();
    for (number, &(levels, _)) in stored.iter().enumerate() {
        score.doubled += usize::saturating_sub(levels, LEVELS_A_MESSAGE);
        let lost = LEVELS_A_MESSAGE.saturating_sub(levels);
        if lost > 0 {
            let time_of = |&(levels, time): &(usize, i64)| (levels > 0).then_some(time);
            let before = stored[..number].iter().rev().find_map(time_of).unwrap_or(i64::MIN);
            let after = stored[number..].iter().find_map(time_of).unwrap_or(i64::MAX);
            // A stamp is cut to the millisecond, and a gap is not.
            let is_reported = gaps
                .iter()
                .any(|gap| gap.start < after.saturating_add(SECOND / 1000) && gap.end > before);
            score.lost += lost;
            score.unreported += if is_reported { 0 } else { lost };
        }
    }
    score
}
