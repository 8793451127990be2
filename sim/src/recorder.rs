//! A boardd with a directory and settings of its own, run as a user runs it.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use serde_json::Value;

use crate::{Frame, Process, capture_text, nanos, wait_for};

/// Nothing listens there. No setting is left to its default, which is the real exchange.
const NO_EXCHANGE: &str = "[bitflyer]\nrest_url = 'http://127.0.0.1:1'\nlinks = [{ transport = 'json-rpc', url = 'ws://127.0.0.1:1' }]\n";

pub struct Recorder {
    directory: tempfile::TempDir,
    /// The program and its first arguments.
    pub launcher: Vec<OsString>,
    pub environment: Vec<(&'static str, OsString)>,
    pub products: Vec<String>,
    /// Further keys, and whole tables.
    pub top: String,
    pub bitflyer: String,
    pub influx: String,
    pub backfills: bool,
    pub sources: String,
}

impl Recorder {
    pub fn new(binary: impl Into<OsString>) -> Self {
        Self {
            directory: tempfile::tempdir().unwrap(),
            launcher: vec![binary.into()],
            environment: vec![("TZ", "UTC".into())],
            products: vec!["FX_BTC_JPY".into()],
            top: "data_dir = 'data'".into(),
            bitflyer: NO_EXCHANGE.into(),
            influx: "enabled = false\nurl = 'http://127.0.0.1:1'".into(),
            backfills: false,
            sources: String::new(),
        }
    }

    pub fn recording(mut self, bitflyer: String, products: &[&str]) -> Self {
        (self.bitflyer, self.products) =
            (bitflyer, products.iter().map(|&product| product.into()).collect());
        self
    }

    pub fn shipping(mut self, url: String) -> Self {
        self.influx = format!("url = '{url}'\n");
        self
    }

    /// Gives its commands a system clock that is off by this much, through libfaketime.
    pub fn set_clock(&mut self, offset_secs: i64) {
        self.step_clock(offset_secs);
        self.environment.extend([
            ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1".into()),
            ("FAKETIME_TIMESTAMP_FILE", self.path("clock").into()),
            ("FAKETIME_NO_CACHE", "1".into()),
            ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        ]);
    }

    /// After `set_clock`, also for what is running.
    pub fn step_clock(&self, offset_secs: i64) {
        self.replace_file("clock", &format!("{offset_secs:+}\n"));
    }

    /// Puts faulty_disk/preload.rs under its commands.
    pub fn use_a_faulty_disk(&mut self) {
        self.environment.extend([
            ("LD_PRELOAD", concat!(env!("OUT_DIR"), "/libpreload.so").into()),
            ("FAULTY_DISK", self.path("disk").into()),
        ]);
    }

    /// After `use_a_faulty_disk`, also for what is running. That library lists the faults.
    pub fn set_disk(&self, fault: &str) {
        self.replace_file("disk", fault);
    }

