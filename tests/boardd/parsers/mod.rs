//! Seeded mutations of good input. `.ci/fuzz/run` searches further with the same checks.

mod checks;

use crate::support::*;

#[test]
fn mutated_frames_are_read_rightly_or_refused() {
    let (frames, mut random) = (market(Profile::TINY, 120, 60), fastrand::Rng::with_seed(120));
    let seeds = Vec::from_iter(
        frames.iter().flat_map(|frame| [frame.line(), frame.socket_io(), frame.payload.clone()]),
    );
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
                ])
                .unwrap();
            input.splice(at..at + random.usize(..2), piece.bytes());
        }
        checks::check(&input);
    }
}
