//! Karmada's policies. A PropagationPolicy and the objects that it claims become one application.

mod carry;
mod dependencies;
mod image;
mod overriders;
mod overrides;
mod placement;
mod select;

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;
use skerry_model::{ClusterName, Namespace, spec::policy::Strategy};

use self::{
    overrides::OverridePolicy,
    placement::{Failover, Placement},
    select::ResourceSelector,
};
use crate::{
    ImportError,
    draft::{Draft, Part},
    source::{Notes, Source},
};

const GROUP: &str = "policy.karmada.io";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Propagation {
    resource_selectors: Vec<ResourceSelector>,
    propagate_deps: bool,
    placement: Placement,
    failover: Option<Failover>,
    suspension: Suspension,
    preserve_resources_on_deletion: bool,
    priority: i32,
    scheduler_name: Option<String>,
    /// These settle which policy an object has, and what exists already. Importing and adopting do both.
    #[serde(rename = "preemption")]
    _preemption: String,
    #[serde(rename = "conflictResolution")]
    _conflict_resolution: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Suspension {
    dispatching: bool,
    dispatching_on_clusters: SuspendedClusters,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct SuspendedClusters {
    cluster_names: Vec<ClusterName>,
}

type Policy<'a> = (&'a Source<'a>, Propagation);

/// A policy whose kind starts with "Cluster" holds in every namespace.
fn reaches(policy: &Source, object: &Source) -> bool {
    policy.kind.starts_with("Cluster")
        || policy.namespace == object.namespace && !object.is_cluster_scoped()
}

/// The one that holds it already. Otherwise the namespaced, of highest priority, most exact, and first by name.
fn claimant(object: &Source, policies: &[Policy]) -> Option<usize> {
    let ranked = policies
        .iter()
        .enumerate()
        .filter(|(_, (it, _))| reaches(it, object))
        .filter_map(|(i, (it, spec))| {
            let holds = object.value["metadata"]["annotations"]
                [format!("{}.karmada.io/name", it.kind.to_lowercase())]
                == it.name;
            let exactness = select::exactness(&spec.resource_selectors, object)?;
            Some((
                (
                    holds,
                    it.kind == "PropagationPolicy",
                    spec.priority,
                    exactness,
                    std::cmp::Reverse(it.name),
                ),
                i,
            ))
        });
    ranked.max().map(|(_, i)| i)
}

/// Without the labels and annotations that Karmada put on it.
fn unmarked(object: &Value) -> Value {
    let mut object = object.clone();
    for field in ["labels", "annotations"] {
        if let Some(entries) = object["metadata"][field].as_object_mut() {
            entries.retain(|key, _| {
                !key.split('/')
                    .next()
                    .is_some_and(|it| it == "karmada.io" || it.ends_with(".karmada.io"))
            });
            object["metadata"][field] = if entries.is_empty() {
                Value::Null
            } else {
                entries.clone().into()
            };
        }
    }
    object
}

pub(crate) fn import<'a>(
    all: &'a [Source],
    notes: &mut Notes,
) -> Result<Vec<Draft<'a>>, ImportError> {
    let of_kind = |suffix: &'static str| {
        all.iter()
            .filter(move |it| it.group == GROUP && it.kind.trim_start_matches("Cluster") == suffix)
    };
    let policies: Vec<Policy> = of_kind("PropagationPolicy")
        .map(|it| Ok((it, it.spec(notes)?)))
        .collect::<Result<_, ImportError>>()?;
    let overrides: Vec<_> = of_kind("OverridePolicy")
        .map(|it| OverridePolicy::read(it, notes))
        .collect::<Result<_, _>>()?;
    let objects = Vec::from_iter(
        all.iter()
            .filter(|it| !it.group.ends_with("karmada.io") && !it.group.ends_with("kubefed.io")),
    );

    let mut groups = BTreeMap::<(usize, &Namespace), Vec<&Source>>::new();
    for object in &objects {
        claimant(object, &policies).inspect(|i| {
            groups
                .entry((*i, &object.namespace))
                .or_default()
                .push(object)
        });
    }
    let mut claimed = BTreeSet::from_iter(groups.values().flatten().map(|it| it.index));
    for ((i, _), group) in groups
        .iter_mut()
        .filter(|((i, _), _)| policies[*i].1.propagate_deps)
    {
        for needed in dependencies::of(group, &objects) {
            if claimed.insert(needed.index) {
                group.push(needed);
            } else if group.iter().all(|it| it.index != needed.index) {
                let why = "has one owner in Skerry, another application, which must run wherever this one does";
                notes.add(
                    policies[*i].0,
                    "spec.propagateDeps",
                    format!("{}/{} {why}", needed.kind, needed.name),
                );
            }
        }
    }
    for (i, (source, _)) in policies.iter().enumerate() {
        if groups.keys().all(|(claimant, _)| *claimant != i) {
            notes.add(
                source,
                "spec.resourceSelectors",
                "it claims no object here, so only a policy is written, with no overrides",
            );
            groups.insert((i, &source.namespace), Vec::new());
        }
    }
    groups
        .into_iter()
        .map(|((i, namespace), group)| draft(&policies[i], namespace, &group, &overrides, notes))
        .collect()
}

fn draft<'a>(
    (source, spec): &Policy<'a>,
    namespace: &Namespace,
    objects: &[&'a Source],
    overrides: &[OverridePolicy<'a>],
    notes: &mut Notes,
) -> Result<Draft<'a>, ImportError> {
    let policy = spec
        .placement
        .policy(spec.failover.as_ref(), &mut |field, message| {
            notes.add(source, field, message)
        });
    let (mut parts, mut sources) = (Vec::new(), BTreeSet::new());
    for object in objects {
        let mut part = Part::new(object, &unmarked(object.value), namespace)?;
        sources.extend(
            overrides::apply(overrides, object, &mut part, notes)
                .into_iter()
                .chain([object.index]),
        );
        parts.push(part);
    }
    let counted = parts
        .iter()
        .filter(|it| it.manifest.replicas.is_some())
        .count();
    if policy.replicas.strategy != Some(Strategy::Duplicate) && (1..parts.len()).contains(&counted)
    {
        let why = "objects without replicas now go only to the clusters that get some, and not to all that are selected";
        notes.add(source, "spec.placement.replicaScheduling", why);
    }
    if spec.preserve_resources_on_deletion {
        let how = "delete it with --orphan, or give it deletionPolicy: Orphan in a hub";
        notes.add(
            source,
            "spec.preserveResourcesOnDeletion",
            format!("no policy holds this; {how}"),
        );
    }
    if spec
        .scheduler_name
        .as_ref()
        .is_some_and(|it| it != "default-scheduler")
    {
        notes.add(source, "spec.schedulerName", "not carried over");
    }
    let suspended = spec
        .suspension
        .dispatching_on_clusters
        .cluster_names
        .iter()
        .cloned()
        .map(Some);
    let pauses: Vec<_> = if spec.suspension.dispatching {
        vec![None]
    } else {
        suspended.collect()
    };
    if !pauses.is_empty() {
        let why = "it is adopted before it can be paused, which writes whatever is held back, but for pod templates";
        notes.add(source, "spec.suspension", why);
    }
    Ok(Draft {
        origin: source,
        name: source.name.into(),
        namespace: namespace.clone(),
        parts,
        policy,
        pauses,
        sources,
    })
}
