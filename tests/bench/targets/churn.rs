//! Keeps the simulated members changing, as a real fleet does: pods are replaced, and some watches
//! keep breaking.

use std::{sync::Arc, time::Duration};

use skerry_sandbox::simulated::Member;
use tokio::{task::JoinSet, time::interval};

use crate::harness::RUNTIME;

const MINUTE: Duration = Duration::from_secs(60);
/// One pod in so many is replaced each minute.
const PODS_PER_REPLACEMENT: usize = 100;
/// One member in so many has watches that flap: they expire once a minute, and are listed again.
const MEMBERS_PER_FLAPPING: usize = 100;
/// The index of the first member that flaps. It is neither among those that the benchmarks label,
/// nor among those that they lose.
const FIRST_FLAPPING: usize = 55;

/// The tasks that change the members. Dropping this stops them.
pub struct Churn {
    _tasks: JoinSet<()>,
}

impl Churn {
    pub fn start(members: &Arc<[Member]>, pods_per_member: usize) -> Self {
        let mut tasks = JoinSet::new();
        let replacing = replace_pods(members.clone(), pods_per_member);
        tasks.spawn_on(replacing, RUNTIME.handle());
        tasks.spawn_on(expire_watches(members.clone()), RUNTIME.handle());
        Self { _tasks: tasks }
    }
}

/// Replaces one pod at a time, in each member in turn. If it falls behind, it catches up.
async fn replace_pods(members: Arc<[Member]>, pods_per_member: usize) {
    let per_minute = members.len() * pods_per_member / PODS_PER_REPLACEMENT;
    let mut ticks = interval(MINUTE / per_minute as u32);
    for member in members.iter().cycle() {
        ticks.tick().await;
        member.replace_pod();
    }
}

async fn expire_watches(members: Arc<[Member]>) {
    let flapping: Vec<&Member> = members[FIRST_FLAPPING..]
        .iter()
        .step_by(MEMBERS_PER_FLAPPING)
        .collect();
    let mut ticks = interval(MINUTE / flapping.len() as u32);
    for member in flapping.iter().cycle() {
        ticks.tick().await;
        member.expire_watches();
    }
}
