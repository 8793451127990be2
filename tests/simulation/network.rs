//! What each link brings, and when.

use std::collections::HashMap;

use boardd_sim::{Frame, Kind};

use crate::scenario::{MS, Route, Scenario, Trouble};
use crate::truth::{START, Truth, levels_value};

pub enum Event {
    Up,
    Down,
    /// With the indexes of the true frames that it stands for.
    Frame(Frame, Vec<usize>),
}

#[derive(Default)]
pub struct Network {
    /// When, and on which link. In order of time.
    pub events: Vec<(i64, usize, Event)>,
    /// The true frames of each diff that joins several.
    pub joined: HashMap<u64, Vec<usize>>,
}

impl Network {
    pub fn new(scenario: &Scenario, truth: &Truth) -> Self {
        let mut network = Self::default();
        for (link, route) in scenario.routes.iter().enumerate() {
            network.add(
                link,
                route,
                truth,
                &mut fastrand::Rng::with_seed(scenario.seed + link as u64),
            );
        }
        network.events.sort_by_key(|(time, ..)| *time);
        network
    }

    fn add(&mut self, link: usize, route: &Route, truth: &Truth, random: &mut fastrand::Rng) {
        for outage in &route.outages {
            let [start, end] =
                [outage.during.start, outage.during.end].map(|time| START + time + route.lag);
            match outage.trouble {
                Trouble::Cut => self.events.push((start, link, Event::Down)),
                Trouble::Mute => self.events.push((end - 1, link, Event::Down)),
                _ => continue,
            }
            self.events.push((end - 1, link, Event::Up));
        }
        let mut arrival = i64::MIN;
        for parts in batches(truth, route.rebatches) {
            let frame = self.join(truth, &parts);
            let outage =
                route.outages.iter().find(|outage| outage.during.contains(&(frame.time - START)));
            let sent = match outage.map(|outage| (outage.trouble, outage.during.end)) {
                None => frame.time,
                Some((Trouble::Stall, end)) => START + end - 1,
                Some((Trouble::DeadDiffs, _)) if frame.kind != Kind::Diff => frame.time,
                Some((Trouble::DeadSnapshots, _)) if frame.kind != Kind::Snapshot => frame.time,
                Some(_) => continue,
            };
            arrival = arrival.max(sent + route.lag + random.i64(0..20 * MS)) + 1000;
            self.events.push((arrival, link, Event::Frame(frame, parts)));
        }
    }

    fn join(&mut self, truth: &Truth, parts: &[usize]) -> Frame {
        let last = &truth.frames[parts[parts.len() - 1]];
        if parts.len() == 1 {
            return last.clone();
        }
        let sides = [0, 1].map(|side| {
            Vec::from_iter(parts.iter().flat_map(|&part| truth.sides[part][side].clone()))
        });
        self.joined.insert(levels_value(false, &sides), parts.to_vec());
        Frame::board(last.time, Kind::Diff, &last.product, &sides[0], &sides[1])
    }
}

fn batches(truth: &Truth, rebatches: bool) -> Vec<Vec<usize>> {
    let indexes = Vec::from_iter(0..truth.frames.len());
    let are_close_diffs = |&one: &usize, &next: &usize| {
        let [one, next] = [one, next].map(|index| &truth.frames[index]);
        rebatches
            && one.kind == Kind::Diff
            && next.kind == Kind::Diff
            && next.time - one.time < 250 * MS
    };
    indexes.chunk_by(are_close_diffs).flat_map(|run| run.chunks(2)).map(Vec::from).collect()
}
