//! Measures how far another recorder's clock is from ours.

use std::collections::HashSet;
use std::time::Duration;

use super::line_up::{Twin, line_up};
use super::mark::Mark;
use super::pairing::{NEAR, Prior};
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
    for (their, twin) in theirs.iter().zip(alignment.twins.iter().copied()) {
        let Some(Twin::Same(our) | Twin::Rebatched(our) | Twin::Guessed(our)) = twin else {
            continue;
        };
        let offset = ours[our].time.offset_from(their.time);
        if !matches!(twin, Some(Twin::Guessed(_))) || offset.distance(expected) <= FARTHEST_GUESS {
            offsets.push(offset);
            values.insert(their.value());
            overlaps |= spans(ours, their.time + expected);
        }
    }
    // A file may well begin with a copy of the message that the file before it ends with.
    let is_convincing = values.len() > 1 || overlaps;
    let twins = offsets.len();
    let anchored = Offset::median(alignment.anchors.iter().map(|anchor| anchor.offset).collect());
    // A market maker may well repeat a few messages. To move a clock by them, none may be left over.
    let leaves_some_over = |offset: Offset| {
        let mut their_rest = theirs.iter().zip(&alignment.twins).filter(|(_, twin)| twin.is_none());
        let mut our_rest = ours.iter().zip(&alignment.they_have).filter(|(_, has)| !**has);
        their_rest.any(|(their, _)| spans(ours, their.time + offset))
            || our_rest.any(|(our, _)| spans(theirs, our.time + -offset))
    };
    let is_borne_out = |offset: Offset| {
        let is_bold = anchored.is_none() && offset.distance(expected) > NEAR;
        2 * twins >= shared(ours, theirs, offset) && !(is_bold && leaves_some_over(offset))
    };
    match anchored.or(Offset::median(offsets)) {
        Some(offset) if is_convincing && (twins >= PLENTY || is_borne_out(offset)) => {
            Measurement::Agree(offset)
        }
        _ if shared(ours, theirs, expected) >= CONTRADICTING => Measurement::Disagree,
        _ => Measurement::Unknown,
    }
}

fn spans(run: &[Mark], time: Time) -> bool {
    run.first()
        .zip(run.last())
        .is_some_and(|(first, last)| (first.time..=last.time).contains(&time))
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
