//! The simulated user. Each edit writes the rows that the real API would write for it.

use serde_json::json;
use skerry_model::{
    AppId, ClusterName, Generation, PolicyId,
    kubernetes::{
        quantity::Quantity,
        taint::{Taint, TaintEffect},
    },
    plan::rollout::RolloutPhase,
    spec::{
        agent::AGENT_SERVER,
        application::Application,
        cause::{Cause, CauseKind},
        cluster::Cluster,
        policy::{Policy, PolicySpec},
        revision::Revision,
        setting::SettingValue,
    },
};

use crate::{
    catalog::{self, CatalogApp, LAST_VERSION, MAX_REPLICAS, NAMESPACE, Shape},
    context::Context,
    coverage::Occurrence,
    database::ApplicationRow,
    environment::Environment,
    member::Member,
};

const CLUSTER_NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// A change that the user makes to a random application or cluster.
#[derive(Clone, Copy, Debug)]
pub enum Edit {
    /// Applies the application's next version.
    Apply,
    Scale,
    /// Scales every application at the same moment, so that they compete for room.
    ScaleAll,
    ChangePolicy,
    Rebalance,
    /// Drains a cluster, or uncordons it if it is drained.
    ToggleDrain,
    /// Diverts a cluster, or ends its diversion.
    ToggleDiversion,
    AddCluster,
}

impl Edit {
    /// The edits that a run draws from. One that is listed twice is twice as likely.
    pub const CHOICES: [Self; 8] = [
        Self::Apply,
        Self::Apply,
        Self::Scale,
        Self::ScaleAll,
        Self::ChangePolicy,
        Self::Rebalance,
        Self::ToggleDrain,
        Self::ToggleDiversion,
    ];
}

pub fn edit(edit: Edit, env: &mut Environment) {
    let ids = application_ids(env);
    match edit {
        Edit::AddCluster => {
            add_cluster(env);
            env.context.record(Occurrence::ClusterJoined);
        }
        Edit::ToggleDrain => {
            let name = CLUSTER_NAMES[env.context.index(env.members.len())];
            toggle_drain(&name.parse().expect("a valid name"), env);
        }
        Edit::ToggleDiversion => {
            let name = CLUSTER_NAMES[env.context.index(env.members.len())];
            toggle_diversion(&name.parse().expect("a valid name"), env);
        }
        Edit::ScaleAll => {
            for id in &ids {
                edit_application(Edit::Scale, id, env);
            }
        }
        Edit::Apply | Edit::Scale | Edit::ChangePolicy | Edit::Rebalance => {
            let id = &ids[env.context.index(ids.len())];
            edit_application(edit, id, env);
        }
    }
}

/// Adds the next cluster, which Skerry reaches directly.
pub fn add_cluster(env: &mut Environment) {
    add_cluster_at("", env);
}

/// Adds the next cluster, whose agent has joined already.
pub fn add_cluster_with_agent(env: &mut Environment) {
    add_cluster_at(AGENT_SERVER, env);
}

/// The cluster has one node, of a size that a few applications can fill.
fn add_cluster_at(server: &str, env: &mut Environment) {
    let now = env.context.clock.now.timestamp;
    let stored = json!({
        "name": CLUSTER_NAMES[env.members.len()], "labels": {}, "spec": {}, "server": server,
        "generation": 1, "createTime": now, "updateTime": now,
        "health": {"ready": true, "message": "", "since": now, "kubernetesVersion": "v1.34.0"},
    });
    let cluster: Cluster = serde_json::from_value(stored).expect("a valid cluster");
    let name = cluster.name.clone();
    let cpus = env.context.between(4..12) as u32;
    env.context
        .log(format_args!("user: adds {name} with {cpus} CPUs"));
    env.members
        .insert(name.clone(), Member::new(name.clone(), cpus));
    env.database.clusters.insert(name, cluster);
}

/// Sets the namespace's quota to so many pods.
pub fn set_quota(pods: u64, env: &mut Environment) {
    env.context
        .log(format_args!("user: sets a quota of {pods} pods"));
    let hard = [("pods".into(), Quantity::units(pods.cast_signed()))];
    env.database.tenancy.hard = Some(hard.into());
    env.database
        .settings
        .insert(SettingValue::quota_key(NAMESPACE), ());
}

