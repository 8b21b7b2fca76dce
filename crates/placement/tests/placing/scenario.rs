//! Builds a scenario for a test: one application and a fleet, in the forms that users write.
//!
//! The functions here make manifests and cluster documents as JSON. [`Patch`] edits those, and
//! [`Scenario`] places the application and summarizes the result.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use skerry_api::{
    convert::estimate::Questions,
    internal::{EstimateRequest, EstimateResponse},
};
use skerry_estimate::{Answer, RoomCheck, Session};
use skerry_kinds::{accept::accept, contents};
use skerry_model::{
    AppId,
    input::documents,
    inventory::requests::add,
    plan::{
        contents::Contents,
        decision::{Target, WorkloadTarget},
        explanation::{Rule, Verdict},
        tenancy::Tenancy,
    },
    spec::{policy::PolicySpec, profile::Profile},
};
use skerry_placement::{
    PlaceInput, Plan, Transcript,
    fleet::{FailoverState, Fleet, reservation},
    place, place_from_transcript,
};

pub fn yaml(text: &str) -> Value {
    let mut documents =
        documents::read_values(text.as_bytes()).unwrap_or_else(|error| panic!("{error} in {text}"));
    documents.pop().unwrap().value
}

/// Edits a JSON object by merging YAML into it.
pub trait Patch {
    /// Merges `patch` into the value at a dotted `path`, in which a number is an index.
    fn with(self, path: &str, patch: &str) -> Value;
    /// Merges `patch` into the spec of a workload's pod template.
    fn with_pod_spec(self, patch: &str) -> Value;
}

impl Patch for Value {
    fn with(mut self, path: &str, patch: &str) -> Value {
        let mut value = &mut self;
        for segment in path.split('.').filter(|segment| !segment.is_empty()) {
            value = match segment.parse::<usize>() {
                Ok(index) => &mut value[index],
                Err(_) => &mut value[segment],
            };
        }
        merge(value, yaml(patch));
        self
    }

    fn with_pod_spec(self, patch: &str) -> Value {
        self.with("spec.template.spec", patch)
    }
}

fn merge(base: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) if base.is_object() => {
            for (key, value) in fields {
                merge(&mut base[key], value);
            }
        }
        patch => *base = patch,
    }
}

fn containers(cpu: u32) -> Value {
    json!([{"name": "main", "image": "main:1", "resources": {"requests": {"cpu": cpu}}}])
}

/// Returns a Deployment whose pods are labelled `app: NAME` and request `cpu` CPUs each.
pub fn deployment(name: &str, replicas: u32, cpu: u32) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": containers(cpu)},
            },
        },
    })
}

/// Returns the Deployment `web`, whose pods request one CPU each.
pub fn web(replicas: u32) -> Value {
    deployment("web", replicas, 1)
}

pub fn service(app: &str) -> Value {
    let spec = json!({"selector": {"app": app}, "ports": [{"port": 80}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": app}, "spec": spec})
}

pub fn node(name: &str, cpu: u32) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"allocatable": {"cpu": cpu, "memory": "64Gi", "pods": 1_000_000}},
    })
}

/// Returns a pod on `node`. A pod named "APP-SUFFIX" belongs to the workload APP.
pub fn pod(name: &str, node: &str, cpu: u32) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name.split('-').next()}},
        "spec": {"nodeName": node, "containers": containers(cpu)},
    })
}

/// Returns a fleet file's document for a cluster that contains `objects`.
pub fn cluster(name: &str, objects: impl IntoIterator<Item = Value>) -> Value {
    let objects: Vec<Value> = objects.into_iter().collect();
    json!({
        "apiVersion": "skerry.dev/v1",
        "kind": "Cluster",
        "metadata": {"name": name},
        "snapshot": {"objects": objects},
    })
}

/// Returns a cluster with one empty node of `cpu` CPUs.
pub fn cpu_cluster(name: &str, cpu: u32) -> Value {
    cluster(name, [node("n", cpu)])
}

/// Returns a cluster that lists no nodes, so that its room is not counted.
pub fn unlimited_cluster(name: &str) -> Value {
    cluster(name, [])
}

