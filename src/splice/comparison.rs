//! One recording's waiting messages beside the held ones that it has not brought yet.

use std::collections::BTreeMap;

use super::held::Held;
use super::line_up::{Twin, line_up};
use super::mark::Mark;
use super::pairing::{Anchor, Prior};
use super::verdict::Unseen;
use crate::market::{Span, Time};

/// The held messages that a recording has brought, by stamp.
#[derive(Default)]
pub struct Seen(BTreeMap<Time, Sighting>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sighting {
    Whole,
    /// As part of other diffs, of which more may follow.
    Rebatched,
}

/// A held message's stamp and time.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub stamp: Time,
    pub time: Time,
}

pub struct Comparison {
    /// The held messages that twins are indexes into.
    pub places: Vec<Place>,
    /// For each waiting message.
    pub twins: Vec<Option<Twin>>,
    /// For each waiting message, the earliest sure twin among it and those after it.
    pub ceilings: Vec<Option<Place>>,
    /// For each waiting message, how many messages on the next sure twin is.
    pub twins_ahead: Vec<u32>,
    pub unseen: Vec<Unseen>,
    pub anchors: Vec<Anchor>,
    they_have: Vec<bool>,
}

impl Seen {
    pub fn forget_before(&mut self, time: Time) {
        while self.0.first_key_value().is_some_and(|(&stamp, _)| stamp < time) {
            self.0.pop_first();
        }
    }

    /// Compares `theirs` with what is held in `span`, apart from what came over the same `link`.
    pub fn compare(
        &self,
        held: &Held,
        span: &Span,
        link: Option<usize>,
        began: Time,
        theirs: &[&Mark],
        prior: &Prior,
    ) -> Comparison {
        let (mut places, mut ours, mut was_seen) = (Vec::new(), Vec::new(), Vec::new());
        let mut sightings = self.0.range(span.start..).peekable();
        for message in held.within(span).filter(|held| link.is_none() || held.link != link) {
            while sightings.next_if(|(stamp, _)| **stamp < message.stamp).is_some() {}
            let sighting = sightings.next_if(|(stamp, _)| **stamp == message.stamp);
            if sighting.is_none_or(|(_, sighting)| *sighting == Sighting::Rebatched) {
                // Worked out here, it is kept for the next comparison.
                message.mark.value();
                places.push(Place { stamp: message.stamp, time: message.mark.time });
                ours.push(message.mark.clone());
                was_seen.push(sighting.is_some());
            }
        }
        let mut alignment = line_up(&ours, theirs, prior);
        if link.is_none() {
            alignment.add_strays(&ours, theirs, prior, began);
        }
        let keeps_no_mid = theirs.iter().any(|their| their.message.lacks_mid());
        let is_optional = |our: usize| keeps_no_mid && ours[our].message.is_empty_diff();
        let unseen = (0..ours.len())
            .filter(|&our| !alignment.they_have[our] && !was_seen[our] && !is_optional(our));
        let unseen = unseen.map(|our| Unseen {
            stamp: places[our].stamp,
            kind: ours[our].kind(),
            value: ours[our].value(),
        });
        let (unseen, mut ceilings) = (unseen.collect(), vec![None; theirs.len()]);
        let mut earliest: Option<Place> = None;
        for (ceiling, twin) in ceilings.iter_mut().zip(&alignment.twins).rev() {
            if let Some(our) = twin.and_then(Twin::sure)
                && earliest.is_none_or(|later| places[our].stamp < later.stamp)
            {
                earliest = Some(places[our]);
            }
            *ceiling = earliest;
        }
        let mut twins_ahead = vec![0; theirs.len()];
        for their in (1..theirs.len()).rev() {
            let is_sure = alignment.twins[their - 1].and_then(Twin::sure).is_some();
            twins_ahead[their - 1] = if is_sure { 0 } else { twins_ahead[their] + 1 };
        }
        let (twins, anchors, they_have) = (alignment.twins, alignment.anchors, alignment.they_have);
        Comparison { places, twins, ceilings, twins_ahead, unseen, anchors, they_have }
    }

    /// Notes the twins of the first `count` messages, which have left the queue.
    pub fn note(&mut self, comparison: &Comparison, count: usize) {
        let mut is_rebatched = comparison.they_have.clone();
        for (index, twin) in comparison.twins.iter().enumerate() {
            if let Some(Twin::Same(our) | Twin::Guessed(our) | Twin::Elsewhere(our)) = *twin {
                is_rebatched[our] = false;
                if index < count {
                    self.0.insert(comparison.places[our].stamp, Sighting::Whole);
                }
            }
        }
        for (place, _) in comparison.places.iter().zip(is_rebatched).filter(|(_, is)| *is) {
            self.0.insert(place.stamp, Sighting::Rebatched);
        }
    }
}
