//! Names the manifests that overrides make for each cluster, by their digests.
//!
//! An override is a policy's change to the manifests for some clusters. A target, which is what a
//! placement decision gives each cluster, refers to overridden manifests only by digest. Each
//! manifest is stored once, with the decision that first refers to it.

use std::collections::{BTreeMap, BTreeSet};

use skerry_kinds::render::overrides::OverriddenByCluster;
use skerry_model::{
    AppId, ClusterName, Digest, RevisionNumber,
    plan::decision::{OverrideDigests, Target},
};
use skerry_store::planner::manifests::Manifests;

/// Gives the digest under which a manifest's JSON is stored. It must be the function that names
/// the manifests of revisions, which in a real planner is keyed with the keyring.
pub type DigestManifest = Box<dyn Fn(&[u8]) -> Digest + Send>;

/// For one revision, each cluster's overridden manifests, or `None` where the overrides failed.
type DigestsByCluster = BTreeMap<ClusterName, Option<OverrideDigests>>;

/// Writes into `target` which overridden manifests each of its clusters gets, of the `latest`
/// revision and of the `earlier` ones. Returns the manifests that the `previous` target did not
/// have.
pub(super) fn record_override_digests(
    id: &AppId,
    latest: &OverriddenByCluster,
    earlier: &BTreeMap<RevisionNumber, OverriddenByCluster>,
    previous: &Target,
    target: &mut Target,
    digest_manifest: &DigestManifest,
) -> Manifests {
    let mut digester = Digester {
        id,
        clusters: &target.clusters,
        digest_manifest,
        new_manifests: Manifests::new(),
    };
    target.override_digests = digester.digest_revision(latest, Some(&previous.override_digests));
    target.earlier_override_digests = BTreeMap::new();
    for (number, overridden) in earlier {
        let stored = previous.earlier_override_digests.get(number);
        let digests = digester.digest_revision(overridden, stored);
        target.earlier_override_digests.insert(*number, digests);
    }
    digester.new_manifests
}

/// Digests one application's overridden manifests, and collects those that must be stored.
struct Digester<'a> {
    id: &'a AppId,
    /// The clusters of the new target. What overrides make for any other is not needed.
    clusters: &'a BTreeSet<ClusterName>,
    digest_manifest: &'a DigestManifest,
    new_manifests: Manifests,
}

impl Digester<'_> {
    fn digest_revision(
        &mut self,
        overridden: &OverriddenByCluster,
        stored: Option<&DigestsByCluster>,
    ) -> DigestsByCluster {
        let mut by_cluster = DigestsByCluster::new();
        for (cluster, manifests) in overridden {
            if !self.clusters.contains(cluster) {
                continue;
            }
            let Ok(manifests) = manifests else {
                by_cluster.insert(cluster.clone(), None);
                continue;
            };
            let stored = stored.and_then(|stored| stored.get(cluster)?.as_ref());
            let mut digests = OverrideDigests::new();
            for manifest in manifests.iter() {
                let key = &manifest.object.key;
                let json = manifest.body.to_string().into_bytes();
                let digest = (self.digest_manifest)(&json);
                if stored.and_then(|stored| stored.get(key)) != Some(&digest) {
                    self.new_manifests
                        .insert((self.id.clone(), digest.clone()), json);
                }
                digests.insert(key.clone(), digest);
            }
            by_cluster.insert(cluster.clone(), Some(digests));
        }
        by_cluster
    }
}
