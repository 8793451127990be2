//! One recorder at a time ships a product's board and ticker to a database. Two would store each
//! level twice, since their times differ. The one that ships keeps a claim there, and the others
//! stand by until it leaves or falls silent. The ledger has the times that others may have shipped.

mod points;
mod turn;

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use rangemap::RangeMap;

use self::points::{Claimant, Shown};
use self::turn::{Claim, SILENT_AFTER, Standing, Turn, holder, turn};
use super::batch::{Batch, Lane};
use super::client::Client;
use super::query::if_answered;
use crate::archive::{Archive, Foreign};
use crate::market::{Dataset, Stream, Time, Uptime};

const RENEW_EVERY: Duration = Duration::from_secs(10);
const ASK_AGAIN_AFTER: Duration = Duration::from_hours(1);
const LONGEST_WAIT_FOR_RIVALS: Duration = Duration::from_millis(500);
/// Within what InfluxDB 3 will search.
const SEARCHED_ON_VERSION_3: Duration = Duration::from_hours(48);

pub struct Claims {
    own: Claimant,
    destination: String,
    can_watch: bool,
    standings: BTreeMap<String, Standing>,
    reviewed: Time,
    /// The time of the renewals that are in the batch.
    renewing: Option<Time>,
    /// When InfluxDB last would not show the claims.
    unanswered: Time,
    /// A claim that InfluxDB had acknowledged is gone, and so may other points be.
    pub has_seen_a_loss: bool,
}

impl Claims {
    pub fn new(archive: &Archive, destination: &str, can_watch: bool) -> Result<Self> {
        let foreign = archive.all_marks::<Foreign>(destination)?.into_iter();
        let left_to_others = foreign.filter(|(_, span, _)| span.end == Time::MAX);
        Ok(Self {
            own: Claimant::new(archive)?,
            destination: destination.into(),
            can_watch,
            standings: left_to_others
                .map(|(stream, ..)| (stream.names().1.into(), Standing::Unknown))
                .collect(),
            reviewed: Time::MIN,
            renewing: None,
            unanswered: Time::MIN,
            has_seen_a_loss: false,
        })
    }

    /// After a failure, in which another may have taken over.
    pub fn doubt(&mut self) {
        (self.reviewed, self.unanswered) = (Time::MIN, Time::MIN);
    }

    /// For a database that is new.
    pub fn forget(&mut self) {
        self.standings.values_mut().for_each(|standing| *standing = Standing::Unknown);
        self.renewing = None;
        self.doubt();
    }

    /// Settles who ships the batch's products. Returns false if that has changed what the batch
    /// may hold. Otherwise our renewals are added to it when they are due.
    pub fn review(
        &mut self,
        client: &mut Client,
        archive: &Archive,
        batch: &mut Batch,
        now: Time,
    ) -> Result<bool> {
        let streams = batch.parts().iter().filter_map(|part| part.stream.as_ref());
        for stream in streams.filter(|stream| stream.dataset.is_spliced()) {
            if !self.standings.contains_key(stream.names().1) {
                self.standings.insert(stream.names().1.into(), Standing::Unknown);
                self.reviewed = Time::MIN;
            }
        }
        if self.standings.is_empty() || self.reviewed.distance(now) < RENEW_EVERY {
            return Ok(true);
        }
        let foreign = archive.all_marks::<Foreign>(&self.destination)?;
        let has_taken_all = self.settle(client, archive, now)?;
        self.reviewed = now;
        if archive.all_marks(&self.destination)? != foreign {
            self.renewing = None;
            return Ok(false);
        }
        if !has_taken_all && self.renewing.is_none() {
            batch.lines.extend(self.own.lines(&self.our_products(), false, now));
            batch.note(None, now.instant(), Lane::Own);
            self.renewing = Some(now);
        }
        Ok(true)
    }

    /// Returns whether each product's claim has just been written.
    fn settle(&mut self, client: &mut Client, archive: &Archive, now: Time) -> Result<bool> {
        let (started, products) = (Uptime::now(), Vec::from_iter(self.standings.keys().cloned()));
        let Some(shown) = self.read(client, now)? else {
            // Where nothing has said that another is shipping, we do, and a reader will stand by.
            for product in &products {
                if self.standings[product] == Standing::Unknown {
                    self.take_over(archive, product, &[], now)?;
                }
            }
            return Ok(false);
        };
        let mut free = Vec::new();
        for product in &products {
            let claims = shown.of(product);
            let standing = match &self.standings[product] {
                Standing::Ours(acknowledged) if self.own.last_claimed(claims) < *acknowledged => {
                    self.has_seen_a_loss = true;
                    &Standing::Unknown
                }
                // The holder may have been cut off for as long.
                Standing::Theirs(..) if self.reviewed.distance(now) >= SILENT_AFTER => {
                    &Standing::Unknown
                }
                standing => standing,
            };
            match turn(claims, &self.own.recorder, standing, self.can_watch, now) {
                Turn::Keep => {}
                Turn::Take => free.push(product.clone()),
                Turn::StandBy(holder) if matches!(standing, Standing::Theirs(watched, _) if watched == holder) =>
                    {}
                Turn::StandBy(holder) => self.stand_by(archive, product, claims, holder, now)?,
            }
        }
        if !free.is_empty() {
            client.write(&self.own.lines(&free, false, now))?;
            // By then a rival that found them free at the same moment has written its claim too.
            std::thread::sleep((2 * started.elapsed()).min(LONGEST_WAIT_FOR_RIVALS));
            let after = self.read(client, now)?.unwrap_or_default();
            for product in &free {
                let before = shown.of(product);
                let is_rival =
                    |claim: &&Claim| claim.recorder != self.own.recorder && !before.contains(claim);
                match holder(after.of(product)).filter(is_rival) {
                    Some(rival) => self.stand_by(archive, product, before, rival, now)?,
                    None => self.take_over(archive, product, before, now)?,
                }
            }
        }
        Ok(free == products)
    }

