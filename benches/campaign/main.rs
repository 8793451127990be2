//! The fault campaign. It fails if any level is doubled, or lost without being reported.
//! Parts: kill, influx, disk, damage, clock, reconnect, maintenance, beside, late, silence, reads.

#[path = "../support/mod.rs"]
mod support;
mod trial;

use boardd_sim::Transport::{JsonRpc, SocketIo};
use boardd_sim::{
    DAY, Exchange, Execution, Fault, Market, Mode, Profile, Recorder, SECOND, Signal, SmallDisk,
    now, sleep_ms, wait_for,
};

use crate::support::{FX, is_asked_for, recorder, table};
use crate::trial::{Score, Trial, in_the_archive, message, score};

/// A fault, how often it was tried, and the outcome.
type Row = (String, usize, Score);
type Part = fn() -> Vec<Row>;

fn plain() -> Trial {
    Trial::new(&[JsonRpc, SocketIo], |_, _| {})
}

fn kills() -> Vec<Row> {
    let (mut trial, mut random, mut kills) = (plain(), fastrand::Rng::with_seed(1), Vec::new());
    for _ in 0..100 {
        sleep_ms(random.u64(0..5500));
        kills.push(now());
        trial.process.take().unwrap().end_with(Signal::KILL);
        trial.start();
    }
    let (found, sent) = (trial.finish(), trial.sent.lock().unwrap().clone());
    let stored =
        std::collections::HashSet::<usize>::from_iter(found.iter().map(|&(_, number)| number));
    let lost = sent
        .iter()
        .enumerate()
        .filter(|(number, _)| !stored.contains(number))
        .filter_map(|(_, sent)| sent.had_a_subscriber.then_some(sent.time));
    // What was sent just after a kill, to a socket that was already dead, is not the next kill's.
    let lost =
        lost.filter(|&time| !kills.iter().any(|&kill| (kill..kill + SECOND / 5).contains(&time)));
    // In its first seconds a run holds messages back, to see whether a late link brings old ones.
    let mut worst = [0, 0];
    for time in lost {
        let next = kills.partition_point(|&kill| kill < time);
        let Some(&kill) = kills.get(next) else { continue };
        let was_young = next > 0 && kill - kills[next - 1] < 7 * SECOND / 2;
        worst[usize::from(was_young)] = worst[usize::from(was_young)].max(kill - time);
    }
    let [usual, young] = worst.map(|nanos| nanos as f64 / 1e9);
    assert!(usual <= 1.5, "a kill lost {usual} s");
    let name = format!(
        "`kill -9`, losing at most the last {usual:.2} s, or {young:.2} s just after a restart"
    );
    vec![(name, kills.len(), score(&trial.recorder, sent.len(), &found, now() - DAY))]
}

fn influx() -> Vec<Row> {
    let with = |name: &str, times: usize, fault: &dyn Fn(&mut Trial)| {
        let mut trial = plain();
        for _ in 0..times {
            fault(&mut trial);
            sleep_ms(1500);
        }
        (format!("InfluxDB {name}"), times, trial.score())
    };
    let in_mode = |trial: &mut Trial, mode: Mode, millis| {
        let troubled = trial.gateway.state().troubled_writes;
        trial.gateway.state().mode = mode;
        wait_for("a write", || trial.gateway.state().troubled_writes > troubled);
        sleep_ms(millis);
        trial.gateway.state().mode = Mode::Open;
    };
    let refusals = [400, 401, 403, 404, 413, 422, 429, 500, 503];
    let refuse = |trial: &mut Trial| {
        refusals.into_iter().for_each(|status| in_mode(trial, Mode::Refusing(status, "no"), 0))
    };
    let kill = |trial: &mut Trial| {
        trial.influx.kill();
        sleep_ms(3000);
        trial.influx.restart();
    };
    let store_part = |trial: &mut Trial| {
        in_mode(
            trial,
            Mode::Refusing(400, "partial write: max-series-per-database limit exceeded"),
            0,
        );
        wait_for("the refusal", || trial.recorder.status()["refused"].get(0).is_some());
        trial.recorder.ok(&["ship", "--from", "-1h"]);
    };
    let restore = |trial: &mut Trial| {
        trial.influx.back_up();
        sleep_ms(4000);
        trial.influx.restore();
        sleep_ms(8000);
    };
    vec![
        with("killed", 5, &kill),
        with("hung for 25 s", 1, &|trial| in_mode(trial, Mode::Hung, 25_000)),
        with("slow, at 3 s a write", 2, &|trial| in_mode(trial, Mode::Slow { millis: 3000 }, 6000)),
        with("storing a write without answering", 3, &|trial| in_mode(trial, Mode::Mute, 1000)),
        with("restored from a backup", 3, &restore),
        with("behind a sign-in page", 2, &|trial| {
            in_mode(trial, Mode::Intercepting(200, "<html>"), 1000)
        }),
        with("restarted empty", 5, &|trial| trial.influx.restart_empty()),
        with(&format!("answering each of {refusals:?}"), 1, &refuse),
        with("dropping points, then `ship --from`", 3, &store_part),
    ]
}

