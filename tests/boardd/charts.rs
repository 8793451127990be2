//! The sampling that the page and `plot` share, against the reference book.

use boardd::market::Time;
use boardd::replay::chart::{Chart, Query};
use boardd::replay::{message_after, message_before};

use crate::support::*;

fn chart(
    recorder: &Recorder,
    secs: std::ops::Range<i64>,
    most_columns: usize,
    most_trades: usize,
) -> Chart {
    let span = Time(past() + secs.start * SECOND)..Time(past() + secs.end * SECOND);
    let query = Query {
        product: FX,
        span,
        prices: None,
        most_columns,
        most_rows: 200,
        most_trades,
        progress: &|| Ok(()),
    };
    Chart::read(&open_archive(recorder), &query, Time::now()).unwrap()
}

#[test]
fn each_column_is_the_book_at_its_end() {
    let all = market(Profile::DEEP, 140, 900);
    let first_snapshot = all.iter().find(|frame| frame.kind == Kind::Snapshot).unwrap().time;
    let without_a_beat =
        all.iter().filter(|frame| frame.kind != Kind::Snapshot || frame.time == first_snapshot);
    for frames in [Vec::from_iter(without_a_beat.cloned()), all.clone()] {
        let recorder = recorder();
        recorder.import(&frames);
        for (secs, columns) in [(10..890, 1000), (10..890, 5), (301..302, 1000), (200..620, 37)] {
            let Chart { columns, resting, .. } = chart(&recorder, secs, columns, usize::MAX);
            let (mut book, mut board) =
                (oracle::Book::default(), oracle::board(&frames, FX).peekable());
            for (column, sizes) in resting.sizes.chunks(resting.rows.count).enumerate() {
                while let Some(frame) =
                    board.next_if(|frame| frame.time < columns.start_of(column + 1).0)
                {
                    book.apply(frame);
                }
                let (sides, mut expected) = (book.levels(), vec![0.0; sizes.len()]);
                for (price, size) in sides.iter().flatten() {
                    let row = ((price - resting.rows.price(0)) / resting.rows.tick() + 0.5).floor();
                    if (0.0..sizes.len() as f64).contains(&row) {
                        expected[row as usize] += *size as f32;
                    }
                }
                assert_same("sizes", sizes, &expected);
                let best = resting.quotes[column].unwrap().best;
                assert_eq!(best, sides.map(|side| Some(side[0].0)));
                assert!(best.iter().flatten().all(|price| resting.rows.edges().contains(price)));
            }
        }
    }
}

#[test]
fn wide_columns_show_a_sample_from_their_last_seconds_or_else_read_the_records() {
    let (recorder, frames) = (recorder(), market(Profile::DEEP, 143, 1300));
    recorder.import(&frames);
    let best_at = |time| reference_at(&frames, FX, time).map(|side| Some(side[0].0));
    let ends = [600, 900, 1200].map(|secs| past() + secs * SECOND - 1);
    let snapshots = ends.map(|end| {
        frames.iter().rfind(|frame| frame.kind == Kind::Snapshot && frame.time <= end).unwrap().time
    });
    let shown = || {
        Vec::from_iter(
            chart(&recorder, 300..1200, 3, 0)
                .resting
                .quotes
                .iter()
                .map(|quote| quote.unwrap().best),
        )
    };
    assert_ne!(snapshots.map(best_at), ends.map(best_at));
    assert_eq!(shown(), snapshots.map(best_at));
    tamper(
        &recorder,
        "UPDATE book_samples SET snapshot = CAST(substr(snapshot, 1, 99) || x'00' || substr(snapshot, 101) AS BLOB)",
    );
    assert_eq!(shown(), ends.map(best_at));
    recorder.ok(&["prune", "--before", &at(past() + DAY)]);
    let sql = rusqlite::Connection::open(recorder.path("data/archive.sqlite")).unwrap();
    assert_eq!(sql.query_row("SELECT count(*) FROM book_samples", [], |row| row.get(0)), Ok(0));
}

#[test]
fn steps_visit_every_covered_message_across_a_gap() {
    let (recorder, all) = (recorder(), market(Profile::THIN, 141, 400));
    let frames = [between(&all, 0, 50), between(&all, 340, 400)].concat();
    recorder.import(&frames);
    let (archive, gaps) = (open_archive(&recorder), recorder.gaps("board", FX));
    let times = oracle::board(&frames, FX).map(|frame| frame.time);
    let mut expected = Vec::from_iter(
        times.filter(|time| !gaps.iter().any(|(from, to, _)| (from..to).contains(&time))),
    );
    expected.dedup();
    let walk = |from: i64, step: fn(&_, &_, Time) -> anyhow::Result<Option<Time>>| {
        let times =
            std::iter::successors(Some(Time(from)), |&time| step(&archive, FX, time).unwrap());
        Vec::from_iter(times.skip(1).map(|time| time.0))
    };
    assert_same("forward", &walk(past() - DAY, message_after), &expected);
    expected.reverse();
    assert_same("back", &walk(past() + DAY, message_before), &expected);
}

#[test]
fn summed_trades_stay_true_as_executions_come_and_go() {
    let (recorder, all) = (recorder(), market(Profile::TINY, 142, 4 * 3600));
    let executions = Vec::from_iter(all.into_iter().filter(|frame| frame.kind == Kind::Executions));
    let assert_volume = |frames: &[Frame], most_trades: usize| {
        for columns in [2, 4, 9, 480] {
            let Chart { columns, traded, .. } = chart(&recorder, 0..4 * 3600, columns, most_trades);
            assert!(traded.unread.is_empty());
            for (column, flow) in traded.flows.iter().enumerate() {
                let during = frames.iter().filter(|frame| columns.of(Time(frame.time)) == column);
                let trades = oracle::executions(&Vec::from_iter(during.cloned()), FX);
                let volume: f64 = trades.values().map(|(_, _, size)| size).sum();
                assert!(
                    (flow.sizes.iter().sum::<f64>() - volume).abs() <= volume * 1e-6,
                    "{flow:?}, not {volume}"
                );
            }
        }
    };
    let most = [between(&executions, 0, 5000), between(&executions, 6000, 4 * 3600)].concat();
    recorder.import(&most);
    assert_volume(&most, 0);
    recorder.import(&between(&executions, 5000, 6000));
    assert_volume(&executions, 0);

    tamper(&recorder, "UPDATE trade_sums SET whole = zeroblob(29), slices = zeroblob(29)");
    assert_volume(&executions, usize::MAX);
    assert_eq!(chart(&recorder, 0..4 * 3600, 9, 10).traded.unread.len(), 1);
    let process = recorder.start();
    wait_for("the daemon's sums", || chart(&recorder, 0..4 * 3600, 9, 0).traded.unread.is_empty());
    process.stop();
    recorder.ok(&["prune", "--before", &at(past() + 5000 * SECOND)]);
    assert_volume(&between(&executions, 5000, 4 * 3600), usize::MAX);
}
