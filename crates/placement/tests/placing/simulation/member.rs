//! Simulates one member cluster, with the parts of Skerry that talk to it: the reconciler's worker
//! and the cluster watcher's watch. Times are Unix seconds.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};
use skerry_model::{
    ObjectKey,
    observed::{
        observation::{ObservedObject, WatchSync},
        sync_result::SyncResult,
    },
    plan::{assignment::Assignment, marker::Marker, placement::DesiredState},
};

/// One simulated cluster.
#[derive(Default)]
pub struct Member {
    pub cpus: u32,
    /// What the cluster has of each application, in the order of the simulation's applications.
    pub copies: Vec<AppCopy>,
    pub unreachable_until: i64,
    /// Until this time the cluster's watch delivers nothing new.
    pub watch_stale_until: i64,
    /// How long a new pod takes to become ready.
    pub startup_seconds: i64,
    /// Whether the last health probe was answered.
    pub answers_probes: bool,
    /// When `answers_probes` last changed.
    pub probe_result_since: i64,
    /// When the watch last delivered, and for which kinds.
    pub watch_sync: WatchSync,
    /// The objects as the watch last delivered them.
    pub observed: BTreeMap<ObjectKey, Arc<ObservedObject>>,
}

impl Member {
    pub fn new(cpus: u32) -> Self {
        Self {
            cpus,
            startup_seconds: 10,
            answers_probes: true,
            ..Self::default()
        }
    }

    /// Has the watch deliver the present state of every object.
    pub fn update_watch(&mut self, now: i64) {
        self.observed.clear();
        for copy in &self.copies {
            for (key, marker) in &copy.markers {
                let object = ObservedObject {
                    marker: marker.clone(),
                    object: (&copy.live_object(key, now)).into(),
                    managed_fields_hash: 0,
                    pod_problem: String::new(),
                    unreadable: None,
                };
                self.observed.insert(key.clone(), Arc::new(object));
            }
        }
        self.watch_sync = WatchSync {
            time: Timestamp::from_second(now).unwrap(),
            kinds: [
                "apps/Deployment".into(),
                "policy/PodDisruptionBudget".into(),
            ]
            .into(),
        };
    }
}

/// One replica of a Deployment.
#[derive(Clone, Copy)]
struct Pod {
    revision: i64,
    ready_at: i64,
}

/// One application in one cluster: a Deployment that surges in an update, and a
/// PodDisruptionBudget.
#[derive(Default)]
pub struct AppCopy {
    /// The assignment that the reconciler last applied.
    pub applied: Assignment,
    /// The marker that the reconciler wrote on each object.
    markers: BTreeMap<ObjectKey, Marker>,
    pods: Vec<Pod>,
    /// The revision at which all replicas were last updated and ready.
    pub last_healthy_revision: i64,
    pub last_healthy_at: i64,
    /// What the reconciler reported after it applied `applied`.
    pub sync_result: SyncResult,
}

impl AppCopy {
    /// Returns the applied revision, or 0 if there is none.
    pub fn revision(&self) -> i64 {
        self.applied.revision.map_or(0, |revision| revision.0)
    }

    pub fn ready_pods(&self, now: i64) -> usize {
        self.pods.iter().filter(|pod| pod.ready_at <= now).count()
    }

    /// Says whether some replica is not yet ready at the applied revision.
    pub fn is_updating(&self, now: i64) -> bool {
        self.updated_pods()
            .filter(|pod| pod.ready_at <= now)
            .count()
            < self.replicas()
    }

    fn replicas(&self) -> usize {
        self.applied
            .workloads
            .values()
            .map(|count| count.assigned as usize)
            .sum()
    }

    fn updated_pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods
            .iter()
            .filter(|pod| pod.revision == self.revision())
    }

    /// Returns this cluster's share of the disruption budget.
    fn max_unavailable(&self) -> u64 {
        self.applied
            .divided_fields
            .values()
            .map(|fields| fields.spec["maxUnavailable"])
            .sum()
    }

    /// Applies an assignment as the reconciler does. Returns whether it wrote the Deployment.
    pub fn apply(&mut self, desired: &DesiredState, assignment: &Assignment) -> bool {
        let previous_markers = std::mem::take(&mut self.markers);
        let mut wrote_deployment = false;
        for entry in desired.assignments.objects(assignment) {
            let key = &entry.object.key;
            let content = assignment.content_marker(entry);
            let marker = match previous_markers.get(key) {
                Some(unchanged) if unchanged.content == content => unchanged.clone(),
                _ => {
                    wrote_deployment |= key.kind() == "Deployment";
                    Marker {
                        application: desired.application.clone(),
                        serial: assignment.serial_for(key),
                        content,
                    }
                }
            };
            self.markers.insert(key.clone(), marker);
        }
        let written = self
            .markers
            .iter()
            .map(|(key, marker)| (key.clone(), marker.serial))
            .collect();
        self.sync_result = SyncResult {
            serial: assignment.serial,
            written,
            ..SyncResult::default()
        };
        self.applied = assignment.clone();
        wrote_deployment
    }

    /// Starts all pods of the applied revision at once, and keeps one old pod for each that is not
    /// ready yet. The pods of a broken revision never become ready.
    pub fn run_deployment_controller(
        &mut self,
        now: i64,
        startup_seconds: i64,
        broken_revisions: &[i64],
    ) {
        let revision = self.revision();
        let ready_at = if broken_revisions.contains(&revision) {
            i64::MAX
        } else {
            now + startup_seconds
        };
        self.pods.sort_by_key(|pod| pod.ready_at);
        let (mut new, mut old): (Vec<Pod>, Vec<Pod>) =
            self.pods.iter().partition(|pod| pod.revision == revision);
        new.resize(self.replicas(), Pod { revision, ready_at });
        old.truncate(new.iter().filter(|pod| pod.ready_at > now).count());
        self.pods = [new, old].concat();
        if !self.is_updating(now) {
            self.last_healthy_revision = revision;
            self.last_healthy_at = now;
        }
    }

    /// Evicts a ready pod if the eviction API would allow it, and returns whether it did. The pod
    /// starts again in its place.
    pub fn try_evict(&mut self, now: i64, startup_seconds: i64) -> bool {
        let is_allowed =
            self.ready_pods(now) as u64 + self.max_unavailable() > self.replicas() as u64;
        if is_allowed && let Some(pod) = self.pods.iter_mut().find(|pod| pod.ready_at <= now) {
            pod.ready_at = now + startup_seconds;
            return true;
        }
        false
    }

    /// Returns the Deployment or the PodDisruptionBudget as the API server would show it.
    fn live_object(&self, key: &ObjectKey, now: i64) -> Value {
        let replicas = self.replicas();
        let ready = self.ready_pods(now);
        if key.kind() == "Deployment" {
            return json!({
                "metadata": {"generation": 1},
                "spec": {"replicas": replicas},
                "status": {
                    "replicas": self.pods.len(),
                    "updatedReplicas": self.updated_pods().count(),
                    "availableReplicas": ready,
                    "observedGeneration": 1,
                },
            });
        }
        json!({
            "metadata": {"generation": 1},
            "spec": {"maxUnavailable": self.max_unavailable()},
            "status": {
                "currentHealthy": ready,
                "expectedPods": replicas,
                "desiredHealthy": (replicas as u64).saturating_sub(self.max_unavailable()),
                "observedGeneration": 1,
            },
        })
    }
}
