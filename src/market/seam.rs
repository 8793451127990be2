//! Finds where two recordings of one channel meet.
//!
//! Messages carry no sequence number and identical ones are legitimate, so content alone proves
//! nothing. Two recordings are lined up as whole runs, and time decides between equal runs.

use std::cmp::Reverse;
use std::time::Duration;

use super::Time;

/// How far apart two receivers may see one message. Under half the snapshot period, so that the
/// identical snapshots of a quiet market cannot be taken for each other.
pub const MAX_SKEW: Duration = Duration::from_millis(2400);
/// Runs are compared this far back, which keeps the search linear.
const CONTEXT: usize = 64;
/// A run with this many changes of value is the same run, even if a stall has held it up.
const UNMISTAKABLE: usize = 8;

/// A message, reduced to what the search needs.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub received: Time,
    /// Equal for messages with equal values, however they are spelled.
    pub value: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seam {
    /// How many of `theirs`, from the front, are already recorded or older than what is.
    pub known: usize,
    /// Our message and their twin, if the seam was found by value.
    pub twins: Option<(Time, Time)>,
    /// How many of ours there are up to that message.
    ours: usize,
}

/// Where `theirs` goes on from the end of `ours`: by value, else by time. `lag_nanos` is how much
/// later they are thought to see a message.
pub fn find(ours: &[Mark], theirs: &[Mark], lag_nanos: i64) -> Seam {
    let Some(last) = ours.last() else {
        return Seam { known: 0, twins: None, ours: 0 };
    };
    let they_are_ahead = (0..theirs.len()).map(|their| (ours.len() - 1, their));
    let they_are_behind =
        (0..ours.len() - 1).filter_map(|our| Some((our, theirs.len().checked_sub(1)?)));
    let best = they_are_ahead
        .chain(they_are_behind)
        .filter_map(|(our, their)| {
            Some((fit(&ours[..=our], &theirs[..=their], lag_nanos)?, our, their))
        })
        .max();
    match best {
        Some((_, our, their)) => Seam {
            known: their + 1,
            twins: Some((ours[our].received, theirs[their].received)),
            ours: our + 1,
        },
        None => {
            let limit = Time(last.received.0.saturating_add(lag_nanos));
            Seam {
                known: theirs.partition_point(|mark| mark.received <= limit),
                twins: None,
                ours: 0,
            }
        }
    }
}

impl Seam {
    /// For each of `theirs`, when we had it, or `None` if we lack it: it is beyond the seam, or it
    /// fell into a lapse of ours between two stretches that agree.
    pub fn align(&self, ours: &[Mark], theirs: &[Mark], lag_nanos: i64) -> Vec<Option<Time>> {
        let guess = |(index, mark): (usize, &Mark)| {
            (index < self.known).then_some(Time(mark.received.0 - lag_nanos))
        };
        let mut times: Vec<_> = theirs.iter().enumerate().map(guess).collect();
        let (mut ours, mut theirs) = (&ours[..self.ours], &theirs[..self.known]);
        while let ([earlier @ .., our], [theirs_earlier @ .., their]) = (ours, theirs) {
            if our.value == their.value {
                times[theirs_earlier.len()] = Some(our.received);
                (ours, theirs) = (earlier, theirs_earlier);
                continue;
            }
            // Runs that are only batched differently never agree for long.
            let agree_again = |&count: &usize| {
                let fit = fit(ours, &theirs[..count], lag_nanos);
                let is_near = Time(our.received.0 + lag_nanos).distance(theirs[count - 1].received)
                    <= MAX_SKEW;
                is_near && fit.is_some_and(|(length, _)| length >= UNMISTAKABLE)
            };
            let Some(count) = (1..theirs.len()).rev().find(agree_again) else { break };
            times[count..theirs.len()].fill(None);
            theirs = &theirs[..count];
        }
        times
    }
}

/// How well two runs agree when their last messages are taken as one: the longer the better, with
/// every run that never disagrees counted as longest, and then the nearer in time.
fn fit(ours: &[Mark], theirs: &[Mark], lag_nanos: i64) -> Option<(usize, Reverse<Duration>)> {
    let pairs = ours.iter().rev().zip(theirs.iter().rev()).take(CONTEXT);
    let compared = pairs.len();
    let (mut agreeing, mut nearest, mut changes, mut value) = (0, Duration::MAX, 0, None);
    for (our, their) in pairs.take_while(|(our, their)| our.value == their.value) {
        agreeing += 1;
        changes += usize::from(value.replace(our.value) != Some(our.value));
        nearest =
            nearest.min(Time(our.received.0.saturating_add(lag_nanos)).distance(their.received));
    }
    let length = if agreeing == compared { CONTEXT } else { agreeing };
    (nearest <= MAX_SKEW || changes >= UNMISTAKABLE).then_some((length, Reverse(nearest)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marks(values: &str, first_millis: i64, step_millis: i64) -> Vec<Mark> {
        let mark = |(index, value)| Mark {
            received: Time::from_millis(first_millis + index as i64 * step_millis),
            value: u64::from(value),
        };
        values.bytes().enumerate().map(mark).collect()
    }

    #[test]
    fn context_beats_time_among_identical_messages() {
        assert_eq!(find(&marks("abxx", 0, 100), &marks("abxxxxc", -200, 100), 0).known, 4);
        assert_eq!(find(&marks("abxxxx", 0, 100), &marks("abx", 300, 100), 0).known, 3);
    }

    #[test]
    fn time_decides_in_a_quiet_market() {
        assert_eq!(find(&marks("sss", 0, 5000), &marks("sssss", 900, 5000), 0).known, 3);
        assert_eq!(find(&marks("s", 0, 5000), &marks("s", 5000, 5000), 0).known, 0);
    }

    #[test]
    fn a_lapse_is_found_between_stretches_that_agree() {
        let lacking = |ours: &str, theirs: &str| -> String {
            let (our_marks, their_marks) = (marks(ours, 0, 100), marks(theirs, 0, 100));
            let times = find(&our_marks, &their_marks, 0).align(&our_marks, &their_marks, 0);
            theirs
                .chars()
                .zip(times)
                .filter_map(|(letter, time)| time.is_none().then_some(letter))
                .collect()
        };
        assert_eq!(lacking("abcfg", "abcdefgh"), "deh");
        assert_eq!(lacking("abcXfg", "abcdefgh"), "h");
    }

    #[test]
    fn without_a_match_the_seam_is_by_time() {
        let seam = find(&marks("abc", 0, 100), &marks("uvwxyz", 0, 100), 100_000_000);
        assert_eq!(seam, Seam { known: 4, twins: None, ours: 0 });
    }
}
