//! Finds executions in InfluxDB by their ids. REST and the stream give one execution different
//! times, so an archive that has forgotten it would store it a second time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;

use super::batch::{Batch, Lane, Part};
use super::client::Client;
use super::query::{STATEMENTS_A_REQUEST, during, if_answered, integers, name};
use super::{line, points};
use crate::market::{Dataset, Span, Stream, Time, hull, widen};

/// The two times of an execution are far closer than this.
const TIME_DIFFERENCE: Duration = Duration::from_secs(2);
/// Bounds each answer, and keeps within what InfluxDB 3 will search.
const WINDOW: Duration = Duration::from_hours(1);

/// The times under which InfluxDB has each id.
pub type Stored = HashMap<i64, HashSet<Time>>;

/// The executions that InfluxDB has around these times.
pub fn stored_near(
    client: &mut Client,
    stream: &Stream,
    times: impl Iterator<Item = Time>,
) -> Result<Stored> {
    let mut windows = BTreeMap::<Time, Span>::new();
    for time in times {
        let window = windows.entry(time.floor(WINDOW)).or_insert(time.instant());
        *window = hull(Some(window.clone()), time.instant());
    }
    let measurement = name(&points::measurement(stream));
    let statements = Vec::from_iter(windows.values().map(|window| {
        format!(
            "SELECT \"id\" FROM {measurement} WHERE {}",
            during(&widen(window, TIME_DIFFERENCE))
        )
    }));
    let mut stored = Stored::new();
    for statements in statements.chunks(STATEMENTS_A_REQUEST) {
        for series in client.query_all(statements)? {
            for (time, id) in integers(&series) {
                stored.entry(id).or_default().insert(time);
            }
        }
    }
    Ok(stored)
}

/// The part's stream, if it has executions that InfluxDB could know already.
fn old_executions(part: &Part) -> Option<&Stream> {
    let is_old = matches!(part.lane, Lane::Old | Lane::Restored);
    part.stream.as_ref().filter(|stream| is_old && stream.dataset == Dataset::Executions)
}

/// The batch without the executions that InfluxDB has under another time. `None` if it is right as it is.
pub fn without_doubles(client: &mut Client, batch: &Batch) -> Result<Option<Batch>> {
    let mut times = HashMap::<&Stream, Vec<Time>>::new();
    for (part, lines) in batch.lines_by_part() {
        if let Some(stream) = old_executions(part) {
            times.entry(stream).or_default().extend(lines.map(line::time_of));
        }
    }
    if times.is_empty() {
        return Ok(None);
    }
    let mut stored = HashMap::new();
    for (stream, times) in times {
        stored.insert(stream, if_answered(stored_near(client, stream, times.into_iter()))?);
    }
    Ok(Some(batch.filtered(
        |part, line| match old_executions(part).map(|stream| &stored[stream]) {
            None => true,
            Some(None) => part.lane != Lane::Restored,
            Some(Some(stored)) => {
                let times = line::integer_of(line, "id").and_then(|id| stored.get(&id));
                times.is_none_or(|times| times.contains(&line::time_of(line)))
            }
        },
    )))
}
