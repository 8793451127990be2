//! Other recorders' files: their spellings, many at once, and those that fail.

use crate::support::*;
use boardd_sim::forms::{gzip, with_one_snapshot, write_files};

/// Times are whole microseconds in some forms.
fn in_microseconds(frames: Vec<Frame>) -> Vec<Frame> {
    frames.into_iter().map(|frame| Frame { time: frame.time / 1000 * 1000, ..frame }).collect()
}

fn every_form_gives_the_same_books(frames: Vec<Frame>, secs_a_file: i64) {
    let (frames, whole) = (in_microseconds(frames), recorder());
    whole.import(&frames);
    let products = oracle::products(&frames);
    let books = |recorder: &Recorder| {
        Vec::from_iter(products.iter().map(|product| recorder.ok(&["export", "book", product])))
    };
    let (expected, last) = (books(&whole), oracle::board(&frames, FX).last().unwrap().time);
    for (index, form) in forms::ALL.into_iter().enumerate() {
        let recorder = recorder();
        write_files(&recorder, "old/2021", &frames, secs_a_file, form);
        recorder.ok(&["import", "old"]);
        assert!(books(&recorder) == expected, "form {index}");
        let before_the_end = last - 3 * SECOND;
        assert_eq!(
            book_at(&recorder, FX, before_the_end),
            reference_at(&frames, FX, before_the_end)
        );
        let again = whole.ok(&["import", recorder.path("old").to_str().unwrap()]);
        assert!(again.lines().all(|line| line.contains(": added 0 ")), "form {index}: {again}");
    }
}

#[test]
fn synthetic_markets_give_the_same_books_in_every_form() {
    every_form_gives_the_same_books(several_markets(130, 130), 60);
}

#[test]
#[ignore = "needs real captures"]
fn real_captures_give_the_same_books_in_every_form() {
    for (frames, secs_a_file) in captures().zip([60, 10]) {
        every_form_gives_the_same_books(frames, secs_a_file);
    }
}

#[test]
fn a_single_snapshot_lasts_through_files_and_lulls_but_not_through_a_missing_file() {
    let mut frames = in_microseconds(with_one_snapshot(&market(Profile::TINY, 131, 300)));
    // One lull is inside a file, and one across the end of another.
    frames.retain(|frame| !matches!((frame.time - past()) / SECOND, 10..45 | 100..140));
    let late = past() + 290 * SECOND;
    for form in [forms::capture, forms::as_text, forms::tardis_book] {
        let (whole, holed) = (recorder(), recorder());
        write_files(&whole, "old", &frames, 60, form);
        std::fs::write(whole.path("old/empty"), "").unwrap();
        whole.ok(&["import", "old"]);
        assert_eq!(book_at(&whole, FX, late), reference_at(&frames, FX, late));
        let names = write_files(&holed, "old", &frames, 60, form);
        std::fs::remove_file(holed.path(&names[3])).unwrap();
        holed.ok(&["import", "old"]);
        assert_says(&holed.fails(&["book", FX, "--at", &at(late)]), &["capture_break"]);
    }
}

#[test]
fn products_with_files_of_their_own_each_go_on() {
    let (recorder, mut all) = (recorder(), Vec::new());
    for (seed, product) in [(132, FX), (133, "BTC_JPY")] {
        let frames = with_one_snapshot(&Market::new(product, Profile::TINY, seed, past()).run(200));
        write_files(&recorder, &format!("old/{product}"), &frames, 60, forms::capture);
        all.extend(frames);
    }
    recorder.ok(&["import", "old"]);
    for (product, late) in [FX, "BTC_JPY"].map(|product| (product, past() + 190 * SECOND)) {
        assert_eq!(book_at(&recorder, product, late), reference_at(&all, product, late));
    }
}

#[test]
fn a_new_connection_is_a_break_however_it_shows() {
    let frames = busy_market(134, 40);
    let snapshot = oracle::board(&frames, FX)
        .filter(|frame| frame.kind == Kind::Snapshot)
        .nth(3)
        .unwrap()
        .time;
    let during = |span: std::ops::Range<i64>| {
        capture_text(frames.iter().filter(|frame| span.contains(&frame.time)))
    };
    let cut = snapshot + SECOND;
    for (lost, opening) in [
        (2 * SECOND, String::new()),
        (SECOND / 5, "{\"t\":\"connect\"}\n".into()),
        (SECOND / 5, format!("{} WebSocket opened\n", at(cut))),
        (SECOND / 5, format!("{} {{\"id\":1,\"result\":true}}\n", at(cut))),
    ] {
        let recorder = recorder();
        std::fs::write(recorder.path("a"), during(0..cut)).unwrap();
        std::fs::write(recorder.path("b"), opening + &during(cut + lost..i64::MAX)).unwrap();
        recorder.ok(&["import", "b", "a"]);
        assert_eq!(recorder.gap_reasons(FX), ["capture_break"]);
    }
}

#[test]
fn files_that_overlap_add_each_message_once() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 135, 90));
    for (name, from, to) in [("a", 0, 40), ("a-copy", 0, 40), ("b", 30, 70), ("c", 69, 100)] {
        std::fs::write(recorder.path(name), capture_text(&between(&frames, from, to))).unwrap();
    }
    recorder.ok(&["import", "c", "b", "a", "a-copy"]);
    assert_same("messages", &payloads(&recorder.frames(FX)), &payloads(&frames));
}

