//! One application and a fleet, in the forms that users write.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use skerry_kinds::{accept::accept, contents};
use skerry_model::{
    AppId,
    decision::Target,
    documents,
    explanation::{Rule, Verdict},
    policy::PolicySpec,
    profile::Profile,
    workload::Contents,
};
use skerry_placement::{
    PlaceInput, Plan,
    fleet::{Fleet, reservation},
    place,
};

pub fn yaml(text: &str) -> Value {
    documents::read_values(text.as_bytes())
        .unwrap_or_else(|error| panic!("{error} in {text}"))
        .pop()
        .unwrap()
        .value
}

pub trait Patch {
    /// Merges YAML into the object at a dotted path.
    fn with(self, path: &str, patch: &str) -> Value;
    /// Merges YAML into the spec of a workload's pods.
    fn pod(self, patch: &str) -> Value;
}

fn merge(base: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) if base.is_object() => fields
            .into_iter()
            .for_each(|(key, value)| merge(&mut base[key], value)),
        patch => *base = patch,
    }
}

impl Patch for Value {
    fn with(mut self, path: &str, patch: &str) -> Value {
        let steps = path.split('.').filter(|step| !step.is_empty());
        let place = steps.fold(&mut self, |value, step| match step.parse::<usize>() {
            Ok(i) => &mut value[i],
            Err(_) => &mut value[step],
        });
        merge(place, yaml(patch));
        self
    }

    fn pod(self, patch: &str) -> Value {
        self.with("spec.template.spec", patch)
    }
}

fn containers(cpu: u32) -> Value {
    json!([{"name": "main", "image": "main:1", "resources": {"requests": {"cpu": cpu}}}])
}

pub fn deployment(name: &str, replicas: u32, cpu: u32) -> Value {
    let template =
        json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": containers(cpu)}});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

/// `replicas` pods of one CPU each.
pub fn web(replicas: u32) -> Value {
    deployment("web", replicas, 1)
}

pub fn service(app: &str) -> Value {
    let spec = json!({"selector": {"app": app}, "ports": [{"port": 80}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": app}, "spec": spec})
}

pub fn node(name: &str, cpu: u32) -> Value {
    let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
    let allocatable = json!({"cpu": cpu, "memory": "64Gi", "pods": 1_000_000});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": allocatable}})
}

/// A pod named "APP-SUFFIX" belongs to the workload APP.
pub fn pod(name: &str, node: &str, cpu: u32) -> Value {
    let metadata = json!({"name": name, "labels": {"app": name.split('-').next()}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node, "containers": containers(cpu)}})
}

pub fn cluster(name: &str, objects: impl IntoIterator<Item = Value>) -> Value {
    let snapshot = json!({"objects": Vec::from_iter(objects)});
    json!({"apiVersion": "skerry.dev/v1", "kind": "Cluster", "metadata": {"name": name}, "snapshot": snapshot})
}

/// With one node.
pub fn sized(name: &str, cpu: u32) -> Value {
    cluster(name, [node("n", cpu)])
}

/// Its room is not counted.
pub fn roomy(name: &str) -> Value {
    cluster(name, [])
}

#[derive(Clone)]
pub struct Case {
    pub application: AppId,
    pub contents: Contents,
    pub policy: Option<PolicySpec>,
    pub profile: Profile,
    pub fleet: Fleet,
    pub previous: Target,
    pub now: Timestamp,
}

impl Case {
    pub fn new(manifests: &[Value], clusters: &[Value]) -> Self {
        let application = AppId {
            namespace: "default".parse().unwrap(),
            name: "app".parse().unwrap(),
        };
        let (contents, policy, fleet, previous) = Default::default();
        let (profile, now) = (
            Profile::built_in().clone(),
            "2030-01-01T00:00:00Z".parse().unwrap(),
        );
        Self {
            application,
            contents,
            policy,
            profile,
            fleet,
            previous,
            now,
        }
        .manifests(manifests)
        .fleet(clusters)
    }

    pub fn named(mut self, name: &str) -> Self {
        self.application.name = name.parse().unwrap();
        self
    }

    pub fn manifests(self, manifests: &[Value]) -> Self {
        let json = Vec::from_iter(manifests.iter().map(Value::to_string));
        let accepted = accept(&self.application.namespace, &json, false).unwrap();
        Self {
            contents: contents::gather(&accepted.manifests).unwrap(),
            ..self
        }
    }

    pub fn fleet(self, documents: &[Value]) -> Self {
        let mut fleet = Fleet::default();
        documents
            .iter()
            .for_each(|document| fleet.read(document.clone()).unwrap());
        Self { fleet, ..self }
    }

    pub fn policy(self, spec: &str) -> Self {
        Self {
            policy: Some(PolicySpec::parse(yaml(spec)).unwrap()),
            ..self
        }
    }

    pub fn profile(self, document: &str) -> Self {
        Self {
            profile: Profile::try_from(yaml(document)).unwrap(),
            ..self
        }
    }

    /// Sets the count of the first workload.
    pub fn scaled(mut self, replicas: u32) -> Self {
        self.contents.workloads[0].replicas = replicas;
        self
    }

    pub fn plan(&self) -> Plan {
        let Self {
            application,
            contents,
            policy,
            profile,
            fleet,
            previous,
            now,
        } = self;
        place(
            &PlaceInput {
                application,
                contents,
                policy: policy.as_ref(),
                profile,
                previous,
                now: *now,
            },
            fleet,
        )
    }

    /// Decides and reserves, as the planner service does.
    pub fn commit(mut self) -> Self {
        self.previous = self.plan().target;
        for (name, site) in &mut self.fleet.snapshots {
            let reserved = reservation(&self.previous, &self.contents.workloads, name, |_| false);
            Arc::make_mut(site).reserve(&self.application, reserved);
        }
        self
    }

    /// "a=2 b=1 +3", where 3 are unplaced. Workloads are in order of name, with " | " between them.
    pub fn shares(&self) -> String {
        let target = self.plan().target;
        let each = target.workloads.values().map(|share| {
            let placed = share
                .replicas
                .iter()
                .map(|(cluster, count)| format!("{cluster}={count}"));
            Vec::from_iter(
                placed.chain((share.unplaced > 0).then(|| format!("+{}", share.unplaced))),
            )
            .join(" ")
        });
        Vec::from_iter(each).join(" | ")
    }

    pub fn verdict(&self, cluster: &str) -> Verdict {
        let mut verdicts = self.plan().explanation.verdicts.into_iter();
        verdicts
            .find(|verdict| verdict.clusters.iter().any(|name| name.as_str() == cluster))
            .unwrap()
    }

    pub fn why(&self, cluster: &str) -> (Rule, String) {
        let Verdict { rule, message, .. } = self.verdict(cluster);
        (rule, message)
    }

    pub fn shortfalls(&self) -> String {
        self.plan().target.shortfalls.join("\n")
    }
}

#[track_caller]
pub fn assert_says(text: impl AsRef<str>, part: &str) {
    assert!(
        text.as_ref().contains(part),
        "{:?} lacks {part:?}",
        text.as_ref()
    );
}

/// `replicas` with a preference for each (cluster, other fields).
pub fn prefer(strategy: &str, entries: &[(&str, &str)]) -> String {
    let entries = entries
        .iter()
        .map(|(name, fields)| format!("{{clusters: {{names: [{name}]}}, {fields}}}"));
    format!(
        "replicas: {{strategy: {strategy}, preferences: [{}]}}",
        Vec::from_iter(entries).join(", ")
    )
}
