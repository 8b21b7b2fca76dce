//! Imports KubeFed's Federated* objects. Each has a placement of its own, and so becomes an
//! application of its own.
//!
//! The result is a list of drafts, which are applications that are not yet validated or named, and
//! notes that tell the user what was not carried over exactly.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};
use skerry_kinds::{contents::federation::SchedulingPreference, table};
use skerry_model::{
    ClusterName,
    kubernetes::selector::Selector,
    spec::policy::{ClusterMatch, PolicySpec, Strategy},
};

use crate::{
    draft::{Draft, DraftObject, PatchOperation},
    error::ImportError,
    source::{Notes, Source},
};

/// The kinds that KubeFed federates by default or that are commonly enabled, by API version.
const KNOWN_KINDS: [(&str, &str); 5] = [
    (
        "v1",
        "ConfigMap Namespace PersistentVolumeClaim Secret Service ServiceAccount",
    ),
    ("apps/v1", "DaemonSet Deployment ReplicaSet StatefulSet"),
    ("batch/v1", "CronJob Job"),
    ("networking.k8s.io/v1", "Ingress"),
    (
        "rbac.authorization.k8s.io/v1",
        "ClusterRole ClusterRoleBinding Role RoleBinding",
    ),
];

/// The spec of a Federated* object.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    template: serde_json::Map<String, Value>,
    placement: Placement,
    overrides: Vec<Overrides>,
}

/// A federated object's `spec.placement`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Placement {
    clusters: Option<Vec<Named>>,
    cluster_selector: Option<Selector>,
}

/// An item of `spec.placement.clusters`.
#[derive(Deserialize)]
struct Named {
    name: ClusterName,
}

/// An item of `spec.overrides`, which is the JSON patch for one cluster.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Overrides {
    cluster_name: ClusterName,
    #[serde(default)]
    cluster_overrides: Vec<Operation>,
}

/// One operation of a JSON patch. Its `op` defaults to `replace`.
#[derive(Deserialize)]
struct Operation {
    op: Option<String>,
    path: String,
    #[serde(default)]
    value: Value,
}

impl Placement {
    /// Returns the clusters that the placement picks, or `None` if it picks none. A list wins over
    /// a selector, and a placement with neither picks none.
    fn clusters(&self) -> Option<ClusterMatch> {
        match &self.clusters {
            Some(named) if named.is_empty() => None,
            Some(named) => Some(ClusterMatch {
                names: named.iter().map(|cluster| cluster.name.clone()).collect(),
                ..Default::default()
            }),
            None => self.selected(),
        }
    }

    /// Returns the clusters that the selector picks, whatever the list says.
    fn selected(&self) -> Option<ClusterMatch> {
        self.cluster_selector.clone().map(|selector| ClusterMatch {
            selector,
            names: Vec::new(),
        })
    }
}

/// Makes a draft of each federated object in the input that can be placed.
pub(crate) fn import<'a>(
    all: &'a [Source],
    notes: &mut Notes,
) -> Result<Vec<Draft<'a>>, ImportError> {
    let mut drafts = Vec::new();
    for source in all {
        if source.group == "types.kubefed.io"
            && source.kind.starts_with("Federated")
            && let Some(draft) = draft(source, all, notes)?
        {
            drafts.push(draft);
        }
    }
    Ok(drafts)
}

/// Makes a draft of one federated object, or adds a note that says why it is left out.
fn draft<'a>(
    source: &'a Source,
    all: &'a [Source],
    notes: &mut Notes,
) -> Result<Option<Draft<'a>>, ImportError> {
    let spec: Spec = source.spec(notes)?;
    let type_config = find_type_config(source, all);
    let Some(api_version) = api_version(source, &spec, type_config) else {
        let why = "left out, since its API version is unknown; give its FederatedTypeConfig too";
        notes.add(source, "", why);
        return Ok(None);
    };
    let mut object = object_from_template(source, &spec, &api_version, notes)?;

    let mut policy = PolicySpec::default();
    policy.replicas.strategy = Some(Strategy::Duplicate);
    let mut clusters = spec.placement.clusters();
    // KubeFed writes the list of clusters and the overrides of the replica count from a
    // ReplicaSchedulingPreference. If the object has such a preference, those fields are only its
    // last result.
    let preference = find_scheduling_preference(source, all);
    if let Some(preference) = preference {
        let SchedulingPreference { rules, total } =
            SchedulingPreference::parse(preference.value, |_, _| Some(&Value::Null))
                .map_err(|invalid| preference.error(invalid))?;
        policy.replicas = rules.replicas;
        object.manifest.replicas = Some(total);
        object.manifest.states_count = true;
        clusters = if preference.value["spec"]["intersectWithClusterSelector"] == true {
            spec.placement.selected()
        } else {
            Some(ClusterMatch::default())
        };
    }
    if !table::of(&object.manifest.object.key).cluster_scoped {
        clusters = restrict_to_namespace(clusters, source, all, notes)?;
    }
    let Some(clusters) = clusters else {
        notes.add(
            source,
            "spec.placement",
            "left out, since it is placed in no cluster",
        );
        return Ok(None);
    };
    policy.clusters.selector = clusters.selector;
    policy.clusters.names = clusters.names;

    for (i, overrides) in spec.overrides.iter().enumerate() {
        for (j, Operation { op, path, value }) in overrides.cluster_overrides.iter().enumerate() {
            if preference.is_some() && path == "/spec/replicas" {
                continue;
            }
            let field = format!("spec.overrides[{i}].clusterOverrides[{j}]");
            let cluster = ClusterMatch {
                names: vec![overrides.cluster_name.clone()],
                ..Default::default()
            };
            let op = op.as_deref().unwrap_or("replace");
            object.add_patch(source, &field, cluster, PatchOperation { op, path, value });
        }
    }
    let mut sources = BTreeSet::new();
    if let Some(preference) = preference {
        sources.insert(preference.index);
    }
    if let Some(type_config) = type_config {
        sources.insert(type_config.index);
    }
    Ok(Some(Draft {
        origin: source,
        name: application_name(source),
        namespace: source.namespace.clone(),
        objects: vec![object],
        policy,
        pauses: Vec::new(),
        sources,
    }))
}

