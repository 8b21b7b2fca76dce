//! Turns submitted manifests into the form that is stored, or says what is wrong with them.
//!
//! [`accept`] does all that needs nothing but the manifests. The planner then calls the steps that
//! depend on the fleet or on the application's past: [`cluster_scoped`], [`custom_workloads`] and
//! [`replicas`].

mod annotation_typos;
pub mod cluster_scoped;
pub mod custom_workloads;
mod duplicate_keys;
mod identify;
pub mod kind_rule;
pub mod replicas;
mod schema;
pub(crate) mod server_fields;
pub mod size_limits;
pub(crate) mod validation;

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
};

use identify::{Identifier, set_namespace};
use serde_json::Value;
use skerry_model::{
    Invalid, Namespace, ObjectKey, input::documents, spec::field_path::FieldPath, text,
};
use validation::UnknownFields;

use crate::{
    contents::{self, federation, workload},
    manifest::{
        Manifest,
        annotations::ordering::{Ordering, name_generated_hook},
        cluster_values, shared_metrics,
    },
    table,
};

/// The most warnings that are returned about the annotations of single objects.
const MAX_ANNOTATION_WARNINGS: usize = 10;

/// An application's manifests once they have been accepted.
#[derive(Debug)]
pub struct Accepted {
    /// The manifests, in the order in which they are stored: by the rank of their kind, and then by
    /// key.
    pub manifests: Vec<Manifest>,
    /// What the user should know, although it did not keep the manifests from being accepted.
    pub warnings: Vec<String>,
}

/// Accepts the manifests of an application in `namespace`, each given as JSON. An error names each
/// field as `[index].field`, by the manifest's index in `json`.
pub fn accept<B: AsRef<[u8]>>(
    namespace: &Namespace,
    json: &[B],
    allow_unknown_fields: bool,
) -> Result<Accepted, Invalid> {
    size_limits::within_limits(json)?;
    let bodies = parse_all(json)?;
    let identifier = Identifier::new(namespace, &bodies);
    let unknown_fields = if allow_unknown_fields {
        UnknownFields::Allow
    } else {
        UnknownFields::Refuse
    };
    let uids: BTreeSet<String> = bodies
        .iter()
        .filter_map(|body| body["metadata"]["uid"].as_str())
        .map(str::to_owned)
        .collect();

    let mut invalid = Invalid::default();
    let mut sorted = SortedManifests::new();
    let mut annotation_warnings = Vec::new();
    let mut controlled_objects = Vec::new();
    for (index, body) in bodies.into_iter().enumerate() {
        // An export from a cluster may hold both a Deployment and its ReplicaSet. The controller in
        // each member cluster will create the ReplicaSet again, so the ReplicaSet is left out.
        if server_fields::controller_uid(&body).is_some_and(|uid| uids.contains(uid)) {
            if let Ok(object) = identifier.identify(&body) {
                controlled_objects.push(object.key.label());
            }
            continue;
        }
        let result = match accept_one(body, &identifier, unknown_fields, &mut annotation_warnings) {
            Ok(Some(manifest)) => insert(&mut sorted, manifest),
            Ok(None) => Ok(()),
            Err(error) => Err(error),
        };
        invalid.nest(&format!("[{index}]"), result);
    }
    invalid.into_result()?;

    let mut manifests: Vec<_> = sorted.into_values().collect();
    if manifests.is_empty() {
        let reasons = text::list_up_to(annotation_warnings, 3);
        return Err(Invalid::at(
            "",
            format!("every object is left out: {reasons}"),
        ));
    }
    let mut warnings = application_warnings(namespace, &manifests);
    annotation_warnings.truncate(MAX_ANNOTATION_WARNINGS);
    warnings.extend(annotation_warnings);
    warnings.extend(duplicate_keys::resolve(&mut manifests)?);
    warnings.extend(shared_metrics::annotate_by_default(&mut manifests));
    if !controlled_objects.is_empty() {
        warnings.push(format!(
            "{}: left out, since another object here creates it",
            text::list_up_to(controlled_objects, 3)
        ));
    }
    Ok(Accepted {
        manifests,
        warnings,
    })
}

