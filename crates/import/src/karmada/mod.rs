//! Imports Karmada's policies. A PropagationPolicy and the objects that it claims in one namespace
//! become one application, and the OverridePolicies that pick those objects become its overrides.
//!
//! The result is a list of drafts, which are applications that are not yet validated or named, and
//! notes that tell the user what was not carried over exactly.

mod dependencies;
mod history;
mod image;
mod overriders;
mod overrides;
mod placement;
mod rule;
mod select;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::Deserialize;
use serde_json::Value;
use skerry_model::{ClusterName, Namespace, spec::policy::Strategy};

use self::{
    overrides::OverridePolicy,
    placement::{Failover, Placement},
    select::{Exactness, ResourceSelector},
};
use crate::{
    draft::{Draft, DraftObject},
    error::ImportError,
    source::{Notes, Source},
};

const GROUP: &str = "policy.karmada.io";

/// The spec of a PropagationPolicy or a ClusterPropagationPolicy.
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
    /// This field and the next are read only so that no note calls them lost. In Karmada,
    /// `preemption` affects which policy gets an object, which the import settles.
    /// `conflictResolution` says what to do with objects that exist already, which Skerry takes
    /// over by adopting them.
    #[serde(rename = "preemption")]
    _preemption: String,
    #[serde(rename = "conflictResolution")]
    _conflict_resolution: String,
}

/// A policy's `suspension`, which stops Karmada from writing to all clusters or to some.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Suspension {
    dispatching: bool,
    dispatching_on_clusters: SuspendedClusters,
}

/// The clusters to which Karmada does not write.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct SuspendedClusters {
    cluster_names: Vec<ClusterName>,
}

/// A PropagationPolicy or a ClusterPropagationPolicy of the input.
struct PropagationPolicy<'a> {
    source: &'a Source<'a>,
    spec: Propagation,
}

/// The strength of a policy's claim to an object. Fields are compared in order, and the greatest
/// claim wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Claim<'a> {
    /// Whether Karmada's annotation on the object says that the policy has claimed it already.
    is_current: bool,
    is_namespaced: bool,
    priority: i32,
    exactness: Exactness,
    name: Reverse<&'a str>,
    /// The index of the policy among the propagation policies.
    policy: usize,
}

/// The objects of each application, by the index of its policy and by its namespace.
type Groups<'a> = BTreeMap<(usize, &'a Namespace), Vec<&'a Source<'a>>>;

/// Makes a draft for each propagation policy and each namespace in which it claims objects.
pub(crate) fn import<'a>(
    all: &'a [Source],
    notes: &mut Notes,
) -> Result<Vec<Draft<'a>>, ImportError> {
    let mut policies = Vec::new();
    for source in all
        .iter()
        .filter(|source| is_policy(source, "PropagationPolicy"))
    {
        let spec = source.spec(notes)?;
        policies.push(PropagationPolicy { source, spec });
    }
    let mut overrides = Vec::new();
    for source in all
        .iter()
        .filter(|source| is_policy(source, "OverridePolicy"))
    {
        overrides.push(OverridePolicy::read(source, notes)?);
    }
    let objects: Vec<&Source> = all
        .iter()
        .filter(|source| {
            !source.group.ends_with("karmada.io") && !source.group.ends_with("kubefed.io")
        })
        .collect();

    let mut groups = Groups::new();
    for &object in &objects {
        if let Some(policy) = claiming_policy(object, &policies) {
            groups
                .entry((policy, &object.namespace))
                .or_default()
                .push(object);
        }
    }
    add_dependencies(&mut groups, &policies, &objects, notes);
    for (index, policy) in policies.iter().enumerate() {
        if groups.keys().all(|(claimant, _)| *claimant != index) {
            let why = "it claims no object here, so only a policy is written, with no overrides";
            notes.add(policy.source, "spec.resourceSelectors", why);
            groups.insert((index, &policy.source.namespace), Vec::new());
        }
    }
    let mut drafts = Vec::new();
    for ((index, namespace), group) in groups {
        drafts.push(draft(
            &policies[index],
            namespace,
            &group,
            &overrides,
            notes,
        )?);
    }
    Ok(drafts)
}

/// Whether the object is a Karmada policy of this kind, or of its cluster-wide counterpart.
fn is_policy(source: &Source, kind: &str) -> bool {
    source.group == GROUP && source.kind.trim_start_matches("Cluster") == kind
}

