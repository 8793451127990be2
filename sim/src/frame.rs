//! One message of the exchange, and capture files.

use std::path::{Path, PathBuf};

use serde_json::value::RawValue;

use crate::SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Snapshot,
    Diff,
    Executions,
    Ticker,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub time: i64,
    pub kind: Kind,
    pub product: String,
    pub payload: String,
}

const PREFIXES: [(Kind, &str); 4] = [
    (Kind::Snapshot, "lightning_board_snapshot_"),
    (Kind::Diff, "lightning_board_"),
    (Kind::Executions, "lightning_executions_"),
    (Kind::Ticker, "lightning_ticker_"),
];

impl Frame {
    /// A snapshot or a diff, from prices and sizes.
    pub fn board(
        time: i64,
        kind: Kind,
        product: &str,
        bids: &[(f64, f64)],
        asks: &[(f64, f64)],
    ) -> Self {
        let side = |levels: &[(f64, f64)]| {
            let levels = levels.iter().map(|&(price, size)| {
                format!(r#"{{"price":{},"size":{}}}"#, spell(price), spell(size))
            });
            levels.collect::<Vec<_>>().join(",")
        };
        let payload =
            format!(r#"{{"mid_price":100.0,"bids":[{}],"asks":[{}]}}"#, side(bids), side(asks));
        Self { time, kind, product: product.into(), payload }
    }

    pub fn is_board(&self) -> bool {
        matches!(self.kind, Kind::Snapshot | Kind::Diff)
    }

    pub fn channel(&self) -> String {
        format!("{}{}", PREFIXES[self.kind as usize].1, self.product)
    }

    pub fn json_rpc(&self) -> String {
        let (channel, payload) = (self.channel(), &self.payload);
        format!(
            r#"{{"jsonrpc":"2.0","method":"channelMessage","params":{{"channel":"{channel}","message":{payload}}}}}"#
        )
    }

    /// With a board's numbers as a Node server writes them.
    pub fn socket_io(&self) -> String {
        let payload = match self.is_board() {
            true => self
                .payload
                .replace(".0,", ",")
                .replace(".0}", "}")
                .replace(":0.00000001}", ":1e-8}"),
            false => self.payload.clone(),
        };
        format!(r#"42["{}",{payload}]"#, self.channel())
    }

    /// As it stands in a capture, with its line break.
    pub fn line(&self) -> String {
        format!("{:.7} {}\n", crate::timestamp(self.time), self.json_rpc())
    }

    pub fn parse(line: &str) -> Self {
        #[derive(serde::Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            params: Params<'a>,
        }
        #[derive(serde::Deserialize)]
        struct Params<'a> {
            channel: &'a str,
            message: &'a RawValue,
        }
        let (time, json) = line.split_once(' ').unwrap();
        let Envelope { params } = serde_json::from_str(json).unwrap();
        let (kind, product) = PREFIXES
            .iter()
            .find_map(|&(kind, prefix)| Some((kind, params.channel.strip_prefix(prefix)?)))
            .unwrap();
        Self {
            time: crate::nanos(time),
            kind,
            product: product.into(),
            payload: params.message.get().into(),
        }
    }
}

/// As the exchange spells a number: never with an exponent, always with a point.
pub(crate) fn spell(number: f64) -> String {
    if number.fract() == 0.0 { format!("{number:.1}") } else { number.to_string() }
}

pub fn capture_text<'a>(frames: impl IntoIterator<Item = &'a Frame>) -> String {
    frames.into_iter().map(Frame::line).collect()
}

/// A capture that breaks off every three seconds, after a snapshot and a diff. In the nth piece the
/// only bid is 100 + n % 50.
pub fn broken_capture(product: &str, start: i64, pieces: i64) -> String {
    let piece = |index: i64| {
        let (time, bids) = (start + index * 3 * SECOND, [(100.0 + (index % 50) as f64, 1.0)]);
        let frames = [(0, Kind::Snapshot), (SECOND, Kind::Diff)]
            .map(|(after, kind)| Frame::board(time + after, kind, product, &bids, &[(200.0, 1.0)]));
        capture_text(&frames) + "\n"
    };
    (0..pieces).map(piece).collect()
}

pub fn read_capture(path: &Path) -> Vec<Frame> {
    let text =
        std::fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    text.lines().filter(|line| !line.is_empty()).map(Frame::parse).collect()
}

/// The `.log` files in `$BOARDD_CAPTURES`, by name. They are not part of the project.
pub fn real_captures() -> Vec<PathBuf> {
    let directory =
        std::env::var("BOARDD_CAPTURES").expect("BOARDD_CAPTURES names a directory of captures");
    let entries =
        std::fs::read_dir(&directory).unwrap_or_else(|error| panic!("{directory}: {error}"));
    let paths = entries.map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "log")).collect();
    paths.sort();
    assert!(!paths.is_empty(), "{directory} holds no .log file");
    paths
}
