//! Turns submitted manifests into the form that is stored, or says what is wrong with them.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
};

use serde_json::Value;
use skerry_model::{
    Invalid, Namespace, ObjectKey, ObjectRef, documents,
    hook::Hook,
    invalid,
    kind_rule::{FieldPath, WorkloadPaths},
    limits,
    object::ApiKind,
    selector::{Labels, validate_labels},
    size::{Size, TooLarge},
    text,
};

use crate::{
    annotations, body::Body, cluster_values, contents, exported, federation, fleet_wide, misspelt,
    repeated, schema, secret, shared_metrics, table, workload,
};

/// One accepted object. Its body has no nulls, no status and, unless it is a hook, no replica count.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub object: ObjectRef,
    pub body: Body,
    pub replicas: Option<u32>,
    /// The user wrote the count, and did not leave it to a default.
    pub states_count: bool,
    pub workload_paths: Option<Arc<WorkloadPaths>>,
    pub hook: Option<Arc<Hook>>,
    /// Its sync wave, or its weight as a hook.
    pub wave: i32,
    /// For a Secret with values for some clusters only: each body that was given for it. `body` is the first.
    pub alternatives: Vec<Value>,
}

#[derive(Debug)]
pub struct Accepted {
    /// In the order in which they are stored.
    pub manifests: Vec<Manifest>,
    pub warnings: Vec<String>,
}

/// Accepts an application's manifests, each as JSON. Faults are reported at `[index].field`.
pub fn accept<B: AsRef<[u8]>>(
    namespace: &Namespace,
    json: &[B],
    allow_unknown_fields: bool,
) -> Result<Accepted, Invalid> {
    within_limits(json)?;
    let parse = |(i, bytes): (usize, &B)| {
        documents::from_json(bytes.as_ref()).map_err(|e| Invalid::at(format!("[{i}]"), e))
    };
    let bodies = json
        .iter()
        .enumerate()
        .map(parse)
        .collect::<Result<Vec<_>, _>>()?;
    let context = Context {
        namespace,
        allow_unknown_fields,
        cluster_scoped: bodies.iter().filter_map(defines_global).collect(),
    };

    let uids = BTreeSet::from_iter(
        bodies
            .iter()
            .filter_map(|body| body["metadata"]["uid"].as_str().map(str::to_owned)),
    );
    let (mut invalid, mut manifests, mut derived) =
        (Invalid::default(), BTreeMap::new(), Vec::new());
    let mut remarks = Vec::new();
    for (i, body) in bodies.into_iter().enumerate() {
        if exported::controller(&body).is_some_and(|uid| uids.contains(uid)) {
            derived.extend(context.identify(&body).map(|object| object.key.label()));
            continue;
        }
        let added = context.manifest(body, &mut remarks).and_then(|manifest| {
            let Some(manifest) = manifest else {
                return Ok(());
            };
            let key = manifest.object.key.clone();
            match manifests.entry((table::of(&key).order, key)) {
                Entry::Occupied(earlier) => cluster_values::merge(earlier.into_mut(), manifest),
                Entry::Vacant(place) => {
                    place.insert(manifest);
                    Ok(())
                }
            }
        });
        invalid.nest(&format!("[{i}]"), added);
    }
    invalid.into_result()?;
    let mut manifests: Vec<_> = manifests.into_values().collect();
    if manifests.is_empty() {
        return Err(Invalid::at(
            "",
            format!("every object is left out: {}", text::list_up_to(remarks, 3)),
        ));
    }
    let mut warnings = warnings(namespace, &manifests);
    warnings.extend(remarks.into_iter().take(10));
    warnings.extend(repeated::resolve(&mut manifests)?);
    warnings.extend(shared_metrics::declare(&mut manifests));
    if !derived.is_empty() {
        warnings.push(format!(
            "{}: left out, since another object here creates it",
            text::list_up_to(derived, 3)
        ));
    }
    Ok(Accepted {
        warnings,
        manifests,
    })
}

/// Measures the manifests without parsing them.
pub fn within_limits<B: AsRef<[u8]>>(json: &[B]) -> Result<(), Invalid> {
    let fault = if json.is_empty() {
        "no objects were given; to remove an application, delete it"
    } else if json.len() > limits::APPLICATION_OBJECTS {
        "more than the limit of 5,000 objects in one application"
    } else if json.iter().map(|bytes| bytes.as_ref().len()).sum::<usize>()
        > limits::APPLICATION_BYTES
    {
        "larger than the limit of 32 MiB for one application"
    } else {
        return within_value_limits(json);
    };
    Err(Invalid::at("", fault))
}

