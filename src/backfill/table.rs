//! A source whose rows have a symbol and a time: funding rates, and those declared in the config.
//! A row is stored when its slot first becomes `have`, and so only once.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::civil::Date;

use super::evidence::{Evidence, weigh};
use super::grid::{Calendar, Grid};
use super::planner::{self, Ask, Slots, Ways};
use super::source::{Absorbed, Answer, Budget, Call, Hopeless, Source, Wanted};
use crate::archive::{Archive, Entry, Row, Rows, State, Transaction};
use crate::http::{self, Reply};
use crate::market::{Dataset, Span, Stream, Time};

/// How a table describes itself.
pub struct Layout {
    pub dataset: Dataset,
    pub budget: Budget,
    pub client: http::Client,
    /// Each with the time before which it has no rows.
    pub symbols: Vec<(String, Time)>,
    pub ways: Ways,
    pub asking: Asking,
    /// The lengths at which a reply may have been cut, shortest first.
    pub row_limits: Vec<usize>,
    pub from: Date,
    pub calendar: Calendar,
    pub spacing: Duration,
    pub is_open: Box<dyn Fn(Date) -> bool + Send>,
    pub settles_after: Duration,
    /// Whether a row may be taken before its slot is over.
    pub rows_are_final: bool,
}

/// What a request for one symbol is about.
pub enum Asking {
    /// Any range of slots, which the source is known to answer whole.
    Ranges,
    /// A range, of which the source may heed only one end. The archive's `note` has how far its
    /// replies have reached.
    UnprovenRanges { note: String },
    /// One whole day.
    Days,
}

/// How a table is asked, and how it answers.
pub trait Dialect: Send {
    /// `times` holds the starts of the first and the last slot. Without a symbol they are one.
    fn call(&self, symbol: Option<&str>, times: RangeInclusive<Time>) -> Result<Call>;
    fn rows(&self, reply: &Reply, symbol: Option<&str>) -> Result<Rows>;
}

pub struct Table {
    layout: Layout,
    dialect: Box<dyn Dialect>,
    index: HashMap<String, usize>,
    grid: Grid,
    /// A reply by time was cut, so the symbols that it left out must be asked for one by one.
    by_time_was_cut: bool,
    is_second_plan: bool,
}

impl Table {
    pub fn new(layout: Layout, dialect: Box<dyn Dialect>) -> Result<Self> {
        let index = layout
            .symbols
            .iter()
            .enumerate()
            .map(|(index, (symbol, _))| (symbol.clone(), index))
            .collect();
        let grid = layout.grid(Time::MIN)?;
        Ok(Self { layout, dialect, index, grid, by_time_was_cut: false, is_second_plan: false })
    }

    fn stream(&self, symbol: usize) -> Stream {
        Stream::new(self.layout.dataset.clone(), &self.layout.symbols[symbol].0)
    }

    /// The slots that can hold a finished row by `now`.
    fn finished(&self, now: Time) -> i64 {
        if self.layout.rows_are_final {
            self.grid.slot_of(now) + 1
        } else {
            self.grid.ended_by(now)
        }
    }

    fn asked(&self, ask: &Ask) -> (Option<usize>, Slots) {
        match ask {
            Ask::BySymbol { symbol, slots } => (Some(*symbol), slots.clone()),
            Ask::ByTime { slot } => (None, *slot..slot + 1),
        }
    }

    /// One request for each day that has a hole.
    fn whole_days(&self, missing: &[Vec<Slots>]) -> Vec<Ask> {
        let mut asks = Vec::new();
        for (symbol, holes) in missing.iter().enumerate() {
            let mut asked_until = 0;
            for hole in holes {
                while asked_until < hole.end && asks.len() < planner::MAX_REQUESTS {
                    let slots = self.grid.day_around(hole.start.max(asked_until));
                    asked_until = slots.end;
                    asks.push(Ask::BySymbol { symbol, slots });
                }
            }
        }
        asks
    }

