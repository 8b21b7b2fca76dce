//! Tests that hooks and Jobs run once and in order through random releases, moves and outages. Each
//! service runs at its own pace, and every Job is deleted as soon as its outcome is stored.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;
use skerry_model::{observed::status::State, plan::run::RunState};

use super::{config_map, fleet::TestFleet, fleet_scoped, helm_hook, job, member::Member};
use crate::scenario::web;

/// Returns the manifests of a release. Each name ends in the release's number, so that a second run
/// of the same Job shows in the log.
fn release(number: usize) -> Vec<Value> {
    let pre = "pre-install,pre-upgrade";
    let post = "post-install,post-upgrade";
    vec![
        helm_hook(&format!("pre-{number}"), pre),
        fleet_scoped(helm_hook(&format!("once-{number}"), pre)),
        helm_hook(&format!("post-{number}"), post),
        fleet_scoped(helm_hook(&format!("last-{number}"), post)),
        job(&format!("job-{number}"), "1"),
        config_map(&format!("settings-{number}"), ""),
        web(6),
    ]
}

#[test]
fn side_effects_happen_once_in_order_and_in_one_cluster_at_a_time() {
    for seed in 0..25 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut fleet = TestFleet::on("a");
        let names = fleet.cluster_names();
        let mut releases = 1;
        let mut allowed_clusters = 1;
        fleet.apply(&release(1));
        fleet.plan();
        for _ in 0..250 {
            fleet.now += 1;
            let name = &names[rng.random_range(0..3)];
            match rng.random_range(0..100) {
                0..4 if fleet.status.is_some() && fleet.state() == State::Ready => {
                    releases += 1;
                    fleet.apply(&release(releases));
                }
                4 if allowed_clusters < 3 => {
                    allowed_clusters += 1;
                    fleet.set_policy(&["a", "b", "c"][..allowed_clusters].join(", "), "");
                }
                5..9 => fleet.member(name.as_str()).is_unreachable = rng.random_ratio(1, 3),
                _ => {}
            }
            if rng.random_bool(0.7) {
                fleet.plan();
            }
            for name in &names {
                if rng.random_bool(0.7) {
                    fleet.reconcile(name);
                }
            }
            if rng.random_bool(0.7) {
                fleet.aggregate_status();
            }
            let migrating = fleet
                .members
                .values()
                .filter(|member| is_running_pre_hook(member, fleet.now));
            assert!(migrating.count() <= 1, "seed {seed}");
        }

        for member in fleet.members.values_mut() {
            member.is_unreachable = false;
        }
        let log = fleet.run_for(90);
        assert_eq!(
            fleet.state(),
            State::Ready,
            "seed {seed}: {}",
            fleet.message()
        );
        assert_created_once_and_in_order(&log, releases, seed);
    }
}

fn is_running_pre_hook(member: &Member, now: i64) -> bool {
    member.objects.iter().any(|(key, object)| {
        key.name().starts_with("pre-") && object.run_state(now) == RunState::Running
    })
}

fn assert_created_once_and_in_order(log: &str, last_release: usize, seed: u64) {
    let mut created = BTreeSet::new();
    for entry in log.split(' ') {
        let Some((cluster, object)) = entry.split_once('+') else {
            continue;
        };
        let Some((prefix, number)) = object.split_once('-') else {
            continue;
        };
        // What runs once for the fleet is recorded without its cluster, so that it is a repeat
        // anywhere.
        let is_once_for_fleet = ["once", "last", "job"].contains(&prefix);
        let scope = if is_once_for_fleet { "" } else { cluster };
        assert!(
            created.insert(format!("{scope}+{object}")),
            "seed {seed}: {entry} twice in {log}"
        );
        let prerequisites = match prefix {
            "settings" => vec![format!("{cluster}+pre-{number}"), format!("+once-{number}")],
            "post" | "last" => vec![format!("{cluster}+settings-{number}")],
            _ => Vec::new(),
        };
        for prerequisite in prerequisites {
            assert!(
                created.contains(&prerequisite),
                "seed {seed}: {entry} too early in {log}"
            );
        }
    }
    assert!(
        created.contains(&format!("+last-{last_release}")),
        "seed {seed}: {log}"
    );
}