fn full_disk() -> Vec<Row> {
    let mut disk = None;
    let trial = Trial::new(&[JsonRpc], |recorder, _| disk = Some(SmallDisk::under(recorder, 100)));
    let disk = disk.unwrap();
    for round in 0..5 {
        disk.fill_to(0);
        sleep_ms(5000);
        // The last time, the queue is made to overflow as well.
        while round == 4 && !trial.recorder.log().contains("messages are lost") {
            trial.exchange.send_raw(0, vec![b'x'; 1 << 20]);
            sleep_ms(100);
        }
        sleep_ms(1000);
        disk.free();
        sleep_ms(3000);
    }
    vec![("a full disk, once until the queue overflows".into(), 5, trial.score())]
}

/// The archive is damaged, recorded into again, recovered and checked. Its own levels are counted.
fn damage() -> Vec<Row> {
    const MESSAGES: usize = 60_000;
    let (original, start) = (recorder(), (now() - DAY) / SECOND * SECOND);
    original.import_piped(
        (0..MESSAGES).map(|number| message(number, start + number as i64 * SECOND / 10)),
    );
    let whole = std::fs::read(original.path("data/archive.sqlite")).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let backup = original.path("data").display().to_string();
    let mut with = |name: &str, times: usize, harm: &dyn Fn(&mut Vec<u8>, usize)| {
        let mut totals = [Score::default(); 2];
        for _ in 0..times {
            let (recorder, mut bytes) = (recorder(), whole.clone());
            // Half of the damage goes to the first pages, which hold the tables and indexes.
            let reach = if random.bool() { whole.len() } else { 16 << 10 };
            harm(&mut bytes, random.usize(..reach));
            std::fs::create_dir(recorder.path("data")).unwrap();
            std::fs::write(recorder.path("data/archive.sqlite"), bytes).unwrap();
            let process = recorder.start();
            wait_for("recording", || recorder.log().contains("is down"));
            process.stop();
            recorder.ok(&["recover"]);
            recorder.output(&["check"]);
            let score = || score(&recorder, MESSAGES, &in_the_archive(&recorder), start - SECOND);
            totals[0] += score();
            recorder.ok(&["import", &backup]);
            totals[1] += score();
        }
        let levels = MESSAGES * trial::LEVELS_A_MESSAGE;
        [
            (format!("{name} an archive of {levels} levels"), times, totals[0]),
            ("the same, then `import` of a backup".into(), times, totals[1]),
        ]
    };
    [
        with("a byte flipped in", 100, &|bytes, at| bytes[at] ^= 0x24),
        with("the end cut off", 20, &|bytes, at| bytes.truncate(at)),
    ]
    .concat()
}

