//! The whole system on a simulated clock: the daemon's own feed, archive, fill and shipper, with
//! faults mixed at random, held against what the exchange really sent.
//!
//! `SIMULATION_SEEDS=17..18` repeats one run and prints its scenario. Any range will do.

mod captures;
mod disk;
mod importing;
mod machine;
mod network;
mod oracle;
mod points;
mod run;
mod scenario;
mod truth;

use std::ops::Range;
use std::sync::Mutex;

use boardd_sim::Gateway;

use crate::scenario::Scenario;

const SEEDS: Range<u64> = 0..2000;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("SIMULATION_SEEDS") else { return SEEDS };
    let (first, end) = text.split_once("..").expect("a range such as 17..18");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn covered_means_right_and_a_whole_recording_fills_the_rest() {
    let (waiting, failures) = (Mutex::new(seeds()), Mutex::new(Vec::new()));
    let work = || {
        let influx = Gateway::sink();
        while let Some(seed) = { waiting.lock().unwrap().next() } {
            let scenario = Scenario::new(seed);
            if seeds().count() == 1 {
                println!("{scenario}");
            }
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                run::run(&scenario, &influx)
            }));
            if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("a panic"))) {
                failures.lock().unwrap().push(format!("seed {seed}: {error:#}"));
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });
    let failures = failures.into_inner().unwrap();
    assert!(
        failures.is_empty(),
        "{} runs failed:\n{}",
        failures.len(),
        failures[..failures.len().min(40)].join("\n")
    );
}
