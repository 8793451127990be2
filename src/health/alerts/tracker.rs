//! Follows findings through time, and decides when the owner is told. No I/O.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::archive::heartbeat::Heartbeat;
use crate::health::finding::{Finding, Topic};
use crate::health::history::{History, Trouble};
use crate::market::Time;

/// A trouble that is shorter, such as the wait for the first link, is not kept unless it is told.
const WORTH_KEEPING: Duration = Duration::from_secs(10);
/// A trouble is over once it has stayed away for `after`, or for this if that is sooner.
const USUAL_CALM: Duration = Duration::from_mins(1);
/// Each time that a topic was told within this time, it must stay away four times as long.
const RECENT: Duration = Duration::from_hours(6);
const LONGEST_CALM: Duration = Duration::from_hours(1);
/// The days that a disk has left go up and down with InfluxDB's compactions.
const FILLING_CALM: Duration = Duration::from_hours(6);
/// A message about a crash waits this long for recording to go on, so as to say what was lost.
const RESUME_PATIENCE: Duration = Duration::from_secs(20);
/// Further crashes within the hour are told together, afterwards.
const CRASH_MESSAGES_AN_HOUR: usize = 3;

/// What the daemon sees at one moment.
pub struct Look<'a> {
    pub findings: &'a [Finding],
    pub is_maintenance: bool,
    /// Every board has been covered again since the start.
    pub has_resumed: bool,
    pub now: Time,
    /// Since the last look, by a clock that never steps.
    pub elapsed: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum News {
    Began(Trouble),
    Ended(Trouble),
    /// From the first of so many crashes to the end of the last.
    Crashes(usize, Trouble),
}

struct Ongoing {
    trouble: Trouble,
    /// How long it has been there in all, and how long it has now been away.
    lasted: Duration,
    calm: Duration,
}

pub struct Tracker {
    after: Duration,
    /// Without the ongoing troubles.
    pub past: History,
    ongoing: BTreeMap<Topic, Ongoing>,
    running_for: Duration,
}

impl Tracker {
    /// `previous` is the last heartbeat of the run before.
    pub fn new(
        mut past: History,
        previous: Option<&Heartbeat>,
        after: Duration,
        now: Time,
    ) -> Self {
        let is_ongoing = |trouble: &mut Trouble| trouble.to.is_none() && !is_downtime(trouble);
        let ongoing = past.troubles.extract_if(.., is_ongoing).map(|trouble| {
            let (lasted, calm) = (WORTH_KEEPING, Duration::ZERO);
            (trouble.topic, Ongoing { trouble, lasted, calm })
        });
        let ongoing = ongoing.collect();
        if let Some(previous) = previous {
            let (topic, text) = match previous.is_running {
                true => (Topic::Crashed, "boardd crashed, was killed or lost power"),
                false => (Topic::Stopped, "boardd was stopped"),
            };
            let from = previous.true_time();
            for earlier in past.troubles.iter_mut().filter(|trouble| trouble.to.is_none()) {
                earlier.to = Some(from);
            }
            past.troubles.push(Trouble {
                topic,
                text: text.into(),
                from,
                to: None,
                is_told: false,
            });
            past.restarts.push(now);
        }
        Self { after, past, ongoing, running_for: Duration::ZERO }
    }

    /// What is to be kept in the archive.
    pub fn history(&self) -> History {
        let mut history = self.past.clone();
        let kept = self.ongoing.values().filter(|ongoing| ongoing.is_worth_keeping());
        history
            .troubles
            .extend(kept.map(|ongoing| Trouble { to: None, ..ongoing.trouble.clone() }));
        history.troubles.sort_by_key(|trouble| trouble.from);
        history
    }

    pub fn is_resuming(&self) -> bool {
        self.past.troubles.iter().any(|trouble| trouble.to.is_none())
    }

