//! Whether the exchange is closed for maintenance. One server's restart has the same close code,
//! so it counts only if every link falls silent with it.

use std::time::Duration;

use log::{info, warn};

use crate::bitflyer::maintenance::LONGEST;
use crate::market::{Uptime, brief_duration};

/// How long after the announcement other links may go on, outside the usual hour and within it.
const GRACE: Duration = Duration::from_secs(2);
const SCHEDULED_GRACE: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Maintenance {
    #[default]
    None,
    Announced {
        at: Uptime,
        grace: Duration,
    },
    InForce {
        since: Uptime,
    },
}

impl Maintenance {
    pub fn announce(&mut self, is_scheduled: bool, now: Uptime) {
        if *self == Self::None {
            *self = Self::Announced {
                at: now,
                grace: if is_scheduled { SCHEDULED_GRACE } else { GRACE },
            };
        }
    }

    /// A message has come, over a connection that was made at `connected`.
    pub fn see_message(&mut self, connected: Uptime, now: Uptime) {
        match *self {
            Self::Announced { at, grace } if at + grace < now || at <= connected => {
                *self = Self::None
            }
            Self::InForce { since } => {
                info!("maintenance is over after {}", brief_duration(now.since(since)));
                *self = Self::None;
            }
            _ => {}
        }
    }

    /// Returns when it was announced, if it comes into force now.
    pub fn review(&mut self, a_link_delivers: bool, now: Uptime) -> Option<Uptime> {
        match *self {
            Self::Announced { at, .. } if !a_link_delivers => {
                info!("bitFlyer has closed for maintenance");
                *self = Self::InForce { since: at };
                return Some(at);
            }
            Self::InForce { since } if since + LONGEST <= now => {
                warn!("bitFlyer has not come back from maintenance");
                *self = Self::None;
            }
            _ => {}
        }
        None
    }

    pub fn is_in_force(self) -> bool {
        matches!(self, Self::InForce { .. })
    }
}