/// Returns the index of the policy that Karmada would give the object, if any picks it.
fn claiming_policy(object: &Source, policies: &[PropagationPolicy]) -> Option<usize> {
    let mut strongest = None;
    for (index, PropagationPolicy { source, spec }) in policies.iter().enumerate() {
        if !select::is_in_scope(source, object) {
            continue;
        }
        let Some(exactness) = select::exactness(&spec.resource_selectors, object) else {
            continue;
        };
        let annotation = format!("{}.karmada.io/name", source.kind.to_lowercase());
        let claim = Claim {
            is_current: object.value["metadata"]["annotations"][annotation] == source.name,
            is_namespaced: source.kind == "PropagationPolicy",
            priority: spec.priority,
            exactness,
            name: Reverse(source.name),
            policy: index,
        };
        strongest = strongest.max(Some(claim));
    }
    strongest.map(|claim| claim.policy)
}

/// Adds to each group whose policy has `propagateDeps` the objects that its pods refer to. An
/// object that is already in another group stays in that group, and the user gets a note.
fn add_dependencies<'a>(
    groups: &mut Groups<'a>,
    policies: &[PropagationPolicy],
    objects: &[&'a Source<'a>],
    notes: &mut Notes,
) {
    let mut claimed: BTreeSet<usize> = groups
        .values()
        .flatten()
        .map(|object| object.index)
        .collect();
    for ((index, _), group) in groups {
        let policy = &policies[*index];
        if !policy.spec.propagate_deps {
            continue;
        }
        for dependency in dependencies::find(group, objects) {
            if claimed.insert(dependency.index) {
                group.push(dependency);
            } else if group.iter().all(|object| object.index != dependency.index) {
                let why = "has one owner in Skerry, another application, which must run wherever this one does";
                let message = format!("{}/{} {why}", dependency.kind, dependency.name);
                notes.add(policy.source, "spec.propagateDeps", message);
            }
        }
    }
}

/// Makes the draft of one application from a policy and the objects that it has in one namespace.
fn draft<'a>(
    propagation: &PropagationPolicy<'a>,
    namespace: &Namespace,
    group: &[&'a Source],
    overrides: &[OverridePolicy<'a>],
    notes: &mut Notes,
) -> Result<Draft<'a>, ImportError> {
    let PropagationPolicy { source, spec } = propagation;
    let policy = spec
        .placement
        .to_policy(spec.failover.as_ref(), source, notes);
    let mut objects = Vec::new();
    let mut sources = BTreeSet::new();
    for member in group {
        let mut object =
            DraftObject::new(member, &without_karmada_metadata(member.value), namespace)?;
        sources.extend(overrides::apply(overrides, member, &mut object, notes));
        sources.insert(member.index);
        objects.push(object);
    }
    let some_have_replicas = objects
        .iter()
        .any(|object| object.manifest.replicas.is_some());
    let some_have_none = objects
        .iter()
        .any(|object| object.manifest.replicas.is_none());
    if policy.replicas.strategy != Some(Strategy::Duplicate) && some_have_replicas && some_have_none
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
    if let Some(scheduler) = &spec.scheduler_name
        && scheduler != "default-scheduler"
    {
        notes.add(source, "spec.schedulerName", "not carried over");
    }
    let pauses = if spec.suspension.dispatching {
        vec![None]
    } else {
        let suspended = &spec.suspension.dispatching_on_clusters.cluster_names;
        suspended.iter().cloned().map(Some).collect()
    };
    if !pauses.is_empty() {
        let why = "it is adopted before it can be paused, which writes whatever is held back, but for pod templates";
        notes.add(source, "spec.suspension", why);
    }
    Ok(Draft {
        origin: source,
        name: source.name.into(),
        namespace: namespace.clone(),
        objects,
        policy,
        pauses,
        sources,
    })
}

/// Returns the object without the labels and annotations that Karmada put on it.
fn without_karmada_metadata(object: &Value) -> Value {
    let mut object = object.clone();
    for field in ["labels", "annotations"] {
        let map = &mut object["metadata"][field];
        if let Some(entries) = map.as_object_mut() {
            entries.retain(|key, _| !is_karmada_key(key));
            if entries.is_empty() {
                *map = Value::Null;
            }
        }
    }
    object
}

fn is_karmada_key(key: &str) -> bool {
    let prefix = key.split('/').next().unwrap_or(key);
    prefix == "karmada.io" || prefix.ends_with(".karmada.io")
}