    pub fn look(&mut self, look: &Look) -> Vec<News> {
        self.running_for += look.elapsed;
        let mut news = Vec::from_iter(self.review_downtime(look));
        let found = look.findings.iter().map(|finding| finding.topic);
        let mut topics: Vec<Topic> = found.chain(self.ongoing.keys().copied()).collect();
        topics.sort();
        topics.dedup();
        // Its absence says nothing then.
        let is_hidden = |topic: Topic| match topic {
            Topic::Feed => look.is_maintenance,
            Topic::DiskFilling => look.findings.iter().any(|found| found.topic == Topic::DiskLow),
            topic => topic == Topic::Remark,
        };
        for topic in topics.into_iter().filter(|&topic| !is_hidden(topic)) {
            let found = look.findings.iter().filter(|finding| finding.topic == topic);
            news.extend(match &Vec::from_iter(found.map(|finding| &*finding.text))[..] {
                [] => self.see_absent(topic, look),
                texts => self.see_present(topic, texts.join("; "), look),
            });
        }
        self.past.trim();
        news
    }

    fn see_present(&mut self, topic: Topic, text: String, look: &Look) -> Option<News> {
        // Each later look stands for the time since the last, so that lapses briefer than that add up too.
        let elapsed = if self.ongoing.contains_key(&topic) { look.elapsed } else { Duration::ZERO };
        let ongoing = self.ongoing.entry(topic).or_insert_with(|| Ongoing {
            trouble: Trouble {
                topic,
                text: String::new(),
                from: look.now,
                to: None,
                is_told: false,
            },
            lasted: Duration::ZERO,
            calm: Duration::ZERO,
        });
        // Once it is kept, words that change by the second would be a write at each look.
        if !ongoing.is_worth_keeping() {
            ongoing.trouble.text.clone_from(&text);
        }
        ongoing.lasted += elapsed;
        (ongoing.calm, ongoing.trouble.to) = (Duration::ZERO, None);
        if ongoing.trouble.is_told || ongoing.lasted < self.after {
            return None;
        }
        (ongoing.trouble.is_told, ongoing.trouble.text) = (true, text);
        Some(News::Began(ongoing.trouble.clone()))
    }

    fn see_absent(&mut self, topic: Topic, look: &Look) -> Option<News> {
        let needed = self.calm_needed(topic, look.now);
        let ongoing = self.ongoing.get_mut(&topic)?;
        match ongoing.trouble.to {
            Some(_) => ongoing.calm += look.elapsed,
            None => ongoing.trouble.to = Some(look.now),
        }
        if ongoing.calm < needed {
            return None;
        }
        let over = self.ongoing.remove(&topic).filter(Ongoing::is_worth_keeping)?.trouble;
        self.past.troubles.push(over.clone());
        over.is_told.then_some(News::Ended(over))
    }

    fn calm_needed(&self, topic: Topic, now: Time) -> Duration {
        if topic == Topic::DiskFilling {
            return FILLING_CALM;
        }
        let is_relapse = |trouble: &&Trouble| {
            trouble.topic == topic && trouble.is_told && trouble.to > Some(now - RECENT)
        };
        let relapses = self.past.troubles.iter().filter(is_relapse).count().min(10) as u32;
        (self.after.min(USUAL_CALM) * 4u32.pow(relapses)).min(LONGEST_CALM)
    }

    fn review_downtime(&mut self, look: &Look) -> Option<News> {
        self.past.crashes_told.retain(|told| told.distance(look.now) < Duration::from_hours(1));
        let may_tell = self.past.crashes_told.len() < CRASH_MESSAGES_AN_HOUR;
        let is_back = look.has_resumed || self.running_for >= RESUME_PATIENCE;
        let mut untold = Vec::new();
        for trouble in self.past.troubles.iter_mut().filter(|trouble| is_downtime(trouble)) {
            if is_back {
                trouble.to.get_or_insert(look.now);
            }
            if trouble.topic == Topic::Crashed && !trouble.is_told {
                untold.push(trouble);
            }
        }
        // One that crashes before it has resumed must be told too.
        if !may_tell || !(is_back || untold.len() > 1) {
            return None;
        }
        let to = untold.last()?.to.or(Some(look.now));
        untold.iter_mut().for_each(|trouble| trouble.is_told = true);
        self.past.crashes_told.push(look.now);
        Some(News::Crashes(untold.len(), Trouble { to, ..untold[0].clone() }))
    }
}

