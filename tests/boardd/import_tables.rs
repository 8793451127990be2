//! Books and executions in CSV.

use crate::support::*;

fn import(recorder: &Recorder, csv: impl AsRef<[u8]>, options: &[&str]) -> std::process::Output {
    std::fs::write(recorder.path("in.csv"), csv).unwrap();
    recorder.output(&[&["import", "in.csv"], options].concat())
}

#[track_caller]
fn fails(recorder: &Recorder, csv: &str, words: &str) {
    let output = import(recorder, csv, &[]);
    assert_says(&String::from_utf8_lossy(&output.stderr), &[words]);
    assert!(!output.status.success());
}

/// A recorder that lacks the frames from each `from` to `to`.
fn with_holes(frames: &[Frame], holes: &[(i64, i64)]) -> Recorder {
    let (recorder, mut text, mut start) = (recorder(), String::new(), 0);
    for &(from, to) in holes.iter().chain(&[(100_000, 0)]) {
        text += &(capture_text(&between(frames, start, from)) + "\n");
        start = to;
    }
    assert!(import(&recorder, text, &[]).status.success());
    recorder
}

fn export_imports_alike(original: &Recorder, products: &[&str]) {
    let copy = recorder();
    for product in products {
        let has_trades = original.output(&["export", "trades", product]).status.success();
        for kind in ["book"].into_iter().chain(has_trades.then_some("trades")) {
            original.ok(&["export", kind, product, "-o", "out.csv.gz"]);
            copy.ok(&["import", original.path("out.csv.gz").to_str().unwrap()]);
            assert!(
                copy.ok(&["export", kind, product]) == original.ok(&["export", kind, product]),
                "{kind} {product}"
            );
            let again = original.ok(&["import", "out.csv.gz"]);
            assert!(again.contains(" added 0 ") || again.contains("no message"), "{again}");
        }
    }
}

#[test]
fn exports_import_to_the_same_books_trades_and_gaps() {
    let frames = several_markets(140, 200);
    let original = with_holes(&frames, &[(3, 4), (9, 10), (60, 63), (120, 170)]);
    export_imports_alike(&original, &oracle::products(&frames));

    let copy = recorder();
    assert!(import(&copy, original.ok(&["export", "book", FX]), &[]).status.success());
    let gaps = copy.gaps("board", FX);
    for (from, to, _) in
        original.gaps("board", FX).into_iter().filter(|(.., reason)| reason != "not_recorded")
    {
        assert!(
            gaps.iter().any(|gap| gap.0 <= from && gap.1 == to / 1000 * 1000),
            "{from} in {gaps:?}"
        );
    }
}

#[test]
#[ignore = "needs real captures"]
fn exports_of_real_captures_import_to_the_same_books_and_trades() {
    for frames in captures() {
        let original = recorder();
        original.import(&frames);
        export_imports_alike(&original, &oracle::products(&frames));
    }
}

#[test]
fn a_book_on_another_clock_fills_holes_and_adds_nothing_elsewhere() {
    for (seed, profile) in [(141, Profile::DEEP), (142, Profile::THIN), (143, Profile::TINY)] {
        let frames = market(profile, seed, 150);
        let (theirs, other) = (shifted(&frames, 2_345_678_000), recorder());
        other.import(&theirs);
        for csv in [forms::tardis_book(&theirs), other.ok(&["export", "book", FX])] {
            let recorder = with_holes(&frames, &[(40, 55), (100, 102)]);
            assert!(import(&recorder, &csv, &[]).status.success());
            assert_eq!(recorder.gap_reasons(FX), [""; 0], "seed {seed}");
            let held = recorder.frames(FX);
            for (from, to) in [(0, 39), (62, 99), (110, 149)] {
                let [held, sent] =
                    [&held, &frames].map(|frames| payloads(&between(frames, from, to)));
                assert_same("covered time", &held, &sent);
            }
            for frame in oracle::board(&between(&frames, 38, 64), FX).step_by(9) {
                let time = frame.time + 2000;
                assert_eq!(
                    book_at(&recorder, FX, time),
                    reference_at(&frames, FX, time),
                    "seed {seed}"
                );
            }
            assert_says(
                &String::from_utf8_lossy(&import(&recorder, &csv, &[]).stdout),
                &[": added 0 "],
            );
        }
    }
}

#[test]
fn a_snapshot_that_lacks_a_row_gives_no_book() {
    let frames = market(Profile::TINY, 144, 30);
    let snapshot =
        oracle::board(&frames, FX).filter(|frame| frame.kind == Kind::Snapshot).nth(2).unwrap();
    let csv = forms::tardis_book(&frames);
    let rows = Vec::from_iter(
        csv.lines().filter(|row| row.contains(&format!("{},true", snapshot.time / 1000))),
    );
    for row in [rows[0], rows[1], rows[rows.len() - 1]] {
        let recorder = recorder();
        fails(&recorder, &csv.replace(row, &row[..row.len() / 2]), "1 row cannot be read");
        assert_says(
            &recorder.fails(&["book", FX, "--at", &at(snapshot.time + SECOND)]),
            &["capture_break"],
        );
    }
    let reversed = Vec::from_iter(csv.lines().take(1).chain(csv.lines().rev())).join("\n");
    fails(&recorder(), &reversed, "not in order of time, so nothing of it is taken");
}

