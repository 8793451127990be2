//! Damage in the archive that is being filled: finding it, and giving its time to what replaces it.

use anyhow::Result;

use super::job::{Job, Purpose};
use crate::archive::{Archive, Loss, State};
use crate::market::{Span, Stream, overlap};

/// Reads a stream's records in `span`, marks what is damaged, and lifts the marks of what is not.
pub fn verify(archive: &Archive, stream: &Stream, span: &Span) -> Result<Vec<Loss>> {
    let mut losses = archive.losses(stream, span)?;
    if !losses.is_empty() || !archive.times_in_state(stream, span, State::Damaged)?.is_empty() {
        archive.write(|transaction| {
            transaction.mark_losses(stream, &losses)?;
            transaction.lift_marks(stream, span, &losses)
        })?;
    }
    losses.retain(|loss| !loss.is_replaced());
    Ok(losses)
}

/// What the job can mend in `span`. A backup reads only what is marked already.
pub fn our_losses(job: &Job, stream: &Stream, span: &Span) -> Result<Vec<Loss>> {
    if job.purpose != Purpose::Backup {
        return verify(job.into, stream, span);
    }
    let mut losses = Vec::new();
    for mark in job.into.times_in_state(stream, span, State::Damaged)? {
        if overlap(&mark, span).is_some() {
            losses.append(&mut verify(job.into, stream, &mark)?);
        }
    }
    Ok(losses)
}

/// Takes the losses that reach into `span` from the list.
pub fn take_losses_in(losses: &mut Vec<Loss>, span: &Span) -> Vec<Loss> {
    losses.extract_if(.., |loss| overlap(&loss.gap, span).is_some()).collect()
}