impl Ongoing {
    fn is_worth_keeping(&self) -> bool {
        self.trouble.is_told || self.lasted >= WORTH_KEEPING
    }
}

fn is_downtime(trouble: &Trouble) -> bool {
    matches!(trouble.topic, Topic::Stopped | Topic::Crashed)
}

#[cfg(test)]
mod tests {
    use super::*;

    const AFTER: Duration = Duration::from_mins(1);

    fn tracker() -> Tracker {
        Tracker::new(History::default(), None, AFTER, Time(0))
    }

    /// Looks every five seconds. `None` stands for maintenance. Gives each message's kind and second.
    fn run(
        tracker: &mut Tracker,
        secs: std::ops::Range<i64>,
        is_down: impl Fn(i64) -> Option<bool>,
    ) -> Vec<(String, i64)> {
        let mut told = Vec::new();
        for second in secs.step_by(5) {
            let finding = is_down(second).unwrap_or(false).then(|| Topic::Feed.found("no link"));
            let look = Look {
                findings: finding.as_slice(),
                is_maintenance: is_down(second).is_none(),
                has_resumed: is_down(second) == Some(false),
                now: Time::from_secs(second),
                elapsed: Duration::from_secs(5),
            };
            told.extend(tracker.look(&look).into_iter().map(|news| match news {
                News::Began(_) => ("began".into(), second),
                News::Ended(trouble) => {
                    (format!("ended at {}", trouble.to.unwrap().millis() / 1000), second)
                }
                News::Crashes(count, _) => (format!("{count} crashed"), second),
            }));
        }
        told
    }

    #[test]
    fn a_trouble_is_told_once_it_has_lasted_and_once_it_is_over() {
        let mut tracker = tracker();
        let is_down = |second| {
            Some(second < 5 || (200..230).contains(&second) || (600..900).contains(&second))
        };
        assert_eq!(
            run(&mut tracker, 0..2000, is_down),
            [("began".into(), 660), ("ended at 900".into(), 960)]
        );
        let kept = tracker
            .history()
            .troubles
            .into_iter()
            .map(|trouble| (trouble.from.millis(), trouble.is_told));
        assert_eq!(Vec::from_iter(kept), [(200_000, false), (600_000, true)]);
    }

    #[test]
    fn hours_of_flapping_are_told_in_a_few_messages() {
        for (down, period) in [(2, 15), (20, 40), (70, 140), (70, 600), (120, 1800)] {
            let told = run(&mut tracker(), 0..6 * 3600, |second| Some(second % period < down));
            assert!((1..=8).contains(&told.len()), "{down} of {period}: {told:?}");
        }
    }

    #[test]
    fn maintenance_neither_begins_nor_ends_a_trouble() {
        let around =
            |is_down: bool| move |second| (!(300..900).contains(&second)).then_some(is_down);
        assert_eq!(run(&mut tracker(), 0..2000, around(false)), []);
        assert_eq!(run(&mut tracker(), 0..2000, around(true)), [("began".into(), 60)]);
    }

    #[test]
    fn a_trouble_outlives_a_restart_and_a_crash_loop_is_told_in_a_few_messages() {
        let (mut tracker, mut told) = (tracker(), Vec::new());
        told.extend(run(&mut tracker, 0..100, |_| Some(true)));
        for start in (100..2 * 3600).step_by(10) {
            let last = Heartbeat {
                written: Time::from_secs(start),
                is_running: true,
                ..Default::default()
            };
            tracker = Tracker::new(tracker.history(), Some(&last), AFTER, last.written);
            told.extend(run(&mut tracker, start..start + 10, |_| Some(true)));
        }
        told.extend(run(&mut tracker, 2 * 3600..4 * 3600, |_| Some(false)));
        let count = |kind: &str| told.iter().filter(|(told, _)| told.contains(kind)).count();
        assert!(
            count("began") == 1 && count("ended") == 1 && (2..=9).contains(&count("crashed")),
            "{told:?}"
        );
        assert!(tracker.history().troubles.len() <= 50);
    }
}
