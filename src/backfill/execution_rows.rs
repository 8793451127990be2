//! The rows of one page of executions. One that cannot be understood is kept as it came, and makes
//! a gap between its neighbours, so that it does not hold up the older ones.

use std::ops::Range;

use anyhow::{Context, Result};
use serde_json::value::RawValue;

use crate::archive::{Effort, StreamWriter, Transaction};
use crate::market::{Dataset, Execution, Kind, Message, Reason, Span, Stream, Time};
use crate::splice::{Origin, RecordingId, Step, Way};

pub struct ExecutionRows<'a> {
    pub readable: Vec<(Execution<'a>, &'a RawValue)>,
    pub unreadable: Vec<Unreadable<'a>>,
}

pub struct Unreadable<'a> {
    text: &'a RawValue,
    /// Between those of the readable rows around it. An end without one is open.
    pub ids: Range<i64>,
    pub times: Span,
}

impl<'a> ExecutionRows<'a> {
    /// The newest row comes first.
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Numbered {
            id: i64,
        }
        let texts: Vec<&RawValue> =
            serde_json::from_slice(body).context("the page is not a list of executions")?;
        let (mut rows, mut without_older) =
            (Self { readable: Vec::new(), unreadable: Vec::new() }, 0);
        for text in texts {
            if let Ok(row) = Execution::parse(text.get()) {
                for newer in &mut rows.unreadable[without_older..] {
                    (newer.ids.start, newer.times.start) = (row.id + 1, row.exec_date);
                }
                without_older = rows.unreadable.len();
                rows.readable.push((row, text));
                continue;
            }
            let newer = rows.readable.last().map(|(newer, _)| newer);
            let own_id =
                serde_json::from_str(text.get()).ok().map(|Numbered { id }| id.saturating_add(1));
            rows.unreadable.push(Unreadable {
                text,
                ids: i64::MIN..newer.map(|newer| newer.id).or(own_id).unwrap_or(i64::MAX),
                times: Time::MIN..newer.map_or(Time::MAX, |newer| newer.exec_date.just_after()),
            });
        }
        Ok(rows)
    }

    pub fn len(&self) -> usize {
        self.readable.len() + self.unreadable.len()
    }
}

impl Unreadable<'_> {
    /// Puts it with the frames that could not be understood.
    pub fn keep(&self, transaction: &Transaction, received: Time) -> Result<()> {
        let (recording, message) = (
            RecordingId::default(),
            Message::plain(Kind::Unreadable, self.text.get().as_bytes()).to_shared(),
        );
        let mut writer =
            StreamWriter::new(Stream::without_product(Dataset::Unreadable), Effort::Lasting);
        for step in [
            Step::Begin { recording, origin: Origin::new(Way::Link, "REST"), start: received },
            Step::Message {
                recording,
                received,
                stamp: Some(received),
                is_restored: false,
                message,
            },
            Step::End { recording, reason: Reason::Unreadable },
        ] {
            writer.apply(transaction, &step, &mut |_, _| {})?;
        }
        Ok(())
    }
}
