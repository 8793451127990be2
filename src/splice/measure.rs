//! Measures how far another recorder's clock is from ours.

use std::collections::HashSet;
use std::time::Duration;

use super::lag::median;
use super::line_up::{Twin, line_up};
use super::mark::Mark;
use super::pairing::Prior;
use crate::market::{Offset, Time};

/// Two runs that both have this many messages of one time, and share none, are not of that time.
const CONTRADICTING: usize = 8;
/// This many twins agree, whatever else the runs hold.
const PLENTY: usize = 32;
/// Two or three shared messages are believed only up to this offset.
const FARTHEST_GUESS: Duration = Duration::from_secs(35);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measurement {
    /// They share messages, and this offset takes their times to ours.
    Agree(Offset),
    /// At the expected offset they overlap, and hold other messages.
    Disagree,
    Unknown,
}

/// Searches up to `reach` either side of the `expected` offset.
pub fn measure(ours: &[Mark], theirs: &[Mark], expected: Offset, reach: Duration) -> Measurement {
    let prior =
        Prior { offset: expected, unstalled: expected, reach, last_twin: None, anchors: &[] };
    let alignment = line_up(ours, &theirs.iter().collect::<Vec<_>>(), &prior);
    let (mut offsets, mut values, mut overlaps) = (Vec::new(), HashSet::new(), false);
    for (their, twin) in theirs.iter().zip(alignment.twins) {
        let Some(Twin::Same(our) | Twin::Rebatched(our) | Twin::Guessed(our)) = twin else {
            continue;
        };
        let offset = ours[our].time.offset_from(their.time);
        if !matches!(twin, Some(Twin::Guessed(_))) || offset.distance(expected) <= FARTHEST_GUESS {
            offsets.push(offset);
            values.insert(their.value());
            overlaps |=
                (ours[0].time..=ours[ours.len() - 1].time).contains(&(their.time + expected));
        }
    }
    // A file may well begin with a copy of the message that the file before it ends with.
    let is_convincing = values.len() > 1 || overlaps;
    let twins = offsets.len();
    let anchored = median(alignment.anchors.iter().map(|anchor| anchor.offset).collect());
    match anchored.or(median(offsets)) {
        Some(offset)
            if is_convincing && (twins >= PLENTY || 2 * twins >= shared(ours, theirs, offset)) =>
        {
            Measurement::Agree(offset)
        }
        _ if shared(ours, theirs, expected) >= CONTRADICTING => Measurement::Disagree,
        _ => Measurement::Unknown,
    }
}

/// How many messages the runs should have in common at an offset.
fn shared(ours: &[Mark], theirs: &[Mark], offset: Offset) -> usize {
    let bounds =
        |times: &[Time]| times.first().zip(times.last()).map(|(&first, &last)| first..=last);
    let within = |times: Vec<Time>, other: &[Time]| -> Vec<Time> {
        let bounds = bounds(other);
        times.into_iter().filter(|time| bounds.as_ref().is_some_and(|b| b.contains(time))).collect()
    };
    let theirs: Vec<Time> = theirs.iter().map(|mark| mark.time + offset).collect();
    let ours = within(ours.iter().map(|mark| mark.time).collect(), &theirs);
    within(theirs, &ours).len().min(ours.len())
}
