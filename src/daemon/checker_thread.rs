//! The checker's thread. Its queries can take seconds, which live points must not wait for.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, RecvTimeoutError};
use log::{info, warn};

use super::shared::SharedState;
use super::trouble::Trouble;
use crate::influx::{Checker, SHIPPED_AFTER, Unanswered};
use crate::market::{Time, Uptime};

const WAKE_EVERY: Duration = Duration::from_secs(10);
/// A check leaves out the last seconds, and must reach up to the restart.
const AFTER_A_RESTART: Duration = SHIPPED_AFTER.saturating_add(Duration::from_secs(1));
const RETRY: Duration = Duration::from_mins(1);
const SLOW_RETRY: Duration = Duration::from_hours(1);

type Work = fn(&mut Checker, &mut dyn FnMut() -> Result<Time>) -> Result<()>;

/// The shipper is failing, or has records yet to send.
#[derive(Debug, thiserror::Error)]
#[error("InfluxDB is behind")]
struct Behind;

struct Job {
    work: Work,
    /// What it means if the work cannot be done.
    failure: &'static str,
    trouble: Trouble,
    not_before: Uptime,
}

/// `suspicions` gets a message when InfluxDB may have lost points, and is closed at the end.
pub fn run(mut checker: Checker, shared: &Arc<SharedState>, suspicions: &Receiver<()>) {
    let job = |work, failure| Job {
        work,
        failure,
        trouble: Trouble::default(),
        not_before: Uptime::BOOT,
    };
    let mut jobs = [
        job(Checker::verify as Work, "boardd cannot check that InfluxDB has every point"),
        job(Checker::expire, "levels do not expire, whatever `levels_retention` says"),
    ];
    loop {
        match suspicions.recv_timeout(WAKE_EVERY) {
            Ok(()) => {
                std::thread::sleep(AFTER_A_RESTART);
                checker.suspect();
                jobs.iter_mut().for_each(|job| job.not_before = Uptime::BOOT);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        for job in jobs.iter_mut().filter(|job| job.not_before <= Uptime::now()) {
            job.run(&mut checker, shared);
        }
        if let Some(influx) = &mut shared.state().heartbeat.influx {
            influx.check_errors = jobs.iter().filter_map(|job| job.trouble.cause()).collect();
        }
    }
}

impl Job {
    fn run(&mut self, checker: &mut Checker, shared: &SharedState) {
        let mut now = || {
            let is_up_to_date = shared.state().influx_is_up_to_date;
            if is_up_to_date { Ok(shared.now()) } else { Err(Behind.into()) }
        };
        let (cause, pause) = match (self.work)(checker, &mut now) {
            Ok(()) if self.trouble.end() => return info!("this is over: {}", self.failure),
            Ok(()) => return,
            Err(error) if error.is::<Unanswered>() => {
                (format!("{}: {error}", self.failure), SLOW_RETRY)
            }
            // The shipper names an outage.
            Err(error) if error.is::<Behind>() || !shared.state().influx_is_up_to_date => return,
            Err(error) => {
                (format!("a check of InfluxDB has failed, and is tried again: {error:#}"), RETRY)
            }
        };
        self.not_before = Uptime::now() + pause;
        if let Some(news) = self.trouble.begin(cause) {
            warn!("{news}");
        }
    }
}
