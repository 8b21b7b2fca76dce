//! Random releases, moves and outages, with each service running at its own pace and every Job's TTL at 0.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;
use skerry_model::{ClusterName, run::RunState, status::State};

use super::{config, fleet::Fleet, for_fleet, helm, job};

/// Each name says which release it belongs to, so that a second run shows in the log.
fn release(n: usize) -> Vec<Value> {
    vec![
        helm(&format!("pre-{n}"), "pre-install,pre-upgrade"),
        for_fleet(helm(&format!("once-{n}"), "pre-install,pre-upgrade")),
        helm(&format!("post-{n}"), "post-install,post-upgrade"),
        for_fleet(helm(&format!("last-{n}"), "post-install,post-upgrade")),
        job(&format!("job-{n}"), "1"),
        config(&format!("settings-{n}"), ""),
        crate::case::web(6),
    ]
}

#[test]
fn side_effects_happen_once_in_order_and_in_one_cluster_at_a_time() {
    let names = ["a", "b", "c"].map(|name| name.parse::<ClusterName>().unwrap());
    for seed in 0..25 {
        let mut random = StdRng::seed_from_u64(seed);
        let mut fleet = Fleet::on("a");
        let mut releases = 1;
        let mut allowed = 1;
        fleet.apply(&release(1));
        fleet.plan();
        for _ in 0..250 {
            fleet.now += 1;
            let name = &names[random.random_range(0..3)];
            match random.random_range(0..100) {
                0..4 if fleet.status.is_some() && fleet.state() == State::Ready => {
                    releases += 1;
                    fleet.apply(&release(releases));
                }
                4 if allowed < 3 => {
                    allowed += 1;
                    fleet.allow(&["a", "b", "c"][..allowed].join(", "), "");
                }
                5..9 => fleet.members.get_mut(name).unwrap().is_cut_off = random.random_ratio(1, 3),
                _ => {}
            }
            if random.random_bool(0.7) {
                fleet.plan();
            }
            for name in &names {
                if random.random_bool(0.7) {
                    fleet.reconcile(name);
                }
            }
            if random.random_bool(0.7) {
                fleet.aggregate();
            }
            let is_migrating = |member: &&super::member::Member| {
                let mut hooks = member
                    .objects
                    .iter()
                    .filter(|(key, _)| key.name().starts_with("pre-"));
                hooks.any(|(_, object)| object.state(fleet.now) == RunState::Running)
            };
            assert!(
                fleet.members.values().filter(is_migrating).count() <= 1,
                "seed {seed}"
            );
        }
        for member in fleet.members.values_mut() {
            member.is_cut_off = false;
        }
        let log = fleet.run_for(90);
        assert_eq!(
            fleet.state(),
            State::Ready,
            "seed {seed}: {}",
            fleet.message()
        );

        let mut made = BTreeSet::new();
        for entry in log.split(' ') {
            let Some((cluster, object)) = entry.split_once('+') else {
                continue;
            };
            let Some((kind, n)) = object.split_once('-') else {
                continue;
            };
            let place = if ["once", "last", "job"].contains(&kind) {
                ""
            } else {
                cluster
            };
            assert!(
                made.insert(format!("{place}+{object}")),
                "seed {seed}: {entry} twice in {log}"
            );
            let needed = match kind {
                "settings" => vec![format!("{cluster}+pre-{n}"), format!("+once-{n}")],
                "post" | "last" => vec![format!("{cluster}+settings-{n}")],
                _ => Vec::new(),
            };
            assert!(
                needed.iter().all(|it| made.contains(it)),
                "seed {seed}: {entry} too early in {log}"
            );
        }
        assert!(
            made.contains(&format!("+last-{releases}")),
            "seed {seed}: {log}"
        );
    }
}