pub fn create_application(app: &CatalogApp, env: &mut Environment) {
    let context = &mut env.context;
    let now = context.clock.now.timestamp;
    let id = &app.id;
    let mut row = ApplicationRow {
        application: Application::new(id.clone(), id.name.to_string(), now),
        revision: Revision::default(),
        policy: Policy {
            id: PolicyId {
                namespace: id.namespace.clone(),
                name: id.name.clone(),
            },
            generation: Generation(1),
            spec: random_policy(context),
            manager: String::new(),
            approved: true,
            protected: false,
            create_time: now,
            update_time: now,
        },
    };
    let application = &mut row.application;
    application.policy = Some(id.name.clone());
    let replicas = context.between(3..7) as u32;
    application.replicas.insert(app.workload.clone(), replicas);
    if app.shape == Shape::Autoscaled {
        application.autoscaled.insert(app.workload.clone());
    }
    apply_next_version(&mut row, app);
    store(row, CauseKind::Created, env);
}

/// Uncordons every cluster, and replaces each version whose pods never become ready.
pub fn undo_drains_and_broken_versions(env: &mut Environment) {
    let clusters = env.database.clusters.iter();
    let drained: Vec<ClusterName> = clusters
        .filter(|(_, cluster)| !cluster.spec.taints.is_empty())
        .map(|(name, _)| name.clone())
        .collect();
    for name in &drained {
        toggle_drain(name, env);
    }
    for id in &application_ids(env) {
        if let Some(row) = env.database.applications.get(id)
            && catalog::find(id).version(row.revision.number).is_broken
        {
            edit_application(Edit::Apply, id, env);
        }
    }
}

/// Does what a status asks of the user. It approves a stage that follows one with no clusters, and
/// retries a hook for the fleet whose cluster was lost while it ran.
pub fn unblock_rollouts(env: &mut Environment) {
    for id in &application_ids(env) {
        let database = &env.database;
        let (Some(row), Some(placement)) = (database.applications.get(id), database.placement(id))
        else {
            continue;
        };
        if database.is_edited(&row.application) {
            continue;
        }
        let assignments = &placement.assignments;
        let mut operations = assignments
            .clusters
            .values()
            .flat_map(|there| &there.operation);
        let has_failed_hook = operations.any(|operation| operation.failed);
        if let Some(rollout) = &assignments.rollout
            && rollout.status.phase == RolloutPhase::AwaitingApproval
        {
            let mut row = row.clone();
            let stage = (rollout.status.revision, rollout.status.stage);
            row.application.rollout_control.approved = Some(stage);
            store(row, CauseKind::Operated, env);
        } else if has_failed_hook {
            let mut row = row.clone();
            row.application.retried = row.application.generation.next();
            store(row, CauseKind::Operated, env);
        }
    }
}

fn application_ids(env: &Environment) -> Vec<AppId> {
    let rows = env.database.applications.iter();
    rows.map(|(id, _)| id.clone()).collect()
}

/// Does nothing if the real API would refuse the edit.
fn edit_application(edit: Edit, id: &AppId, env: &mut Environment) {
    if env.database.unreadable.contains(id) {
        return;
    }
    let Some(mut row) = env.database.applications.get(id).cloned() else {
        return;
    };
    let app = catalog::find(id);
    let cause = match edit {
        Edit::Apply if row.revision.number.0 < LAST_VERSION => {
            apply_next_version(&mut row, app);
            CauseKind::Updated
        }
        Edit::Scale if app.shape != Shape::Autoscaled => {
            let count = env.context.between(1..u64::from(MAX_REPLICAS) + 1) as u32;
            row.application.replicas.insert(app.workload.clone(), count);
            CauseKind::Scaled
        }
        Edit::ChangePolicy => {
            row.policy.spec = random_policy(&mut env.context);
            row.policy.generation = row.policy.generation.next();
            CauseKind::PolicyChanged
        }
        Edit::Rebalance => {
            // Every third rebalance or so is of an application that is taken out of a cluster.
            let excluded = &mut row.application.excluded;
            let can_leave = app.workload.kind() != "StatefulSet";
            let is_due = row.application.generation.0 % 3 == 0;
            if excluded.pop_first().is_none() && can_leave && is_due {
                excluded.insert(CLUSTER_NAMES[1].parse().expect("a valid name"));
            }
            row.application.rebalanced = row.application.generation.next();
            CauseKind::Operated
        }
        _ => return,
    };
    store(row, cause, env);
}

