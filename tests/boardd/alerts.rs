//! The ping, the webhook, and the troubles that the archive keeps.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::support::*;

const TOKEN: &str = "Zk3pQ9vLm2XwT7rB";

/// Stands for the dead-man service and for Discord.
struct Services {
    server: http::Server,
    /// Each request's path and body.
    received: Arc<Mutex<Vec<(String, String)>>>,
    is_failing: Arc<AtomicBool>,
}

impl Services {
    fn start(recorder: &mut Recorder) -> Self {
        let (received, is_failing) =
            (Arc::<Mutex<Vec<_>>>::default(), Arc::<AtomicBool>::default());
        let (log, fails) = (received.clone(), is_failing.clone());
        let server = http::Server::start(0, None, move |request| {
            if fails.load(Ordering::Relaxed) {
                return http::Response::new(502, format!("cannot reach {}", request.target));
            }
            log.lock().unwrap().push((request.path, String::from_utf8(request.body).unwrap()));
            http::Response::new(200, "")
        });
        let url = server.url("http");
        std::fs::write(recorder.path("ping"), format!("{url}/ping/{TOKEN}\r\n")).unwrap();
        std::fs::write(recorder.path("webhook"), format!("{url}/api/webhooks/1/{TOKEN}\n"))
            .unwrap();
        recorder.sources =
            "[alerts]\nping_url_file = 'ping'\nwebhook_url_file = 'webhook'\nafter = '6s'".into();
        Self { server, received, is_failing }
    }

    fn bodies(&self, path: &str) -> Vec<String> {
        let received = self.received.lock().unwrap();
        received
            .iter()
            .filter(|(asked, _)| asked.starts_with(path))
            .map(|(_, body)| body.clone())
            .collect()
    }

    /// Waits for one more message, which is the last so far.
    #[track_caller]
    fn message(&self, number: usize) -> String {
        wait_for("a message", || self.bodies("/api").len() >= number);
        let json: serde_json::Value =
            serde_json::from_str(&self.bodies("/api")[number - 1]).unwrap();
        json["content"].as_str().unwrap().into()
    }
}

/// Runs `steps` while a market goes on, by a clock that is far from the daily maintenance.
fn while_trading(steps: impl FnOnce(&Exchange, &mut Recorder)) {
    struct Closing<'a>(&'a AtomicBool);
    impl Drop for Closing<'_> {
        fn drop(&mut self) {
            self.0.store(false, Ordering::Relaxed);
        }
    }
    let (exchange, is_trading) = (Exchange::default(), AtomicBool::new(true));
    let mut recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
    let until_noon = DAY - (now() - DAY / 2) % DAY;
    recorder.set_clock(until_noon / SECOND);
    exchange.rest.state().date_ages = [-until_noon; 1000].into();
    std::thread::scope(|threads| {
        let (_closing, market) =
            (Closing(&is_trading), Market::new(FX, Profile::TINY, 150, past()));
        threads.spawn(|| {
            exchange.play(market.take_while(|_| is_trading.load(Ordering::Relaxed)), 1.0)
        });
        steps(&exchange, &mut recorder);
    });
}

#[test]
fn an_outage_and_a_crash_are_each_told_with_what_was_lost() {
    while_trading(|exchange, recorder| {
        let services = Services::start(recorder);
        let process = recorder.start();
        wait_for("the first ping", || services.bodies("/ping").len() == 1);
        wait_for("the book", || recorder.output(&["book", FX]).status.success());

        services.is_failing.store(true, Ordering::Relaxed);
        exchange.refuse(0, true);
        exchange.cut(0);
        let warns = || recorder.status()["warnings"].to_string();
        wait_for("a warning", || {
            warns().contains("the webhook cannot be sent: it answers HTTP 502")
        });
        // The message waits, even over a restart.
        process.stop();
        services.is_failing.store(false, Ordering::Relaxed);
        let process = recorder.start();
        assert_says(
            &services.message(1),
            &["has a trouble, since 20", "no link to bitFlyer is up"],
        );
        exchange.refuse(0, false);
        assert_says(&services.message(2), &["is over", "Lost: ", "s of FX_BTC_JPY board, in "]);
        wait_for("the book", || recorder.output(&["book", FX]).status.success());

        // A crash is dated by the last heartbeat, which must be later than the outage.
        let written = || recorder.status()["daemon"]["written"].clone();
        let earlier = written();
        wait_for("a heartbeat", || written() != earlier);
        process.end_with(Signal::KILL);
        assert_says(&recorder.fails(&["status"]), &["has been down since 20", "it crashed"]);
        let process = recorder.start();
        assert_says(
            &services.message(3),
            &["after a crash", "Lost: ", "s of FX_BTC_JPY board, in 1 gap."],
        );
        let words = [
            "% covered, ",
            " gaps, 2 restarts",
            "no link to bitFlyer",
            "boardd was stopped",
            "boardd crashed",
        ];
        assert_says(&recorder.ok(&["status"]), &words);

        recorder.environment.push(("COLUMNS", "40".into()));
        for command in ["status", "gaps"] {
            let text = recorder.ok(&[command]);
            assert!(text.lines().all(|line| line.chars().count() <= 40), "{text}");
        }
        process.stop();
        assert_says(&recorder.fails(&["status"]), &["stopped:"]);
        assert!(services.bodies("/ping").len() >= 3);
        assert_eq!(services.bodies("/api").len(), 3);
        let files = ["log", "data/archive.sqlite", "data/archive.sqlite-wal"]
            .map(|name| std::fs::read(recorder.path(name)).unwrap());
        assert!(!String::from_utf8_lossy(&files.concat()).contains(TOKEN));
    });
}

#[test]
fn a_filling_disk_and_expiring_executions_are_told() {
    while_trading(|_, recorder| {
        let services = Services::start(recorder);
        let _disk = SmallDisk::under(recorder, 60);
        let old = Market::new(FX, Profile::TINY, 151, (now() - 29 * DAY) / 100 * 100).run(60);
        recorder.import(&old);
        let _process = recorder.start();
        let messages = [services.message(1), services.message(2)].concat();
        assert_says(
            &messages,
            &["the disk will be full in about 0 days", "bitFlyer drops them in"],
        );
    });
}

#[test]
fn check_sends_a_test_and_names_what_is_wrong() {
    let mut recorder = recorder();
    assert_says(&recorder.fails(&["check", "--alerts"]), &["there is nobody to tell"]);
    let services = Services::start(&mut recorder);
    assert_says(&recorder.ok(&["check"]), &["sends a test"]);
    assert!(services.bodies("/").is_empty());
    recorder.ok(&["check", "--alerts"]);
    assert!(services.message(1).contains("this is a test") && services.bodies("/ping").len() == 1);

    std::fs::write(recorder.path("ping"), format!("127.0.0.1/{TOKEN}")).unwrap();
    services.is_failing.store(true, Ordering::Relaxed);
    let refused = recorder.fails(&["check", "--alerts"]);
    assert_says(&refused, &["must hold a URL alone", "HTTP 502"]);
    drop(services.server);
    assert!(!(refused + &recorder.fails(&["check", "--alerts"])).contains(TOKEN));
}
