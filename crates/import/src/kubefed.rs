//! KubeFed's Federated* objects. Each has a placement of its own, and so becomes an application of its own.

use serde::Deserialize;
use serde_json::{Value, json};
use skerry_kinds::{contents::federation::SchedulingPreference, table};
use skerry_model::{
    ClusterName, Invalid,
    kubernetes::selector::Selector,
    spec::policy::{ClusterMatch, PolicySpec, Strategy},
};

use crate::{
    ImportError,
    draft::{Draft, Part},
    source::{Notes, Source},
};

/// The types that KubeFed federates from the start, and those that are commonly enabled.
const KNOWN: [(&str, &str); 5] = [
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

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Spec {
    template: serde_json::Map<String, Value>,
    placement: Placement,
    overrides: Vec<Overrides>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Placement {
    clusters: Option<Vec<Named>>,
    cluster_selector: Option<Selector>,
}

#[derive(Deserialize)]
struct Named {
    name: ClusterName,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Overrides {
    cluster_name: ClusterName,
    #[serde(default)]
    cluster_overrides: Vec<Operation>,
}

#[derive(Deserialize)]
struct Operation {
    op: Option<String>,
    path: String,
    #[serde(default)]
    value: Value,
}

impl Placement {
    /// A list wins over a selector. `None` is nowhere, which is also what neither means.
    fn clusters(&self) -> Option<ClusterMatch> {
        match &self.clusters {
            Some(named) if named.is_empty() => None,
            Some(named) => Some(ClusterMatch {
                names: named.iter().map(|it| it.name.clone()).collect(),
                ..Default::default()
            }),
            None => self.selected(),
        }
    }

    fn selected(&self) -> Option<ClusterMatch> {
        self.cluster_selector.clone().map(|selector| ClusterMatch {
            selector,
            names: Vec::new(),
        })
    }
}

pub(crate) fn import<'a>(
    all: &'a [Source],
    notes: &mut Notes,
) -> Result<Vec<Draft<'a>>, ImportError> {
    let federated = all
        .iter()
        .filter(|it| it.group == "types.kubefed.io" && it.kind.starts_with("Federated"));
    federated
        .filter_map(|source| draft(source, all, notes).transpose())
        .collect()
}

fn api_version<'a>(
    source: &Source,
    spec: &Spec,
    all: &'a [Source],
) -> Option<(String, Option<&'a Source<'a>>)> {
    let config = all.iter().find(|it| {
        it.kind == "FederatedTypeConfig" && it.value["spec"]["federatedType"]["kind"] == source.kind
    });
    let configured = config.and_then(|it| {
        let target = &it.value["spec"]["targetType"];
        Some(
            format!(
                "{}/{}",
                target["group"].as_str().unwrap_or_default(),
                target["version"].as_str()?
            )
            .trim_start_matches('/')
            .into(),
        )
    });
    let kind = &source.kind["Federated".len()..];
    let known = KNOWN
        .iter()
        .find(|(_, kinds)| kinds.split(' ').any(|it| it == kind))
        .map(|it| it.0);
    let written = spec
        .template
        .get("apiVersion")
        .and_then(Value::as_str)
        .map(String::from);
    Some((written.or(configured).or(known.map(String::from))?, config))
}

fn draft<'a>(
    source: &'a Source,
    all: &'a [Source],
    notes: &mut Notes,
) -> Result<Option<Draft<'a>>, ImportError> {
    let (spec, kind): (Spec, _) = (source.spec(notes)?, &source.kind["Federated".len()..]);
    let Some((version, config)) = api_version(source, &spec, all) else {
        notes.add(
            source,
            "",
            "left out, since its API version is unknown; give its FederatedTypeConfig too",
        );
        return Ok(None);
    };
    let mut object = Value::from(spec.template.clone());
    let mut metadata = object["metadata"].as_object().cloned().unwrap_or_default();
    for ignored in ["annotations", "finalizers"]
        .into_iter()
        .filter(|it| metadata.remove(*it).is_some())
    {
        notes.add(
            source,
            format!("spec.template.metadata.{ignored}"),
            "left out, as KubeFed leaves it out",
        );
    }
    metadata.extend([
        ("name".into(), json!(source.name)),
        ("namespace".into(), json!(source.namespace)),
    ]);
    (object["apiVersion"], object["kind"], object["metadata"]) =
        (json!(version), json!(kind), metadata.into());
    let mut part = Part::new(source, &object, &source.namespace)
        .map_err(|(i, invalid)| (i, invalid.under("spec.template")))?;

    let beside = |it: &&Source| it.namespace == source.namespace;
    let preference = all.iter().filter(beside).find(|it| {
        SchedulingPreference::is_one(it.value)
            && it.name == source.name
            && it.value["spec"]["targetKind"] == source.kind
    });
    let mut policy = PolicySpec::default();
    let mut clusters = spec.placement.clusters();
    policy.replicas.strategy = Some(Strategy::Duplicate);
    // A preference writes the list of clusters and the overrides of the count, so those are only its last result.
    if let Some(preference) = preference {
        let read = SchedulingPreference::parse(preference.value, |_, _| Some(&Value::Null));
        let SchedulingPreference { rules, total } =
            read.map_err(|invalid: Invalid| preference.fault(invalid))?;
        (
            policy.replicas,
            part.manifest.replicas,
            part.manifest.states_count,
        ) = (rules.replicas, Some(total), true);
        let intersects = preference.value["spec"]["intersectWithClusterSelector"] == true;
        clusters = if intersects {
            spec.placement.selected()
        } else {
            Some(ClusterMatch::default())
        };
    }
    let is_namespaced = !table::of(&part.manifest.object.key).cluster_scoped;
    let home = all
        .iter()
        .filter(beside)
        .find(|it| is_namespaced && it.kind == "FederatedNamespace");
    match home {
        Some(home) => {
            clusters = clusters
                .zip(home.spec::<Spec>(notes)?.placement.clusters())
                .and_then(|(a, b)| a.and(&b))
        }
        None if is_namespaced => notes.add(
            source,
            "",
            "its FederatedNamespace is not here, and may allow fewer clusters",
        ),
        None => {}
    }
    let Some(ClusterMatch { selector, names }) = clusters else {
        notes.add(
            source,
            "spec.placement",
            "left out, since it is placed in no cluster",
        );
        return Ok(None);
    };
    (policy.clusters.selector, policy.clusters.names) = (selector, names);

    for (
        i,
        Overrides {
            cluster_name,
            cluster_overrides,
        },
    ) in spec.overrides.iter().enumerate()
    {
        let given = cluster_overrides
            .iter()
            .enumerate()
            .filter(|(_, it)| preference.is_none() || it.path != "/spec/replicas");
        for (j, Operation { op, path, value }) in given {
            let (field, op) = (
                format!("spec.overrides[{i}].clusterOverrides[{j}]"),
                op.as_deref().unwrap_or("replace"),
            );
            part.patch(
                source,
                &field,
                ClusterMatch {
                    names: vec![cluster_name.clone()],
                    ..Default::default()
                },
                (op, path, value),
            );
        }
    }
    let is_plain = kind == "Deployment" || source.name.ends_with(&kind.to_lowercase());
    Ok(Some(Draft {
        origin: source,
        name: if is_plain {
            source.name.into()
        } else {
            format!("{}-{}", source.name, kind.to_lowercase())
        },
        namespace: source.namespace.clone(),
        parts: vec![part],
        policy,
        pauses: Vec::new(),
        sources: preference
            .into_iter()
            .chain(config)
            .map(|it| it.index)
            .collect(),
    }))
}
