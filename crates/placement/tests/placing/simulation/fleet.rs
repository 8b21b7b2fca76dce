//! The real `place`, `advance` and status roll-up, joined to simulated members on virtual time. Each invariant is
//! checked at the step that could break it.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde_json::json;
use skerry_kinds::rollup::{ClusterObservation, roll_up};
use skerry_model::{
    ClusterName, Digest, ObjectKey, ObjectRef,
    application::{Application, Revision, RevisionObject},
    assignment::Placement,
    decision::{Cause, CauseKind, Target},
    policy::PolicySpec,
    profile::Profile,
    rollout::RolloutPhase,
    status::{Progress, State, Status},
    workload::Contents,
};
use skerry_placement::{PlaceInput, PlacementInput, baseline, fleet::Fleet, place};

use super::member::{Copy, Member};
use crate::case::{Case, deployment, sized, yaml};

pub const TICK: i64 = 5;
/// Each application's `maxUnavailable`.
const BUDGET: usize = 1;

pub struct App {
    pub application: Application,
    pub contents: Contents,
    pub policy: PolicySpec,
    revision: Revision,
    bad: Vec<i64>,
    pub placement: Option<Placement>,
    pub status: Option<Status>,
    /// What the planner has heard.
    pub progress: BTreeMap<ClusterName, Progress>,
    /// It has had no news that could alter its decision, and needs none before this time.
    pub settled_until: i64,
    /// How many ready pods Skerry owes it: the least that was asked for since all that was asked for was ready.
    owed: usize,
}

pub struct World {
    pub now: i64,
    pub fleet: Fleet,
    cpus: Vec<u32>,
    pub members: Vec<Member>,
    pub apps: Vec<App>,
    pub planner_down_until: i64,
    pub writes: usize,
    pub evictions: usize,
    pub failovers: usize,
    /// A hash of the stored form of every placement so far.
    pub plans_hash: u64,
}

impl App {
    pub fn requested(&self) -> usize {
        self.contents.workloads[0].replicas as usize
    }

    pub fn target(&self) -> Target {
        self.placement
            .as_ref()
            .map(|it| it.decision.target.clone())
            .unwrap_or_default()
    }
}