fn parse_all<B: AsRef<[u8]>>(json: &[B]) -> Result<Vec<Value>, Invalid> {
    let mut bodies = Vec::with_capacity(json.len());
    for (index, bytes) in json.iter().enumerate() {
        let body = documents::from_json(bytes.as_ref())
            .map_err(|error| Invalid::at(format!("[{index}]"), error))?;
        bodies.push(body);
    }
    Ok(bodies)
}

/// Manifests in the order in which they are stored, which is by the rank of their kind and then by
/// key.
type SortedManifests = BTreeMap<(u8, ObjectKey), Manifest>;

/// Adds a manifest. A second manifest for the same object must be identical, or hold a Secret's
/// values for other clusters.
fn insert(sorted: &mut SortedManifests, manifest: Manifest) -> Result<(), Invalid> {
    let key = manifest.object.key.clone();
    match sorted.entry((table::of(&key).order, key)) {
        Entry::Occupied(earlier) => cluster_values::add_alternative(earlier.into_mut(), manifest),
        Entry::Vacant(entry) => {
            entry.insert(manifest);
            Ok(())
        }
    }
}

/// Cleans and validates one manifest. Returns `None` if its annotations say that the object is
/// never created.
fn accept_one(
    mut body: Value,
    identifier: &Identifier<'_>,
    unknown_fields: UnknownFields,
    warnings: &mut Vec<String>,
) -> Result<Option<Manifest>, Invalid> {
    documents::strip_nulls(&mut body);
    name_generated_hook(&mut body);
    let object = identifier.identify(&body)?;
    let key = &object.key;

    let ordering = Ordering::of(&body)?;
    if let Some(reason) = ordering.skip_reason {
        warnings.push(format!("{}: left out, since {reason}", key.label()));
        return Ok(None);
    }
    let typos = annotation_typos::check(key, &body)?;
    for warning in typos.into_iter().chain(ordering.warning) {
        warnings.push(format!("{}: {warning}", key.label()));
    }

    server_fields::strip(key, &mut body);
    set_namespace(&mut body, key);
    size_limits::check_annotation_bytes(&body)?;
    validation::validate(&object, &body, unknown_fields)?;
    cluster_values::validate(key, &body)?;

    // A workload's replica count is taken out of its body, to be divided over clusters. A Helm or
    // Argo CD hook is not divided, so its count stays.
    let mut replicas = None;
    let mut states_count = false;
    if table::of(key).has_count() && ordering.hook.is_none() {
        let stated = workload::take_replicas(&FieldPath::replicas(), &mut body)?;
        replicas = Some(stated.unwrap_or(1));
        states_count = stated.is_some();
    }
    let manifest = Manifest {
        object,
        replicas,
        states_count,
        workload_paths: None,
        hook: ordering.hook.map(Arc::new),
        wave: ordering.wave,
        alternatives: cluster_values::initial_alternatives(&body),
        body: body.into(),
    };
    // The planner will gather the contents each time that it plans, so a manifest from which they
    // cannot be gathered is refused now.
    contents::gather(std::slice::from_ref(&manifest))?;
    Ok(Some(manifest))
}

/// Warns of objects in another namespace than the application's, and of Federation annotations that
/// have no effect.
fn application_warnings(namespace: &Namespace, manifests: &[Manifest]) -> Vec<String> {
    let mut in_other_namespace = Vec::new();
    let mut with_ignored_annotation = Vec::new();
    for Manifest { object, body, .. } in manifests {
        let key = &object.key;
        if !key.namespace().is_empty() && key.namespace() != namespace.as_str() {
            in_other_namespace.push(key.label());
        }
        let is_workload = table::of(key).class.is_some();
        if federation::has_ignored_annotation(body, is_workload) {
            with_ignored_annotation.push(key.label());
        }
    }

    let mut warnings = Vec::new();
    if !in_other_namespace.is_empty() {
        warnings.push(format!(
            "{}: goes to the namespace in its manifest, not to the application's ({namespace})",
            text::list_up_to(in_other_namespace, 3)
        ));
    }
    if !with_ignored_annotation.is_empty() {
        warnings.push(format!(
            "{}: its Federation annotation has no effect on such an object; use a policy",
            text::list_up_to(with_ignored_annotation, 3)
        ));
    }
    warnings
}

#[cfg(test)]
mod tests;
