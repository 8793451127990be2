//! The page, in Chromium. The steps are in tests/node/browser.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::*;

fn scenario(name: &str, site: &Site) -> Command {
    let mut node = Command::new("node");
    node.arg(project_file("tests/node/browser").join(name)).arg(site.url("/"));
    node
}

fn shows_a_recording(frames: &[Frame]) {
    let lowest_bid = oracle::board(frames, FX)
        .filter(|frame| frame.kind == Kind::Snapshot)
        .map(|frame| oracle::sides(frame)[0][0].0)
        .fold(f64::MAX, f64::min);
    let wall = (lowest_bid / 100.0).floor() * 100.0 - 3000.0;
    let gap = frames[0].time + 60 * SECOND..frames[0].time + 85 * SECOND;
    let mut walled = Vec::new();
    for frame in frames.iter().filter(|frame| frame.product == FX && !gap.contains(&frame.time)) {
        walled.push(frame.clone());
        if frame.kind == Kind::Snapshot {
            walled.push(Frame::board(frame.time, Kind::Diff, FX, &[(wall, 500.0)], &[]));
        }
    }
    let recorder = recorder();
    recorder.import(&walled);
    let (site, boardd) = (recorder.serve(), recorder.command(&[]));
    let mut node = scenario("recorded.js", &site);
    node.arg(wall.to_string()).arg(boardd.get_program()).args(boardd.get_args());
    let output = node.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn the_page_shows_a_synthetic_recording() {
    shows_a_recording(&market(Profile::DEEP, 130, 119));
}

#[test]
#[ignore = "needs real captures"]
fn the_page_shows_a_real_capture() {
    shows_a_recording(&captures().next().unwrap());
}

#[test]
fn the_page_follows_a_recorder_and_says_when_it_is_not_live() {
    let exchange = Exchange::default();
    let mut recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
    std::fs::write(recorder.path("password"), "合言葉 1\n").unwrap();
    recorder.sources = "[web]\nsecret_file = 'password'".into();
    let (site, is_trading) = (recorder.serve(), AtomicBool::new(true));
    let mut node =
        Process::spawn(scenario("live.js", &site).arg("合言葉 1").stdout(Stdio::piped()));
    let mut wishes = BufReader::new(node.0.stdout.take().unwrap()).lines();
    let mut is_wished = |wish: &str| wishes.next().is_some_and(|line| line.unwrap() == wish);

    assert!(is_wished("start the recorder"));
    let process = recorder.start();
    exchange.wait_for_subscribers(1, CHANNELS);
    tamper(
        &recorder,
        "INSERT INTO coverage VALUES ('prices', '<img src=x>', 0, 1000000000, 'have')",
    );
    let was_live = std::thread::scope(|threads| {
        let market = Market::new(FX, Profile::DEEP, 131, now() / 100 * 100);
        threads.spawn(|| {
            exchange.play(market.take_while(|_| is_trading.load(Ordering::Relaxed)), 1.0)
        });
        let was_live = is_wished("silence the exchange");
        is_trading.store(false, Ordering::Relaxed);
        was_live
    });
    assert!(was_live && is_wished("stop the recorder"));
    process.stop();
    assert!(is_wished("stop the server"));
    site.process.stop();
    assert!(node.0.wait().unwrap().success());
}