fn within_value_limits<B: AsRef<[u8]>>(json: &[B]) -> Result<(), Invalid> {
    let mut values = 0;
    for (i, bytes) in json.iter().map(AsRef::as_ref).enumerate() {
        let size = Size::of_json(bytes, limits::OBJECT_VALUES);
        check_object_size(size, bytes.len()).map_err(|invalid| invalid.under(&format!("[{i}]")))?;
        values += size.values;
        if values > limits::APPLICATION_VALUES {
            let fault = TooLarge::Values(limits::APPLICATION_VALUES);
            return Err(Invalid::at(
                "",
                format!("the application has {fault}; split it in two"),
            ));
        }
    }
    Ok(())
}

pub(crate) fn check_object_size(size: Size, bytes: usize) -> Result<(), Invalid> {
    size.check(limits::OBJECT_VALUES)
        .map_err(|error| Invalid::at("", error))?;
    if bytes > limits::OBJECT_BYTES {
        return Err(Invalid::at(
            "",
            "larger than the limit of 3 MiB for one object, which is Kubernetes' own",
        ));
    }
    Ok(())
}

/// Some annotations hold JSON, which Skerry parses.
fn check_annotation_bytes(body: &Value) -> Result<(), Invalid> {
    let annotations = body["metadata"]["annotations"]
        .as_object()
        .into_iter()
        .flatten();
    let bytes: usize = annotations
        .map(|(name, value)| name.len() + value.as_str().map_or(0, str::len))
        .sum();
    if bytes > limits::ANNOTATION_BYTES {
        return Err(Invalid::at(
            "metadata.annotations",
            "larger than the limit of 256 KiB, which is Kubernetes' own",
        ));
    }
    Ok(())
}

/// The group and kind that a cluster-scoped CRD defines.
fn defines_global(body: &Value) -> Option<(String, String)> {
    let spec = Some(&body["spec"])
        .filter(|spec| body["kind"] == "CustomResourceDefinition" && spec["scope"] == "Cluster")?;
    Some((
        spec["group"].as_str()?.into(),
        spec["names"]["kind"].as_str()?.into(),
    ))
}

struct Context<'a> {
    namespace: &'a Namespace,
    allow_unknown_fields: bool,
    cluster_scoped: BTreeSet<(String, String)>,
}

