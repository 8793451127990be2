//! A damaged archive never stops recording, and is never deleted.

use std::os::unix::fs::FileExt;

use crate::support::*;

fn overwrite(recorder: &Recorder, offset: u64, bytes: &[u8]) {
    let file =
        std::fs::File::options().write(true).open(recorder.path("data/archive.sqlite")).unwrap();
    file.write_all_at(bytes, offset).unwrap();
}

fn files(recorder: &Recorder) -> String {
    format!(
        "{:?}",
        Vec::from_iter(
            std::fs::read_dir(recorder.path("data"))
                .unwrap()
                .map(|entry| entry.unwrap().file_name())
        )
    )
}

#[test]
fn a_bad_record_is_skipped_and_reported_as_a_gap() {
    let (recorder, frames) = (recorder(), market(Profile::DEEP, 70, 900));
    recorder.import(&frames);
    tamper(
        &recorder,
        "UPDATE records SET body = CAST(substr(body, 1, 900) || 'x' || substr(body, 902) AS BLOB)
         WHERE id = (SELECT min(id) FROM records WHERE dataset = 'board' AND position > 0)",
    );
    assert_says(
        &String::from_utf8_lossy(&recorder.output(&["export", "book", FX]).stderr),
        &["damaged"],
    );
    assert_says(
        &recorder.fails(&["check"]),
        &["records are damaged in 1 place", "FX_BTC_JPY board"],
    );
    let (from, to, reason) = recorder.gaps("board", FX).pop().unwrap();
    assert_eq!(reason, "damaged");
    assert_says(&recorder.fails(&["book", FX, "--at", &at(from.midpoint(to))]), &["damaged"]);
    for time in [from - 1, to] {
        assert_eq!(book_at(&recorder, FX, time), reference_at(&frames, FX, time));
    }
    let sink = Gateway::sink();
    recorder.shipping(sink.url()).ok(&["ship"]);
    let outside =
        Vec::from_iter(frames.iter().filter(|frame| !(from..to).contains(&frame.time)).cloned());
    assert!(sink.state().board_lines >= oracle::board_points(&outside, FX).len());
}

#[test]
fn flipped_bytes_never_give_a_wrong_book() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 71, 60));
    recorder.import(&frames);
    let path = recorder.path("data/archive.sqlite");
    let (whole, mut random) = (std::fs::read(&path).unwrap(), fastrand::Rng::with_seed(72));
    let (time, mut refusals) = (past() + 50 * SECOND, 0);
    let expected = recorder.ok(&["book", FX, "--json", "--at", &at(time)]);
    for _ in 0..200 {
        let mut damaged = whole.clone();
        damaged[random.usize(..whole.len())] ^= 1 << random.u8(..8);
        // What `check` has marked in the last run must not outlast it.
        for suffix in ["-wal", "-shm"] {
            std::fs::remove_file(recorder.path(format!("data/archive.sqlite{suffix}"))).ok();
        }
        std::fs::write(&path, damaged).unwrap();
        let output = recorder.output(&["book", FX, "--json", "--at", &at(time)]);
        assert!(
            output.status.code() == Some(1) || output.stdout == expected.as_bytes(),
            "{output:?}"
        );
        refusals += usize::from(!output.status.success());
        std::assert_matches!(recorder.output(&["check"]).status.code(), Some(0 | 1));
    }
    // Many flips hit what that book does not need, and then it must be given.
    assert!((20..120).contains(&refusals), "{refusals} of 200 runs refused");
}

#[test]
fn a_file_that_cannot_be_appended_to_is_set_aside_and_recovered() {
    let harms: [fn(&Recorder); 3] = [
        |recorder| overwrite(recorder, 0, &[0xAA; 600]),
        // The header, and the roots of the records and their index.
        |recorder| overwrite(recorder, 0, &[0; 4096]),
        |recorder| {
            let file = std::fs::File::options()
                .write(true)
                .open(recorder.path("data/archive.sqlite"))
                .unwrap();
            file.set_len(file.metadata().unwrap().len() - 5000).unwrap();
        },
    ];
    for harm in harms {
        let (old, new) = (market(Profile::DEEP, 73, 900), market(Profile::TINY, 74, 20));
        let exchange = Exchange::default();
        let recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
        recorder.import(&old);
        harm(&recorder);
        assert_says(&recorder.fails(&["check"]), &["boardd recover"]);
        let _process = recorder.start();
        exchange.wait_for_subscribers(1, CHANNELS);
        exchange.play(&new, 100.0);
        recorder.wait_for_board_messages(FX, oracle::board(&new, FX).count());
        assert_says(&recorder.fails(&["status"]), &["set aside as", "boardd recover"]);
        assert_says(&recorder.ok(&["recover"]), &["brought back"]);
        assert_says(&files(&recorder), &[".sqlite.recovered"]);
        let time = past() + 500 * SECOND;
        assert_eq!(book_at(&recorder, FX, time), reference_at(&old, FX, time));
        recorder.ok(&["check"]);
        assert_says(&recorder.ok(&["recover"]), &["no damaged archive"]);
    }
}

#[test]
fn recovery_reads_the_wal_and_takes_no_record_twice() {
    let (exchange, frames) = (Exchange::default(), market(Profile::DEEP, 76, 700));
    let recorder = recorder().recording(exchange.settings(&[JsonRpc]), &[FX]);
    let process = recorder.start();
    exchange.wait_for_subscribers(1, CHANNELS);
    exchange.play(&frames, 100.0);
    wait_for("the archive", || recorder.frames(FX).len() == frames.len());
    let recorded = recorder.ok(&["export", "raw", FX]);
    process.end_with(Signal::KILL);
    for suffix in ["", "-wal"] {
        let [from, to] = ["archive", "damaged-0"]
            .map(|name| recorder.path(format!("data/{name}.sqlite{suffix}")));
        std::fs::rename(from, to).unwrap();
    }
    assert_says(&recorder.ok(&["recover"]), &["brought back"]);
    assert!(recorder.ok(&["export", "raw", FX]) == recorded);
    assert_eq!(recorder.gap_reasons(FX), [""; 0]);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let recorder = recorder();
    recorder.import(&market(Profile::TINY, 75, 10));
    tamper(&recorder, &format!("PRAGMA user_version = {}", 3 | (0x7FFF - 3) << 16));
    let before = std::fs::read(recorder.path("data/archive.sqlite")).unwrap();
    for command in [&["run"][..], &["gaps"], &["import", "capture.log"], &["recover"], &["check"]] {
        assert_says(&recorder.fails(command), &["format 3", "install a newer boardd"]);
    }
    assert!(std::fs::read(recorder.path("data/archive.sqlite")).unwrap() == before);
    assert!(!files(&recorder).contains("damaged"));
}