    /// Which of the `settled` slots of an `ask` the reply speaks for.
    fn evidence(
        &self,
        transaction: &Transaction,
        ask: &Ask,
        rows: &[Row],
        settled: Slots,
    ) -> Result<Evidence> {
        let ((symbol, asked), grid) = (self.asked(ask), &self.grid);
        let slots = Vec::from_iter(rows.iter().map(|row| grid.slot_of(row.time)));
        let is_beside_the_point = match (&self.layout.asking, symbol) {
            (_, None) => !slots.is_empty() && !slots.contains(&asked.start),
            (Asking::Ranges, _) => false,
            (Asking::Days, _) => slots.iter().any(|slot| !asked.contains(slot)),
            (Asking::UnprovenRanges { note }, _) => {
                let known = transaction.note(note)?.unwrap_or_default();
                let day_around = |slot| grid.day_around(slot);
                if let Some(evidence) = weigh(&asked, settled, &slots, known, day_around) {
                    if evidence.reach != known {
                        transaction.put_note(note, &evidence.reach)?;
                    }
                    return Ok(evidence);
                }
                bail!(Hopeless(
                    "the reply has only rows of other times: a source with a URL for each day is `by_day`"
                        .into()
                ));
            }
        };
        if is_beside_the_point {
            bail!(Hopeless(
                "the reply has rows of another time: check the request, `time_zone` and `day_starts`"
                    .into()
            ));
        }
        Ok(Evidence { whole: settled, ..Evidence::default() })
    }

    /// Covers a symbol's share of a reply, and returns the rows that are new.
    fn take(
        &self,
        transaction: &Transaction,
        symbol: usize,
        mut rows: Vec<Row>,
        empty: &Slots,
    ) -> Result<Vec<Row>> {
        let (stream, grid) = (self.stream(symbol), &self.grid);
        rows.sort_by_key(|row| row.time);
        rows.dedup_by_key(|row| row.time);
        if let (Some(first), Some(last)) = (rows.first(), rows.last()) {
            let known = transaction.coverage(&stream, &(first.time..last.time.just_after()))?;
            rows.retain(|row| matches!(known.get(&row.time), None | Some(State::Empty)));
        }
        if !empty.is_empty() {
            transaction.cover(&stream, &grid.stretch(empty), State::Empty)?;
        }
        let slots: Vec<i64> = rows.iter().map(|row| grid.slot_of(row.time)).collect();
        for run in slots.chunk_by(|slot, next| *next <= slot + 1) {
            transaction.cover(
                &stream,
                &grid.stretch(&(run[0]..run[run.len() - 1] + 1)),
                State::Have,
            )?;
        }
        Ok(rows)
    }
}

impl Layout {
    fn is_full(&self, rows: usize) -> bool {
        self.row_limits.contains(&rows) || self.row_limits.last().is_some_and(|&most| rows > most)
    }

    fn grid(&self, until: Time) -> Result<Grid> {
        Grid::new(self.from, until, &self.calendar, self.spacing, &self.is_open)
    }
}

impl Source for Table {
    type Request = Ask;

    fn dataset(&self) -> Dataset {
        self.layout.dataset.clone()
    }

    fn budget(&self) -> Budget {
        self.layout.budget.clone()
    }

    fn client(&self) -> &http::Client {
        &self.layout.client
    }

    fn sweep_every(&self) -> Duration {
        (self.layout.spacing / 8).clamp(Duration::from_mins(1), Duration::from_hours(1))
    }

    fn plan(&mut self, archive: &Archive, wanted: &Wanted, now: Time) -> Result<Vec<Ask>> {
        self.grid = self.layout.grid(now)?;
        let (grid, end) =
            (&self.grid, self.finished(now).min(self.grid.started_before(wanted.span.end)));
        let mut missing = vec![Vec::new(); self.layout.symbols.len()];
        for (symbol, (name, listed)) in self.layout.symbols.iter().enumerate() {
            if !wanted.products.is_empty()
                && !wanted.products.iter().any(|product| product.eq_ignore_ascii_case(name))
            {
                continue;
            }
            let coverage = archive.coverage(&self.stream(symbol), &Time::ALWAYS)?.into_iter();
            let coverage =
                coverage.filter(|(_, state)| !(wanted.retry_empty && *state == State::Empty));
            let slots = |(span, _): (Span, _)| {
                grid.started_before(span.start)..grid.started_before(span.end)
            };
            let start = grid.ended_by(wanted.span.start.max(*listed));
            missing[symbol] =
                planner::holes(start..end.max(start), &coverage.map(slots).collect::<Vec<_>>())
                    .collect();
        }
        if let Asking::Days = self.layout.asking {
            return Ok(self.whole_days(&missing));
        }
        self.by_time_was_cut = false;
        let by_time = self.layout.ways.by_time && !std::mem::take(&mut self.is_second_plan);
        Ok(planner::plan(&missing, Ways { by_time, ..self.layout.ways }))
    }