/// Returns the kind that a federated object stands for: `Service` for a `FederatedService`.
fn target_kind<'a>(source: &Source<'a>) -> &'a str {
    &source.kind["Federated".len()..]
}

/// Objects of different kinds often share a name, so all but Deployments get their kind as a
/// suffix, unless the name has it already.
fn application_name(source: &Source) -> String {
    let kind = target_kind(source);
    if kind == "Deployment" || source.name.ends_with(&kind.to_lowercase()) {
        source.name.into()
    } else {
        format!("{}-{}", source.name, kind.to_lowercase())
    }
}

fn find_type_config<'a>(source: &Source, all: &'a [Source]) -> Option<&'a Source<'a>> {
    all.iter().find(|other| {
        other.kind == "FederatedTypeConfig"
            && other.value["spec"]["federatedType"]["kind"] == source.kind
    })
}

fn find_scheduling_preference<'a>(source: &Source, all: &'a [Source]) -> Option<&'a Source<'a>> {
    all.iter().find(|other| {
        other.namespace == source.namespace
            && SchedulingPreference::is_one(other.value)
            && other.name == source.name
            && other.value["spec"]["targetKind"] == source.kind
    })
}

/// Finds the API version of the target kind in the template, or else in its FederatedTypeConfig, or
/// else among the known kinds.
fn api_version(source: &Source, spec: &Spec, type_config: Option<&Source>) -> Option<String> {
    if let Some(Value::String(written)) = spec.template.get("apiVersion") {
        return Some(written.clone());
    }
    if let Some(type_config) = type_config {
        let target = &type_config.value["spec"]["targetType"];
        if let Some(version) = target["version"].as_str() {
            let group = target["group"].as_str().unwrap_or_default();
            return Some(format!("{group}/{version}").trim_start_matches('/').into());
        }
    }
    let kind = target_kind(source);
    let (version, _) = KNOWN_KINDS
        .iter()
        .find(|(_, kinds)| kinds.split(' ').any(|known| known == kind))?;
    Some(version.to_string())
}

/// Builds the object that KubeFed would make from `spec.template`.
fn object_from_template<'a>(
    source: &Source,
    spec: &Spec,
    api_version: &str,
    notes: &mut Notes,
) -> Result<DraftObject<'a>, ImportError> {
    let mut object = Value::from(spec.template.clone());
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    for ignored in ["annotations", "finalizers"] {
        if metadata.remove(ignored).is_some() {
            notes.add(
                source,
                format!("spec.template.metadata.{ignored}"),
                "left out, as KubeFed leaves it out",
            );
        }
    }
    metadata.insert("name".into(), json!(source.name));
    metadata.insert("namespace".into(), json!(source.namespace));
    object["apiVersion"] = json!(api_version);
    object["kind"] = json!(target_kind(source));
    object["metadata"] = metadata.into();
    DraftObject::new(source, &object, &source.namespace)
        .map_err(|error| source.error(error.invalid.under("spec.template")))
}

/// Narrows a namespaced object's clusters to those of its FederatedNamespace, as KubeFed does.
/// `None` stands for no clusters.
fn restrict_to_namespace(
    clusters: Option<ClusterMatch>,
    source: &Source,
    all: &[Source],
    notes: &mut Notes,
) -> Result<Option<ClusterMatch>, ImportError> {
    let namespace = all
        .iter()
        .find(|other| other.namespace == source.namespace && other.kind == "FederatedNamespace");
    let Some(namespace) = namespace else {
        let why = "its FederatedNamespace is not here, and may allow fewer clusters";
        notes.add(source, "", why);
        return Ok(clusters);
    };
    let allowed = namespace.spec::<Spec>(notes)?.placement.clusters();
    match (clusters, allowed) {
        (Some(clusters), Some(allowed)) => Ok(clusters.and(&allowed)),
        _ => Ok(None),
    }
}
