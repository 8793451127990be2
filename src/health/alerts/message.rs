//! The words of an alert.

use std::time::Duration;

use anyhow::Result;

use super::tracker::News;
use crate::archive::{Archive, Directory};
use crate::config::Config;
use crate::health::finding::Topic;
use crate::health::history::Trouble;
use crate::market::{Dataset, EXECUTIONS_KEPT, Reason, Span, Stream, Time, brief_duration, count};

/// A gap that a trouble lies in has begun no earlier than this before it was noticed.
const NOTICED_WITHIN: Duration = Duration::from_mins(10);

pub fn test_message() -> String {
    format!("{}: this is a test, from `boardd check --alerts`.", sender())
}

fn sender() -> String {
    format!("boardd on {}", rustix::system::uname().nodename().to_string_lossy())
}

pub fn write_message(news: &News, config: &Config, directory: &Directory, now: Time) -> String {
    let loss = |trouble: &Trouble| {
        let found = Archive::read(directory)
            .and_then(|archive| describe_loss(trouble, config, &archive, now));
        found.unwrap_or_else(|_| "What was lost is not known: see `boardd gaps`.".into())
    };
    let length = |trouble: &Trouble| brief_duration(trouble.to.unwrap_or(now).since(trouble.from));
    match news {
        News::Began(trouble) => {
            format!("{} has a trouble, since {}: {}.", sender(), trouble.from.local(), trouble.text)
        }
        News::Ended(trouble) => format!(
            "{}: the trouble of {} is over, after {}. {} It was: {}.",
            sender(),
            trouble.from.local(),
            length(trouble),
            loss(trouble),
            trouble.text
        ),
        News::Crashes(crashes, trouble) => {
            let when = match crashes {
                1 => "a crash or a power cut at".into(),
                several => format!("{several} crashes or power cuts since"),
            };
            format!(
                "{} has started again, after {when} {}. {}",
                sender(),
                trouble.from.local(),
                loss(trouble)
            )
        }
    }
}

fn describe_loss(
    trouble: &Trouble,
    config: &Config,
    archive: &Archive,
    now: Time,
) -> Result<String> {
    let during = trouble.from..trouble.to.unwrap_or(now).min(now);
    let mut losses = Vec::new();
    for stream in config.recorded() {
        let lost = match (&stream.dataset, trouble.topic) {
            (Dataset::Executions, Topic::ExpiringExecutions) => {
                let expired = during.start - EXECUTIONS_KEPT..during.end - EXECUTIONS_KEPT;
                lost_in(archive, &stream, &expired, now)?
            }
            (Dataset::Board, _) => lost_in(archive, &stream, &during, now)?,
            (Dataset::Ticker, _) if !config.records(&Dataset::Board) => {
                lost_in(archive, &stream, &during, now)?
            }
            _ => continue,
        };
        if !lost.is_empty() {
            let length = brief_duration(lost.iter().sum());
            losses.push(format!("{length} of {stream}, in {}", count(lost.len() as u64, "gap")));
        }
    }
    Ok(match losses.is_empty() {
        true => "Nothing was lost.".into(),
        false => format!("Lost: {}.", losses.join("; ")),
    })
}

/// The lengths of the gaps that reach into `span`, from their own starts.
fn lost_in(archive: &Archive, stream: &Stream, span: &Span, now: Time) -> Result<Vec<Duration>> {
    let timeline = archive.timeline(stream, &(span.start - NOTICED_WITHIN..span.end), now)?;
    let is_loss = |reason| !matches!(reason, Reason::Maintenance | Reason::NotRecorded);
    let lost = timeline.gaps().filter(|(gap, reason)| is_loss(*reason) && gap.end > span.start);
    Ok(lost.map(|(gap, _)| gap.end.since(gap.start)).collect())
}
