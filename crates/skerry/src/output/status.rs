//! Status in words.

use serde_json::{Value, json};
use skerry_api::v1;
use skerry_model::{outcome::Drift, text};

use super::{age, join, label, namespaced, table};

pub fn state(state: v1::State) -> String {
    format!("{state:?}")
}

/// "6/9, 3 unknown".
pub fn counts(replicas: Option<v1::ReplicaCounts>) -> String {
    let Some(v1::ReplicaCounts {
        desired,
        ready,
        unknown,
        unplaced,
    }) = replicas
    else {
        return String::new();
    };
    let others = [(unknown, "unknown"), (unplaced, "unplaced")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    format!(
        "{ready}/{desired}{}",
        join(others.map(|(count, word)| format!(", {count} {word}")), "")
    )
}

pub fn headline(status: &v1::Status) -> String {
    let [_, name] = namespaced(&status.name);
    let replicas = status
        .replicas
        .filter(|replicas| replicas.desired + replicas.ready > 0);
    let replicas = replicas
        .map(|replicas| format!(", ready {}", counts(Some(replicas))))
        .unwrap_or_default();
    let why = if status.message.is_empty() {
        String::new()
    } else {
        format!(" ({})", status.message)
    };
    let paused = text::list_up_to(
        status
            .clusters
            .iter()
            .filter(|it| it.paused)
            .map(|it| &it.cluster),
        5,
    );
    let paused = if paused.is_empty() {
        paused
    } else {
        format!(", paused in {paused}")
    };
    format!("{name}: {}{replicas}{paused}{why}", state(status.state()))
}

fn revision(number: i64) -> String {
    if number == 0 {
        String::new()
    } else {
        number.to_string()
    }
}

pub fn detail(status: &v1::Status) -> String {
    let clusters = status.clusters.iter().map(|c| {
        [
            c.cluster.clone(),
            state(c.state()),
            counts(c.replicas),
            revision(c.revision),
            c.message.clone(),
        ]
    });
    let clusters = table(
        ["CLUSTER", "STATE", "READY", "REVISION", "MESSAGE"],
        clusters,
    );
    let objects = table(
        ["OBJECT", "STATE", "READY", "REVISION", "MESSAGE"],
        status.objects.iter().flat_map(branch),
    );
    let checked = format!(
        "{}\nRevision {}, as seen {} ago",
        headline(status),
        status.revision,
        age(status.observe_time)
    );
    let rollout = status
        .rollout
        .as_ref()
        .filter(|rollout| rollout.message != status.message);
    let checked = checked
        + &rollout
            .map(|rollout| format!("\nRollout of {}", rollout.message))
            .unwrap_or_default();
    let checked = if status.advice.is_empty() {
        checked
    } else {
        format!("{checked}\nNote: {}", status.advice)
    };
    let mut sections = vec![checked, clusters, objects];
    if !status.hooks.is_empty() {
        sections.push(hooks(&status.hooks));
    }
    sections.extend(status.budgets.iter().map(budget));
    join(sections, "\n\n")
}

pub fn hooks(runs: &[v1::HookRun]) -> String {
    let rows = runs.iter().map(|run| {
        let state = format!("{:?}", run.state());
        [
            label(&run.object),
            run.cluster.clone(),
            run.event.clone(),
            state,
            revision(run.revision),
            run.message.clone(),
        ]
    });
    table(
        ["HOOK", "CLUSTER", "EVENT", "STATE", "REVISION", "MESSAGE"],
        rows,
    )
}

/// An object, and under it the clusters that have something to tell: all for a workload, otherwise those in trouble.
fn branch(object: &v1::ObjectStatus) -> Vec<[String; 5]> {
    let tells = |copy: &&v1::CopyStatus| {
        copy.replicas.is_some() || copy.state() != v1::State::Ready || copy.drift.is_some()
    };
    let copies = Vec::from_iter(object.copies.iter().filter(tells));
    let is_told = copies
        .iter()
        .any(|copy| !copy.message.is_empty() && object.message.ends_with(&copy.message));
    let message = if is_told {
        String::new()
    } else {
        object.message.clone()
    };
    let leaves = copies.iter().enumerate().map(|(i, copy)| {
        let repaired = copy.drift.clone().filter(|drift| drift.repaired);
        let repaired = repaired.map(|it| {
            format!(
                "drifted {} ago, since undone: {}",
                age(it.time),
                Drift::from(it).describe()
            )
        });
        let message = join(
            Some(copy.message.clone())
                .filter(|it| !it.is_empty())
                .into_iter()
                .chain(repaired),
            "; ",
        );
        let name = format!(
            "{} {}",
            if i + 1 == copies.len() {
                "└─"
            } else {
                "├─"
            },
            copy.cluster
        );
        [
            name,
            state(copy.state()),
            counts(copy.replicas),
            revision(copy.revision),
            message,
        ]
    });
    let root = [
        label(&object.object),
        state(object.state()),
        counts(object.replicas),
        String::new(),
        message,
    ];
    std::iter::once(root).chain(leaves).collect()
}

fn budget(budget: &v1::BudgetStatus) -> String {
    let shares = budget.shares.iter().map(|it| {
        let notes = [
            (it.draining, "draining".into()),
            (
                it.held > it.share,
                format!("giving back {}", it.held.saturating_sub(it.share)),
            ),
        ];
        let notes = join(
            notes
                .into_iter()
                .filter_map(|(holds, note): (bool, String)| holds.then_some(note)),
            ", ",
        );
        [
            it.cluster.clone(),
            it.share.to_string(),
            it.healthy.map_or("unknown".into(), |n| n.to_string()),
            notes,
        ]
    });
    let (name, allowance) = (label(&budget.object), text::count(budget.allowance, "pod"));
    format!(
        "{name}: {allowance} may be down in the whole fleet\n{}",
        table(["CLUSTER", "SHARE", "HEALTHY", "NOTE"], shares)
    )
}

/// The API's JSON, with each status opened.
pub fn document(status: &v1::Status) -> Value {
    let (mut document, open) = (json!(status), |json: &[u8]| {
        serde_json::from_slice::<Value>(json).unwrap_or_default()
    });
    for (i, object) in status.objects.iter().enumerate() {
        document["objects"][i]["mergedStatus"] = open(&object.merged_status);
        for (j, copy) in object.copies.iter().enumerate() {
            document["objects"][i]["copies"][j]["status"] = open(&copy.status);
        }
    }
    document
}

/// What calls for an operator. `controls` is `None` if the planner did not answer.
pub fn alerts(controls: Option<v1::Controls>, degraded: &[v1::Status]) -> Vec<String> {
    let mut alerts = Vec::from_iter(
        controls
            .is_none()
            .then(|| "the planner does not answer".to_owned()),
    );
    let v1::Controls {
        frozen,
        failover_holds,
        ..
    } = controls.unwrap_or_default();
    alerts.extend(frozen.then(|| "the fleet is frozen, until `skerry unfreeze`".into()));
    alerts.extend(failover_holds.first().map(|hold| {
        let names = text::list_up_to(failover_holds.iter().map(|hold| &hold.cluster), 10);
        format!(
            "failover from {names} is stopped, since {}; `skerry failover proceed` overrides that",
            hold.reason
        )
    }));
    let strays = text::list_up_to(
        degraded
            .iter()
            .filter(|it| it.uid.is_empty())
            .map(|it| namespaced(&it.name).join("/")),
        50,
    );
    alerts.extend((!strays.is_empty()).then(|| {
        format!("these run, and the database does not know them; apply each with --adopt: {strays}")
    }));
    alerts
}

pub fn fleet(summary: &v1::FleetSummary) -> String {
    let clusters = summary.clusters.map_or("unknown".into(), |c| {
        format!("{}/{} ready", c.ready, c.total)
    });
    let states = summary
        .states
        .iter()
        .map(|count| format!(", {} {}", count.applications, state(count.state())));
    let (applications, states, replicas) = (
        summary.applications,
        join(states, ""),
        counts(summary.replicas),
    );
    format!(
        "Clusters:        {clusters}\nApplications:    {applications}{states}\nReplicas ready:  {replicas}"
    )
}
