//! Finds where a capture meets the recordings on either side of a hole.
//!
//! Another recorder saw the same messages at slightly other times, so the edge is found by value,
//! for each kind of message apart: two connections need not interleave their channels alike.

use anyhow::Result;

use super::lane::{LOOK_BACK, Window};
use crate::archive::{Archive, Stream};
use crate::bitflyer::Kind;
use crate::market::seam::{self, Mark};
use crate::market::{Span, Time};
use crate::replay::Merge;

/// Snapshots come first: they tell how far the clocks differ, however diffs are batched.
const KINDS: [Kind; 3] = [Kind::Snapshot, Kind::Diff, Kind::Ticker];

pub struct Edge {
    /// For each kind, the number of the first message after the edge.
    numbers: [u64; KINDS.len()],
    /// The neighbour's stamp that is nearest to the hole.
    pub stamp: Option<Time>,
}

/// A kind's messages with their numbers, in order towards the hole.
type Run = (Vec<Mark>, Vec<u64>);

impl Edge {
    pub fn is_before(&self, kind: Kind, number: u64) -> bool {
        KINDS.iter().zip(self.numbers).any(|(&other, first)| other == kind && first <= number)
    }

    /// Where a hole that starts at `time` begins. With `is_plain` nothing can be a repeat.
    pub fn entry(
        archive: &Archive,
        stream: &Stream,
        time: Time,
        is_plain: bool,
        window: &Window,
    ) -> Result<Self> {
        let recorded = recorded(archive, stream, time - LOOK_BACK..time.just_after())?;
        let stamp = recorded.iter().map(|&(_, _, stamp)| stamp).max();
        if is_plain || time == Time::MIN {
            return Ok(Self { numbers: [0; KINDS.len()], stamp });
        }
        let past_window = window.held.back().map_or(0, |last| last.number + 1);
        let numbers = known(&recorded, window, time, 1)
            .map(|(known, numbers)| numbers.get(known).copied().unwrap_or(past_window));
        Ok(Self { numbers, stamp })
    }

    /// Where a hole that ends at `time` ends: the same search, with time running backwards.
    pub fn exit(archive: &Archive, stream: &Stream, time: Time, window: &Window) -> Result<Self> {
        let recorded = recorded(archive, stream, time..time + LOOK_BACK)?;
        let stamp = recorded.iter().map(|&(_, _, stamp)| stamp).min();
        let numbers = known(&recorded, window, time, -1)
            .map(|(known, numbers)| numbers.get(known).map_or(0, |last_new| last_new + 1));
        Ok(Self { numbers, stamp })
    }
}

/// Each message's kind, mark and stamp.
fn recorded(archive: &Archive, stream: &Stream, span: Span) -> Result<Vec<(Kind, Mark, Time)>> {
    let mut merge = Merge::new(archive, archive.segments(stream, &span)?, span);
    let mut recorded = Vec::new();
    while let Some(walk) = merge.next()? {
        let entry = walk.entry();
        let mark = Mark { received: entry.received, value: entry.message.value() };
        recorded.extend(entry.stamp.map(|stamp| (entry.message.kind, mark, stamp)));
    }
    Ok(recorded)
}

/// For each kind: how many of the window's messages, counted towards the hole, are not in it, and
/// all their numbers in that order. `sign` is -1 to approach the hole from its end.
fn known(
    recorded: &[(Kind, Mark, Time)],
    window: &Window,
    edge: Time,
    sign: i64,
) -> [(usize, Vec<u64>); KINDS.len()] {
    let turn = |mark: Mark| Mark { received: Time(mark.received.0.saturating_mul(sign)), ..mark };
    let edge = Time(edge.0.saturating_mul(sign));
    let ends = [window.held.front(), window.held.back()].into_iter().flatten();
    let overlaps = ends.into_iter().any(|held| held.received.0.saturating_mul(sign) <= edge.0);
    let mut lag_nanos = None;
    KINDS.map(|kind| {
        let ours = recorded.iter().filter(|(other, ..)| *other == kind);
        let mut ours: Vec<Mark> = ours.map(|&(_, mark, _)| turn(mark)).collect();
        let theirs = window.held.iter().filter(|held| held.message.kind == kind);
        let (mut theirs, mut numbers): Run = theirs
            .map(|held| {
                (turn(Mark { received: held.received, value: held.message.value() }), held.number)
            })
            .unzip();
        if sign < 0 {
            ours.reverse();
            theirs.reverse();
            numbers.reverse();
        }
        let seam = seam::find(&ours, &theirs, lag_nanos.unwrap_or(0));
        // A capture that only touches the recording may well begin with a diff that recurs.
        let is_convincing = overlaps
            || kind != Kind::Diff
            || lag_nanos.is_some()
            || theirs[..seam.known].iter().any(|mark| mark.value != theirs[0].value);
        match seam.twins.filter(|_| is_convincing) {
            Some((our, their)) => {
                lag_nanos.get_or_insert(their.0 - our.0);
                (seam.known, numbers)
            }
            None => {
                let limit = edge.0.saturating_add(lag_nanos.unwrap_or(0));
                (theirs.partition_point(|mark| mark.received.0 <= limit), numbers)
            }
        }
    })
}