fn clock_steps() -> Vec<Row> {
    let with = |name: &str, tells_the_time: bool| {
        let trial = Trial::new(&[JsonRpc, SocketIo], |recorder, exchange| {
            recorder.set_clock(0);
            exchange.rest.state().tells_the_time = tells_the_time;
        });
        let steps = [-2, -5, -600, -598, 3, -4, 900, -1, -3, 0];
        for step in steps {
            trial.recorder.step_clock(step);
            sleep_ms(2500);
        }
        (format!("clock steps either way, {name} the exchange's time"), steps.len(), trial.score())
    };
    let at_boot = |name: &str, adjust: fn(&mut Recorder, &Exchange)| {
        let mut trial = Trial::new(&[JsonRpc], |recorder, exchange| {
            exchange.rest.state().dates_handshakes = false;
            adjust(recorder, exchange);
        });
        sleep_ms(10_000);
        trial.stop();
        trial.recorder.environment.truncate(1);
        let (found, sent) = (trial.finish(), trial.sent.lock().unwrap().clone());
        let worst = found.iter().map(|&(stamp, number)| (stamp - sent[number].time).abs()).max();
        assert!(worst < Some(2 * SECOND), "{name}: a stamp is {worst:?} ns off");
        (format!("{name}, every stamp within 2 s"), 1, trial.score())
    };
    vec![
        with("with", true),
        with("without", false),
        at_boot("a boot 3 h behind whose first REST call fails", |recorder, exchange| {
            exchange.rest.state().faults.push_back(Fault::Stall(2));
            recorder.set_clock(-3 * 3600);
        }),
        at_boot("a `Date` that is an hour stale", |_, exchange| {
            exchange.rest.state().date_ages.push_back(3600 * SECOND);
        }),
    ]
}

/// Many links, because each waits before it reconnects. Half are cut at once, the recorded one too.
fn reconnects() -> Vec<Row> {
    let links = [JsonRpc, SocketIo].repeat(25);
    let trial = Trial::new(&links, |_, _| {});
    for round in 0..40 {
        (0..25).for_each(|link| trial.exchange.cut(round % 2 * 25 + link));
        trial.exchange.wait_for_subscribers(links.len(), 4);
        sleep_ms(2800);
    }
    vec![("reconnects, with a standby up".into(), 1000, trial.score())]
}

fn maintenance() -> Vec<Row> {
    let (trial, mut slowest) = (plain(), 0);
    for round in 0..5 {
        trial.exchange.close_for_maintenance();
        sleep_ms(20_000 + round * 1700);
        (0..2).for_each(|link| trial.exchange.refuse(link, false));
        let reopened = now();
        wait_for("a link", || (0..2).any(|link| trial.exchange.subscriptions(link) == 4));
        slowest = slowest.max(now() - reopened);
        sleep_ms(8000);
    }
    assert_eq!(trial.recorder.gap_reasons(FX), ["maintenance"; 5]);
    vec![(
        format!("maintenance, recording again within {:.1} s", slowest as f64 / 1e9),
        5,
        trial.score(),
    )]
}

fn beside() -> Vec<Row> {
    let trial = Trial::new(&[JsonRpc, SocketIo], |recorder, _| recorder.backfills = true);
    for round in 0..10 {
        let execution = |id: i64| Execution {
            id,
            side: "BUY",
            price: 1.0,
            size: 1.0,
            time: now() - DAY + id * SECOND,
        };
        trial.exchange.rest.add_executions(FX, (round * 5000..(round + 1) * 5000).map(execution));
        let start = (now() - (round + 1) * DAY) / SECOND * SECOND;
        let hour = Market::new("BTC_JPY", Profile::DEEP, 3, start)
            .take_while(|frame| frame.time < start + 1200 * SECOND);
        std::thread::scope(|threads| {
            threads.spawn(|| trial.recorder.import_piped(hour));
            threads.spawn(|| trial.recorder.ok(&["backfill", "executions"]));
            trial.recorder.ok(&["export", "book", FX, "-o", "book.parquet"]);
            trial.recorder.ok(&["backup", &format!("backup-{round}")]);
        });
    }
    vec![("import, backfill, export and backup beside the recorder".into(), 10, trial.score())]
}

