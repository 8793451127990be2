//! Filling gaps from captures.

use crate::support::*;
use boardd_sim::forms::gzip;

fn board_lines(capture: &str) -> Vec<&str> {
    capture.lines().filter(|line| line.contains("lightning_board_")).collect()
}

fn round_trips(frames: &[Frame]) {
    let recorder = recorder();
    recorder.import(frames);
    let records = open_archive(&recorder).last_record_id().unwrap();
    let second = recorder.import(frames);
    assert!(second.lines().all(|line| line.contains(": added 0 ")), "{second}");
    assert_eq!(open_archive(&recorder).last_record_id().unwrap(), records);
    for product in oracle::products(frames) {
        let expected = capture_text(oracle::board(frames, product));
        assert_same(
            product,
            &board_lines(&recorder.ok(&["export", "raw", product])),
            &board_lines(&expected),
        );
    }
}

#[test]
fn importing_twice_and_exporting_returns_synthetic_lines_byte_for_byte() {
    round_trips(&several_markets(40, 400));
}

#[test]
#[ignore = "needs real captures"]
fn importing_twice_and_exporting_returns_real_lines_byte_for_byte() {
    for path in real_captures() {
        assert!(capture_text(&read_capture(&path)) == std::fs::read_to_string(&path).unwrap());
        round_trips(&read_capture(&path));
    }
}

#[test]
fn a_file_as_users_save_it_imports_like_a_clean_one() {
    let frames = market(Profile::TINY, 41, 30);
    let clean = capture_text(&frames);
    let (front, back) = clean.split_at(clean.len() / 2);
    let whole_gzip = gzip(&clean);
    for (index, content) in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        clean.trim_end().into(),
        format!("{clean}{}", &clean[..90]).into(),
        [gzip(front), gzip(back)].concat(),
        whole_gzip[..whole_gzip.len() - 4].into(),
        zstd::encode_all(clean.as_bytes(), 1).unwrap(),
    ]
    .into_iter()
    .enumerate()
    {
        let recorder = recorder();
        std::fs::write(recorder.path("in"), content).unwrap();
        let mut import = recorder.command(&["import", "-"]);
        assert!(
            import
                .stdin(std::fs::File::open(recorder.path("in")).unwrap())
                .output()
                .unwrap()
                .status
                .success()
        );
        assert_same(&format!("file {index}"), &recorder.frames(FX), &frames);
        assert_eq!(recorder.gap_reasons(FX), [""; 0]);
    }
}

#[test]
fn a_bad_line_is_named_and_becomes_a_break() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 42, 30));
    std::fs::write(
        recorder.path("in"),
        format!("{}oops\n{}", capture_text(&frames[..60]), capture_text(&frames[60..])),
    )
    .unwrap();
    let output = recorder.output(&["import", "in"]);
    assert!(output.status.success());
    assert_says(&String::from_utf8_lossy(&output.stderr), &["in, line 61"]);
    assert_same("frames", &recorder.frames(FX), &frames);
    assert_eq!(recorder.gap_reasons(FX), ["capture_break"]);
    assert_says(&recorder.fails(&["import", "absent.log"]), &["absent.log: it cannot be read"]);
}

#[test]
fn identical_messages_on_both_sides_of_a_break_are_all_kept() {
    let recorder = recorder();
    let lines = |from: i64| {
        capture_text(&Vec::from_iter((from..from + 3).map(|step| {
            Frame::board(past() + step / 2 * 1000, Kind::Diff, FX, &[(1.0, 1.0)], &[])
        })))
    };
    std::fs::write(recorder.path("in"), format!("{}\n{}", lines(0), lines(3))).unwrap();
    assert_says(&recorder.ok(&["import", "in"]), &["added 6 messages"]);
}

#[test]
fn a_recording_on_another_clock_fills_any_holes_exactly() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let profile =
            Profile { diffs_a_second: [0.3, 2.0, 8.0][random.usize(..3)], ..Profile::TINY };
        let frames = market(profile, seed, 150);
        let sink = Gateway::sink();
        sink.state().kept = Some(Vec::new());
        let recorder = recorder().shipping(sink.url());
        let (mut holed, mut from) = (String::new(), 0);
        while from < 130 {
            let to = (from + random.i64(8..40)).min(140);
            holed += &(capture_text(&between(&frames, from, to)) + "\n");
            from = to + random.i64(0..20);
        }
        std::fs::write(recorder.path("holed"), holed).unwrap();
        recorder.ok(&["import", "holed"]);
        let skew = random.i64(-15_000_000..15_000_000) / [1, 100][random.usize(..2)] * 100;
        let theirs = Vec::from_iter(
            frames.iter().map(|frame| Frame { time: frame.time + skew, ..frame.clone() }),
        );
        recorder.import(&theirs);

        let what = format!("seed {seed}, skew {} ms", skew / 1_000_000);
        let payloads = |frames: &[Frame], kind| {
            Vec::from_iter(
                frames.iter().filter(|frame| frame.kind == kind).map(|frame| frame.payload.clone()),
            )
        };
        let exported = recorder.frames(FX);
        for kind in [Kind::Snapshot, Kind::Diff, Kind::Ticker] {
            assert_same(&what, &payloads(&exported, kind), &payloads(&frames, kind));
        }
        assert_eq!(recorder.gap_reasons(FX), [""; 0], "{what}");
        let lines = String::from_utf8(sink.state().kept.take().unwrap()).unwrap();
        let keys = board_lines(&lines)
            .into_iter()
            .map(|line| (line.split(' ').next(), line.rsplit(' ').next()));
        assert_eq!(
            std::collections::HashSet::<_>::from_iter(keys).len(),
            oracle::board_points(&frames, FX).len(),
            "{what}"
        );
        assert!(recorder.import(&theirs).lines().all(|line| !line.contains("filled")), "{what}");
    }
}

#[test]
fn two_recorders_with_different_outages_make_one_whole_record() {
    let rig = Rig::start(&[JsonRpc], &[FX]);
    let settings = format!(
        "[bitflyer]\nrest_url = '{}'\nlinks = [{{ transport = 'socket-io', url = '{}' }}]",
        rig.exchange.rest_url(),
        rig.exchange.link_url(1, SocketIo)
    );
    let other = recorder().recording(settings, &[FX]);
    let _other = other.start();
    let frames = market(Profile::DEEP, 43, 100);
    for (from, down) in [(0, None), (20, Some(0)), (40, None), (60, Some(1)), (80, None)] {
        rig.exchange.wait_for_subscribers(2, CHANNELS);
        down.iter().for_each(|&link| rig.exchange.refuse(link, true));
        down.iter().for_each(|&link| rig.exchange.cut(link));
        rig.exchange.play(between(&frames, from, if from == 80 { 200 } else { from + 20 }), 10.0);
        down.iter().for_each(|&link| rig.exchange.refuse(link, false));
    }
    sleep_ms(2000);
    assert_eq!(rig.recorder.gap_reasons(FX), ["disconnected"]);
    let mut export =
        Process::spawn(other.command(&["export", "raw", FX]).stdout(std::process::Stdio::piped()));
    let import = rig
        .recorder
        .command(&["import", "-"])
        .stdin(export.0.stdout.take().unwrap())
        .output()
        .unwrap();
    assert_says(
        &String::from_utf8_lossy(&import.stdout),
        &["board: filled", "InfluxDB is up to date"],
    );
    assert_eq!(rig.recorder.gap_reasons(FX), [""; 0]);
    rig.assert_holds(&frames);
}
