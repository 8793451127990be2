//! Runs one recorder as a whole process, over TLS, into a sink that answers at once or a real InfluxDB.

use std::fmt;
use std::process::{Command, Stdio};
use std::time::Duration;

use boardd_sim::Transport::{JsonRpc, SocketIo};
use boardd_sim::{
    Authority, Exchange, Frame, Gateway, Influx, Process, oracle, sleep_ms, wait_for,
};

use crate::support::recorder;

const DRIVERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers");

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    OneLink,
    TwoLinks,
    AllChannels,
    Backfilling,
    Node,
    Cryptofeed,
}

/// From the subscription until all is delivered, so start-up does not count against an interpreter.
pub struct Cost {
    pub cpu: Duration,
    pub peak_memory_bytes: u64,
    pub written_bytes: u64,
}

impl Cost {
    pub fn mebibytes(&self) -> f64 {
        self.peak_memory_bytes as f64 / f64::from(1 << 20)
    }

    /// Percent of a core, MiB, and GB a day.
    pub fn at_the_real_pace(&self, secs: i64) -> (f64, f64, f64) {
        let written = self.written_bytes as f64 / secs as f64 * 86_400.0 / 1e9;
        (self.cpu.as_secs_f64() / secs as f64 * 100.0, self.mebibytes(), written)
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::OneLink => "boardd, one link",
            Self::TwoLinks => "boardd, two links",
            Self::AllChannels => "boardd, two links, all channels",
            Self::Backfilling => "boardd, two links, all channels, backfill",
            Self::Node => "Node baseline",
            Self::Cryptofeed => "cryptofeed",
        })
    }
}

impl Contender {
    /// With `influx`, the cost is that of both.
    pub fn run(self, frames: &[Frame], pace: f64, influx: Option<&Influx>) -> Cost {
        let (authority, sink, products) =
            (Authority::default(), Gateway::sink(), oracle::products(frames));
        let url = influx.map_or(sink.url(), |influx| {
            influx.query("CREATE DATABASE bitflyer");
            influx.url()
        });
        let exchange = Exchange::start(0, Some(authority.server("127.0.0.1")));
        let links = if matches!(self, Self::TwoLinks | Self::AllChannels | Self::Backfilling) {
            &[JsonRpc, SocketIo][..]
        } else {
            &[SocketIo]
        };
        let mut boardd =
            recorder().recording(exchange.settings(links), &products).shipping(url.clone());
        // The system's certificates are loaded too, as they are for users.
        boardd.environment = vec![
            ("SSL_CERT_FILE", authority.file().into()),
            ("SSL_CERT_DIR", "/etc/ssl/certs".into()),
        ];
        boardd.backfills = self == Self::Backfilling;
        if matches!(self, Self::OneLink | Self::TwoLinks) {
            boardd.top += "\nchannels = ['board']";
        }
        let plain_rest = Exchange::default();
        let peer = |program: &str, script: &str, urls: &[String]| {
            let mut command = Command::new(program);
            command
                .arg(format!("{DRIVERS}/{script}"))
                .args(urls)
                .arg(&url)
                .arg(authority.file())
                .args(&products);
            Process::spawn(command.current_dir(boardd.path("")).stdout(Stdio::null()))
        };
        let process = match self {
            Self::Node => peer("node", "node-baseline.js", &[exchange.rest_url()]),
            Self::Cryptofeed => {
                let python =
                    std::env::var("BOARDD_PYTHON").expect("scripts/bench sets BOARDD_PYTHON");
                peer(
                    &python,
                    "cryptofeed_driver.py",
                    &[exchange.link_url(0, JsonRpc), plain_rest.rest_url()],
                )
            }
            _ => boardd.start(),
        };
        exchange.wait_for_subscribers(links.len(), 2 * products.len());
        sleep_ms(1000);

        let processes = [Some(&process), influx.and_then(|influx| influx.process.as_ref())];
        let usages = || Vec::from_iter(processes.iter().flatten().map(|process| process.usage()));
        let before = usages();
        exchange.play(frames, pace);
        // cryptofeed writes a line for each message that changes its book, so its count is not known.
        let mut last_count = 0;
        wait_for("the sink to settle", || {
            sleep_ms(1200);
            let count = if self == Self::Cryptofeed {
                sink.state().lines
            } else {
                sink.state().board_lines
            };
            std::mem::replace(&mut last_count, count) == count
        });
        let after = usages();
        if let Some(influx) = influx {
            last_count = influx.count("price", "/^lightning_board/");
        }
        let least = if self == Self::Cryptofeed {
            frames.iter().filter(|frame| frame.is_board()).count() / 2
        } else {
            crate::levels(frames)
        };
        assert!(last_count >= least, "{self} delivered {last_count} of {least} lines");
        let both = || before.iter().zip(&after);
        Cost {
            cpu: both().map(|(before, after)| after.cpu - before.cpu).sum(),
            peak_memory_bytes: after.iter().map(|after| after.peak_memory_bytes).sum(),
            written_bytes: both()
                .map(|(before, after)| after.written_bytes - before.written_bytes)
                .sum(),
        }
    }
}