/// Returns a policy with a replica preference for each entry, which is a cluster's name and the
/// preference's other fields.
pub fn preferences_policy(strategy: &str, entries: &[(&str, &str)]) -> String {
    let preferences: Vec<String> = entries
        .iter()
        .map(|(name, fields)| format!("{{clusters: {{names: [{name}]}}, {fields}}}"))
        .collect();
    let preferences = preferences.join(", ");
    format!("replicas: {{strategy: {strategy}, preferences: [{preferences}]}}")
}

/// One application and a fleet: everything that one call of `place` needs.
#[derive(Clone)]
pub struct Scenario {
    pub application: AppId,
    /// What placement reads of the application's manifests.
    pub contents: Contents,
    pub policy: Option<PolicySpec>,
    /// The scheduler's predicates and priorities.
    pub profile: Profile,
    pub fleet: Fleet,
    /// The target that was last committed, which the next decision starts from.
    pub previous: Target,
    pub tenancy: Tenancy,
    pub now: Timestamp,
}

impl Scenario {
    pub fn new(manifests: &[Value], clusters: &[Value]) -> Self {
        let empty = Self {
            application: AppId {
                namespace: "default".parse().unwrap(),
                name: "app".parse().unwrap(),
            },
            contents: Contents::default(),
            policy: None,
            profile: Profile::built_in().clone(),
            fleet: Fleet::default(),
            previous: Target::default(),
            tenancy: Tenancy::default(),
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
        };
        empty.manifests(manifests).fleet(clusters)
    }

    /// Renames the application.
    pub fn named(mut self, name: &str) -> Self {
        self.application.name = name.parse().unwrap();
        self
    }

    /// Replaces the application's manifests.
    pub fn manifests(mut self, manifests: &[Value]) -> Self {
        let json: Vec<String> = manifests.iter().map(Value::to_string).collect();
        let accepted = accept(&self.application.namespace, &json, false).unwrap();
        self.contents = contents::gather(&accepted.manifests).unwrap();
        self.tenancy.has_new_revision = true;
        self
    }

    /// Replaces the fleet, and so drops its reservations.
    pub fn fleet(mut self, documents: &[Value]) -> Self {
        self.fleet = Fleet::default();
        for document in documents {
            self.fleet.read(document.clone()).unwrap();
        }
        self
    }

    pub fn policy(mut self, spec: &str) -> Self {
        self.policy = Some(PolicySpec::parse(yaml(spec)).unwrap());
        self
    }

    pub fn profile(mut self, document: &str) -> Self {
        self.profile = Profile::try_from(yaml(document)).unwrap();
        self
    }

    /// Sets the replica count of the first workload.
    pub fn scaled(mut self, replicas: u32) -> Self {
        self.contents.workloads[0].replicas = replicas;
        self
    }

    /// Makes a cluster unreachable. If `is_for_good`, it has been so for long enough to fail over.
    pub fn losing(mut self, cluster: &str, is_for_good: bool) -> Self {
        let snapshot = self.fleet.snapshots.get_mut(&cluster.parse().unwrap());
        let snapshot = Arc::make_mut(snapshot.unwrap());
        snapshot.cluster.health.ready = false;
        snapshot.failover_state = Some(FailoverState::Counted {
            since: if is_for_good {
                Timestamp::UNIX_EPOCH
            } else {
                self.now
            },
            applications: 0,
        });
        self
    }

