//! The points depend on the messages alone: not on where records begin, on merging, or on restarts.

use std::collections::BTreeSet;

use boardd::archive::Archive;
use boardd_sim::{Frame, Gateway, Market, Profile, oracle};
use proptest::prelude::*;
use proptest::test_runner::{Config as Cases, RngSeed};

use crate::machine::Machine;
use crate::truth::{PRODUCT, START};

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
    sink.state().kept = Some(Vec::new());
    let (mut machine, mut frames) = (Machine::new(1, true, sink, START), frames.iter());
    machine.start().unwrap();
    machine.hear_date(0, true);
    machine.with_feed(|feed, now| feed.connected(0, now));
    let archive = Archive::open(&machine.directory).unwrap();
    for &action in
        actions.iter().chain(&[Action::Receive(usize::MAX), Action::Commit, Action::Ship])
    {
        match action {
            Action::Receive(count) => frames.by_ref().take(count).for_each(|frame| {
                machine.now = frame.time;
                machine.deliver(0, frame);
            }),
            Action::Commit => machine.tick().unwrap(),
            Action::Merge => archive
                .unmerged_segments()
                .unwrap()
                .iter()
                .for_each(|segment| archive.merge(segment).unwrap()),
            Action::Ship => machine.ship(false).unwrap(),
            Action::Restart(saves) => {
                let shipper = machine.daemon.as_mut().unwrap().shipper.take();
                if let Some(mut shipper) = shipper.filter(|_| saves) {
                    shipper.save_cursor().unwrap();
                }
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
        let (frames, sink) = (Market::new(PRODUCT, Profile::TINY, seed, START).run(40), Gateway::sink());
        let plain = lines(&frames, &[], &sink);
        prop_assert_eq!(plain.iter().filter(|line| line.starts_with("lightning_board")).count(), oracle::board_points(&frames, PRODUCT).len());
        prop_assert!(lines(&frames, &actions, &sink) == plain);
    }
}