impl World {
    pub fn new(cpus: &[u32], apps: &[(u32, String)]) -> Self {
        let clusters = Vec::from_iter(
            cpus.iter()
                .enumerate()
                .map(|(i, cpu)| sized(&format!("c{i}"), *cpu)),
        );
        let app = |(i, (replicas, policy)): (usize, &(u32, String))| {
            let (name, spec) = (
                format!("app{i}"),
                json!({"maxUnavailable": BUDGET, "selector": {"matchLabels": {"app": format!("app{i}")}}}),
            );
            let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec});
            let case = Case::new(&[deployment(&name, *replicas, 1), budget], &[]).named(&name);
            let (revision, bad, placement, status, progress, settled_until, owed) =
                Default::default();
            let (application, policy) = (
                Application::new(case.application, name, Timestamp::UNIX_EPOCH),
                PolicySpec::parse(yaml(policy)).unwrap(),
            );
            App {
                application,
                contents: case.contents,
                policy,
                revision,
                bad,
                placement,
                status,
                progress,
                settled_until,
                owed,
            }
        };
        let member = |_| Member {
            copies: apps.iter().map(|_| Copy::default()).collect(),
            startup: 10,
            answers: (true, 0),
            ..Member::default()
        };
        let (fleet, members) = (
            Case::new(&[deployment("any", 1, 1)], &clusters).fleet,
            cpus.iter().map(member).collect(),
        );
        let apps = apps.iter().enumerate().map(app).collect();
        let mut world = Self {
            now: 1_000_000,
            fleet,
            cpus: cpus.into(),
            members,
            apps,
            planner_down_until: 0,
            writes: 0,
            evictions: 0,
            failovers: 0,
            plans_hash: 0,
        };
        (0..world.apps.len()).for_each(|a| world.revise(a, true));
        world
    }

    /// One application, with two ready replicas in each cluster.
    pub fn steady(clusters: u32, policy: &str) -> Self {
        let mut world = Self::new(
            &vec![100; clusters as usize],
            &[(clusters * 2, policy.into())],
        );
        world.run(10);
        world
    }

    fn time(&self) -> Timestamp {
        Timestamp::from_second(self.now).unwrap()
    }

    pub fn revisions(&self) -> Vec<i64> {
        self.members
            .iter()
            .map(|member| member.copies[0].revision())
            .collect()
    }

    pub fn phase(&self) -> Option<RolloutPhase> {
        Some(
            self.apps[0]
                .placement
                .as_ref()?
                .assignments
                .rollout
                .as_ref()?
                .status
                .phase,
        )
    }

    pub fn ready(&self, a: usize) -> usize {
        self.members
            .iter()
            .map(|member| member.copies[a].ready(self.now))
            .sum()
    }

    pub fn edit(&mut self, a: usize, change: impl FnOnce(&mut App)) {
        let (now, app) = (self.time(), &mut self.apps[a]);
        change(app);
        app.application.record(
            Cause {
                kind: CauseKind::Updated,
                message: String::new(),
                actor: String::new(),
            },
            now,
        );
        (app.settled_until, app.owed) = (0, app.owed.min(app.requested()));
    }

    pub fn revise(&mut self, a: usize, is_good: bool) {
        self.edit(a, |app| {
            let (number, name) = (app.revision.number.next(), app.application.uid.as_str());
            let object = |(group, kind, digest): (&str, &str, i64)| {
                RevisionObject::new(
                    ObjectRef {
                        key: ObjectKey::new(group, kind, "default", name),
                        version: "v1".into(),
                    },
                    Digest(digest.to_string().into()),
                )
            };
            let objects = [
                ("policy", "PodDisruptionBudget", 0),
                ("apps", "Deployment", number.0),
            ]
            .map(object)
            .into();
            app.revision = Revision {
                number,
                objects,
                ..Revision::default()
            };
            app.bad.extend((!is_good).then_some(number.0));
        });
    }

    pub fn stir(&mut self) {
        self.apps.iter_mut().for_each(|app| app.settled_until = 0);
    }

    pub fn run(&mut self, ticks: usize) {
        (0..ticks).for_each(|_| self.tick());
    }

    pub fn tick(&mut self) {
        self.tick_with(&mut || true);
    }

    /// `is_prompt` says of each message whether it gets through now.
    pub fn tick_with(&mut self, is_prompt: &mut dyn FnMut() -> bool) {
        self.now += TICK;
        self.probe();
        if self.now >= self.planner_down_until {
            if !self
                .fleet
                .update_failover_states(false, &BTreeMap::new(), self.time())
                .is_empty()
            {
                self.stir();
            }
            (0..self.apps.len()).for_each(|a| self.plan(a));
        }
        for m in 0..self.members.len() {
            let is_reached = self.members[m].cut_until <= self.now;
            (0..self.apps.len()).for_each(|a| self.reconcile(m, a, is_reached && is_prompt()));
            if is_reached && self.members[m].lag_until <= self.now && is_prompt() {
                self.members[m].watch(self.now);
            }
        }
        (0..self.apps.len()).for_each(|a| self.aggregate(a, is_prompt()));
    }

    fn probe(&mut self) {
        let (now, time, mut changed) = (self.now, self.time(), false);
        for (member, site) in self
            .members
            .iter_mut()
            .zip(self.fleet.snapshots.values_mut())
        {
            if member.answers.0 != (member.cut_until <= now) {
                member.answers = (!member.answers.0, now);
            }
            if site.cluster.health.ready != member.answers.0 && now >= member.answers.1 + 2 * TICK {
                let health = &mut Arc::make_mut(site).cluster.health;
                (health.ready, health.since, changed) = (member.answers.0, time, true);
            }
        }
        if changed {
            self.stir();
        }
    }

    /// The application's next placement, and when to decide again. As in the planner, a decision stands until news.
    fn step(&self, app: &App, present: Option<&Placement>, decides: bool) -> (Placement, i64) {
        let App {
            application,
            contents,
            policy,
            revision,
            progress,
            ..
        } = app;
        let (now, fleet, previous) = (
            self.time(),
            &self.fleet,
            &baseline(application, present, progress, self.time()),
        );
        let request = PlaceInput {
            application: &application.id,
            contents,
            policy: Some(policy),
            profile: Profile::built_in(),
            previous,
            now,
        };
        let (target, until) = match decides.then(|| place(&request, fleet)) {
            Some(plan) if plan.needs_room => (plan.target, self.now + 4 * TICK),
            Some(plan) => (
                plan.target,
                plan.replan_time.map_or(i64::MAX, |wake| wake.as_second()),
            ),
            None => (previous.clone(), app.settled_until),
        };
        let last_decision = present.map(|it| it.decision.number).unwrap_or_default();
        let step = PlacementInput {
            application,
            revision,
            policy,
            present,
            last_decision,
            progress,
            fleet,
            rules: &BTreeMap::new(),
            frozen: false,
            now,
        };
        (
            step.next_placement(target, |_| Cause {
                kind: CauseKind::FleetChanged,
                message: String::new(),
                actor: String::new(),
            }),
            until,
        )
    }

    pub fn plan(&mut self, a: usize) {
        let (app, before) = (&self.apps[a], self.apps[a].target());
        let decides = app.settled_until <= self.now;
        let (next, until) = self.step(app, app.placement.as_ref(), decides);
        let target = &next.decision.target;
        let is_edited = app
            .placement
            .as_ref()
            .is_none_or(|it| it.generation != next.generation);
        // Under count.max, replicas that have no place can call for other clusters. That is no failover.
        let is_cramped = app.policy.clusters.count.max.is_some()
            && before.workloads.values().any(|it| it.unplaced > 0);
        for name in before
            .clusters
            .difference(&target.clusters)
            .filter(|_| !is_edited && !is_cramped && before.failback.is_none())
        {
            let cluster = &self.fleet.snapshots[name].cluster;
            if !cluster.health.ready && cluster.spec.taints.is_empty() {
                let lost = self.fleet.clusters().filter(|it| !it.health.ready).count();
                assert!(
                    lost * 2 <= self.members.len(),
                    "invariant 6: {name} was left with {lost} clusters lost"
                );
                assert!(
                    app.policy.failover.after().after(cluster.health.since) <= self.time(),
                    "invariant 6: {name} was left early"
                );
                self.failovers += 1;
            }
        }
        let workloads = decides.then_some(&app.contents.workloads[..]);
        self.fleet.claim(
            &next.application,
            [&before, target],
            workloads,
            &next.assignments,
        );
        if !target.has_same_placement(&before) {
            let (again, _) = self.step(app, Some(&next), true);
            assert_eq!(
                again.decision.number, next.decision.number,
                "invariant 1: planning again gave another decision"
            );
        }
        if self.apps[a].placement.as_ref() != Some(&next) {
            let stored = serde_json::to_string(&next).unwrap();
            self.plans_hash =
                skerry_model::hash::stable([self.plans_hash.to_string().as_str(), &stored]);
        }
        (self.apps[a].placement, self.apps[a].settled_until) = (Some(next), until);
        for (name, cpus) in self
            .fleet
            .snapshots
            .keys()
            .zip(&self.cpus)
            .filter(|_| decides)
        {
            let shares = self
                .apps
                .iter()
                .flat_map(|app| &app.placement)
                .flat_map(|it| it.decision.target.workloads.values());
            assert!(
                shares.map(|share| share.replicas_in(name)).sum::<u32>() <= *cpus,
                "invariant 3: {name} is promised too much"
            );
        }
    }

    fn reconcile(&mut self, m: usize, a: usize, writes: bool) {
        let (before, now, name) = (
            self.ready(a),
            self.now,
            self.fleet.snapshots.keys().nth(m).unwrap(),
        );
        let (app, member) = (&self.apps[a], &mut self.members[m]);
        let due = app
            .placement
            .as_ref()
            .and_then(|it| Some((it, it.assignments.clusters.get(name)?)));
        if let Some((placement, assignment)) =
            due.filter(|(_, it)| writes && **it != member.copies[a].applied)
        {
            self.writes +=
                usize::from(member.copies[a].execute(&placement.desired_state(), assignment));
        }
        member.copies[a].converge(now, member.startup, |revision| app.bad.contains(&revision));
        // A report may be older than an eviction, which is the budget's to answer for.
        let least =
            before.min(
                app.owed
                    .saturating_sub(if self.evictions > 0 { BUDGET } else { 0 }),
            );
        assert!(
            self.ready(a) >= least,
            "invariant 4: {name} took {before} ready replicas down to {}",
            self.ready(a)
        );
    }

    pub fn evict(&mut self, m: usize, a: usize) {
        let member = &mut self.members[m];
        if member.copies[a].evict(self.now, member.startup) {
            self.evictions += 1;
            assert!(
                self.ready(a) + BUDGET >= self.apps[a].owed,
                "invariant 5: an eviction left {} ready",
                self.ready(a)
            );
        }
    }

    fn aggregate(&mut self, a: usize, reaches_planner: bool) {
        let Some(orders) = self.apps[a]
            .placement
            .as_ref()
            .map(Placement::desired_state)
        else {
            return;
        };
        let member = |name: &ClusterName| {
            &self.members[self
                .fleet
                .snapshots
                .keys()
                .position(|it| it == name)
                .unwrap()]
        };
        let evidence = |name: &ClusterName| ClusterObservation {
            observed: Some((&member(name).seen.0, &member(name).seen.1)),
            is_fresh: self.now - member(name).seen.0.time.as_second() <= 20,
            outcome: Some(&member(name).copies[a].outcome),
            not_ready_reason: (!self.fleet.snapshots[name].cluster.health.ready)
                .then_some("unreachable"),
        };
        let status = roll_up(&orders, evidence, self.apps[a].status.as_ref(), self.time());
        let clusters = || orders.assignments.clusters.iter();
        for (name, _) in
            clusters().filter(|(_, it)| !it.leaving && status.health.state == State::Ready)
        {
            let (revision, when) = member(name).copies[a].healthy;
            assert!(
                revision == orders.revision.0 && when + 30 >= self.now,
                "invariant 8: {name} is not ready at {}",
                orders.revision
            );
        }
        let is_executed =
            clusters().all(|(name, it)| member(name).copies[a].applied.serial == it.serial);
        let (ready, app) = (self.ready(a), &mut self.apps[a]);
        if is_executed
            && orders.generation == app.application.generation
            && ready >= app.requested()
        {
            app.owed = app.requested();
        }
        if reaches_planner {
            app.progress = status
                .clusters
                .iter()
                .map(|(name, cluster)| (name.clone(), cluster.progress.clone()))
                .collect();
        }
        app.status = Some(status);
    }
}
