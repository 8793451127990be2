//! `boardd serve` on the archive of 30 days, and beside a recorder.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use boardd_sim::Transport::JsonRpc;
use boardd_sim::{DAY, Exchange, Market, Profile, Recorder, SECOND, Site, now, timestamp};

use crate::support::{FX, recorder, table};

const PLACES: i64 = 15;
const HOUR: i64 = 3600 * SECOND;

/// The median and the slowest of the paths that `path` makes of numbers from 0 to 1.
fn time(site: &Site, path: impl Fn(f64) -> String) -> String {
    let ask = |place| {
        let started = Instant::now();
        let reply =
            site.ask("GET", &path(place as f64 / PLACES as f64), &[("accept-encoding", "gzip")]);
        assert_eq!(reply.status, 200, "{}", reply.text());
        started.elapsed()
    };
    let mut times = Vec::from_iter((0..PLACES).map(ask));
    times.sort();
    let millis = |time: &Duration| format!("{} ms", time.as_millis());
    format!("{} | {}", millis(&times[times.len() / 2]), millis(&times[times.len() - 1]))
}

fn in_chromium(site: &Site, measure: &str, query: &str) -> String {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/commands/page.js");
    let output = Command::new("node").args([script, measure, &site.url(query)]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// The archive has `days` that end at `end`.
pub fn on_an_archive(recorder: &Recorder, days: i64, end: i64) {
    let site = recorder.serve();
    let start =
        |span: i64, place: f64| end - span - ((days * DAY - span).max(0) as f64 * place) as i64;
    table(&["request", "median", "slowest"]);
    for (name, span) in [
        ("a second", SECOND),
        ("10 minutes", HOUR / 6),
        ("an hour", HOUR),
        ("2½ hours", 5 * HOUR / 2),
        ("8 hours", 8 * HOUR),
        ("13 hours", 13 * HOUR),
        ("a day", DAY),
        ("a week", 7 * DAY),
        ("30 days", 30 * DAY),
        ("a year", 365 * DAY),
    ] {
        let view = |place| {
            let [from, to] = [0, span].map(|after| timestamp(start(span, place) + after));
            format!("/view/heatmap/{FX}?from={from}&to={to}&columns=1000&rows=400")
        };
        println!("| the heatmap of {name} | {} |", time(&site, view));
    }
    let at = |place| timestamp(start(HOUR, place));
    println!(
        "| a step of the ladder | {} |",
        time(&site, |place| format!("/view/ladder/{FX}?at={}&step=1", at(place)))
    );
    for path in ["/view/coverage", "/api/status", "/metrics"] {
        println!("| `{path}` | {} |", time(&site, |_| path.into()));
    }
    println!("| the first picture in Chromium | {} |", in_chromium(&site, "first-picture", "/"));
    let month = format!("/?span={}", days * DAY / SECOND);
    println!("| the same, of everything | {} |", in_chromium(&site, "first-picture", &month));

    let peak = || site.process.usage().peak_memory_bytes as f64 / 1e6;
    println!("\nPeak memory: {:.0} MB.", peak());
    std::thread::scope(|threads| {
        for _ in 0..20 {
            threads.spawn(|| {
                site.get(&format!("/view/heatmap/{FX}?from={}&to={}", at(0.04), at(0.0)))
            });
        }
    });
    println!("After 20 views at once: {:.0} MB.", peak());
    site.get(&format!("/api/export/book/{FX}.parquet?from={}", timestamp(end - DAY)));
    println!("After a day's book as Parquet: {:.0} MB.", peak());
}

pub fn beside_a_recorder() {
    let (exchange, is_trading) = (Exchange::default(), AtomicBool::new(true));
    let recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
    let (_process, site) = (recorder.start(), recorder.serve());
    std::thread::scope(|threads| {
        let market = Market::new(FX, Profile::DEEP, 1, now() / 100 * 100);
        threads.spawn(|| {
            exchange.play(market.take_while(|_| is_trading.load(Ordering::Relaxed)), 1.0)
        });
        let started = Instant::now();
        let age = in_chromium(&site, "age", "/");
        is_trading.store(false, Ordering::Relaxed);
        let share = site.process.usage().cpu.div_duration_f64(started.elapsed());
        println!(
            "The live picture's age, median and most: {age}. `serve` took {:.1}% of a core.",
            share * 100.0
        );
    });
}