    fn stand_by(
        &mut self,
        archive: &Archive,
        product: &str,
        claims: &[Claim],
        holder: &Claim,
        now: Time,
    ) -> Result<()> {
        let since = self.own.last_claimed(claims);
        self.change_foreign(archive, product, |foreign| foreign.insert(since..Time::MAX, Foreign))?;
        self.standings.insert(product.into(), Standing::Theirs(holder.clone(), now));
        Ok(())
    }

    /// Notes until when others have shipped since we last did.
    fn take_over(
        &mut self,
        archive: &Archive,
        product: &str,
        claims: &[Claim],
        now: Time,
    ) -> Result<()> {
        let since = self.own.last_claimed(claims);
        let others = || claims.iter().filter(|claim| claim.time > since);
        // An archive that has moved here has shipped its own messages.
        let is_foreign = others().any(|claim| claim.archive != self.own.archive);
        let end = others().map(Claim::end).max().unwrap_or(now);
        self.change_foreign(archive, product, |foreign| {
            if is_foreign {
                foreign.insert(since..end, Foreign);
            }
            foreign.remove(end..Time::MAX);
        })?;
        self.standings.insert(product.into(), Standing::Ours(Time::MIN));
        Ok(())
    }

    fn change_foreign(
        &self,
        archive: &Archive,
        product: &str,
        change: impl Fn(&mut RangeMap<Time, Foreign>),
    ) -> Result<()> {
        archive.write(|transaction| {
            [Dataset::Board, Dataset::Ticker].into_iter().try_for_each(|dataset| {
                transaction.change_marks(&self.destination, &Stream::new(dataset, product), &change)
            })
        })
    }

    /// `None` if InfluxDB will not show them.
    fn read(&mut self, client: &mut Client, now: Time) -> Result<Option<Shown>> {
        if self.unanswered.distance(now) < ASK_AGAIN_AFTER {
            return Ok(None);
        }
        let is_settled = self.reviewed.distance(now) < SILENT_AFTER
            && self.our_products().len() == self.standings.len();
        let start = match (is_settled, client.has_third_engine()) {
            (true, _) => now - 10 * SILENT_AFTER,
            (false, true) => now - SEARCHED_ON_VERSION_3,
            (false, false) => Time(0),
        };
        let shown = if_answered(Shown::read(client, &(start..now + 2 * SILENT_AFTER)))?;
        if shown.is_none() && !self.is_standing_by() {
            self.unanswered = now;
        }
        Ok(shown)
    }

    pub fn is_standing_by(&self) -> bool {
        self.standings.values().any(|standing| matches!(standing, Standing::Theirs(..)))
    }

    fn our_products(&self) -> Vec<String> {
        let ours =
            self.standings.iter().filter(|(_, standing)| matches!(standing, Standing::Ours(_)));
        ours.map(|(product, _)| product.clone()).collect()
    }

    /// The batch has been stored.
    pub fn confirm(&mut self) {
        let Some(time) = self.renewing.take() else { return };
        for standing in self.standings.values_mut() {
            if let Standing::Ours(acknowledged) = standing {
                *acknowledged = time;
            }
        }
    }

    /// Lets another recorder take over at once.
    pub fn leave(&mut self, client: &mut Client, now: Time) -> Result<()> {
        let lines = self.own.lines(&self.our_products(), true, now);
        self.forget();
        if lines.is_empty() { Ok(()) } else { client.write(&lines).map(drop) }
    }

    /// Why boards are not shipped.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        self.standings.iter().filter_map(|(product, standing)| match standing {
            Standing::Theirs(Claim { host, .. }, _) => Some(format!(
                "another recorder, on {host}, ships {product}'s board and ticker to this database, and two \
                 would store each level twice. This one takes over when that one stops; to ship both, \
                 name another `database`"
            )),
            _ => None,
        })
    }
}
