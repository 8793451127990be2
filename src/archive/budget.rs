//! Request budgets, which survive a restart and are shared between processes.

use std::time::Duration;

use anyhow::Result;
use rusqlite::params;

use super::connection::{Archive, Transaction};
use crate::market::Time;

impl Archive {
    /// Counts one request against `limit` in any `window`, or says how long to wait for it.
    pub fn spend(
        &self,
        budget: &str,
        limit: u32,
        window: Duration,
        now: Time,
    ) -> Result<Option<Duration>> {
        self.write(|transaction| {
            let pause: Option<(Time, Time)> = self.note(&pause_note(budget))?;
            if let Some((since, until)) = pause
                && (since..until).contains(&now)
            {
                return Ok(Some(until.since(now)));
            }
            // After the clock steps back, requests would otherwise count for hours.
            transaction.execute(
                "UPDATE requests SET at = ?2 WHERE budget = ?1 AND at > ?2",
                params![budget, now],
            )?;
            transaction.execute(
                "DELETE FROM requests WHERE budget = ? AND at <= ?",
                params![budget, now - window],
            )?;
            let blocking =
                "SELECT at FROM requests WHERE budget = ? ORDER BY at DESC LIMIT 1 OFFSET ?";
            if let Some(at) = self.value::<Time>(blocking, params![budget, limit - 1])? {
                return Ok(Some((at + window).since(now)));
            }
            transaction
                .execute("INSERT INTO requests (budget, at) VALUES (?, ?)", params![budget, now])?;
            Ok(None)
        })
    }
}

impl Transaction<'_> {
    /// Stops all spending for a while, because the server asked.
    pub fn pause_budget(&self, budget: &str, now: Time, pause: Duration) -> Result<()> {
        self.put_note(&pause_note(budget), &(now, now + pause))
    }
}

fn pause_note(budget: &str) -> String {
    format!("pause {budget}")
}
