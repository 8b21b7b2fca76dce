//! Simulates one application under random work, with a database that can be backed up and restored.
//!
//! Every start of the database begins a new *timeline*. Each member holds a *mark*, which names the
//! point in a timeline at which it was last written. A mark that the database's history does not
//! contain reveals a restore. Planning is the real code; the members and the database are
//! simulated.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;
use skerry_model::{
    ClusterName, ObjectKey, Serial,
    feed::timeline::{Mark, Timeline, TimelineHistory, TimelinePhase},
    plan::marker::Marker,
    spec::restore::Difference,
};

use crate::{
    hooks::{
        config_map,
        fleet::{Backup, TestFleet},
        fleet_scoped, helm_hook, job,
    },
    scenario::{Patch, deployment, web},
};

/// After this many seconds with no change, a tick only moves the clock. It is longer than a Job or
/// a soak takes.
const IDLE_AFTER_SECONDS: i64 = 12;

/// What a write did to its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteKind {
    Created,
    Updated,
    Deleted,
}

/// One change that the reconciler made to one object in a member.
#[derive(Clone, Debug)]
pub struct Write {
    pub cluster: ClusterName,
    pub key: ObjectKey,
    pub kind: WriteKind,
    /// The serial in the object's marker before the write.
    pub previous_serial: Option<Serial>,
}

impl Write {
    pub fn starts_a_job(&self) -> bool {
        self.key.kind() == "Job" && self.kind != WriteKind::Deleted
    }
}

/// What the user has last asked for. It is in the user's files, so a restore does not change it.
pub struct UserSpec {
    /// A number in the name of each Job and hook, so that a second run of one can be recognized.
    release: u32,
    has_hooks: bool,
    replicas: u32,
    /// The numbers in the names of the ConfigMaps.
    config_maps: BTreeSet<u32>,
    /// The comma-separated clusters that the policy allows.
    pub clusters: &'static str,
    /// The policy rolls a revision out in stages.
    is_staged: bool,
}

impl UserSpec {
    fn manifests(&self) -> Vec<Value> {
        let release = self.release;
        let database = deployment("db", 1, 1).with("", "{kind: StatefulSet}");
        let mut manifests = vec![web(self.replicas), database];
        for number in &self.config_maps {
            manifests.push(config_map(&format!("settings-{number}"), ""));
        }
        if self.has_hooks {
            let once = helm_hook(&format!("once-{release}"), "post-install,post-upgrade");
            manifests.extend([
                helm_hook(&format!("pre-{release}"), "pre-install,pre-upgrade"),
                fleet_scoped(once),
                helm_hook("farewell", "pre-delete"),
                job(&format!("job-{release}"), "1"),
            ]);
        }
        manifests
    }
}

/// A test fleet, with the timelines and marks by which a restore is noticed.
pub struct RestoreSimulation {
    pub fleet: TestFleet,
    pub rng: StdRng,
    /// What has been written to the members since a test last cleared this.
    pub writes: Vec<Write>,
    /// The differences that the check has found, and that the user has not decided about.
    pub differences: BTreeSet<Difference>,
    /// The user has deleted the application, although a restored database may not know that.
    pub is_deleted: bool,
    /// The second in which something last happened.
    last_change: i64,
    pub spec: UserSpec,
    /// The database's timelines, and how far the present one has got.
    pub history: TimelineHistory,
    pub marks: BTreeMap<ClusterName, Mark>,
    /// The members that have not answered in this timeline, and so are not written to.
    pub unchecked: BTreeSet<ClusterName>,
}

/// A backup of the whole database.
pub struct DatabaseBackup {
    application: Backup,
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

impl RestoreSimulation {
    pub fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let spec = UserSpec {
            release: 1,
            has_hooks: rng.random_bool(0.6),
            replicas: 4,
            config_maps: [0].into(),
            clusters: "a, b",
            is_staged: rng.random_bool(0.3),
        };
        let mut simulation = Self {
            fleet: TestFleet::on("a"),
            rng,
            writes: Vec::new(),
            differences: BTreeSet::new(),
            is_deleted: false,
            last_change: 0,
            spec,
            history: TimelineHistory {
                earlier: Vec::new(),
                present: timeline(1, 0),
                head: 0,
            },
            marks: BTreeMap::new(),
            unchecked: BTreeSet::new(),
        };
        simulation.apply_spec();
        simulation.plan();
        simulation
    }

    /// Applies the user's policy and manifests.
    pub fn apply_spec(&mut self) {
        self.apply_policy();
        self.fleet.apply(&self.spec.manifests());
    }

    fn apply_policy(&mut self) {
        let mut policy = String::from("workloads: [{name: db, movable: true}]\n");
        if self.spec.is_staged {
            policy += "rollout: {stages: [{clusters: {names: [b]}, soak: 5s}]}";
        }
        self.fleet.set_policy(self.spec.clusters, &policy);
    }

    /// Plans once. A placement that changes is a new entry in the database's history.
    pub fn plan(&mut self) {
        let before = self.fleet.placement.clone();
        self.fleet.plan();
        if self.fleet.placement != before {
            self.history.head += 1;
            self.last_change = self.fleet.now;
        }
    }

    fn raise_mark(&mut self, name: &ClusterName) {
        let mark = Mark {
            epoch: self.history.present.epoch,
            revision: self.history.head,
        };
        self.marks.insert(name.clone(), mark);
    }

