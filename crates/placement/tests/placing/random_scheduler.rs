//! Simulates members whose schedulers take pods in any order, and put each on any node that has the
//! CPUs for it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rand::{
    SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};
use serde_json::json;
use skerry_model::{
    ClusterName,
    inventory::{InventoryKind, InventoryObject},
};
use skerry_placement::fleet::{ClusterSnapshot, Fleet};

use crate::scenario::pod;

#[derive(Clone, Default)]
pub struct RandomScheduler {
    pub seed: u64,
    /// The CPUs that each application's pods request.
    pub cpus: BTreeMap<String, u32>,
    pub members: BTreeMap<ClusterName, Member>,
    /// The applications that have had a Pending pod, in a cluster with nothing left to preempt.
    pub crowded_out: BTreeSet<String>,
    /// Those that have had one beside preemptible replicas.
    pub delayed: BTreeSet<String>,
}

#[derive(Clone, Default)]
pub struct Member {
    /// The free CPUs of the nodes n0, n1 and so on.
    pub free: Vec<u32>,
    /// By application, the name and the node of each running pod, oldest first.
    running: BTreeMap<String, Vec<(String, usize)>>,
    /// The application and the name of each pod that has found no node.
    pending: Vec<(String, String)>,
    created: u32,
}

impl RandomScheduler {
    /// Deletes and binds pods to match the reservations. Returns whether anything changed.
    pub fn run(&mut self, fleet: &mut Fleet) -> bool {
        self.seed += 1;
        let mut random = StdRng::seed_from_u64(self.seed);
        let mut has_changed = false;
        for (name, member) in &mut self.members {
            let snapshot = Arc::make_mut(fleet.snapshots.get_mut(name).unwrap());
            let was_pending = std::mem::take(&mut member.pending);
            if !snapshot.cluster.health.ready {
                continue;
            }
            for (_, name) in &was_pending {
                set_pod(snapshot, name, None);
            }
            let mut new_pods = Vec::new();
            for (app, &cpu) in &self.cpus {
                let id = format!("default/{app}").parse().unwrap();
                let workload = snapshot.reservations().get(&id).and_then(|all| all.first());
                let wanted = workload.map_or(0, |workload| workload.replicas as usize);
                has_changed |= member.scale_down(snapshot, app, cpu, wanted);
                new_pods.extend(vec![app; wanted - member.running[app].len()]);
            }
            new_pods.shuffle(&mut random);
            for app in new_pods {
                has_changed |= member.create_pod(snapshot, app, self.cpus[app], &mut random);
            }
            has_changed |= member.pending.len() != was_pending.len();

            let pending = member.pending.iter().map(|(app, _)| app.clone());
            let mut workloads = snapshot.reservations().values().flatten();
            if workloads.any(|workload| workload.sharing.preemptible > 0) {
                self.delayed.extend(pending);
            } else {
                self.crowded_out.extend(pending);
            }
        }
        has_changed
    }

    pub fn has_pending_pod(&self, app: &str) -> bool {
        let mut pending = self.members.values().flat_map(|member| &member.pending);
        pending.any(|(owner, _)| owner == app)
    }
}

impl Member {
    /// As a ReplicaSet does, this deletes first from the nodes that have the most of its pods.
    fn scale_down(
        &mut self,
        snapshot: &mut ClusterSnapshot,
        app: &str,
        cpu: u32,
        wanted: usize,
    ) -> bool {
        let pods = self.running.entry(app.into()).or_default();
        if pods.len() <= wanted {
            return false;
        }
        let nodes: Vec<usize> = pods.iter().map(|(_, node)| *node).collect();
        pods.sort_by_key(|(_, node)| nodes.iter().filter(|other| *other == node).count());
        for (name, node) in pods.drain(wanted..) {
            self.free[node] += cpu;
            set_pod(snapshot, &name, None);
        }
        pods.sort();
        true
    }

    /// Returns whether the pod found a node. If not, it counts as unschedulable since long ago.
    fn create_pod(
        &mut self,
        snapshot: &mut ClusterSnapshot,
        app: &str,
        cpu: u32,
        random: &mut StdRng,
    ) -> bool {
        self.created += 1;
        let name = format!("{app}-{:04}", self.created);
        let mut object = pod(&name, "", cpu);
        object["metadata"]["namespace"] = "default".into();
        let nodes: Vec<usize> = (0..self.free.len())
            .filter(|node| self.free[*node] >= cpu)
            .collect();
        if let Some(&node) = nodes.choose(random) {
            self.free[node] -= cpu;
            object["spec"]["nodeName"] = format!("n{node}").into();
            self.running
                .get_mut(app)
                .unwrap()
                .push((name.clone(), node));
        } else {
            object["status"]["conditions"] = json!([{
                "type": "PodScheduled", "status": "False", "reason": "Unschedulable",
                "lastTransitionTime": "2000-01-01T00:00:00Z",
            }]);
            self.pending.push((app.into(), name.clone()));
        }
        set_pod(snapshot, &name, InventoryObject::read(object).unwrap());
        !nodes.is_empty()
    }
}

fn set_pod(snapshot: &mut ClusterSnapshot, name: &str, pod: Option<InventoryObject>) {
    let identity = (InventoryKind::Pods, "default", name);
    snapshot.state.set_object(identity, pod);
}
