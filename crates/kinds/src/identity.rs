//! Gives a cluster-scoped custom resource one key, whatever namespace its manifests name from one apply to the next.

use std::collections::BTreeMap;

use skerry_model::{Invalid, ObjectKey, ObjectRef, application::RevisionObject};

use crate::{accept::Manifest, table};

/// `is_cluster_scoped` tells what the members say of a kind. An object that the `former` revision has keeps the key
/// that it has there, since a new key would be a new object to place, and an old one to prune.
pub fn resolve_keys(
    manifests: Vec<Manifest>,
    former: &[RevisionObject],
    is_cluster_scoped: impl Fn(&ObjectRef) -> bool,
) -> Result<Vec<Manifest>, Invalid> {
    let former_keys = former.iter().map(|entry| &entry.object.key);
    let former_keys = BTreeMap::from_iter(former_keys.map(|key| (key.without_namespace(), key)));
    let mut settled = BTreeMap::new();
    for mut manifest in manifests {
        let given = &manifest.object.key;
        if given.namespace().is_empty()
            || table::of(given).is_custom() && is_cluster_scoped(&manifest.object)
        {
            let global = given.without_namespace();
            let key = former_keys
                .get(&global)
                .map_or(global, |known| (*known).clone());
            rename(&mut manifest, key);
        }
        let key = manifest.object.key.clone();
        let earlier = settled.insert((table::of(&key).order, key.clone()), manifest.clone());
        if earlier.is_some_and(|earlier| earlier != manifest) {
            let fault = "is cluster-scoped, and is given twice, with different contents";
            return Err(Invalid::at("", format!("{} {fault}", key.label())));
        }
    }
    Ok(settled.into_values().collect())
}

fn rename(manifest: &mut Manifest, key: ObjectKey) {
    if let Some(metadata) = manifest.body["metadata"].as_object_mut() {
        match key.namespace() {
            "" => metadata.remove("namespace"),
            namespace => metadata.insert("namespace".into(), namespace.into()),
        };
    }
    manifest.object.key = key;
}
