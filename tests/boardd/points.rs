//! The points depend on the messages alone: not on where records begin, on merging, or on restarts.

use std::collections::BTreeSet;

use boardd::archive::{Archive, Directory};
use boardd::bitflyer::wire;
use boardd::config::Config;
use boardd::feed::{Desk, Scribe};
use boardd::influx::Shipper;
use boardd::market::{Board, Time};
use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};

use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Action {
    Receive(usize),
    Commit,
    Merge,
    Ship,
    /// The shipper starts again, with or without its cursor saved.
    Restart(bool),
}

/// The distinct lines that InfluxDB is sent.
fn lines(frames: &[Frame], actions: &[Action], sink: &Gateway) -> BTreeSet<String> {
    let directory = tempfile::tempdir().unwrap();
    let directory = Directory::new(directory.path());
    let archive = Archive::open(&directory).unwrap();
    archive.skip_flushes().unwrap();
    let config = Config::parse(&format!("[influx]\nurl = '{}'", sink.url())).unwrap();
    sink.state().kept = Some(Vec::new());
    let (mut desk, mut scribe) =
        (Desk::new(&config, Time(past()), Time(past())), Scribe::new(config.bitflyer.link_names()));
    desk.connected(0, Time(past()));
    let mut shipper = Shipper::open(&directory, &config.influx).unwrap();
    let mut frames = frames.iter();
    for &action in
        actions.iter().chain(&[Action::Receive(usize::MAX), Action::Commit, Action::Ship])
    {
        match action {
            Action::Receive(count) => frames.by_ref().take(count).for_each(|frame| {
                let mut take = |decoded: wire::Frame| {
                    let wire::Frame::Message { channel, product, message } = decoded else {
                        panic!()
                    };
                    desk.message(0, channel, &product, message, Time(frame.time));
                };
                wire::Transport::JsonRpc
                    .decode(&frame.json_rpc(), &mut Board::default(), &mut take)
                    .unwrap();
            }),
            Action::Commit => {
                scribe.commit(&archive, &desk.take_batches(Time::MAX), || Ok(())).unwrap()
            }
            Action::Merge => archive
                .unmerged_segments()
                .unwrap()
                .iter()
                .for_each(|segment| archive.merge(segment).unwrap()),
            Action::Ship => {
                while shipper.prepare(Time::now()).and_then(|_| shipper.send()).unwrap() {}
            }
            Action::Restart(saves) => {
                saves.then(|| shipper.save_cursor().unwrap());
                shipper = Shipper::open(&directory, &config.influx).unwrap();
            }
        }
    }
    String::from_utf8(sink.state().kept.take().unwrap())
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect()
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        3 => (1..25usize).prop_map(Action::Receive),
        3 => Just(Action::Commit),
        1 => Just(Action::Merge),
        2 => Just(Action::Ship),
        1 => any::<bool>().prop_map(Action::Restart),
    ]
}

proptest! {
    #![proptest_config(Cases { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Cases::default() })]

    #[test]
    fn the_points_are_the_same_however_records_are_cut(seed in 0..1000u64, actions in prop::collection::vec(action(), 0..70)) {
        let (frames, sink) = (market(Profile::TINY, seed, 40), Gateway::sink());
        let plain = lines(&frames, &[], &sink);
        prop_assert_eq!(plain.iter().filter(|line| line.starts_with("lightning_board")).count(), oracle::board_points(&frames, FX).len());
        prop_assert!(lines(&frames, &actions, &sink) == plain);
    }
}
