//! Carries over the times whose levels an earlier recorder wrote to InfluxDB. It comes before their
//! messages, so that no shipper finds one without it.

use anyhow::Result;

use super::clock::Clocks;
use super::job::Job;
use super::segment_reader::our_messages;
use crate::archive::{ANY_DESTINATION, History, JITTER};
use crate::market::{Offset, Stream, TICK, Time, widen};

pub fn carry(job: &Job, clocks: &Clocks, stream: &Stream) -> Result<()> {
    let mut ours = Vec::new();
    for (span, history) in job.from.marks_during::<History>(ANY_DESTINATION, stream, &job.span)? {
        let segment = job.from.segments(stream, &span)?.pop();
        let offset = segment.map_or(job.offset, |segment| clocks.offset_of(job, &segment));
        let mut ends = [span.start, span.end.just_before()].map(|end| end + offset);
        if !clocks.is_copy {
            for end in &mut ends {
                *end = twin_time(job, stream, *end + -offset, offset)?.unwrap_or(*end);
            }
        }
        let [first, last] = ends;
        let history = History { offset: history.offset + offset, ..history };
        ours.push((first.min(last)..first.max(last).just_after(), history));
    }
    if ours.is_empty() {
        return Ok(());
    }
    job.into.write(|transaction| {
        transaction.change_marks(ANY_DESTINATION, stream, |marks| marks.extend(ours))
    })
}

/// When we received the message that they have at `time`, if we did. Where boardd has recorded
/// beside the earlier recorder, that tells to the message which levels InfluxDB has.
fn twin_time(job: &Job, stream: &Stream, time: Time, offset: Offset) -> Result<Option<Time>> {
    let mut theirs = our_messages(job.from, stream, &(time.floor(TICK)..time.just_after()))?;
    let Some(value) = theirs.next()?.map(|walk| walk.entry().message.value_without_mid()) else {
        return Ok(None);
    };
    let (expected, mut twins) = (time + offset, Vec::new());
    let mut ours = our_messages(job.into, stream, &widen(&expected.instant(), JITTER))?;
    while let Some(walk) = ours.next()? {
        if walk.entry().message.value_without_mid() == value {
            twins.push(walk.entry().received);
        }
    }
    Ok(twins.into_iter().min_by_key(|twin| twin.distance(expected)))
}
