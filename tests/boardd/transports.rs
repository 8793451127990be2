//! The wire: the real Socket.IO servers, and TLS.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use crate::support::*;

fn stays_up_against_socket_io(version: &str) {
    let mut node = Command::new("node");
    node.arg(project_file("tests/node/socket-io-server.js")).arg(version);
    let mut server = Process::spawn(node.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut said = BufReader::new(server.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let port = said.next().expect("the server needs `npm ci` in tests/node");
    // Its REST tells the time.
    let exchange = Exchange::default();
    let rest = exchange.rest_url();
    let settings = format!(
        "[bitflyer]\nrest_url = '{rest}'\nlinks = [{{ transport = 'socket-io', url = 'ws://127.0.0.1:{port}' }}]"
    );
    let influx = Influx::default();
    let recorder = recorder().recording(settings, &[FX]).shipping(influx.url());
    let _process = recorder.start();
    assert_eq!(said.by_ref().take(CHANNELS).count(), CHANNELS);
    let frames = market(Profile::DEEP, 6, 30);
    // Ten heartbeats, and twice the time after which the server drops a client that sends none.
    for part in frames.chunks(frames.len() / 10) {
        for frame in part {
            writeln!(server.0.stdin.as_ref().unwrap(), "{} {}", frame.channel(), frame.payload)
                .unwrap();
        }
        sleep_ms(400);
    }
    assert_holds(&influx, &frames);
    assert!(!recorder.log().contains("is down"), "{}", recorder.log());
    assert_eq!(recorder.status()["daemon"]["feed"]["links"][0]["connections"], 1);
}

#[test]
fn it_stays_up_against_socket_io_2() {
    stays_up_against_socket_io("2");
}

#[test]
fn it_stays_up_against_socket_io_4() {
    stays_up_against_socket_io("4");
}

#[test]
fn links_rest_and_influxdb_work_over_tls() {
    let (authority, influx) = (Authority::default(), Influx::default());
    let exchange = Exchange::start(0, Some(authority.server("127.0.0.1")));
    let gateway = Gateway::start(Some(influx.url()), Some(authority.server("127.0.0.1")));
    let mut recorder = recorder()
        .recording(exchange.settings(&[SocketIo, JsonRpc]), &[FX])
        .shipping(gateway.url());
    recorder.environment.push(("SSL_CERT_FILE", authority.file().into()));
    let _process = recorder.start();
    exchange.wait_for_subscribers(2, CHANNELS);
    let frames = market(Profile::DEEP, 7, 20);
    exchange.play(&frames, 100.0);
    assert_holds(&influx, &frames);
    assert_says(&recorder.ok(&["check"]), &["bitFlyer lists them all", "https://"]);
}

#[test]
fn a_bad_certificate_is_refused() {
    let (trusted, stranger) = (Authority::default(), Authority::default());
    for certificate in [stranger.server("127.0.0.1"), trusted.server("other.test")] {
        let (exchange, gateway) = (
            Exchange::start(0, Some(certificate.clone())),
            Gateway::start(None, Some(certificate)),
        );
        let mut recorder =
            recorder().recording(exchange.settings(&[JsonRpc]), &[FX]).shipping(gateway.url());
        recorder.environment.push(("SSL_CERT_FILE", trusted.file().into()));
        let _process = recorder.start();
        wait_for("the refusal", || recorder.log().contains("json-rpc is down"));
        assert_says(&recorder.log(), &["certificate"]);
        assert_eq!(recorder.fails(&["check"]).matches("invalid peer certificate").count(), 2);
        assert_eq!((exchange.attempts(0), exchange.rest.requests("")), (0, 0));
    }
}
