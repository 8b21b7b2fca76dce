//! Limits the total size of the variants that overrides make of an application's objects. At worst
//! there is a variant of each object for each cluster in the fleet.
//!
//! An override is a change to the manifests for some clusters, and is part of an application's
//! policy. A variant is a manifest with one cluster's overrides applied. An override may hold
//! variables, such as `${cluster.name}`, that give each cluster a different variant.

use std::collections::HashSet;

use serde_json::json;
use skerry_model::{
    Invalid, hash, limits,
    spec::{cluster::Cluster, policy::Override},
};

use super::{IndexedOverride, applies_to};
use crate::manifest::Manifest;

/// The bytes that it takes to record which variant of one object one cluster gets.
const BYTES_PER_CLUSTER_ENTRY: usize = 256;

/// Estimates the size of an application's variants without making them.
pub struct FanOut<'a> {
    overrides: &'a [IndexedOverride],
    /// The objects to which some override applies.
    objects: Vec<OverriddenObject>,
}

/// An object to which some override applies.
struct OverriddenObject {
    /// The length of its manifest as JSON.
    bytes: usize,
    /// The positions in [`FanOut::overrides`] of the overrides that apply to it.
    overrides: Vec<usize>,
}

impl<'a> FanOut<'a> {
    pub fn of(manifests: &[Manifest], overrides: &'a [IndexedOverride]) -> Self {
        let mut objects = Vec::new();
        for manifest in manifests {
            let mut applicable = Vec::new();
            for (position, (_, entry)) in overrides.iter().enumerate() {
                if applies_to(entry, &manifest.object.key) {
                    applicable.push(position);
                }
            }
            if !applicable.is_empty() {
                objects.push(OverriddenObject {
                    bytes: manifest.body.bytes(),
                    overrides: applicable,
                });
            }
        }
        Self { overrides, objects }
    }

    /// Whether the variants are within the limit even in the largest fleet, so that the caller need
    /// not load the clusters for [`Self::check`].
    pub fn fits_any_fleet(&self) -> bool {
        let mut override_bytes = Vec::new();
        let mut varies_by_cluster = Vec::new();
        for (_, entry) in self.overrides {
            override_bytes.push(json!(entry).to_string().len());
            varies_by_cluster.push(has_variables(entry));
        }
        let mut total_bytes = 0;
        for object in &self.objects {
            // Without variables, an object has at most one variant for each subset of its
            // overrides.
            let mut variants = limits::CLUSTERS;
            if !object.overrides.iter().any(|&i| varies_by_cluster[i]) {
                let subsets = 2_usize.saturating_pow(object.overrides.len() as u32);
                variants = variants.min(subsets);
            }
            let added_bytes: usize = object.overrides.iter().map(|&i| override_bytes[i]).sum();
            total_bytes += variants * (object.bytes + added_bytes);
            total_bytes += limits::CLUSTERS * BYTES_PER_CLUSTER_ENTRY;
        }
        total_bytes <= limits::OVERRIDDEN_BYTES
    }

    /// Fails if the variants for these clusters would be past the limit. Clusters for which an
    /// object's overrides expand to the same JSON get the same variant, which counts once.
    pub fn check<'c>(&self, clusters: impl Iterator<Item = &'c Cluster>) -> Result<(), Invalid> {
        let mut variants = HashSet::new();
        let mut total_bytes = 0;
        for cluster in clusters {
            let digests: Vec<_> = self
                .overrides
                .iter()
                .map(|(_, entry)| OverrideDigest::for_cluster(entry, cluster))
                .collect();
            for (index, object) in self.objects.iter().enumerate() {
                let applied: Vec<_> = object
                    .overrides
                    .iter()
                    .filter_map(|&i| digests[i])
                    .collect();
                if applied.is_empty() {
                    continue;
                }
                total_bytes += BYTES_PER_CLUSTER_ENTRY;
                let added_bytes: usize = applied.iter().map(|digest| digest.bytes).sum();
                if variants.insert((index, applied)) {
                    total_bytes += object.bytes + added_bytes;
                }
            }
            if total_bytes > limits::OVERRIDDEN_BYTES {
                return Err(Invalid::at(
                    "overrides",
                    "the clusters' own copies of the objects would be past the limit of 32 MiB; \
                     give each override a target, or narrow the policy's clusters",
                ));
            }
        }
        Ok(())
    }
}

/// Tells by expanding the override in a way that fails at its first variable.
fn has_variables(entry: &Override) -> bool {
    entry
        .with_variables_expanded(&|_| Err(String::new()))
        .is_err()
}

/// The hash and the length of an override's JSON, with its variables expanded for one cluster.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct OverrideDigest {
    hash: u64,
    bytes: usize,
}

impl OverrideDigest {
    /// Returns `None` if the override is not for this cluster, or the cluster lacks a value that it
    /// needs.
    fn for_cluster(entry: &Override, cluster: &Cluster) -> Option<Self> {
        if !entry.clusters.matches(cluster) {
            return None;
        }
        let expanded = entry
            .with_variables_expanded(&|variable| variable.of(cluster))
            .ok()?;
        let json = json!(expanded).to_string();
        Some(Self {
            hash: hash::stable([json.as_str()]),
            bytes: json.len(),
        })
    }
}
