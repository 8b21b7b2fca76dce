//! One application on three simulated members.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;
use skerry_kinds::{
    accept::{Manifest, accept},
    contents,
    rollup::{ClusterObservation, roll_up},
};
use skerry_model::{
    ClusterName, Digest, RevisionNumber,
    application::{Application, Revision, RevisionObject},
    assignment::Placement,
    decision::{Cause, CauseKind},
    hash,
    policy::PolicySpec,
    status::{State, Status},
};
use skerry_placement::{PlacementInput, add_recorded_state, baseline};

use super::member::Member;
use crate::case::{Case, roomy, yaml};

pub struct Fleet {
    pub application: Application,
    pub case: Case,
    pub placement: Option<Placement>,
    pub status: Option<Status>,
    pub members: BTreeMap<ClusterName, Member>,
    /// The names of the Jobs and Deployments that fail if they are made now.
    pub failing: BTreeSet<String>,
    /// Such as "a+migrate".
    pub log: Vec<String>,
    pub now: i64,
    revisions: Vec<(Revision, Vec<Manifest>)>,
}

/// All that Postgres would hold.
pub struct Backup {
    application: Application,
    policy: Option<PolicySpec>,
    placement: Option<Placement>,
    status: Option<Status>,
    revisions: Vec<(Revision, Vec<Manifest>)>,
}

fn cause() -> Cause {
    Cause {
        kind: CauseKind::Updated,
        message: String::new(),
        actor: String::new(),
    }
}

impl Fleet {
    /// The application may use these of the clusters a, b and c.
    pub fn on(clusters: &str) -> Self {
        let case = Case::new(
            &[super::config("settings", "")],
            &["a", "b", "c"].map(roomy),
        );
        let mut fleet = Self {
            application: Application::new(
                case.application.clone(),
                "uid".into(),
                Timestamp::default(),
            ),
            members: case
                .fleet
                .snapshots
                .keys()
                .map(|name| (name.clone(), Member::default()))
                .collect(),
            case,
            placement: None,
            status: None,
            failing: BTreeSet::new(),
            log: Vec::new(),
            now: 1,
            revisions: Vec::new(),
        };
        fleet.allow(clusters, "");
        fleet
    }

    /// `more` is further lines of the policy.
    pub fn allow(&mut self, clusters: &str, more: &str) {
        let policy = yaml(&format!(
            "clusters: {{names: [{clusters}]}}\nmoveDelay: 0s\n{more}"
        ));
        self.case.policy = Some(PolicySpec::parse(policy).unwrap());
        self.edit(|_| {});
    }

    /// The change sees the new generation.
    pub fn edit(&mut self, change: impl FnOnce(&mut Application)) {
        self.application.record(cause(), Timestamp::default());
        change(&mut self.application);
    }

    pub fn apply(&mut self, objects: &[Value]) {
        let json = Vec::from_iter(objects.iter().map(Value::to_string));
        let manifests = accept(&self.application.id.namespace, &json, false)
            .unwrap()
            .manifests;
        let entry = |manifest: &Manifest| {
            let digest = Digest(
                hash::stable([manifest.body.to_string().as_str()])
                    .to_string()
                    .into(),
            );
            RevisionObject {
                hook: manifest.hook.clone(),
                wave: manifest.wave,
                ..RevisionObject::new(manifest.object.clone(), digest)
            }
        };
        self.revise(
            Revision {
                objects: manifests.iter().map(entry).collect(),
                ..Revision::default()
            },
            manifests,
        );
    }

    /// Stores a revision as release 0.1.0 did.
    pub fn apply_without_reading_hooks(&mut self, objects: &[Value]) {
        self.apply(objects);
        let (revision, manifests) = self.revisions.last_mut().unwrap();
        revision.objects = revision
            .objects
            .iter()
            .map(|entry| RevisionObject {
                hook: None,
                ..entry.clone()
            })
            .collect();
        for manifest in manifests {
            manifest.hook = None;
        }
    }

    pub fn roll_back_to(&mut self, number: usize) {
        let (revision, manifests) = self.revisions[number - 1].clone();
        self.revise(
            Revision {
                restores: Some(revision.number),
                ..revision
            },
            manifests,
        );
    }

    fn revise(&mut self, revision: Revision, manifests: Vec<Manifest>) {
        let number = RevisionNumber(self.revisions.len() as i64 + 1);
        self.revisions
            .push((Revision { number, ..revision }, manifests));
        self.edit(|application| application.revision = number);
    }

    pub fn latest_revision(&self) -> &Revision {
        &self.revisions.last().unwrap().0
    }

