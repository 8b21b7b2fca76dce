//! Warns when an add-on, such as a DaemonSet or a CRD, goes to only some of the fleet's clusters.
//!
//! An application goes only to the clusters that have its replicas. That surprises a user whose
//! objects are meant to serve every cluster.
//!
//! A *target* is a decision's list of clusters, with each workload's replica count in them.

use skerry_kinds::table::is_crd;
use skerry_model::{ObjectKey, plan::decision::Target, text};

const MAX_ADD_ONS_NAMED: usize = 3;
const MAX_CLUSTERS_NAMED: usize = 5;

/// Says whether an object serves the cluster that it is in, so that its author probably wants it in
/// every cluster.
pub fn is_add_on(key: &ObjectKey) -> bool {
    key.is("apps", "DaemonSet") || is_crd(key) || key.group() == "admissionregistration.k8s.io"
}

/// Returns a warning if an application that has no policy, and whose objects are `keys`, has
/// add-ons and goes to some but not all of the fleet's `fleet_size` clusters.
pub fn warning<'a>(
    keys: impl Iterator<Item = &'a ObjectKey>,
    target: &Target,
    fleet_size: usize,
) -> Option<String> {
    let labels = keys.filter(|key| is_add_on(key)).map(ObjectKey::label);
    let add_ons = text::list_up_to(labels, MAX_ADD_ONS_NAMED);
    let is_in_only_some_clusters = (1..fleet_size).contains(&target.clusters.len());
    if add_ons.is_empty() || target.workloads.is_empty() || !is_in_only_some_clusters {
        return None;
    }
    Some(format!(
        "it goes to {} only, of {}, since an application is only where its replicas are, and so \
         do {add_ons}; to put it in every cluster, give it a policy with \
         `replicas: {{strategy: Duplicate}}`",
        text::list_up_to(&target.clusters, MAX_CLUSTERS_NAMED),
        text::count(fleet_size, "cluster"),
    ))
}
