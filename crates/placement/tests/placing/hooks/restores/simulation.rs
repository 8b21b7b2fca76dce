//! One application under random work, with the marks and timelines by which a restore is noticed.
//!
//! Planning, comparing and judging a mark are the real code. The members, the reconciler and the database are
//! simulated.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;
use skerry_model::{
    ClusterName, ObjectKey, ObjectRef, Serial,
    application::ReplicasByWorkload,
    marker::Marker,
    restore::{ChoiceKind, Difference, DifferenceKind, ListedObject, MemberListing},
    timeline::{Mark, Timeline, TimelineHistory, TimelinePhase},
};
use skerry_placement::compare::{FleetListing, StoredApplication, differences};

use super::super::{
    config,
    fleet::{Backup, Fleet},
    for_fleet, helm, job,
};
use crate::case::{Patch, deployment, web};

/// Longer than a Job or a soak takes. After so many seconds with no change, only the clock is moved on.
const SETTLING: i64 = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Made,
    Changed,
    Deleted,
}

/// What the reconciler did to one object.
#[derive(Clone, Debug)]
pub struct Effect {
    pub cluster: ClusterName,
    pub key: ObjectKey,
    pub action: Action,
    /// The serial that the object bore before.
    pub over: Option<Serial>,
}

/// What the user has last asked for, which a restore does not change.
#[derive(Clone)]
struct Wish {
    /// Is in the name of each Job and hook, so that a second run shows.
    release: u32,
    has_hooks: bool,
    replicas: u32,
    settings: BTreeSet<u32>,
    clusters: &'static str,
    is_staged: bool,
}

pub struct World {
    pub fleet: Fleet,
    pub random: StdRng,
    pub effects: Vec<Effect>,
    pub findings: BTreeSet<Difference>,
    pub is_deleted: bool,
    last_change: i64,
    wish: Wish,
    history: TimelineHistory,
    marks: BTreeMap<ClusterName, Mark>,
    /// The members that have not answered in this timeline, and so are not written to.
    unchecked: BTreeSet<ClusterName>,
}

pub struct Snapshot {
    backup: Backup,
    history: TimelineHistory,
}

fn timeline(epoch: u64, start: i64) -> Timeline {
    Timeline {
        epoch,
        start,
        began: Timestamp::default(),
        phase: TimelinePhase::Continuous,
    }
}

impl Wish {
    fn manifests(&self) -> Vec<Value> {
        let release = self.release;
        let mut manifests = vec![
            web(self.replicas),
            deployment("db", 1, 1).with("", "{kind: StatefulSet}"),
        ];
        manifests.extend(
            self.settings
                .iter()
                .map(|n| config(&format!("settings-{n}"), "")),
        );
        if self.has_hooks {
            manifests.extend([
                helm(&format!("pre-{release}"), "pre-install,pre-upgrade"),
                for_fleet(helm(
                    &format!("once-{release}"),
                    "post-install,post-upgrade",
                )),
                helm("farewell", "pre-delete"),
                job(&format!("job-{release}"), "1"),
            ]);
        }
        manifests
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let wish = Wish {
            release: 1,
            has_hooks: random.random_bool(0.6),
            replicas: 4,
            settings: [0].into(),
            clusters: "a, b",
            is_staged: random.random_bool(0.3),
        };
        let mut world = Self {
            fleet: Fleet::on("a"),
            random,
            effects: Vec::new(),
            findings: BTreeSet::new(),
            is_deleted: false,
            last_change: 0,
            wish,
            history: TimelineHistory {
                earlier: Vec::new(),
                present: timeline(1, 0),
                head: 0,
            },
            marks: BTreeMap::new(),
            unchecked: BTreeSet::new(),
        };
        world.apply();
        world.plan();
        world
    }

    fn names(&self) -> Vec<ClusterName> {
        self.fleet.members.keys().cloned().collect()
    }

    fn apply(&mut self) {
        self.set_policy();
        self.fleet.apply(&self.wish.manifests());
    }

    fn set_policy(&mut self) {
        let stages = if self.wish.is_staged {
            "rollout: {stages: [{clusters: {names: [b]}, soak: 5s}]}"
        } else {
            ""
        };
        self.fleet.allow(
            self.wish.clusters,
            &format!("workloads: [{{name: db, movable: true}}]\n{stages}"),
        );
    }

    fn plan(&mut self) {
        let before = self.fleet.placement.clone();
        self.fleet.plan();
        if self.fleet.placement != before {
            self.history.head += 1;
            self.last_change = self.fleet.now;
        }
    }

