//! Finds damage by reading, marks it as a gap, and lifts the marks of what reads well again.

use anyhow::Result;
use rangemap::RangeSet;
use rusqlite::params;

use super::connection::{Archive, Transaction};
use super::coverage::State;
use super::fault::{self, Damage};
use super::segment::Segment;
use super::store::{COLUMNS, Found};
use super::walk::{Absence, Next, Walk};
use crate::market::{Kind, Reason, Span, Stream, Time, overlap};

/// Messages that are damaged, or were until another recording took their place.
#[derive(Clone, Debug)]
pub struct Loss {
    pub absence: Absence,
    /// The time that they leave unknown. A board's runs on to the next snapshot.
    pub gap: Span,
}

impl Loss {
    pub fn is_replaced(&self) -> bool {
        self.absence.reason.is_none()
    }
}

impl Archive {
    /// Decompresses a stream's records that reach into `span`.
    pub fn losses(&self, stream: &Stream, span: &Span) -> Result<Vec<Loss>> {
        let mut losses = Vec::new();
        for segment in self.segments(stream, span)? {
            losses.append(&mut self.losses_in(segment, span)?);
        }
        for reply in self.replies(stream, span)? {
            let (reason, records) = match self.record(reply.record)? {
                Some(Found::Damaged(_)) => (Some(Reason::Damaged), vec![reply.record]),
                Some(Found::Replaced) => (None, Vec::new()),
                _ => continue,
            };
            let absence = Absence { span: reply.about.clone(), reason, records };
            losses.push(Loss { absence, gap: reply.about });
        }
        Ok(losses)
    }

    pub fn losses_in(&self, segment: Segment, span: &Span) -> Result<Vec<Loss>> {
        let (end, mut walk) = (segment.span.end, Walk::new(segment, span.start));
        // The gaps of the losses from `closed` on have no end yet.
        let (mut losses, mut closed) = (Vec::<Loss>::new(), 0);
        loop {
            match walk.advance(self)? {
                Next::Absent(Absence { reason: Some(Reason::Pruned), .. }) => {}
                Next::Absent(absence) => {
                    losses.push(Loss { gap: absence.span.start..end, absence })
                }
                Next::Entry if walk.entry().message.kind == Kind::Diff => {}
                Next::Entry if closed == losses.len() && walk.entry().received < span.end => {}
                Next::Entry => {
                    let time = walk.entry().received;
                    for loss in &mut losses[closed..] {
                        loss.gap.end = time.max(loss.gap.start.just_after());
                    }
                    closed = losses.len();
                    if time >= span.end {
                        return Ok(losses);
                    }
                }
                Next::End => return Ok(losses),
            }
        }
    }

    /// What is wrong with the file's pages and its list of segments, if anything.
    pub fn structure_fault(&self) -> Result<Option<String>> {
        let found = std::cell::RefCell::new("its pages cannot be read".to_owned());
        let check = |archive: &Self| {
            let verdict: Option<String> = archive.value("PRAGMA integrity_check(1)", [])?;
            // That check puts a failed read into its verdict.
            if let Some(failure) = fault::read_failure(&archive.sql) {
                return Err(failure.into());
            }
            let bad = archive.at_one_instant(|| {
                let rows: i64 = archive.value("SELECT count(*) FROM segments", [])?.unwrap_or(0);
                Ok(rows - archive.segments_where("true", params![])?.len() as i64)
            })?;
            let bad = (bad > 0).then(|| format!("{bad} segments cannot be read"));
            match verdict.filter(|verdict| verdict != "ok").or(bad) {
                Some(fault) => Err(Damage(found.replace(fault)).into()),
                None => Ok(()),
            }
        };
        Ok(self.unless_damaged(check)?.is_none().then(|| found.take()))
    }
}

impl Transaction<'_> {
    /// Makes `gaps` report these losses, and notes that InfluxDB may have their points.
    pub fn mark_losses(&self, stream: &Stream, losses: &[Loss]) -> Result<()> {
        for loss in losses.iter().filter(|loss| !loss.is_replaced()) {
            self.cover(stream, &loss.gap, State::Damaged)?;
            self.add_deliveries(stream, &loss.absence.span)?;
        }
        Ok(())
    }

    /// Lifts the marks that none of `losses` explains. They must be all that `span` has. What was
    /// marked is shipped again, since a cursor may have gone by it.
    pub fn lift_marks(&self, stream: &Stream, span: &Span, losses: &[Loss]) -> Result<()> {
        let lost: RangeSet<Time> = losses.iter().map(|loss| loss.gap.clone()).collect();
        for mark in self.times_in_state(stream, span, State::Damaged)? {
            if overlap(&mark, span).as_ref() != Some(&mark) {
                continue;
            }
            for whole in lost.gaps(&mark) {
                self.uncover(stream, &whole, State::Damaged)?;
                self.ship_again(stream, &whole)?;
            }
        }
        Ok(())
    }

    /// Gives new ids to the readable records that reach into a span.
    fn ship_again(&self, stream: &Stream, span: &Span) -> Result<()> {
        let (dataset, product) = stream.names();
        let segments = self.segments(stream, span)?.into_iter().map(|segment| segment.id.0);
        for segment in segments.chain([0]) {
            let query = "SELECT id FROM records WHERE dataset = ? AND product = ? AND segment = ?
                         AND end >= ? AND start < ? ORDER BY end, id";
            let values = params![dataset, product, segment, span.start, span.end];
            for id in self.all(query, values, |row| row.get::<_, i64>(0))? {
                if let Some(Found::Record(_)) = self.record(id)? {
                    let rest = COLUMNS.trim_start_matches("id, ");
                    let copy = format!(
                        "INSERT INTO records ({rest}) SELECT {rest} FROM records WHERE id = ?"
                    );
                    self.execute(&copy, [id])?;
                    self.execute("DELETE FROM records WHERE id = ?", [id])?;
                }
            }
        }
        Ok(())
    }

    /// Another recording has taken the place of these records. They stay in the file.
    pub fn replace_loss(&self, loss: &Loss) -> Result<()> {
        for record in &loss.absence.records {
            self.execute("INSERT OR IGNORE INTO replaced (record) VALUES (?)", [record])?;
        }
        Ok(())
    }
}