    /// Returns the marker of each of the application's objects in a member.
    pub fn markers(&self, name: &ClusterName) -> BTreeMap<ObjectKey, Marker> {
        let objects = self.fleet.members[name].objects.iter();
        objects
            .filter(|(_, object)| !object.is_released)
            .map(|(key, object)| (key.clone(), object.marker.clone()))
            .collect()
    }

    /// Syncs one member, records what that wrote, and raises the member's mark if it wrote
    /// anything.
    fn reconcile(&mut self, name: &ClusterName) {
        let before = self.markers(name);
        self.fleet.reconcile(name);
        let after = self.markers(name);
        if before != after {
            self.raise_mark(name);
            self.last_change = self.fleet.now;
        }
        let keys: BTreeSet<&ObjectKey> = before.keys().chain(after.keys()).collect();
        for key in keys {
            let kind = match (before.get(key), after.get(key)) {
                (None, _) => WriteKind::Created,
                (_, None) => WriteKind::Deleted,
                (Some(old), Some(new)) if old.content != new.content => WriteKind::Updated,
                _ => continue,
            };
            self.writes.push(Write {
                cluster: name.clone(),
                key: key.clone(),
                kind,
                previous_serial: before.get(key).map(|marker| marker.serial),
            });
        }
    }

    /// Simulates one second, in which each service may or may not do its work.
    fn tick(&mut self) {
        self.fleet.now += 1;
        if let Some(placement) = &self.fleet.placement
            && placement.generation != self.fleet.application.generation
        {
            self.last_change = self.fleet.now;
        }
        if self.fleet.now > self.last_change + IDLE_AFTER_SECONDS {
            return;
        }
        if self.rng.random_bool(0.7) {
            self.plan();
        }
        for name in self.fleet.cluster_names() {
            if !self.unchecked.contains(&name) && self.rng.random_bool(0.7) {
                self.reconcile(&name);
            }
        }
        if self.rng.random_bool(0.7) {
            self.fleet.aggregate_status();
        }
    }

    pub fn wait(&mut self, seconds: u32) {
        self.last_change = self.fleet.now;
        for _ in 0..seconds {
            self.tick();
        }
    }

    /// Lets `seconds` pass with random edits, outages and perhaps a deletion.
    pub fn do_random_work(&mut self, seconds: u32) {
        self.last_change = self.fleet.now;
        let names = self.fleet.cluster_names();
        for _ in 0..seconds {
            let name = &names[self.rng.random_range(0..3)];
            match self.rng.random_range(0..200) {
                0..10 if !self.is_deleted => self.edit_spec(),
                10 if !self.is_deleted => {
                    self.is_deleted = true;
                    self.fleet.delete();
                }
                11..16 => {
                    self.fleet.member(name.as_str()).is_unreachable = self.rng.random_ratio(1, 3);
                    self.last_change = self.fleet.now;
                }
                // Another application is written to the member.
                16..22 if !self.fleet.members[name].is_unreachable => {
                    self.history.head += 1;
                    self.raise_mark(name);
                }
                _ => {}
            }
            self.tick();
        }
    }

    /// Moves the application, or makes a release that may scale it or add or remove a ConfigMap.
    fn edit_spec(&mut self) {
        match self.rng.random_range(0..5) {
            0 => {
                let choices = ["a", "b", "c", "a, b", "b, c", "a, b, c"];
                self.spec.clusters = choices[self.rng.random_range(0..choices.len())];
                self.apply_policy();
                return;
            }
            1 => self.spec.replicas = self.rng.random_range(1..7),
            2 => {
                self.spec.config_maps.insert(self.spec.release);
            }
            3 => {
                self.spec.config_maps.pop_first();
            }
            _ => {}
        }
        self.spec.release += 1;
        self.apply_spec();
    }

    pub fn back_up(&self) -> DatabaseBackup {
        DatabaseBackup {
            application: self.fleet.back_up(),
            history: self.history.clone(),
        }
    }

    /// Starts the database on this data, in a new timeline. The planner may take a few steps before
    /// the members are checked, on whatever was last reported.
    pub fn start_database_from(&mut self, backup: DatabaseBackup) {
        let epoch = self.history.present.epoch + 1;
        self.fleet.restore(backup.application);
        self.history = backup.history;
        self.history.earlier.push(self.history.present);
        self.history.present = timeline(epoch, self.history.head);
        self.unchecked = self.fleet.cluster_names().into_iter().collect();
        for _ in 0..self.rng.random_range(0..3) {
            self.fleet.now += 1;
            self.plan();
        }
    }

    pub fn reconnect_members(&mut self) {
        for member in self.fleet.members.values_mut() {
            member.is_unreachable = false;
        }
    }

    /// Returns the objects, other than Jobs, that have the application's marker in each member.
    pub fn objects_in_members(&self) -> BTreeSet<(ClusterName, ObjectKey)> {
        let mut objects = BTreeSet::new();
        for name in self.fleet.members.keys() {
            for key in self.markers(name).into_keys() {
                if key.kind() != "Job" {
                    objects.insert((name.clone(), key));
                }
            }
        }
        objects
    }

    /// Returns the objects, other than Jobs, that are assigned to each member.
    pub fn assigned_objects(&self) -> BTreeSet<(ClusterName, ObjectKey)> {
        let assignments = self.fleet.assignments();
        let mut objects = BTreeSet::new();
        for (name, assignment) in &assignments.clusters {
            for entry in assignments.objects(assignment) {
                if entry.object.key.kind() != "Job" {
                    objects.insert((name.clone(), entry.object.key.clone()));
                }
            }
        }
        objects
    }
}
