//! Generates the nodes and pods that a simulated member has from the start. They are made as they
//! are listed, and never change.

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

impl Fixtures {
    /// The JSON of a resource's `i`th fixture. It is `None` past the last one, and for a resource
    /// that has no fixtures.
    pub(super) fn get(&self, member: &str, plural: &str, i: usize) -> Option<String> {
        match plural {
            "nodes" if i < self.nodes => Some(
                crate::node(&format!("node-{i}"), &(32 + i % 5 * 8).to_string(), "256Gi")
                    .to_string(),
            ),
            "pods" if i < self.pods => Some(self.pod(member, i)),
            "clusterroles" if i == 0 => Some(EDIT_ROLE.into()),
            _ => None,
        }
    }

    /// Formats the JSON directly, because benchmarks list a million pods on the cores that they are
    /// measuring.
    fn pod(&self, member: &str, i: usize) -> String {
        let app = i / 20;
        let team = i / 200;
        let node = i % self.nodes.max(1);
        let cpu = 100 + app % 7 * 50;
        let padding = "x".repeat(self.pod_bytes / 2);
        format!(
            r#"{{"apiVersion":"v1","kind":"Pod",
"metadata":{{"name":"tenant-{app}-5d8f7c6b9-{i:05x}","namespace":"tenants-{team}","uid":"pod-{i}",
"creationTimestamp":"2026-01-01T00:00:{second:02}Z",
"labels":{{"app":"tenant-{app}","pod-template-hash":"5d8f7c6b9"}},"annotations":{{"notes":"{padding}"}},
"ownerReferences":[{{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"tenant-{app}-5d8f7c6b9","uid":"{app}"}}]}},
"spec":{{"nodeName":"node-{node}","containers":[{{"name":"main","image":"example/{member}/tenant-{app}:1",
"resources":{{"requests":{{"cpu":"{cpu}m","memory":"256Mi"}}}},"env":[{{"name":"NOTES","value":"{padding}"}}]}}]}},
"status":{{"phase":"Running","conditions":[{{"type":"Ready","status":"True"}}]}}}}"#,
            second = i % 60,
        )
    }
}
