//! How each link is doing, for the log and for `status`.

use std::time::Duration;

use log::{info, warn};

use crate::archive::heartbeat::LinkHealth;
use crate::market::Uptime;
use crate::splice::LONGEST_BEAT;

const COMPLAIN_EVERY: Duration = Duration::from_mins(1);

pub struct LinkStates {
    links: Vec<LinkState>,
    complained: Option<Uptime>,
}

#[derive(Default)]
struct LinkState {
    health: LinkHealth,
    connected_at: Uptime,
    last_message: Option<Uptime>,
}

impl LinkStates {
    pub fn new(names: Vec<String>) -> Self {
        let state = |name| LinkState {
            health: LinkHealth { name, ..LinkHealth::default() },
            ..LinkState::default()
        };
        Self { links: names.into_iter().map(state).collect(), complained: None }
    }

    pub fn name(&self, link: usize) -> &str {
        &self.links[link].health.name
    }

    pub fn connected_links(&self) -> impl Iterator<Item = usize> {
        (0..self.links.len()).filter(|&link| self.links[link].health.connected)
    }

    pub fn connect(&mut self, link: usize, now: Uptime) {
        let LinkState { health, connected_at, .. } = &mut self.links[link];
        (health.connected, *connected_at) = (true, now);
        health.connections += 1;
    }

    pub fn disconnect(&mut self, link: usize, cause: &str, is_expected: bool) {
        let health = &mut self.links[link].health;
        health.connected = false;
        if health.error.replace(cause.into()).is_none() && !is_expected {
            warn!(link = &*health.name; "{} is down, and will be retried: {cause}", health.name);
        }
    }

    /// Returns when the connection was made.
    pub fn see_message(&mut self, link: usize, now: Uptime) -> Uptime {
        let LinkState { health, connected_at, last_message } = &mut self.links[link];
        if last_message.replace(now).is_none_or(|last| last < *connected_at) {
            health.error = None;
            info!(link = &*health.name; "{} is delivering", health.name);
        }
        *connected_at
    }

    /// The links that are bringing data.
    pub fn delivering(&self, now: Uptime) -> impl Iterator<Item = usize> {
        let is_recent = move |last: Uptime| now < last + LONGEST_BEAT;
        self.connected_links()
            .filter(move |&link| self.links[link].last_message.is_some_and(is_recent))
    }

    /// A link that has had its line in the log gets no more until it delivers, nor does a standby
    /// that never has.
    pub fn is_worth_a_warning(&self, link: usize) -> bool {
        let LinkState { health, last_message, .. } = &self.links[link];
        health.error.is_none() && (last_message.is_some() || link == 0)
    }

    /// Logs a link's misbehaviour, at a limited rate.
    pub fn complain(&mut self, link: usize, what: &str, now: Uptime) {
        if self.complained.is_none_or(|last| last + COMPLAIN_EVERY <= now) {
            self.complained = Some(now);
            let name = self.name(link);
            warn!(link = name; "{name} {}", crate::http::quote(what, None));
        }
    }

    pub fn health(&self, now: Uptime) -> Vec<LinkHealth> {
        let health = |link: &LinkState| LinkHealth {
            last_message_ms: link.last_message.map(|last| now.since(last).as_millis() as u64),
            ..link.health.clone()
        };
        self.links.iter().map(health).collect()
    }
}
