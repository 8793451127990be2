//! Whose turn it is to ship one product, by the claims that the database shows. No I/O.

use std::time::Duration;

use crate::market::Time;

/// Claims this close together are rivals. No holder ships for longer without renewing its own.
pub const RIVALRY: Duration = Duration::from_secs(15);
pub const SILENT_AFTER: Duration = Duration::from_secs(30);

/// A recorder's latest word on a product.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub recorder: String,
    pub archive: String,
    pub host: String,
    pub time: Time,
    pub has_left: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Unknown,
    /// With the time of our last claim that InfluxDB has acknowledged.
    Ours(Time),
    /// With the holder's claim, and since when that has been seen not to change.
    Theirs(Claim, Time),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Turn<'a> {
    Keep,
    /// Write a claim, and then look whether a rival has won.
    Take,
    StandBy(&'a Claim),
}

impl Claim {
    /// Its recorder has shipped nothing that was received later.
    pub fn end(&self) -> Time {
        if self.has_left { self.time } else { self.time + RIVALRY }
    }
}

/// Of the rivals that have not left, every recorder picks the same.
pub fn holder(claims: &[Claim]) -> Option<&Claim> {
    let latest = claims.iter().map(|claim| claim.time).max()?;
    let rivals = claims.iter().filter(|claim| !claim.has_left && claim.end() >= latest);
    rivals.min_by_key(|claim| &claim.recorder)
}

/// An old claim may only show that InfluxDB was down, so a recorder watches it before it takes
/// over. A command cannot wait for that.
pub fn turn<'a>(
    claims: &'a [Claim],
    own: &str,
    standing: &Standing,
    can_watch: bool,
    now: Time,
) -> Turn<'a> {
    let Some(holder) = holder(claims) else { return Turn::Take };
    if holder.recorder == own {
        let is_held = matches!(standing, Standing::Ours(_)) && now <= holder.end();
        return if is_held { Turn::Keep } else { Turn::Take };
    }
    let silent_since = match standing {
        _ if !can_watch => holder.time,
        Standing::Theirs(watched, since) if watched == holder => *since,
        _ => now,
    };
    if silent_since + SILENT_AFTER <= now { Turn::Take } else { Turn::StandBy(holder) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim(recorder: &str, secs: i64, has_left: bool) -> Claim {
        let (archive, host) = (String::new(), String::new());
        Claim { recorder: recorder.into(), archive, host, time: Time::from_secs(secs), has_left }
    }

    #[test]
    fn rivals_agree_and_a_later_holder_stays() {
        let (ours, now) = (Standing::Ours(Time::MIN), Time::from_secs(105));
        let rivals = [claim("a", 100, false), claim("b", 104, false)];
        assert_eq!(turn(&rivals, "a", &ours, true, now), Turn::Keep);
        assert_eq!(turn(&rivals, "b", &ours, true, now), Turn::StandBy(&rivals[0]));
        let taken_over = [claim("a", 60, false), claim("b", 104, false)];
        assert_eq!(turn(&taken_over, "a", &ours, true, now), Turn::StandBy(&taken_over[1]));
        let left = [claim("a", 60, false), claim("b", 104, true)];
        assert_eq!(turn(&left, "c", &Standing::Unknown, true, now), Turn::Take);
    }

    #[test]
    fn an_old_claim_is_watched_before_it_is_taken() {
        let (claims, now) = ([claim("a", 0, false)], Time::from_secs(1000));
        let watched = |secs| Standing::Theirs(claims[0].clone(), Time::from_secs(secs));
        for standing in [Standing::Unknown, watched(971)] {
            assert_eq!(turn(&claims, "b", &standing, true, now), Turn::StandBy(&claims[0]));
        }
        assert_eq!(turn(&claims, "b", &watched(970), true, now), Turn::Take);
        assert_eq!(turn(&claims, "b", &Standing::Unknown, false, now), Turn::Take);
    }
}