fn apply_next_version(row: &mut ApplicationRow, app: &CatalogApp) {
    let number = row.revision.number.next();
    row.application.revision = number;
    row.revision = Revision {
        number,
        objects: app.version(number).objects.clone(),
        follows: row.revision.number,
        counts: row.application.replicas.clone(),
        ..Revision::default()
    };
}

/// Stores the application at its next generation.
fn store(mut row: ApplicationRow, kind: CauseKind, env: &mut Environment) {
    let id = row.application.id.clone();
    let placement = env.database.placement(&id);
    // A revision that is made during a rollout follows the last one that reached every cluster.
    if kind == CauseKind::Updated
        && let Some(rollout) = placement.and_then(|placed| placed.assignments.rollout.as_ref())
    {
        row.revision.follows = rollout.status.stable;
    }
    let cause = Cause {
        kind,
        message: "edited".into(),
        actor: "user".into(),
    };
    let application = &mut row.application;
    application.record(cause, env.context.clock.now.timestamp);
    env.context.log(format_args!(
        "user: {kind:?} {id}: generation {}, revision {}, replicas {:?}",
        application.generation,
        application.revision,
        application.replicas.values()
    ));
    env.database.applications.insert(id, row);
}

fn toggle_drain(name: &ClusterName, env: &mut Environment) {
    let Some(mut cluster) = env.database.clusters.get(name).cloned() else {
        return;
    };
    if cluster.spec.taints.pop().is_some() {
        env.context.log(format_args!("user: uncordons {name}"));
    } else {
        env.context.log(format_args!("user: drains {name}"));
        cluster.spec.taints.push(Taint {
            key: Taint::DRAINED.into(),
            value: String::new(),
            effect: TaintEffect::NoExecute,
        });
    }
    cluster.generation = cluster.generation.next();
    env.database.clusters.insert(name.clone(), cluster);
}

fn toggle_diversion(name: &ClusterName, env: &mut Environment) {
    let Some(mut cluster) = env.database.clusters.get(name).cloned() else {
        return;
    };
    cluster.diverted = !cluster.diverted;
    cluster.generation = cluster.generation.next();
    env.context.log(format_args!(
        "user: sets diverted to {} for {name}",
        cluster.diverted
    ));
    env.context.record(Occurrence::Diversion);
    env.database.clusters.insert(name.clone(), cluster);
}

/// A policy that admits every cluster, with waits that are short enough for a run of a few minutes.
fn random_policy(context: &mut Context) -> PolicySpec {
    let mut spec = json!({
        "failover": {"after": context.pick(&["15s", "30s", "30s"])},
        "moveDelay": context.pick(&["0s", "5s"]),
        "traffic": {"ackTimeout": "10s"},
    });
    if context.chance(0.2) {
        spec["failover"]["failbackAfter"] = "10s".into();
    }
    if context.chance(0.25) {
        spec["replicas"] = json!({"strategy": "Packed"});
    }
    if context.chance(0.4) {
        let first_stage = json!({"clusters": {"names": ["a"]}, "soak": "3s"});
        spec["rollout"] = json!({"stages": [first_stage, {"maxConcurrent": 1}]});
        if context.chance(0.5) {
            let check = json!({"name": "errors", "source": "x", "query": "x", "max": 1, "interval": "1s", "count": 2});
            spec["rollout"]["stages"][0]["checks"] = json!([check]);
        }
    }
    if context.chance(0.2) {
        spec["rollout"]["windows"] =
            json!([{"kind": "deny", "schedule": "* * * * *", "duration": "25s"}]);
    }
    if context.chance(0.3) {
        spec["priority"] = "Preemptible".into();
    } else if context.chance(0.3) {
        spec["priority"] = context.pick(&["Critical", "Standard"]).into();
        spec["failover"]["reserve"] = "cluster".into();
    }
    context.log(format_args!("user: writes the policy {spec}"));
    PolicySpec::parse(spec).expect("the policy is valid")
}