fn late_standby() -> Vec<Row> {
    let late_by = |secs: u64| {
        let trial = plain();
        // All at once, the lag would be a silence, for which the connection is replaced.
        for lag in 1..=secs {
            trial.exchange.delay(1, lag * 1000);
            sleep_ms(300);
        }
        sleep_ms(secs * 1000 + 5000);
        trial
    };
    let trial = late_by(3);
    for _ in 0..5 {
        trial.exchange.mute(0, true);
        sleep_ms(3000);
        trial.exchange.mute(0, false);
        sleep_ms(8000);
    }
    let mut rows =
        vec![("the recorded link drops 3 s, with a standby 3 s late".into(), 5, trial.score())];
    let mut total = Score::default();
    for secs in [4, 10, 20, 30] {
        let mut trial = late_by(secs);
        trial.exchange.refuse(0, true);
        trial.exchange.cut(0);
        trial.lag_millis = secs * 1000;
        total += trial.score();
    }
    rows.push(("the recorded link is cut, with a standby 4 to 30 s late".into(), 4, total));
    rows
}

fn silences() -> Vec<Row> {
    let silenced = || {
        let trial = plain();
        for _ in 0..3 {
            (0..2).for_each(|link| trial.exchange.mute(link, true));
            sleep_ms(12_000);
            (0..2).for_each(|link| trial.exchange.mute(link, false));
            sleep_ms(5000);
        }
        trial
    };
    let filled = |mut trial: Trial| {
        trial.stop();
        let sent = trial.sent.lock().unwrap().clone();
        let capture = sent.iter().enumerate();
        let capture = capture.map(|(number, sent)| message(number, sent.time - 10 * SECOND));
        trial.recorder.import_piped(capture);
        trial.score()
    };
    let without_diffs = plain();
    for _ in 0..25 {
        (0..2).for_each(|link| {
            without_diffs.exchange.kill_channel(link, &format!("lightning_board_{FX}"))
        });
        sleep_ms(1000);
    }
    (0..2).for_each(|link| without_diffs.exchange.cut(link));
    sleep_ms(5000);
    let without_diffs = filled(without_diffs);
    vec![
        ("nothing on any link for 12 s, sockets up".into(), 3, silenced().score()),
        (
            "the same, then `import` of a capture whose clock is 10 s off".into(),
            3,
            filled(silenced()),
        ),
        ("no diffs for 25 s, then the same `import`".into(), 1, without_diffs),
    ]
}

fn read_errors() -> Vec<Row> {
    let trial = Trial::new(&[JsonRpc], |recorder, _| recorder.use_a_faulty_disk());
    for round in 0..5 {
        // Another writer makes the recorder read the file again.
        let start = (now() - (round + 1) * DAY) / SECOND * SECOND;
        trial.recorder.import(&Market::new("BTC_JPY", Profile::TINY, 4, start).run(10));
        trial.recorder.set_disk("fail-reads-after 0");
        sleep_ms(2500);
        trial.recorder.set_disk("");
        sleep_ms(3000);
    }
    assert!(trial.recorder.log().contains("the disk failed to read"));
    vec![("every read fails for 2.5 s".into(), 5, trial.score())]
}

fn main() {
    let parts: [(&str, Part); 11] = [
        ("kill", kills),
        ("influx", influx),
        ("disk", full_disk),
        ("damage", damage),
        ("clock", clock_steps),
        ("reconnect", reconnects),
        ("maintenance", maintenance),
        ("beside", beside),
        ("late", late_standby),
        ("silence", silences),
        ("reads", read_errors),
    ];
    let running = Vec::from_iter(
        parts
            .into_iter()
            .filter(|(name, _)| is_asked_for(name))
            .map(|(_, part)| std::thread::spawn(part)),
    );
    table(&["fault", "times", "levels lost", "doubled", "lost without being reported"]);
    let mut is_clean = true;
    for outcome in running.into_iter().map(|thread| thread.join()) {
        is_clean &= outcome.is_ok();
        for (fault, times, Score { lost, doubled, unreported }) in outcome.unwrap_or_default() {
            println!("| {fault} | {times} | {lost} | {doubled} | {unreported} |");
            is_clean &= doubled + unreported == 0;
        }
    }
    assert!(is_clean);
}