    fn call(&self, ask: &Ask) -> Result<Call> {
        let (symbol, slots) = self.asked(ask);
        let times = self.grid.span(slots.start).start..=self.grid.span(slots.end - 1).start;
        self.dialect.call(symbol.map(|symbol| &*self.layout.symbols[symbol].0), times)
    }

    fn absorb(
        &mut self,
        transaction: &Transaction,
        ask: &Ask,
        answer: &Answer,
    ) -> Result<Absorbed<Ask>> {
        let (symbol, slots) = self.asked(ask);
        let name = symbol.map(|symbol| &*self.layout.symbols[symbol].0);
        let Rows { keys, rows } = self.dialect.rows(&answer.reply, name)?;
        let is_full = self.layout.is_full(rows.len());
        let can_be_split =
            slots.end - slots.start > 1 && !matches!(self.layout.asking, Asking::Days);
        match symbol {
            Some(symbol) if is_full && can_be_split => {
                let middle = slots.start.midpoint(slots.end);
                let halves = [slots.start..middle, middle..slots.end];
                return Ok(Absorbed {
                    rows: 0,
                    next: halves.map(|slots| Ask::BySymbol { symbol, slots }).into(),
                });
            }
            None if is_full && self.layout.ways.by_symbol => self.by_time_was_cut = true,
            _ if is_full => {
                bail!(Hopeless("the reply is full, and there is no narrower way to ask".into()))
            }
            _ => {}
        }

        let settled = self.grid.ended_by(answer.as_of - self.layout.settles_after);
        let settled = if is_full { 0..0 } else { slots.start..slots.end.min(settled) };
        let Evidence { whole, unanswered, .. } = self.evidence(transaction, ask, &rows, settled)?;
        let finished = self
            .grid
            .stretch(&(slots.start..slots.end.min(self.finished(answer.as_of)).max(slots.start)));
        let everyone = symbol.map_or(0..self.layout.symbols.len(), |symbol| symbol..symbol + 1);
        let mut shares: BTreeMap<usize, Vec<Row>> =
            everyone.map(|symbol| (symbol, Vec::new())).collect();
        for row in rows {
            let share = self.index.get(&row.symbol).and_then(|symbol| shares.get_mut(symbol));
            ensure!(
                share.is_some() || name.is_none(),
                "the reply is about `{:.40}`, which was not asked for",
                row.symbol
            );
            if let Some(share) =
                share.filter(|_| finished.contains(&row.time) && row.time <= answer.as_of)
            {
                share.push(row);
            }
        }
        let mut new = Vec::new();
        for (symbol, rows) in shares {
            new.extend(self.take(transaction, symbol, rows, &whole)?);
        }
        let (count, times) = (new.len(), || new.iter().map(|row| row.time));
        if let Some((first, last)) = times().min().zip(times().max()) {
            let stream = symbol
                .map_or(Stream::without_product(self.dataset()), |symbol| self.stream(symbol));
            let json = serde_json::to_vec(&Rows { keys, rows: new })?;
            transaction.add_reply(
                &stream,
                first..last.just_after(),
                &Entry::reply(answer.received, &json),
            )?;
        }
        let ask_again = |slots| Some(Ask::BySymbol { symbol: symbol?, slots });
        Ok(Absorbed { rows: count, next: unanswered.into_iter().filter_map(ask_again).collect() })
    }

    fn describe(&self, ask: &Ask) -> String {
        let (symbol, slots) = self.asked(ask);
        let [first, last] = [slots.start, slots.end - 1]
            .map(|slot| self.grid.span(slot).start.in_zone(&self.layout.calendar.zone));
        match symbol {
            Some(symbol) => format!("{} from {first} to {last}", self.layout.symbols[symbol].0),
            None => format!("all symbols at {first}"),
        }
    }

    fn knows(&self, product: &str) -> bool {
        self.layout.symbols.iter().any(|(symbol, _)| symbol.eq_ignore_ascii_case(product))
    }

    fn wants_another_plan(&mut self) -> bool {
        self.is_second_plan = self.by_time_was_cut;
        self.is_second_plan
    }
}
