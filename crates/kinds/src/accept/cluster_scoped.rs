//! Gives a cluster-scoped custom resource one key, whatever namespace its manifests name from one
//! apply to the next.
//!
//! A key is the API group, kind, namespace and name by which Skerry identifies an object.

use std::collections::BTreeMap;

use skerry_model::{Invalid, ObjectRef, spec::revision::RevisionObject};

use super::{SortedManifests, identify::set_namespace};
use crate::{manifest::Manifest, table};

/// Corrects the keys of the cluster-scoped objects, and returns the manifests in the order in which
/// they are stored. `is_cluster_scoped` tells whether the member clusters serve a custom kind as
/// cluster-scoped.
///
/// An object that the `previous` revision has keeps the key that it has there, even if that key has
/// a namespace. With a new key Skerry would place it as a new object, and prune the old one.
pub fn resolve_keys(
    manifests: Vec<Manifest>,
    previous: &[RevisionObject],
    is_cluster_scoped: impl Fn(&ObjectRef) -> bool,
) -> Result<Vec<Manifest>, Invalid> {
    let previous_keys: BTreeMap<_, _> = previous
        .iter()
        .map(|entry| (entry.object.key.without_namespace(), &entry.object.key))
        .collect();
    let mut sorted = SortedManifests::new();
    for mut manifest in manifests {
        let given = &manifest.object.key;
        if given.namespace().is_empty()
            || (table::of(given).is_custom() && is_cluster_scoped(&manifest.object))
        {
            let without_namespace = given.without_namespace();
            manifest.object.key = match previous_keys.get(&without_namespace) {
                Some(&previous_key) => previous_key.clone(),
                None => without_namespace,
            };
            set_namespace(&mut manifest.body, &manifest.object.key);
        }
        let key = &manifest.object.key;
        let earlier = sorted.insert((table::of(key).order, key.clone()), manifest.clone());
        if earlier.is_some_and(|earlier| earlier != manifest) {
            let message = format!(
                "{} is cluster-scoped, and is given twice, with different contents",
                key.label()
            );
            return Err(Invalid::at("", message));
        }
    }
    Ok(sorted.into_values().collect())
}