    /// It is never seen half written.
    fn replace_file(&self, name: &str, text: &str) {
        std::fs::write(self.path("next"), text).unwrap();
        std::fs::rename(self.path("next"), self.path(name)).unwrap();
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    /// Runs in the recorder's directory, with the settings as they now are.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let Self { products, top, bitflyer, influx, backfills, sources, .. } = self;
        let settings = format!(
            "products = {products:?}\n{top}\n{bitflyer}\n[influx]\n{influx}\n[backfill]\nenabled = {backfills}\n{sources}"
        );
        // An empty file would mean the defaults, so it is never seen half written.
        let mut unfinished = tempfile::NamedTempFile::new_in(self.directory.path()).unwrap();
        unfinished.write_all(settings.as_bytes()).unwrap();
        unfinished
            .as_file()
            .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))
            .unwrap();
        unfinished.persist(self.path("boardd.toml")).unwrap();
        let mut command = Command::new(&self.launcher[0]);
        command
            .args(&self.launcher[1..])
            .arg("--config")
            .arg(self.path("boardd.toml"))
            .args(arguments);
        command
            .current_dir(self.directory.path())
            .envs(self.environment.clone())
            .stdin(Stdio::null());
        command
    }

    pub fn output(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// The standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.output(arguments);
        let stdout = String::from_utf8(stdout).unwrap();
        assert!(
            status.success(),
            "{arguments:?}: {stdout:.2000}{}",
            String::from_utf8_lossy(&stderr)
        );
        stdout
    }

    /// All that a command says which must exit with 1.
    #[track_caller]
    pub fn fails(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.output(arguments);
        let text = String::from_utf8_lossy_owned([stdout, stderr].concat());
        assert_eq!(status.code(), Some(1), "{arguments:?}: {text:.2000}");
        text
    }

    #[track_caller]
    pub fn import<'a>(&self, frames: impl IntoIterator<Item = &'a Frame>) -> String {
        std::fs::write(self.path("capture.log"), capture_text(frames)).unwrap();
        self.ok(&["import", "capture.log"])
    }

    /// For more frames than should be held in memory.
    pub fn import_piped(&self, frames: impl Iterator<Item = Frame>) {
        let mut import = Process::spawn(
            self.command(&["import", "-"]).stdin(Stdio::piped()).stdout(Stdio::null()),
        );
        let mut pipe = std::io::BufWriter::with_capacity(1 << 16, import.0.stdin.take().unwrap());
        frames.for_each(|frame| pipe.write_all(frame.line().as_bytes()).unwrap());
        drop(pipe);
        assert!(import.0.wait().unwrap().success());
    }

    /// Starts `boardd run`.
    pub fn start(&self) -> Process {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        Process::spawn(self.command(&["run"]).stderr(log))
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn status(&self) -> Value {
        serde_json::from_slice(&self.output(&["status", "--json"]).stdout).unwrap()
    }

    /// Waits until the problems that `status` names hold these words.
    #[track_caller]
    pub fn wait_for_problem(&self, words: &str) {
        // From 19:00 to 19:15 UTC a silent exchange is the scheduled maintenance, and no problem.
        let is_excused = |status: &Value| {
            status["maintenance"] == true && (words.contains("link") || words.contains("lightning"))
        };
        wait_for(words, || {
            let status = self.status();
            status["problems"].to_string().contains(words) || is_excused(&status)
        });
    }

    /// A dataset's gaps between its first and its last data: from, to and reason.
    pub fn gaps(&self, dataset: &str, product: &str) -> Vec<(i64, i64, String)> {
        let gaps: Vec<Value> =
            serde_json::from_str(&self.ok(&["gaps", product, "--json"])).unwrap();
        let time = |time: &Value| nanos(time.as_str().unwrap());
        let gaps = gaps.iter().filter(|gap| gap["dataset"] == dataset);
        gaps.map(|gap| {
            (time(&gap["from"]), time(&gap["to"]), gap["reason"].as_str().unwrap().into())
        })
        .collect()
    }

    /// Why the board has gaps, but for the wait for the very first snapshot.
    pub fn gap_reasons(&self, product: &str) -> Vec<String> {
        self.gaps("board", product)
            .into_iter()
            .map(|(_, _, reason)| reason)
            .filter(|reason| reason != "not_recorded")
            .collect()
    }

    /// What `export raw` gives, or nothing if there is none yet.
    pub fn frames(&self, product: &str) -> Vec<Frame> {
        let text = String::from_utf8(self.output(&["export", "raw", product]).stdout).unwrap();
        text.lines().filter(|line| !line.is_empty()).map(Frame::parse).collect()
    }

    #[track_caller]
    pub fn wait_for_board_messages(&self, product: &str, count: usize) {
        wait_for("the archive", || {
            self.frames(product).iter().filter(|frame| frame.is_board()).count() >= count
        });
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("boardd's log:\n{}", self.log());
        }
    }
}
