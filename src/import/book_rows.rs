//! Tardis's `incremental_book_L2`: the rows of one time and kind are one message.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use jiff::tz::TimeZone;

use super::lines::Unusable;
use super::recording::Recording;
use super::rows::RowReader;
use super::table::{Column, Table};
use crate::bitflyer::{Channel, MAX_LEVELS_A_SIDE};
use crate::market::{Board, Level, Message, Product, Side, Time, packed};

const SIDES: [(&str, Side); 2] = [("bid", Side::Bid), ("ask", Side::Ask)];
const FLAGS: [(&str, bool); 4] = [("true", true), ("false", false), ("1", true), ("0", false)];

pub struct BookRows<'a> {
    zone: Option<&'a TimeZone>,
    time_column: Column,
    /// Each product's last message, to which more rows may belong.
    open: BTreeMap<Product, OpenMessage>,
    /// Whether a row is lost, which may belong to the message of the next.
    follows_a_loss: bool,
}

pub struct LevelRow {
    pub time: Time,
    channel: Channel,
    side: Side,
    level: Level,
}

struct OpenMessage {
    time: Time,
    channel: Channel,
    board: Board,
    is_whole: bool,
}

impl<'a> BookRows<'a> {
    pub fn new(table: &Table, zone: Option<&'a TimeZone>) -> Result<Self> {
        let time_column =
            if table.has(Column::ReceiveTime) { Column::ReceiveTime } else { Column::Time };
        table.require(time_column, "a book")?;
        Ok(Self { zone, time_column, open: BTreeMap::new(), follows_a_loss: false })
    }
}

impl OpenMessage {
    fn close(&self, product: &Product, recording: &mut Recording) -> Result<()> {
        if !self.is_whole {
            return Ok(());
        }
        let message = Message::plain(self.channel.kind(), packed::pack(&self.board));
        recording.add(self.time, product.as_str(), self.channel, message)
    }
}

impl RowReader for BookRows<'_> {
    type Row = LevelRow;

    fn parse(&self, table: &Table) -> Result<LevelRow> {
        let is_snapshot = table.choice(Column::IsSnapshot, &FLAGS)?;
        Ok(LevelRow {
            time: table.time(self.time_column, self.zone)?,
            channel: if is_snapshot { Channel::Snapshots } else { Channel::Diffs },
            side: table.choice(Column::Side, &SIDES)?,
            level: Level { price: table.number(Column::Price)?, size: table.number(Column::Size)? },
        })
    }

    fn take(&mut self, product: &Product, row: LevelRow, recording: &mut Recording) -> Result<()> {
        let LevelRow { time, channel, side, level } = row;
        recording.pass_time(time)?;
        let is_whole = !(std::mem::take(&mut self.follows_a_loss) && channel == Channel::Snapshots);
        let new = || OpenMessage { time, channel, board: Board::default(), is_whole };
        let open = match self.open.get_mut(product) {
            Some(open) => open,
            None => {
                recording.admit(product.as_str())?;
                self.open.entry(product.clone()).or_insert_with(new)
            }
        };
        if time < open.time {
            bail!(Unusable("its rows are not in order of time".into()));
        }
        if (time, channel) != (open.time, open.channel) {
            std::mem::replace(open, new()).close(product, recording)?;
        }
        open.board.push(side, level);
        ensure!(
            open.board.side(side).len() <= MAX_LEVELS_A_SIDE,
            "one side of a message has over {MAX_LEVELS_A_SIDE} levels, which is the limit"
        );
        Ok(())
    }

    /// Part of a snapshot would pass for a whole book, and part of a diff for the book after it.
    fn lose_a_row(&mut self, recording: &mut Recording) -> Result<()> {
        self.open.values_mut().for_each(|open| open.is_whole = false);
        self.follows_a_loss = true;
        recording.break_off()
    }

    fn finish(&mut self, recording: &mut Recording) -> Result<()> {
        std::mem::take(&mut self.open)
            .iter()
            .try_for_each(|(product, open)| open.close(product, recording))
    }
}