    pub fn input(&self) -> PlaceInput<'_> {
        PlaceInput {
            application: &self.application,
            contents: &self.contents,
            policy: self.policy.as_ref(),
            profile: &self.profile,
            previous: &self.previous,
            tenancy: &self.tenancy,
            now: self.now,
        }
    }

    /// Places the application, and changes nothing. The first plans of each test are also made as a
    /// planner makes them, and must come out the same.
    pub fn plan(&self) -> Plan {
        thread_local!(static COMPARISONS_LEFT: std::cell::Cell<u32> = const { std::cell::Cell::new(100) });
        let plan = place(&self.input(), &self.fleet);
        if let Some(left) = COMPARISONS_LEFT.get().checked_sub(1) {
            COMPARISONS_LEFT.set(left);
            assert_eq!(self.plan_by_asking(|request| self.answer(request)), plan);
        }
        plan
    }

    /// Places the application as a planner does, which gets each round's answers from `ask`.
    pub fn plan_by_asking(&self, ask: impl FnMut(EstimateRequest) -> EstimateResponse) -> Plan {
        self.plan_into(&mut Transcript::default(), ask)
    }

    /// How the plan's claim on a cluster would be checked as it is stored.
    pub fn room_check(&self, cluster: &str) -> Option<RoomCheck> {
        let mut transcript = Transcript::default();
        self.plan_into(&mut transcript, |request| self.answer(request));
        transcript.room_check(&cluster.parse().unwrap())
    }

    fn plan_into(
        &self,
        transcript: &mut Transcript,
        mut ask: impl FnMut(EstimateRequest) -> EstimateResponse,
    ) -> Plan {
        loop {
            if let Ok(plan) = place_from_transcript(&self.input(), &self.fleet, transcript) {
                return plan;
            }
            let questions = transcript.questions(&self.fleet);
            let response = ask(EstimateRequest::new(&questions, &Default::default()));
            for (question, answer) in questions.iter().zip(response.answers) {
                let Ok(Answer::Replies { ledger, replies }) = answer.try_into() else {
                    panic!("there is no answer for {}", question.cluster);
                };
                transcript.record(&question.cluster, ledger, replies);
            }
        }
    }

    /// Answers from the fleet's own nodes, as a cluster-watcher would.
    pub fn answer(&self, request: EstimateRequest) -> EstimateResponse {
        let Questions { questions, .. } = request.try_into().unwrap();
        let subject = questions[0].subject.prepare();
        let mut answers = Vec::new();
        for question in &questions {
            let state = &self.fleet.snapshots[&question.cluster].state;
            let mut session = Session::new(state, &subject, question.start.clone());
            let answer = Answer::Replies {
                ledger: question.ledger,
                replies: question
                    .steps
                    .iter()
                    .map(|step| session.take(step))
                    .collect(),
            };
            answers.push(answer.into());
        }
        EstimateResponse { answers }
    }

    /// Places the application and reserves its room, as the planner service does.
    pub fn commit(mut self) -> Self {
        let plan = self.plan();
        self.previous = plan.target;
        self.tenancy.has_new_revision = self.previous.is_revision_blocked;
        if let (Some(quota), Some(charge)) = (&mut self.tenancy.quota, plan.charge) {
            add(&mut quota.used, &quota.own.take().unwrap_or_default(), -1);
            add(&mut quota.used, &charge.amounts, 1);
            quota.own = Some(charge.amounts);
        }
        for (name, snapshot) in &mut self.fleet.snapshots {
            let reserved = reservation(&self.previous, &self.contents.workloads, name, |_| false);
            Arc::make_mut(snapshot).reserve(&self.application, reserved);
        }
        self
    }

    /// Describes the planned replicas as in "a=2 b=1 +3", where 3 are unplaced. Workloads are in
    /// order of name, with " | " between them.
    pub fn replicas(&self) -> String {
        let target = self.plan().target;
        let workloads: Vec<String> = target.workloads.values().map(describe_replicas).collect();
        workloads.join(" | ")
    }

    /// Returns what the plan's explanation says about `cluster`.
    pub fn verdict(&self, cluster: &str) -> Verdict {
        let mut verdicts = self.plan().explanation.verdicts.into_iter();
        verdicts
            .find(|verdict| verdict.clusters.iter().any(|name| name.as_str() == cluster))
            .unwrap()
    }

    pub fn rule_and_message(&self, cluster: &str) -> (Rule, String) {
        let Verdict { rule, message, .. } = self.verdict(cluster);
        (rule, message)
    }

    /// Returns the plan's shortfalls, one on each line.
    pub fn shortfalls(&self) -> String {
        self.plan().target.shortfalls.join("\n")
    }
}

/// Describes a workload's replicas as in "a=2 b=1 +3", where 3 are unplaced.
pub fn describe_replicas(workload: &WorkloadTarget) -> String {
    let mut parts = Vec::new();
    for (cluster, replicas) in &workload.replicas {
        parts.push(format!("{cluster}={replicas}"));
    }
    if workload.unplaced > 0 {
        parts.push(format!("+{}", workload.unplaced));
    }
    parts.join(" ")
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    let text = text.as_ref();
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
