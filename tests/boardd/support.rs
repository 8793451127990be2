//! What the tests share.

pub use boardd_sim::Transport::{JsonRpc, SocketIo};
pub use boardd_sim::oracle::{self, assert_same};
pub use boardd_sim::*;

pub const FX: &str = "FX_BTC_JPY";
/// The channels of one product.
pub const CHANNELS: usize = 4;

/// `BOARDD_BINARY` names another build, such as one on which a test should fail.
pub fn recorder() -> Recorder {
    Recorder::new(std::env::var_os("BOARDD_BINARY").unwrap_or(env!("CARGO_BIN_EXE_boardd").into()))
}

pub fn project_file(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Noon of a day that is long past.
pub fn past() -> i64 {
    nanos("2026-03-02T12:00:00Z")
}

pub fn at(time: i64) -> String {
    timestamp(time).to_string()
}

/// As a message has it, in the tests' zone.
pub fn shown(time: i64) -> String {
    at(time).replace('T', " ").replace('Z', "+00:00")
}

pub fn market(profile: Profile, seed: u64, secs: i64) -> Vec<Frame> {
    Market::new(FX, profile, seed, past()).run(secs)
}

/// Twenty diffs a second.
pub fn busy_market(seed: u64, secs: i64) -> Vec<Frame> {
    market(Profile { diffs_a_second: 20.0, ..Profile::THIN }, seed, secs)
}

/// The same frames by a clock that is off by this much.
pub fn shifted(frames: &[Frame], offset: i64) -> Vec<Frame> {
    frames.iter().map(|frame| Frame { time: frame.time + offset, ..frame.clone() }).collect()
}

/// A product's board messages without their times.
pub fn payloads(frames: &[Frame]) -> Vec<(Kind, [Vec<oracle::Level>; 2])> {
    oracle::board(frames, FX).map(|frame| (frame.kind, oracle::sides(frame))).collect()
}

/// Runs `arguments` with `directory` on a read-only mount.
pub fn ok_on_a_read_only_mount(
    recorder: &mut Recorder,
    directory: &str,
    arguments: &[&str],
) -> String {
    let script = r#"mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && exec "$@""#;
    let wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, directory];
    recorder.launcher.splice(0..0, wrapper.map(Into::into));
    let output = recorder.ok(arguments);
    recorder.launcher.drain(..wrapper.len());
    output
}

/// Deep and thin books with whole and fractional prices.
pub fn several_markets(seed: u64, secs: i64) -> Vec<Frame> {
    let chosen = products().into_iter().step_by(3).zip(seed..);
    let markets =
        chosen.map(|((product, profile), seed)| Market::new(product, profile, seed, past()));
    interleave(markets).take_while(|frame| frame.time < past() + secs * SECOND).collect()
}

pub fn captures() -> impl Iterator<Item = Vec<Frame>> {
    real_captures().into_iter().map(|path| read_capture(&path))
}

/// The frames from `from` to `to` seconds after `past`.
pub fn between(frames: &[Frame], from: i64, to: i64) -> Vec<Frame> {
    let span = past() + from * SECOND..past() + to * SECOND;
    frames.iter().filter(|frame| span.contains(&frame.time)).cloned().collect()
}

/// A running recorder with its exchange and InfluxDB.
pub struct Rig {
    pub process: Process,
    pub recorder: Recorder,
    pub exchange: Exchange,
    pub influx: Influx,
}

impl Rig {
    pub fn start(transports: &[Transport], products: &[&str]) -> Self {
        Self::start_with(transports, products, |_, _| {})
    }

    pub fn start_with(
        transports: &[Transport],
        products: &[&str],
        adjust: impl FnOnce(&mut Recorder, &Exchange),
    ) -> Self {
        let (exchange, influx) = (Exchange::default(), Influx::default());
        let mut recorder =
            recorder().recording(exchange.settings(transports), products).shipping(influx.url());
        exchange.rest.state().listed.extend(products.iter().map(|&product| product.into()));
        adjust(&mut recorder, &exchange);
        let process = recorder.start();
        exchange.wait_for_subscribers(transports.len(), CHANNELS * products.len());
        Self { process, recorder, exchange, influx }
    }

    #[track_caller]
    pub fn assert_holds(&self, frames: &[Frame]) {
        assert_holds(&self.influx, frames);
    }
}

/// Waits for InfluxDB to have every level, execution and ticker, and checks that it has no more.
#[track_caller]
pub fn assert_holds(influx: &Influx, frames: &[Frame]) {
    for product in oracle::products(frames) {
        let board = oracle::board_points(frames, product);
        let executions = Vec::from_iter(oracle::executions(frames, product));
        let tickers = frames
            .iter()
            .filter(|frame| frame.kind == Kind::Ticker && frame.product == product)
            .count();
        let counts = || {
            ["board", "executions"]
                .map(|name| influx.count("size", &format!("lightning_{name}_{product}")))
        };
        let ticker_count = || influx.count("tick_id", &format!("lightning_ticker_{product}"));
        wait_for(&format!("{} levels of {product}", board.len()), || {
            let [levels, trades] = counts();
            levels >= board.len() && trades >= executions.len() && ticker_count() >= tickers
        });
        assert_same(product, &influx.board(product), &board);
        assert_same(product, &influx.executions(product), &executions);
        assert_eq!(ticker_count(), tickers, "tickers of {product}");
    }
}

#[track_caller]
pub fn assert_says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is not in:\n{text}");
    }
}

/// `book --json` at an instant: bids and asks.
#[track_caller]
pub fn book_at(recorder: &Recorder, product: &str, time: i64) -> [Vec<oracle::Level>; 2] {
    let json = recorder.ok(&["book", product, "--json", "--at", &at(time)]);
    let book: std::collections::HashMap<&str, &serde_json::value::RawValue> =
        serde_json::from_str(&json).unwrap();
    ["bids", "asks"].map(|side| {
        let levels: Vec<[&serde_json::value::RawValue; 2]> =
            serde_json::from_str(book[side].get()).unwrap();
        levels
            .iter()
            .map(|level| level.map(|number| number.get().parse().unwrap()).into())
            .collect()
    })
}

/// The reference book after all of a product's messages up to and at `time`.
pub fn reference_at(frames: &[Frame], product: &str, time: i64) -> [Vec<oracle::Level>; 2] {
    let mut book = oracle::Book::default();
    oracle::board(frames, product)
        .take_while(|frame| frame.time <= time)
        .for_each(|frame| book.apply(frame));
    book.levels()
}

pub fn plain_levels(book: &boardd::market::Book) -> [Vec<oracle::Level>; 2] {
    boardd::market::Side::BOTH.map(|side| {
        book.side(side).iter().map(|level| (level.price.to_f64(), level.size.to_f64())).collect()
    })
}

pub fn open_archive(recorder: &Recorder) -> boardd::archive::Archive {
    boardd::archive::Archive::read(&boardd::archive::Directory::new(recorder.path("data"))).unwrap()
}

/// Runs SQL on the archive behind boardd's back.
pub fn tamper(recorder: &Recorder, statement: &str) {
    rusqlite::Connection::open(recorder.path("data/archive.sqlite"))
        .unwrap()
        .execute_batch(statement)
        .unwrap();
}

/// What a script prints, run in the recorder's directory.
#[track_caller]
pub fn python(recorder: &Recorder, script: &std::path::Path, arguments: &[&str]) -> String {
    let python = std::env::var("BOARDD_PYTHON").expect("scripts/test sets BOARDD_PYTHON");
    let output = std::process::Command::new(python)
        .arg(script)
        .args(arguments)
        .current_dir(recorder.path(""))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
