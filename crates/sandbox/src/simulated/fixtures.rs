//! Generates the nodes and pods that a simulated member has from the start. They are made as they
//! are listed, so a member stores only how many of its pods have been replaced.

/// The ClusterRole `edit`, which here allows everything in the core and `apps` groups.
pub(super) const EDIT_ROLE: &str = r#"{"metadata":{"name":"edit"},"rules":[{"apiGroups":["","apps"],"resources":["*"],"verbs":["*"]}]}"#;

/// How many nodes and pods each simulated member starts with.
#[derive(Clone, Copy, Debug)]
pub struct Fixtures {
    pub nodes: usize,
    pub pods: usize,
    /// The bytes of padding in each pod, in fields that scheduling does not read.
    pub pod_bytes: usize,
}

impl Default for Fixtures {
    fn default() -> Self {
        Self {
            nodes: 2,
            pods: 0,
            pod_bytes: 0,
        }
    }
}

/// How far a pod has come in its life.
#[derive(Clone, Copy, PartialEq)]
enum PodStage {
    Unscheduled,
    Starting,
    Ready,
    Terminating,
}

/// One of the pods that take turns in a place among a member's fixtures.
#[derive(Clone, Copy)]
struct PodId {
    index: usize,
    /// How many pods had this place before.
    predecessors: usize,
}

/// One watch event of a pod.
pub(super) struct PodEvent {
    pub event_type: &'static str,
    pub json: String,
}

impl Fixtures {
    /// The JSON of a resource's `i`th fixture, after so many pods have been replaced. It is `None`
    /// past the last one, and for a resource that has no fixtures.
    pub(super) fn get(
        &self,
        member: &str,
        plural: &str,
        i: usize,
        replaced_pods: usize,
    ) -> Option<String> {
        match plural {
            "nodes" if i < self.nodes => Some(
                crate::node(&format!("node-{i}"), &(32 + i % 5 * 8).to_string(), "256Gi")
                    .to_string(),
            ),
            "pods" if i < self.pods => {
                let pod = self.present_pod(i, replaced_pods);
                Some(self.pod_json(member, pod, PodStage::Ready))
            }
            "clusterroles" if i == 0 => Some(EDIT_ROLE.into()),
            _ => None,
        }
    }

    /// The events with which the next pod is replaced, as by its ReplicaSet. The pods take turns.
    pub(super) fn replace_pod(&self, member: &str, replaced_pods: usize) -> [PodEvent; 5] {
        let index = replaced_pods % self.pods;
        let old = self.present_pod(index, replaced_pods);
        let new = self.present_pod(index, replaced_pods + 1);
        let event = |event_type, pod, stage| PodEvent {
            event_type,
            json: self.pod_json(member, pod, stage),
        };
        [
            event("MODIFIED", old, PodStage::Terminating),
            event("ADDED", new, PodStage::Unscheduled),
            event("MODIFIED", new, PodStage::Starting),
            event("DELETED", old, PodStage::Terminating),
            event("MODIFIED", new, PodStage::Ready),
        ]
    }

    fn present_pod(&self, index: usize, replaced_pods: usize) -> PodId {
        let full_rounds = replaced_pods / self.pods;
        let had_its_turn = index < replaced_pods % self.pods;
        PodId {
            index,
            predecessors: full_rounds + usize::from(had_its_turn),
        }
    }

    /// Formats the JSON directly, because benchmarks list a million pods on the cores that they are
    /// measuring.
    fn pod_json(&self, member: &str, pod: PodId, stage: PodStage) -> String {
        let app = pod.index / 20;
        let team = pod.index / 200;
        let serial = pod.index + pod.predecessors * self.pods;
        let second = serial % 60;
        let cpu = 100 + app % 7 * 50;
        let padding = "x".repeat(self.pod_bytes / 2);
        let node_name = if stage == PodStage::Unscheduled {
            String::new()
        } else {
            let node = (pod.index + pod.predecessors) % self.nodes.max(1);
            format!(r#""nodeName":"node-{node}","#)
        };
        let deletion = if stage == PodStage::Terminating {
            r#""deletionTimestamp":"2026-01-02T00:00:00Z","#
        } else {
            ""
        };
        let status = match stage {
            PodStage::Unscheduled | PodStage::Starting => r#"{"phase":"Pending"}"#,
            PodStage::Ready | PodStage::Terminating => {
                r#"{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}"#
            }
        };
        format!(
            r#"{{"apiVersion":"v1","kind":"Pod",
"metadata":{{"name":"tenant-{app}-5d8f7c6b9-{serial:05x}","namespace":"tenants-{team}","uid":"pod-{serial}",
"creationTimestamp":"2026-01-01T00:00:{second:02}Z",{deletion}
"labels":{{"app":"tenant-{app}","pod-template-hash":"5d8f7c6b9"}},"annotations":{{"notes":"{padding}"}},
"ownerReferences":[{{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"tenant-{app}-5d8f7c6b9","uid":"{app}"}}]}},
"spec":{{{node_name}"containers":[{{"name":"main","image":"example/{member}/tenant-{app}:1",
"resources":{{"requests":{{"cpu":"{cpu}m","memory":"256Mi"}}}},"env":[{{"name":"NOTES","value":"{padding}"}}]}}]}},
"status":{status}}}"#
        )
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::Value;

    use super::*;

    fn by_name(json: &str) -> (String, Value) {
        let pod: Value = serde_json::from_str(json).unwrap();
        (pod["metadata"]["name"].to_string(), pod)
    }

    #[test]
    fn a_watch_of_replaced_pods_arrives_at_what_a_listing_shows() {
        let fixtures = Fixtures {
            nodes: 2,
            pods: 3,
            pod_bytes: 0,
        };
        let list = |replaced| -> BTreeMap<String, Value> {
            (0..)
                .map_while(|i| fixtures.get("sim-0", "pods", i, replaced))
                .map(|json| by_name(&json))
                .collect()
        };
        let mut watched = list(0);
        for replaced in 0..7 {
            for event in fixtures.replace_pod("sim-0", replaced) {
                let (name, pod) = by_name(&event.json);
                let former = if event.event_type == "DELETED" {
                    watched.remove(&name)
                } else {
                    watched.insert(name, pod)
                };
                assert_eq!(former.is_none(), event.event_type == "ADDED");
            }
            assert_ne!(watched, list(replaced));
            assert_eq!(watched, list(replaced + 1));
        }
    }
}
