//! Builds that users get, beside the one under test. `.ci/run` makes them.

use crate::support::*;

/// Each line of `$BOARDD_BUILDS` is a command that runs one: an installed binary, or an emulator.
#[test]
#[ignore = "needs other builds"]
fn other_builds_record_the_same_points() {
    let frames = captures().next().unwrap();
    let products = oracle::products(&frames);
    let imported = |launcher: Option<&str>| {
        let sink = Gateway::sink();
        sink.state().kept = Some(Vec::new());
        let mut recorder = recorder().shipping(sink.url());
        launcher
            .into_iter()
            .for_each(|launcher| recorder.launcher = launcher.split(' ').map(Into::into).collect());
        recorder.import(&frames);
        Vec::from_iter(
            String::from_utf8(sink.state().kept.take().unwrap())
                .unwrap()
                .lines()
                .map(str::to_owned),
        )
    };
    for launcher in std::env::var("BOARDD_BUILDS").unwrap().lines() {
        let rig = Rig::start_with(&[JsonRpc, SocketIo], &products, |recorder, _| {
            recorder.launcher = launcher.split(' ').map(Into::into).collect();
        });
        rig.exchange.play(&frames, 30.0);
        rig.assert_holds(&frames);
        rig.process.stop();
        assert_same(launcher, &imported(Some(launcher)), &imported(None));
    }
}
