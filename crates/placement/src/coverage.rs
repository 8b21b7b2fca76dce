//! Notices an add-on that has gone to only some of the fleet's clusters, because its replicas did.

use skerry_kinds::contents::is_definition;
use skerry_model::{ObjectKey, decision::Target, text};

/// Whether an object serves the cluster that it is in, so that whoever wrote it probably wants it in each.
pub fn is_add_on(key: &ObjectKey) -> bool {
    key.is("apps", "DaemonSet")
        || is_definition(key)
        || key.group() == "admissionregistration.k8s.io"
}

/// A warning for an application with these objects and no policy, in a fleet of so many clusters.
pub fn warning<'a>(
    keys: impl Iterator<Item = &'a ObjectKey>,
    target: &Target,
    fleet_size: usize,
) -> Option<String> {
    let add_ons = text::list_up_to(keys.filter(|key| is_add_on(key)).map(ObjectKey::label), 3);
    if add_ons.is_empty()
        || target.workloads.is_empty()
        || !(1..fleet_size).contains(&target.clusters.len())
    {
        return None;
    }
    Some(format!(
        "it goes to {} only, of {}, since an application is only where its replicas are, and so do {add_ons}; to put it \
         in every cluster, give it a policy with `replicas: {{strategy: Duplicate}}`",
        text::list_up_to(&target.clusters, 5),
        text::count(fleet_size, "cluster"),
    ))
}
