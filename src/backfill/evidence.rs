//! What a reply to a range of slots is evidence for. A declared source may heed only one end of
//! the range, or cut its reply at a limit that nobody has declared, so silence alone proves little.

use super::planner::Slots;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    /// The reply has every row of these slots.
    pub whole: Slots,
    /// These must be asked for again.
    pub unanswered: Vec<Slots>,
    pub reach: Reach,
}

/// The most that one reply of the source has held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Reach {
    /// From its first row to its last, where those were of different days.
    slots: i64,
    rows: usize,
}

/// `settled` is the part of `asked` in which no row can still appear, `rows` has each row's slot,
/// and `reach` is what earlier replies have shown. `None` if the reply is about another time.
pub fn weigh(
    asked: &Slots,
    settled: Slots,
    rows: &[i64],
    mut reach: Reach,
    day_around: impl Fn(i64) -> Slots,
) -> Option<Evidence> {
    let settled = settled.start..settled.end.max(settled.start);
    let day = day_around(asked.start);
    let is_in_reach = asked.end <= day.end || asked.end - asked.start <= reach.slots;
    let whole = match rows.iter().min().zip(rows.iter().max()) {
        Some((&first, &last)) if first < asked.end && last >= asked.start => {
            if last >= day_around(first).end {
                reach.slots = reach.slots.max(last + 1 - first);
            }
            reach.rows = reach.rows.max(rows.len());
            if is_in_reach && rows.len() < reach.rows { asked.clone() } else { first..last + 1 }
        }
        // A source that is asked by date sends the day's other rows.
        Some((first, last)) if day.contains(first) && day.contains(last) => day,
        Some(_) => return None,
        None if is_in_reach => asked.clone(),
        None => {
            let piece = |start: i64| {
                let end = day_around(start).end.max(start + reach.slots).min(settled.end);
                (start < settled.end).then_some(start..end)
            };
            let pieces = std::iter::successors(piece(settled.start), |last| piece(last.end));
            return Some(Evidence { whole: 0..0, unanswered: pieces.collect(), reach });
        }
    };
    let [start, end] = [whole.start, whole.end].map(|slot| slot.clamp(settled.start, settled.end));
    let unanswered = [settled.start..start, end..settled.end];
    let unanswered = unanswered.into_iter().filter(|slots| !slots.is_empty()).collect();
    Some(Evidence { whole: start..end, unanswered, reach })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn day_around(slot: i64) -> Slots {
        slot / 10 * 10..slot / 10 * 10 + 10
    }

    #[test]
    fn no_row_is_passed_over_whichever_end_a_source_heeds() {
        let mut random = fastrand::Rng::with_seed(5);
        for round in 0..4000 {
            let density = random.u8(..);
            let open_days = Vec::from_iter((0..10).map(|_| random.u8(..4) > 0));
            let all =
                (0..100).filter(|slot| open_days[*slot as usize / 10] && random.u8(..) < density);
            let all = Vec::from_iter(all);
            let within =
                |slots: Slots| all.iter().copied().filter(move |slot| slots.contains(slot));
            let answer = |asked: &Slots| match round % 5 {
                0 => Vec::from_iter(within(asked.clone())),
                1 => Vec::from_iter(within(asked.clone()).take(7)),
                2 => Vec::from_iter(within(asked.clone()).rev().take(7)),
                3 => Vec::from_iter(within(day_around(asked.start))),
                _ => Vec::from_iter(within(asked.start..day_around(asked.start).end)),
            };
            let (mut asks, mut reach) = (Vec::from_iter(std::iter::once(0..100)), Reach::default());
            let mut covered = BTreeSet::new();
            while let Some(asked) = asks.pop() {
                let rows = answer(&asked);
                let Some(evidence) = weigh(&asked, asked.clone(), &rows, reach, day_around) else {
                    panic!("round {round}: {rows:?} for {asked:?}");
                };
                assert!(
                    within(evidence.whole.clone()).all(|slot| rows.contains(&slot)),
                    "round {round}"
                );
                covered.extend(evidence.whole);
                asks.extend(evidence.unanswered);
                reach = evidence.reach;
            }
            assert_eq!(covered.len(), 100);
        }
    }

    #[test]
    fn the_latest_rows_say_nothing_about_older_times() {
        assert_eq!(
            weigh(&(0..30), 0..30, &[95, 96], Reach { slots: 100, rows: 100 }, day_around),
            None
        );
    }
}