    pub fn back_up(&self) -> Backup {
        Backup {
            application: self.application.clone(),
            policy: self.case.policy.clone(),
            placement: self.placement.clone(),
            status: self.status.clone(),
            revisions: self.revisions.clone(),
        }
    }

    pub fn restore(&mut self, backup: Backup) {
        self.application = backup.application;
        self.case.policy = backup.policy;
        self.placement = backup.placement;
        self.status = backup.status;
        self.revisions = backup.revisions;
    }

    pub fn retry(&mut self) {
        self.edit(|application| application.retried = application.generation);
    }

    pub fn delete(&mut self) {
        self.edit(|application| application.delete_time = Some(Timestamp::default()));
    }

    pub fn member(&mut self, name: &str) -> &mut Member {
        self.members.get_mut(&name.parse().unwrap()).unwrap()
    }

    /// All that the planner keeps goes through its stored form, as if it had been restarted.
    pub fn plan(&mut self) {
        let now = Timestamp::from_second(self.now).unwrap();
        let (revision, manifests) = self.revisions.last().unwrap();
        let clusters = self.status.iter().flat_map(|status| &status.clusters);
        let progress = clusters
            .map(|(name, cluster)| (name.clone(), cluster.progress.clone()))
            .collect();
        let present = self.placement.as_ref();
        self.case.previous = baseline(&self.application, present, &progress, now);
        self.case.contents = contents::gather(manifests).unwrap();
        let assignments = present
            .map(|present| present.assignments.clone())
            .unwrap_or_default();
        add_recorded_state(
            &mut self.case.contents,
            revision,
            &self.case.previous,
            &assignments,
        );
        let step = PlacementInput {
            application: &self.application,
            revision,
            policy: self.case.policy.as_ref().unwrap(),
            present,
            last_decision: present
                .map(|present| present.decision.number)
                .unwrap_or_default(),
            progress: &progress,
            fleet: &self.case.fleet,
            rules: &Default::default(),
            frozen: false,
            now,
        };
        let next = step.next_placement(self.case.plan().target, |_| cause());
        self.placement =
            Some(serde_json::from_str(&serde_json::to_string(&next).unwrap()).unwrap());
    }

    pub fn reconcile(&mut self, name: &ClusterName) {
        let orders = self.placement.as_ref().unwrap().desired_state();
        let member = self.members.get_mut(name).unwrap();
        if member.is_cut_off {
            return;
        }
        if let Some(assignment) = orders.assignments.clusters.get(name) {
            let done = member.execute(&orders, assignment, &self.failing, self.now);
            self.log
                .extend(done.iter().map(|entry| format!("{name}{entry}")));
        }
        member.watch(self.now);
    }

    pub fn aggregate(&mut self) {
        let orders = self.placement.as_ref().unwrap().desired_state();
        let evidence = |name: &ClusterName| {
            let member = &self.members[name];
            let trouble = if member.is_cut_off {
                Some("cut off")
            } else {
                None
            };
            let is_fresh = self.now - member.sight.time.as_second() <= 20;
            ClusterObservation {
                observed: Some((&member.sight, &member.seen)),
                is_fresh,
                outcome: Some(&member.outcome),
                not_ready_reason: trouble,
            }
        };
        self.status = Some(roll_up(
            &orders,
            evidence,
            self.status.as_ref(),
            Timestamp::from_second(self.now).unwrap(),
        ));
    }

    pub fn tick(&mut self) {
        self.now += 1;
        self.plan();
        for name in Vec::from_iter(self.members.keys().cloned()) {
            self.reconcile(&name);
        }
        self.aggregate();
    }

    /// Lets so many seconds pass, and returns what the members did since the last call.
    pub fn run_for(&mut self, seconds: usize) -> String {
        for _ in 0..seconds {
            self.tick();
        }
        std::mem::take(&mut self.log).join(" ")
    }

    pub fn run(&mut self) -> String {
        self.run_for(60)
    }

    pub fn run_until(&mut self, entry: &str) {
        for _ in 0..60 {
            if self.log.iter().any(|logged| logged == entry) {
                return;
            }
            self.tick();
        }
        panic!("{entry} is not among {:?}", self.log);
    }

    pub fn state(&self) -> State {
        self.status.as_ref().unwrap().health.state
    }

    pub fn message(&self) -> &str {
        &self.status.as_ref().unwrap().health.message
    }

    pub fn is_gone(&self) -> bool {
        self.placement
            .as_ref()
            .unwrap()
            .assignments
            .clusters
            .is_empty()
    }
}