impl Context<'_> {
    /// `None` if its annotations say that it is never made.
    fn manifest(
        &self,
        mut body: Value,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Manifest>, Invalid> {
        documents::strip_nulls(&mut body);
        annotations::name_hook(&mut body);
        let object = self.identify(&body)?;
        let key = &object.key;
        let ordering = annotations::ordering(&body)?;
        if let Some(reason) = ordering.skipped {
            warnings.push(format!("{}: left out, since {reason}", key.label()));
            return Ok(None);
        }
        for warning in misspelt::check(key, &body)?
            .into_iter()
            .chain(ordering.warning)
        {
            warnings.push(format!("{}: {warning}", key.label()));
        }
        exported::strip(key, &mut body);
        if let Some(metadata) = body["metadata"].as_object_mut() {
            match key.namespace() {
                "" => metadata.remove("namespace"),
                namespace => metadata.insert("namespace".into(), namespace.into()),
            };
        }
        check_annotation_bytes(&body)?;
        validate(&object, &body, self.allow_unknown_fields)?;
        cluster_values::validate(key, &body)?;
        // Each cluster makes a hook whole, so its count stays in it.
        let has_count = table::of(key).has_count() && ordering.hook.is_none();
        let stated = if has_count {
            workload::take_replicas(&FieldPath::replicas(), &mut body)?
        } else {
            None
        };
        let manifest = Manifest {
            object,
            replicas: has_count.then(|| stated.unwrap_or(1)),
            states_count: stated.is_some(),
            workload_paths: None,
            hook: ordering.hook.map(Arc::new),
            wave: ordering.wave,
            alternatives: cluster_values::alternatives_of(&body),
            body: body.into(),
        };
        // What the planner could not read later is refused now.
        contents::gather(std::slice::from_ref(&manifest))?;
        Ok(Some(manifest))
    }

    /// These strings end up in URLs, so each is held to the characters that Kubernetes allows there.
    fn identify(&self, body: &Value) -> Result<ObjectRef, Invalid> {
        let field = |value: &Value, path: &str, allowed: &str| match value.as_str() {
            None | Some("")
                if body["metadata"].get("generateName").is_some() && path == "metadata.name" =>
            {
                Err(Invalid::at(
                    path,
                    "required: generateName would make a new object at every apply",
                ))
            }
            None if !value.is_null() => {
                Err(Invalid::at(path, "expected a string; put it in quotes"))
            }
            None | Some("") => Err(Invalid::at(path, "required")),
            Some(text)
                if text.len() <= 253
                    && !text.starts_with(['.', '/'])
                    && text
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || allowed.contains(c)) =>
            {
                Ok(text.to_owned())
            }
            Some(text) => Err(Invalid::at(path, format!("{text:?} is not valid here"))),
        };
        let api_version = field(&body["apiVersion"], "apiVersion", "./-")?;
        let ApiKind {
            group,
            version,
            kind,
        } = ApiKind::new(&api_version, &field(&body["kind"], "kind", "-")?);
        if !version.starts_with('v') || !version.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(Invalid::at(
                "apiVersion",
                format!("{api_version:?} is not of the form v1 or apps/v1"),
            ));
        }
        if let Some(meant) = table::in_group(&group)
            .find(|known| known.eq_ignore_ascii_case(&kind) && *known != kind)
        {
            return Err(Invalid::at(
                "kind",
                format!("unknown kind; did you mean {meant}?"),
            ));
        }
        let name = field(&body["metadata"]["name"], "metadata.name", "-._:@+")?;
        let global = table::lookup(&group, &kind).cluster_scoped
            || self.cluster_scoped.contains(&(group.clone(), kind.clone()));
        let namespace = match body["metadata"]
            .get("namespace")
            .filter(|written| *written != "")
        {
            _ if global => None,
            None => Some(self.namespace.clone()),
            Some(written) => Some(
                invalid::typed(written).map_err(|invalid| invalid.under("metadata.namespace"))?,
            ),
        };
        let key = ObjectKey::new(
            &group,
            &kind,
            namespace.as_ref().map_or("", Namespace::as_str),
            &name,
        );
        Ok(ObjectRef { key, version })
    }
}

/// The mistakes that every member would refuse.
pub(crate) fn validate(
    object: &ObjectRef,
    body: &Value,
    allow_unknown_fields: bool,
) -> Result<(), Invalid> {
    let key = &object.key;
    if let Some((_, schema)) = table::of(key)
        .schema
        .filter(|(version, _)| *version == object.version)
    {
        schema::check(&schema(), body, allow_unknown_fields)?;
    }
    validate_metadata(&body["metadata"]).map_err(|invalid| invalid.under("metadata"))?;
    workload::validate(key, body)?;
    fleet_wide::validate(key, body).map_err(|invalid| invalid.under("spec"))?;
    if secret::is_secret(key) {
        secret::validate(body)
    } else {
        Ok(())
    }
}

fn validate_metadata(metadata: &Value) -> Result<(), Invalid> {
    let strings = |field| {
        metadata
            .get(field)
            .map_or(Ok(Labels::new()), invalid::typed::<Labels>)
    };
    let mut invalid = Invalid::default();
    invalid.nest(
        "labels",
        strings("labels").and_then(|labels| validate_labels(&labels)),
    );
    invalid.nest("annotations", strings("annotations").map(drop));
    invalid.into_result()
}

fn warnings(namespace: &Namespace, manifests: &[Manifest]) -> Vec<String> {
    let keys = || manifests.iter().map(|manifest| &manifest.object.key);
    let mut warnings = Vec::new();
    let mut warn = |applies: &dyn Fn(&ObjectKey) -> bool, what: &str| {
        let objects = text::list_up_to(keys().filter(|key| applies(key)).map(ObjectKey::label), 3);
        warnings.extend((!objects.is_empty()).then(|| format!("{objects}: {what}")));
    };
    warn(
        &|key| !["", namespace.as_str()].contains(&key.namespace()),
        &format!("goes to the namespace in its manifest, not to the application's ({namespace})"),
    );
    let ignored = manifests
        .iter()
        .filter(|it| federation::has_ignored(&it.body, table::of(&it.object.key).class.is_some()));
    let ignored = BTreeSet::from_iter(ignored.map(|it| &it.object.key));
    warn(
        &|key| ignored.contains(key),
        "its Federation annotation has no effect on such an object; use a policy",
    );

    warnings
}

#[cfg(test)]
mod tests;