    fn raise_mark(&mut self, name: &ClusterName) {
        self.marks.insert(
            name.clone(),
            Mark {
                epoch: self.history.present.epoch,
                revision: self.history.head,
            },
        );
    }

    fn markers(&self, name: &ClusterName) -> BTreeMap<ObjectKey, Marker> {
        let objects = self.fleet.members[name]
            .objects
            .iter()
            .filter(|(_, object)| !object.is_released);
        objects
            .map(|(key, object)| (key.clone(), object.marker.clone()))
            .collect()
    }

    fn reconcile(&mut self, name: &ClusterName) {
        let before = self.markers(name);
        self.fleet.reconcile(name);
        let after = self.markers(name);
        if before != after {
            self.raise_mark(name);
            self.last_change = self.fleet.now;
        }
        for key in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let action = match (before.get(key), after.get(key)) {
                (None, _) => Action::Made,
                (_, None) => Action::Deleted,
                (Some(old), Some(new)) if old.content != new.content => Action::Changed,
                _ => continue,
            };
            let over = before.get(key).map(|marker| marker.serial);
            self.effects.push(Effect {
                cluster: name.clone(),
                key: key.clone(),
                action,
                over,
            });
        }
    }

    /// One second, in which each service may or may not get its turn.
    fn tick(&mut self) {
        self.fleet.now += 1;
        if self
            .fleet
            .placement
            .as_ref()
            .is_some_and(|it| it.generation != self.fleet.application.generation)
        {
            self.last_change = self.fleet.now;
        }
        if self.fleet.now > self.last_change + SETTLING {
            return;
        }
        if self.random.random_bool(0.7) {
            self.plan();
        }
        for name in self.names() {
            if !self.unchecked.contains(&name) && self.random.random_bool(0.7) {
                self.reconcile(&name);
            }
        }
        if self.random.random_bool(0.7) {
            self.fleet.aggregate();
        }
    }

    pub fn wait(&mut self, seconds: u32) {
        self.last_change = self.fleet.now;
        for _ in 0..seconds {
            self.tick();
        }
    }

    /// Releases, moves, scaling, added and removed objects, outages, a deletion, and other applications' work.
    pub fn work(&mut self, seconds: u32) {
        self.last_change = self.fleet.now;
        for _ in 0..seconds {
            let name = self.names()[self.random.random_range(0..3)].clone();
            match self.random.random_range(0..200) {
                0..10 if !self.is_deleted => self.change_wish(),
                10 if !self.is_deleted => {
                    self.is_deleted = true;
                    self.fleet.delete();
                }
                11..16 => {
                    self.fleet.members.get_mut(&name).unwrap().is_cut_off =
                        self.random.random_ratio(1, 3);
                    self.last_change = self.fleet.now;
                }
                16..22 if !self.fleet.members[&name].is_cut_off => {
                    self.history.head += 1;
                    self.raise_mark(&name);
                }
                _ => {}
            }
            self.tick();
        }
    }

    fn change_wish(&mut self) {
        match self.random.random_range(0..5) {
            0 => {
                self.wish.clusters =
                    ["a", "b", "c", "a, b", "b, c", "a, b, c"][self.random.random_range(0..6)];
                return self.set_policy();
            }
            1 => self.wish.replicas = self.random.random_range(1..7),
            2 => _ = self.wish.settings.insert(self.wish.release),
            3 => _ = self.wish.settings.pop_first(),
            _ => {}
        }
        self.wish.release += 1;
        self.apply();
    }

    pub fn back_up(&self) -> Snapshot {
        Snapshot {
            backup: self.fleet.back_up(),
            history: self.history.clone(),
        }
    }

    /// Starts Postgres on this data. The planner gets ahead of the check, on whatever was last reported.
    pub fn start_on(&mut self, snapshot: Snapshot) {
        let epoch = self.history.present.epoch + 1;
        self.fleet.restore(snapshot.backup);
        self.history = snapshot.history;
        self.history.earlier.push(self.history.present);
        self.history.present = timeline(epoch, self.history.head);
        self.unchecked = self.names().into_iter().collect();
        for _ in 0..self.random.random_range(0..3) {
            self.fleet.now += 1;
            self.plan();
        }
    }

    /// The members whose marks are of work that the database has lost.
    pub fn witnesses(&self) -> BTreeSet<ClusterName> {
        self.marks
            .iter()
            .filter(|(_, mark)| !self.history.contains(**mark))
            .map(|(name, _)| name.clone())
            .collect()
    }

    pub fn reconnect(&mut self) {
        for member in self.fleet.members.values_mut() {
            member.is_cut_off = false;
        }
    }

    /// Lets the reconciler write with no check, as if there were no marks.
    pub fn skip_check(&mut self) {
        self.unchecked.clear();
    }

    /// Checks the members that answer and have not been checked, as the planner does.
    pub fn check(&mut self) {
        let (silent, answering): (BTreeSet<_>, BTreeSet<_>) = std::mem::take(&mut self.unchecked)
            .into_iter()
            .partition(|name| self.fleet.members[name].is_cut_off);
        let mut surveyed = &self.witnesses() & &answering;
        let mut evidence = FleetListing::default();
        if self.history.present.phase == TimelinePhase::Compared {
            evidence.merely_late = &answering - &surveyed;
            surveyed = answering.clone();
        } else if !surveyed.is_empty() {
            self.history.present.phase = TimelinePhase::Compared;
            surveyed = &self.names().into_iter().collect::<BTreeSet<_>>() - &silent;
            evidence.unseen = Some(silent.clone());
        }
        self.unchecked = silent;
        for name in surveyed {
            evidence.listings.insert(name.clone(), self.survey(&name));
        }

        let fleet = &self.fleet;
        let stored = StoredApplication {
            application: &fleet.application,
            revision: fleet.latest_revision(),
            placement: fleet.placement.as_ref(),
        };
        let found = differences(&fleet.application.id, Some(stored), &evidence);
        let has_news = !found.is_subset(&self.findings);
        self.findings.retain(|difference| {
            difference.kind != DifferenceKind::Unseen
                || !answering.contains(difference.cluster.as_ref().unwrap())
        });
        self.findings.extend(found);
        if has_news {
            self.fleet
                .edit(|application| application.recovery.suspend(application.generation));
        } else if self.findings.is_empty() && self.is_suspended() {
            self.choose(ChoiceKind::Resume);
        }
        // The reconciler carries out no orders from before a suspension.
        self.plan();
    }

    fn survey(&self, name: &ClusterName) -> MemberListing {
        let mut found = Vec::new();
        for (
            key,
            Marker {
                serial, content, ..
            },
        ) in self.markers(name)
        {
            found.push(ListedObject {
                object: ObjectRef {
                    key,
                    version: "v1".into(),
                },
                serial,
                content,
            });
        }
        MemberListing {
            applications: [(self.fleet.application.id.clone(), found)].into(),
            ..MemberListing::default()
        }
    }

    pub fn is_suspended(&self) -> bool {
        self.fleet.application.recovery.suspended.is_some()
    }

    pub fn choose(&mut self, kind: ChoiceKind) {
        let differences = Vec::from_iter(std::mem::take(&mut self.findings));
        self.fleet.edit(|application| {
            application
                .recovery
                .choose(application.generation, kind, differences)
        });
    }

    /// Applies what the user last asked for, with --adopt.
    pub fn adopt(&mut self) {
        let mut running = ReplicasByWorkload::new();
        for (name, member) in &self.fleet.members {
            for (key, object) in &member.objects {
                if let Some(replicas) = object
                    .replicas
                    .filter(|_| self.wish.clusters.contains(name.as_str()))
                    && key.group() == "apps"
                {
                    running
                        .entry(key.clone())
                        .or_default()
                        .insert(name.clone(), replicas);
                }
            }
        }
        self.apply();
        self.fleet
            .edit(|application| application.adoption = Some((application.generation, running)));
        self.choose(ChoiceKind::Adopt);
    }

    /// Each object that bears the application's marker, but for Jobs and hooks.
    pub fn held(&self) -> BTreeSet<(ClusterName, ObjectKey)> {
        let mut held = BTreeSet::new();
        for name in self.names() {
            let keys = self
                .markers(&name)
                .into_keys()
                .filter(|key| key.kind() != "Job");
            held.extend(keys.map(|key| (name.clone(), key)));
        }
        held
    }

    /// The same, by the assignments.
    pub fn assigned(&self) -> BTreeSet<(ClusterName, ObjectKey)> {
        let assignments = &self.fleet.placement.as_ref().unwrap().assignments;
        let mut assigned = BTreeSet::new();
        for (name, assignment) in &assignments.clusters {
            let keys = assignments
                .objects(assignment)
                .map(|entry| &entry.object.key);
            assigned.extend(
                keys.filter(|key| key.kind() != "Job")
                    .map(|key| (name.clone(), key.clone())),
            );
        }
        assigned
    }
}
