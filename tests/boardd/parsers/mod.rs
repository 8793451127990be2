//! Seeded mutations of good input. `.ci/fuzz/run` searches further with the same checks.

mod checks;

use boardd::archive::{Entry, Record};
use boardd::bitflyer::{self, Delivery};
use boardd::market::{Board, Time};

use crate::support::*;

#[test]
fn mutated_frames_are_read_rightly_or_refused() {
    let (frames, mut random) = (market(Profile::TINY, 120, 60), fastrand::Rng::with_seed(120));
    let spellings = |frame: &Frame| {
        let one = std::slice::from_ref(frame);
        let forms = forms::ALL.iter().map(|form| form(one));
        [frame.socket_io(), frame.payload.clone()].into_iter().chain(forms).collect::<Vec<_>>()
    };
    let seeds = Vec::from_iter(frames.iter().flat_map(spellings));
    for _ in 0..100_000 {
        let mut input = seeds[random.usize(..seeds.len())].clone().into_bytes();
        for _ in 0..random.usize(..3) {
            let at = random.usize(..input.len());
            let piece = random
                .choice([
                    "",
                    "0",
                    "9",
                    ".",
                    "e",
                    "-",
                    "e-7",
                    "00000000000",
                    " ",
                    "\"",
                    "}",
                    "],",
                    "\\",
                    "é",
                    ",",
                ])
                .unwrap();
            input.splice(at..at + random.usize(..2), piece.bytes());
        }
        checks::check(&input);
    }
}

/// Text hardly gets past their first byte, so these start from what boardd itself writes.
#[test]
fn mutated_boards_and_records_are_read_rightly_or_refused() {
    let (mut boards, mut records, mut random) =
        (Vec::new(), Vec::new(), fastrand::Rng::with_seed(121));
    for frames in market(Profile::TINY, 121, 60).chunks(3) {
        let mut record = Record::new(checks::header());
        for frame in frames {
            let mut take = |decoded| {
                let bitflyer::Frame::Delivery(Delivery { message, .. }) = decoded else {
                    panic!("it is no message")
                };
                boards.extend(frame.is_board().then(|| message.body.to_vec()));
                let stamp = random.bool().then(|| Time(frame.time + random.i64(0..3) * 1000));
                record.push(&Entry {
                    received: Time(frame.time),
                    stamp,
                    is_restored: frame.time % 3 == 0,
                    message,
                });
            };
            let text =
                frame.json_rpc().replacen("{", ["{", "{ "][frame.time as usize / 100 % 2], 1);
            bitflyer::Transport::JsonRpc.decode(&text, &mut Board::default(), &mut take).unwrap();
        }
        records.push(record.bytes().to_vec());
    }
    for (seeds, check) in
        [(boards, checks::packed_board as fn(&[u8]) -> bool), (records, checks::record)]
    {
        assert!(seeds.iter().all(|seed| check(seed)));
        let mut taken = 0;
        for _ in 0..50_000 {
            let mut input = seeds[random.usize(..seeds.len())].clone();
            let at = random.usize(..input.len());
            match random.u8(..6) {
                0 => input.truncate(at),
                1 => drop(input.splice(at..at, [0xFF; 9])),
                2 => input[at] = random.u8(..),
                _ => input[at] ^= 1 << random.u8(..8),
            }
            taken += usize::from(check(&input));
        }
        assert!(
            (5000..45_000).contains(&taken),
            "{taken} were taken, which leaves one outcome untried"
        );
    }
}
