//! A product's executions in order, from the stream and from REST together.

use anyhow::Result;

use super::reorder::Reorder;
use crate::archive::{Archive, Entry, Interleave};
use crate::market::{Dataset, Decimal, Execution, Gap, Kind, Span, Stream, Taker, Time};

pub struct Trade {
    pub id: i64,
    pub taker: Taker,
    pub price: Decimal,
    pub size: Decimal,
    pub executed: Time,
    /// A backfilled execution was never received live, and has the exchange's time here.
    pub received: Time,
}

/// Calls `each` in order of receive time. Returns the times that were found damaged or pruned.
pub fn trades(
    archive: &Archive,
    product: &str,
    span: &Span,
    each: &mut dyn FnMut(Trade) -> Result<()>,
) -> Result<Vec<Gap>> {
    let stream = Stream::new(Dataset::Executions, product);
    let mut live = Interleave::new(archive, archive.segments(&stream, span)?, span.clone());
    let (mut pending, mut gaps) = (Reorder::new(), Vec::new());
    let mut replies = archive.replies(&stream, span)?.into_iter().peekable();
    loop {
        let next_reply = replies.peek().map_or(Time::MAX, |reply| reply.about.start);
        while let Some(walk) = live.next_before(next_reply)? {
            pending.release(walk.entry().received, each)?;
            take(&walk.entry(), span, &mut pending)?;
        }
        pending.release(next_reply, each)?;
        let Some(reply) = replies.next() else { break };
        if let Some(record) = archive.read_reply(&reply, &mut gaps)? {
            take(&record.entry(0), span, &mut pending)?;
        }
    }
    gaps.append(&mut live.gaps);
    Ok(gaps)
}

fn take(entry: &Entry, span: &Span, pending: &mut Reorder<Trade>) -> Result<()> {
    for execution in Execution::parse_all(&entry.message.body)? {
        let Execution { id, price, size, exec_date: executed, .. } = execution;
        let received = if entry.message.kind == Kind::Reply { executed } else { entry.received };
        if span.contains(&received) {
            pending.push(
                received,
                id,
                Trade { id, taker: execution.taker(), price, size, executed, received },
            );
        }
    }
    Ok(())
}