const TRADES: &str = "exchange,symbol,timestamp,local_timestamp,id,side,price,amount
bitflyer,FX_BTC_JPY,1772452801500000,1772452801500000,2900000071,buy,9000001,0.25
bitflyer,FX_BTC_JPY,1772452802000000,1772452802000000,2900000074,unknown,8999999.5,0.00000001
";

#[test]
fn executions_are_the_same_however_they_were_saved() {
    let rest = "id,side,price,size,exec_date\n2900000074,,8999999.5,1e-8,2026-03-02T12:00:02\n2900000071,BUY,9000001.0,0.25,2026-03-02T12:00:01.5";
    let utf_16 = format!("\u{feff}{}", rest.replace(',', "\t"));
    let files: [(Vec<u8>, &[&str]); 7] = [
        (TRADES.into(), &[]),
        (rest.into(), &["--product", FX]),
        (rest.replace('\n', "\r").into(), &["--product", FX]),
        (utf_16.encode_utf16().flat_map(u16::to_le_bytes).collect(), &["--product", FX]),
        (
            "\u{feff}My trades;;;\r\n;;;\r\nProduct Code;ID;Time;Side;Price;Size;\r\n\
             FX_BTC_JPY;2900000071;2026/3/2 21:00:01,5;Buy;9.000.001;0,25;\r\n\
             fx_btc_jpy;2900000074;2026/3/2 21:00:02;;8999999,5;1,00E-08;\r\n;;;;;;\r\n"
                .into(),
            &["--zone", "+09:00"],
        ),
        (
            "\"\",\"exchange\",\"symbol\",\"trade_id\",\"price\",\"size\",\"side\",\"timestamp\"\n\
             0,BITFLYER,FX_BTC_JPY,BITFLYER-2900000071,\"9,000,001\",0.25,BUY,2026-03-02T21:00:01.5+09:00\n\
             1,GMO,FX_BTC_JPY,GMO-9,777,1,BUY,2026-03-02T12:00:01.7Z\n\
             2,BITFLYER,FX_BTC_JPY,BITFLYER-2900000074,8999999.5,0.00000001,,1772452802000\n"
                .into(),
            &[],
        ),
        (forms::gzip(&TRADES.repeat(2)), &[]),
    ];
    for (index, (content, options)) in files.into_iter().enumerate() {
        let recorder = recorder();
        let output = import(&recorder, content, options);
        assert!(output.status.success() && output.stderr.is_empty(), "file {index}: {output:?}");
        assert_eq!(recorder.ok(&["export", "trades", FX]), TRADES, "file {index}");
    }
}

#[test]
fn executions_that_cannot_be_taken_as_they_are_get_their_cause() {
    let recorder = recorder();
    for (csv, words) in [
        ("id,side,price,size,exec_date\n1,BUY,1,1,2026-03-02T12:00:00".into(), "--product"),
        (TRADES.replace(",id,", ",number,"), "none of the columns trade_id"),
        (TRADES.replace("bitflyer", "binance"), "of `binance`, and none of bitFlyer"),
        (TRADES.replace(",29000000", ",2.9E+"), "not a whole number with all its digits"),
        (TRADES.replace(",17724528", ",1.77245E+"), "a spreadsheet may have rounded it"),
        (TRADES.replace(",1772452802", ",2772452802"), "in the future"),
        (TRADES.replace("1772452801500000", "2026-03-02 12:00:01"), "--zone"),
    ] {
        fails(&recorder, &csv, words);
        assert_says(&recorder.ok(&["gaps"]), &["Nothing has been recorded"]);
    }
}

#[test]
fn the_rows_before_a_limit_are_kept() {
    let recorder = recorder();
    fails(&recorder, &(TRADES.to_owned() + &"1".repeat(17 << 20)), "over the limit of 16 MiB");
    assert_eq!(recorder.ok(&["export", "trades", FX]), TRADES);
}

#[test]
fn imported_executions_are_held_but_unconfirmed_until_rest_confirms_them() {
    let (exchange, influx) = (Exchange::default(), Influx::default());
    let recorder =
        recorder().recording(exchange.settings(&[JsonRpc]), &[FX]).shipping(influx.url());
    assert!(import(&recorder, TRADES, &[]).status.success());
    let gaps = recorder.ok(&["gaps", "--to", &at(past() + 2 * SECOND)]);
    assert!(gaps.contains("100.00% held but unconfirmed") && !gaps.contains("expired"), "{gaps}");

    let start = now() / SECOND * SECOND - DAY;
    let recent = (0..900).map(|index| Execution {
        id: 3_000_000_000 + index,
        side: "SELL",
        price: 5.0,
        size: 1.0,
        time: start + index * SECOND,
    });
    let row = |row: Execution| format!("{FX},{},SELL,5,1,{}\n", row.id, at(row.time));
    let csv = "symbol,id,side,price,size,time\n".to_owned()
        + &String::from_iter(recent.clone().rev().skip(1).step_by(2).map(row));
    assert!(import(&recorder, csv, &[]).status.success());
    let reasons = || {
        Vec::from_iter(
            recorder
                .gaps("executions", FX)
                .into_iter()
                .filter(|gap| gap.0 == start)
                .map(|gap| gap.2),
        )
    };
    assert_eq!(reasons(), ["unconfirmed"]);
    exchange.rest.add_executions(FX, recent);
    recorder.ok(&["backfill", "executions"]);
    assert_eq!(
        (reasons(), influx.count("id", "lightning_executions_FX_BTC_JPY")),
        (Vec::new(), 902)
    );
}
