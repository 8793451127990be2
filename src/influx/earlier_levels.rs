//! Finds out whether a database has the levels of imported history. An earlier recorder's points
//! have other times and tags than ours, so sending those levels would double them.

use std::time::Duration;

use anyhow::Result;

use super::client::Client;
use super::history::level_times;
use super::query::if_answered;
use crate::archive::{ANY_DESTINATION, Archive, EarlierLevels, History, JITTER};
use crate::market::{Span, Stream, Time, overlap, widen};

const MILLISECOND: Duration = Duration::from_millis(1);
/// Keeps live points from waiting long for the answer.
const ASKED_AT_ONCE: Duration = Duration::from_hours(6);

/// Notes what it finds in the ledger. Returns the first part of `span`, for which that is now known.
pub fn look_for(
    client: &mut Client,
    archive: &Archive,
    stream: &Stream,
    span: Span,
) -> Result<Span> {
    let destination = &client.config.destination();
    let known = archive.earlier_levels(destination, stream, &span)?.into_iter();
    // What was present is looked for again: points that are owed may have been lost with it.
    let mut doubtful = known.filter(|(_, found)| *found != Some(EarlierLevels::Absent));
    let Some(first) = doubtful.find_map(|(doubtful, _)| overlap(&doubtful, &span)) else {
        return Ok(span);
    };
    let imported = archive.marks_during::<History>(ANY_DESTINATION, stream, &first)?;
    let Some((run, history)) = imported.into_iter().next() else { return Ok(span) };
    let asked = first.start..first.end.min(run.end).min(first.start + ASKED_AT_ONCE);
    let present =
        if_answered(find(client, stream, &asked, &history))?.unwrap_or(Some(Time::ALWAYS));
    archive.write(|transaction| {
        transaction.change_marks(destination, stream, |marks| {
            marks.insert(asked.clone(), EarlierLevels::Absent);
            let present = present.and_then(|present| overlap(&present, &asked));
            marks.extend(present.map(|present| (present, EarlierLevels::Present)));
        })
    })?;
    Ok(span.start..asked.end)
}

/// The time around `span` in which the database has levels that may be the earlier recorder's.
fn find(
    client: &mut Client,
    stream: &Stream,
    span: &Span,
    history: &History,
) -> Result<Option<Span>> {
    let searched = widen(&(span.start + -history.offset..span.end + -history.offset), JITTER);
    let Some([first, last]) = level_times(client, stream, &searched)? else { return Ok(None) };
    // boardd may have recorded beside it into another database, at whole milliseconds.
    let are_ours = client.config.database != history.database
        && [first, last].iter().all(|time| time.floor(MILLISECOND) == *time);
    Ok((!are_ours).then(|| widen(&(first + history.offset..last + history.offset), JITTER)))
}
