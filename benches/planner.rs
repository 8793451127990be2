//! The backfill planner: its requests beside the plain ways of asking, and its time.

#[expect(dead_code, reason = "it runs no recorder")]
mod support;

use std::time::Instant;

use boardd::backfill::planner::{Slots, Ways, holes, plan};

use crate::support::table;

const SYMBOLS: usize = 5000;
/// Ten years of weekdays.
const DAYS: i64 = 2610;
const BOTH: Ways = Ways { by_symbol: true, by_time: true, reach: 4999 };

/// Each symbol's covered days.
fn situations(symbols: usize) -> [(&'static str, Vec<Vec<Slots>>); 6] {
    let each = |covered: &dyn Fn(usize) -> Vec<Slots>| Vec::from_iter((0..symbols).map(covered));
    let until = |end: i64| Vec::from_iter(Some(0..end));
    let scattered = |symbol: usize| {
        let mut random = fastrand::Rng::with_seed(symbol as u64);
        Vec::from_iter((0..20).map(|part| part * 130 + random.i64(1..9)..(part + 1) * 130))
    };
    [
        ("nothing yet", each(&|_| Vec::new())),
        ("one new day", each(&|_| until(DAYS - 1))),
        ("one new symbol", each(&|symbol| until(if symbol == 0 { 0 } else { DAYS }))),
        (
            "a new week and 20 new symbols",
            each(&|symbol| until(if symbol < 20 { 0 } else { DAYS - 5 })),
        ),
        ("20 holes a symbol", each(&scattered)),
        ("nothing missing", each(&|_| until(DAYS))),
    ]
}

fn missing(covered: &[Vec<Slots>]) -> Vec<Vec<Slots>> {
    covered.iter().map(|covered| holes(0..DAYS, covered).collect()).collect()
}

fn main() {
    table(&[
        "5,000 symbols, 10 years",
        "planned",
        "by symbol alone",
        "by time alone",
        "everything again",
        "time",
        "at 50,000",
    ]);
    let everything = plan(&missing(&situations(SYMBOLS)[0].1), BOTH).len();
    for ((name, covered), (_, tenfold)) in
        situations(SYMBOLS).into_iter().zip(situations(10 * SYMBOLS))
    {
        let [(planned, time), (_, tenfold_time)] = [&covered, &tenfold].map(|covered| {
            let started = Instant::now();
            (plan(&missing(covered), BOTH).len(), started.elapsed().as_secs_f64() * 1e3)
        });
        let [by_symbol, by_time] =
            [Ways { by_time: false, ..BOTH }, Ways { by_symbol: false, ..BOTH }]
                .map(|ways| plan(&missing(&covered), ways).len());
        println!(
            "| {name} | {planned} | {by_symbol} | {by_time} | {everything} | {time:.1} ms | {tenfold_time:.0} ms |"
        );
    }
}
