//! Bounds what overrides make of an application over the whole fleet: up to a copy of each object for each cluster.

use std::collections::HashSet;

use serde_json::json;
use skerry_model::{Invalid, cluster::Cluster, hash, limits, policy::Override};

use super::{IndexedOverride, picks};
use crate::accept::Manifest;

/// What it takes to record which variant of an object a cluster gets.
const ENTRY_BYTES: usize = 256;

/// The objects of an application that overrides pick.
pub struct FanOut<'a> {
    overrides: &'a [IndexedOverride],
    objects: Vec<Picked>,
}

struct Picked {
    bytes: usize,
    /// Indexes into the overrides.
    by: Vec<usize>,
}

fn bytes(entry: &Override) -> usize {
    json!(entry).to_string().len()
}

fn has_variables(entry: &Override) -> bool {
    entry
        .with_variables_expanded(&|_| Err(String::new()))
        .is_err()
}

impl<'a> FanOut<'a> {
    pub fn of(manifests: &[Manifest], overrides: &'a [IndexedOverride]) -> Self {
        let mut objects = Vec::new();
        for manifest in manifests {
            let by = Vec::from_iter(
                (0..overrides.len()).filter(|i| picks(&overrides[*i].1, &manifest.object.key)),
            );
            if !by.is_empty() {
                objects.push(Picked {
                    bytes: manifest.body.bytes(),
                    by,
                });
            }
        }
        Self { overrides, objects }
    }

    /// Whether it is so small that the fleet need not be looked at.
    pub fn fits_any_fleet(&self) -> bool {
        let sizes = Vec::from_iter(self.overrides.iter().map(|(_, entry)| bytes(entry)));
        let varies = Vec::from_iter(self.overrides.iter().map(|(_, entry)| has_variables(entry)));
        let mut total = 0;
        for object in &self.objects {
            let mut variants = limits::CLUSTERS;
            if !object.by.iter().any(|i| varies[*i]) {
                variants = variants.min(2_usize.saturating_pow(object.by.len() as u32));
            }
            let added: usize = object.by.iter().map(|i| sizes[*i]).sum();
            total += variants * (object.bytes + added) + limits::CLUSTERS * ENTRY_BYTES;
        }
        total <= limits::VARIANT_BYTES
    }

    /// Clusters for which an object's overrides come to the same share one variant, as they do in `tailor`.
    pub fn check<'c>(&self, clusters: impl Iterator<Item = &'c Cluster>) -> Result<(), Invalid> {
        let mut variants = HashSet::new();
        let mut total = 0;
        for cluster in clusters {
            let filled = Vec::from_iter(
                self.overrides
                    .iter()
                    .map(|(_, entry)| Filled::of(entry, cluster)),
            );
            for (index, object) in self.objects.iter().enumerate() {
                let applied = Vec::from_iter(object.by.iter().filter_map(|i| filled[*i]));
                if applied.is_empty() {
                    continue;
                }
                total += ENTRY_BYTES;
                let added: usize = applied.iter().map(|entry| entry.bytes).sum();
                if variants.insert((index, applied)) {
                    total += object.bytes + added;
                }
            }
            if total > limits::VARIANT_BYTES {
                let fault = "the clusters' own copies of the objects would be past the limit of 32 MiB; give each \
                             override a target, or narrow the policy's clusters";
                return Err(Invalid::at("overrides", fault));
            }
        }
        Ok(())
    }
}

/// An override with its variables filled in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Filled {
    hash: u64,
    bytes: usize,
}

impl Filled {
    /// `None` if the cluster does not get it.
    fn of(entry: &Override, cluster: &Cluster) -> Option<Self> {
        if !entry.clusters.matches(cluster) {
            return None;
        }
        let json = json!(
            entry
                .with_variables_expanded(&|variable| variable.of(cluster))
                .ok()?
        )
        .to_string();
        Some(Self {
            hash: hash::stable([json.as_str()]),
            bytes: json.len(),
        })
    }
}
