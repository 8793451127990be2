//! Holds the points that InfluxDB was sent against the truth.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use boardd::influx::Finding;
use boardd::market::Dataset;
use boardd_sim::oracle::{executions, points};
use boardd_sim::{Kind, SECOND};

use super::{Oracle, held, ms};
use crate::scenario::Action;
use crate::truth::PRODUCT;

impl Oracle<'_> {
    /// A surplus takes messages that the archive no longer has.
    pub fn judge_findings(&self, findings: &[Finding]) -> Result<()> {
        let was_replaced =
            self.scenario.actions.iter().any(|(_, action)| *action == Action::Restore);
        for finding in findings {
            ensure!(finding.missing == 0, "InfluxDB lacked points: {finding:?}");
            ensure!(
                finding.surplus == 0 || self.history.has_lost_records || was_replaced,
                "a surplus: {finding:?}"
            );
        }
        Ok(())
    }

    /// No level is there twice, and none is missing that the archive should have sent.
    pub(super) fn judge_influx(&self, is_filled: bool) -> Result<()> {
        let store = self.influx.state().store.clone().unwrap();
        let overwritten = store.overwritten_level.map(ms);
        ensure!(overwritten.is_none(), "a level at {overwritten:?} ms is overwritten");
        let stored = store.database.into_iter().flat_map(HashMap::into_values).flatten();
        let (mut surplus, mut ids) = (HashMap::<_, i64>::new(), HashMap::<i64, u32>::new());
        for ((_, series), fields) in stored {
            let field =
                |name| fields.split(',').find_map(|field| field.strip_prefix(name)).unwrap();
            if series.starts_with("lightning_board") {
                let [price, size] =
                    ["price=", "size="].map(|name| field(name).parse::<f64>().unwrap().to_bits());
                *surplus
                    .entry((series.contains("snapshot"), series.contains("=bid"), price, size))
                    .or_default() += 1;
            } else if series.starts_with("lightning_executions") {
                *ids.entry(field("id=").trim_end_matches('i').parse()?).or_default() += 1;
            }
        }
        for point in self.truth.frames.iter().filter(|frame| frame.is_board()).flat_map(points) {
            *surplus
                .entry((
                    point.kind == Kind::Snapshot,
                    point.is_bid,
                    point.price.to_bits(),
                    point.size.to_bits(),
                ))
                .or_default() -= 1;
        }
        let [doubled, missing] =
            [1, -1].map(|sign| surplus.values().map(|count| (count * sign).max(0)).sum::<i64>());
        // Nothing is left to measure by how late a lost message was filed.
        let is_unmeasured = self.history.has_lost_records && self.scenario.longest_delay() > SECOND;
        let may_double = is_unmeasured
            || self.is_hard_to_line_up()
            || !self.scenario.batches_equally()
            || held(self.archive, Dataset::Board)?.has_misfiled;
        ensure!(doubled == 0 || may_double, "InfluxDB has {doubled} levels twice");
        ensure!(ids.values().all(|&count| count == 1), "InfluxDB has an execution twice");
        if is_filled && !self.history.has_lost_records && !self.is_hard_to_line_up() {
            ensure!(
                missing == 0 || !self.scenario.batches_equally(),
                "InfluxDB lacks {missing} levels"
            );
            ensure!(
                ids.len() == executions(&self.truth.frames, PRODUCT).len(),
                "InfluxDB lacks executions"
            );
        }
        Ok(())
    }
}
