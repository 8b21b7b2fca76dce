//! Makes each cluster's own variants of an application's manifests, by choosing a Secret's values
//! for the cluster and applying the policy's overrides.
//!
//! [`check`] and [`FanOut`] refuse overrides when they are submitted, and [`apply_for_clusters`]
//! applies them when the application is planned. Everything here works on parsed JSON, so a
//! cluster's values stay data whatever characters they hold.
//!
//! An override is a change to the manifests for some clusters, and a variant is the manifest that
//! results.

mod apply;
mod fan_out;
mod merge_patch;
mod protected_fields;
mod registry;
mod variants;

use apply::{SizeLimit, apply};
pub use fan_out::FanOut;
use skerry_model::{
    Invalid, ObjectKey,
    spec::policy::{ClusterMatch, Override},
};
pub use variants::{OverriddenByCluster, apply_for_clusters, record_overridden_pods};

use crate::{manifest::Manifest, table};

/// An override with its index in the policy's list, by which error messages refer to it.
pub type IndexedOverride = (usize, Override);

/// The overrides that could change any of these objects.
pub fn relevant<'a>(
    overrides: &[Override],
    keys: impl Iterator<Item = &'a ObjectKey> + Clone,
) -> Vec<IndexedOverride> {
    let mut relevant = Vec::new();
    for (index, entry) in overrides.iter().enumerate() {
        if keys.clone().any(|key| applies_to(entry, key)) {
            relevant.push((index, entry.clone()));
        }
    }
    relevant
}

/// Whether an override could change an object. One that only sets a registry changes only the kinds
/// that can hold a pod template.
pub fn applies_to(entry: &Override, key: &ObjectKey) -> bool {
    let kind = table::of(key);
    let has_patch = entry.patch.is_some() || !entry.json_patch.is_empty();
    let may_hold_a_pod = kind.template.is_some() || kind.is_custom() || key.is("", "PodTemplate");
    entry.target.matches(key) && (has_patch || may_hold_a_pod)
}

/// Refuses an override that would fail in every cluster that gets it.
pub fn check(manifests: &[Manifest], overrides: &[IndexedOverride]) -> Result<(), Invalid> {
    // No particular cluster is at hand, so every variable gets a sample value.
    let mut expanded = Vec::new();
    for (index, entry) in overrides {
        let entry = entry
            .with_variables_expanded(&|_| Ok("x".into()))
            .map_err(|error| Invalid::at("", error))?;
        expanded.push((*index, entry));
    }
    for manifest in manifests {
        let applicable: Vec<_> = expanded
            .iter()
            .filter(|(_, entry)| applies_to(entry, &manifest.object.key))
            .collect();
        if !applicable.is_empty() {
            // A stored body stays parsed until it is dropped. Reading a clone keeps only one parsed
            // at a time.
            check_manifest(&manifest.clone(), &applicable)?;
        }
    }
    Ok(())
}

/// Checks the overrides that apply to one manifest.
///
/// Which of the overrides apply together in one cluster depends on the fleet. So if they fail when
/// all are applied together, each is tried in two ways: after only those earlier overrides that are
/// for every cluster or for the same clusters, and after all the earlier overrides. An override is
/// refused only if both ways fail.
fn check_manifest(manifest: &Manifest, overrides: &[&IndexedOverride]) -> Result<(), Invalid> {
    let limit = SizeLimit::for_new_overrides(manifest);
    if apply(manifest, overrides, limit).is_ok() {
        return Ok(());
    }
    let every_cluster = ClusterMatch::default();
    for (position, (_, entry)) in overrides.iter().enumerate() {
        let with_all_earlier = &overrides[..=position];
        let with_certain_earlier: Vec<_> = with_all_earlier
            .iter()
            .copied()
            .filter(|(_, other)| {
                other.clusters == every_cluster || other.clusters == entry.clusters
            })
            .collect();
        if let Err(invalid) = apply(manifest, &with_certain_earlier, limit)
            && apply(manifest, with_all_earlier, limit).is_err()
        {
            return Err(invalid);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
