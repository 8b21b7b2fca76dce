//! Checks whether a cluster that the policy allows can take anything new of an application at
//! present. A cluster that fails one of these checks keeps what it has.
//!
//! The checks read the cluster's health and its inventory, which is Skerry's cache of the cluster's
//! objects and API discovery.

use skerry_estimate::Inventory;
use skerry_kinds::manifest::privilege::{UNREADABLE_ROLE, is_in_stock_edit_role, not_editable};
use skerry_model::{
    ClusterName, ObjectKey,
    inventory::{InventoryKind, InventoryKinds},
    names::object::ApiKind,
    plan::explanation::Rule,
    text,
};

use super::reason::Reason;
use crate::{fleet::ClusterSnapshot, plan::PlaceInput};

/// Returns the first reason why a cluster can take nothing new. `required_kinds` are the kinds that
/// its inventory must have synced.
pub(super) fn check(
    snapshot: &ClusterSnapshot,
    input: &PlaceInput<'_>,
    required_kinds: InventoryKinds,
) -> Result<(), Reason> {
    let name = &snapshot.cluster.name;
    check_ready_and_synced(snapshot, required_kinds)?;
    for (kind, object) in &input.contents.kinds {
        check_served(snapshot.inventory(), kind, object)?;
    }
    for (kind, object) in &input.contents.edited_kinds {
        check_editable(snapshot.inventory(), name, kind, object)?;
    }
    if let Some(error) = input.contents.unrenderable.get(name) {
        return Err(Reason::new(Rule::Overrides, error));
    }
    if let Some(limit) = snapshot.cluster.spec.max_applications
        && snapshot.other_applications(input.application) >= limit
        && !input.previous.clusters.contains(name)
    {
        let limit = text::count(limit, "application");
        let message = format!("it has reached its limit of {limit}");
        return Err(Reason::new(Rule::MaxApplications, message));
    }
    Ok(())
}

fn check_ready_and_synced(
    snapshot: &ClusterSnapshot,
    required_kinds: InventoryKinds,
) -> Result<(), Reason> {
    let cluster = &snapshot.cluster;
    if !cluster.health.ready {
        let message = format!("it is not ready: {}", cluster.health.message);
        return Err(Reason::new(Rule::NotReady, message.trim_end_matches(": ")));
    }
    if let Some(unreadable) = &cluster.unreadable {
        return Err(Reason::new(Rule::Unknown, &unreadable.reason));
    }
    if !snapshot.has_synced(required_kinds) {
        let missing = snapshot
            .unsynced_kinds()
            .filter(|kind| required_kinds.contains(*kind))
            .map(InventoryKind::name);
        let missing = text::list_up_to(missing, 5);
        let message = format!("Skerry cannot read these there at present: {missing}");
        return Err(Reason::new(Rule::Unknown, message));
    }
    Ok(())
}

/// Checks that the cluster serves a kind. `object` is one of that kind, to name in the message.
fn check_served(inventory: &Inventory, kind: &ApiKind, object: &ObjectKey) -> Result<(), Reason> {
    if inventory.is_stale(kind) {
        let message = format!(
            "{}: the API {} does not answer there, and its discovery is stale",
            object.label(),
            kind.api_version()
        );
        return Err(Reason::new(Rule::Unknown, message));
    }
    if inventory.serves(kind) {
        return Ok(());
    }
    let mut message = format!(
        "{}: the cluster does not serve {} in {}",
        object.label(),
        kind.kind,
        kind.api_version()
    );
    if let Some(version) = inventory.alternative_version(kind) {
        message += &format!("; it serves {version}");
    }
    Err(Reason::new(Rule::Kinds, message))
}

/// Checks that the cluster's `edit` role covers a kind. `object` is one of that kind.
fn check_editable(
    inventory: &Inventory,
    cluster: &ClusterName,
    kind: &ApiKind,
    object: &ObjectKey,
) -> Result<(), Reason> {
    let Some(served) = inventory.served(kind) else {
        return Ok(());
    };
    match served.editable {
        Some(true) => Ok(()),
        Some(false) => Err(Reason::new(Rule::Kinds, not_editable(object, cluster))),
        // A cluster-scoped kind passes here, because the reconciler refuses it and says why.
        None if !served.namespaced || is_in_stock_edit_role(object) => Ok(()),
        None => Err(Reason::new(Rule::Unknown, UNREADABLE_ROLE)),
    }
}