#[test]
fn a_message_may_stand_beside_its_channel_without_a_frame() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 129, 20));
    let line = |frame: &Frame| {
        let (time, channel, message) = (at(frame.time), frame.channel(), &frame.payload);
        format!(r#"{{"time":"{time}","channel":"{channel}","message":{message}}}"#) + "\n"
    };
    std::fs::write(recorder.path("in"), String::from_iter(frames.iter().map(line))).unwrap();
    recorder.ok(&["import", "in"]);
    assert_same("frames", &recorder.frames(FX), &frames);
}

#[test]
fn times_in_nanoseconds_lose_no_message() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 139, 20));
    let text = String::from_iter(
        frames.iter().map(|frame| format!("{} {}\n", at(frame.time + 37), frame.json_rpc())),
    );
    std::fs::write(recorder.path("in"), text).unwrap();
    recorder.ok(&["import", "in"]);
    assert_eq!(recorder.frames(FX).len(), frames.len());
}

#[test]
fn a_time_without_a_zone_needs_one() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 136, 20));
    std::fs::write(
        recorder.path("in"),
        forms::after_japans_time(&frames).replace("+09:00 {", " INFO {"),
    )
    .unwrap();
    let said = recorder.fails(&["import", "in"]);
    assert!(said.contains("--zone") && said.lines().count() == 1, "{said}");
    recorder.ok(&["import", "in", "--zone", "Asia/Tokyo"]);
    assert_same("frames", &recorder.frames(FX), &frames);
}

#[test]
fn each_bad_file_is_named_and_the_rest_is_imported() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 137, 150));
    let part = |from, to| gzip(&capture_text(&between(&frames, from, to)));
    let (first_half, mut rotten) = (part(60, 90), part(30, 60));
    let checksum = rotten.len() - 6;
    rotten[checksum] ^= 1;
    std::fs::create_dir(recorder.path("old")).unwrap();
    rusqlite::Connection::open(recorder.path("old/other.db"))
        .unwrap()
        .execute_batch("CREATE TABLE t (a)")
        .unwrap();
    let mut causes = vec![("other.db", "another program's SQLite database")];
    for (name, content, cause) in [
        ("1.gz", part(0, 30), ""),
        ("2.gz", rotten, "compressed data is damaged"),
        ("3.gz", [&first_half[..first_half.len() / 2], &part(90, 120)].concat(), "cut off in line"),
        ("4.gz", part(120, 160), ""),
        ("5.gz", [&first_half[..10], &[0xFF; 50]].concat(), "compressed data is damaged"),
        ("header.gz", first_half[..10].into(), "cut off before its first message"),
        ("book.xlsx", b"PK\x03\x04\n\r\0".repeat(50), "an Excel workbook"),
        ("bars.csv", "time,open,close\n1,2,3\n".repeat(50).into(), "a table without the columns"),
        ("notes", "Recorded at home.\n".into(), "seems to be text"),
        ("bare.jsonl", frames[0].json_rpc().into(), "has no receive time"),
        (".DS_Store", vec![0; 9], ""),
    ] {
        std::fs::write(recorder.path(format!("old/{name}")), content).unwrap();
        causes.extend((!cause.is_empty()).then_some((name, cause)));
    }
    let output = recorder.output(&["import", "old"]);
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), said.lines().count()), (Some(1), causes.len() + 1), "{said}");
    for (name, cause) in causes {
        assert!(
            said.lines()
                .any(|line| line.starts_with(&format!("old/{name}: ")) && line.contains(cause)),
            "{name}: {said}"
        );
    }
    let held = recorder.frames(FX);
    assert!(held.iter().all(|frame| frames.contains(frame)));
    let during = |frames: &[Frame], from, to| payloads(&between(frames, from, to));
    assert_same("before", &during(&held, 0, 60), &during(&frames, 0, 30));
    assert_same("after", &during(&held, 90, 160), &during(&frames, 90, 160));
    assert!(!between(&held, 60, 90).is_empty());
}

#[test]
fn a_file_from_the_future_fails_alone() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 128, 20));
    std::fs::write(recorder.path("past"), capture_text(&frames)).unwrap();
    std::fs::write(recorder.path("future"), capture_text(&shifted(&frames, 9000 * DAY))).unwrap();
    assert_says(&recorder.fails(&["import", "future", "past"]), &["error: future: it runs until"]);
    assert_same("messages", &payloads(&recorder.frames(FX)), &payloads(&frames));
}

#[test]
fn a_dry_run_says_what_the_import_then_does_and_changes_nothing() {
    let (recorder, frames) = (recorder(), market(Profile::TINY, 138, 90));
    for (from, to) in [(0, 40), (20, 100)] {
        std::fs::write(recorder.path("in"), capture_text(&between(&frames, from, to))).unwrap();
        let state = || {
            std::fs::read(recorder.path("data/archive.sqlite"))
                .ok()
                .map(|_| recorder.ok(&["export", "raw", FX]))
        };
        let (before, foretold) = (state(), recorder.ok(&["import", "in", "--dry-run"]));
        assert!(state() == before);
        let done = foretold
            .replace("would fill", "filled")
            .replace("would add", "added")
            .replace("and skip", "skipped");
        assert_ne!(done, foretold);
        assert_eq!(recorder.ok(&["import", "in"]), done);
    }
}
