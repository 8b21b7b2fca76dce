//! Publishes an application's clusters as SIG Multicluster's PlacementDecisions. Those have no
//! field for replica counts, so only the clusters' names are published. A long list is split into
//! slices, each of which is one PlacementDecision.

use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams},
};
use serde_json::{Value, json};
use skerry_api::{client::Client, v1};

use crate::{
    context::Hub,
    error::{ReconcileError, optional},
    kind::Kind,
    profiles::GROUP,
};

const MAX_CLUSTERS_PER_SLICE: usize = 100;

/// Splits the clusters over as many PlacementDecisions as they need. There is always at least one,
/// so that a reader can tell "placed nowhere" from "not decided".
fn slices(application: &str, inventory: &str, clusters: &[String]) -> Vec<Value> {
    if clusters.is_empty() {
        return vec![slice(application, inventory, 0, &[])];
    }
    clusters
        .chunks(MAX_CLUSTERS_PER_SLICE)
        .enumerate()
        .map(|(index, chunk)| slice(application, inventory, index, chunk))
        .collect()
}

/// Returns one PlacementDecision. `inventory` is the namespace of the ClusterProfiles.
fn slice(application: &str, inventory: &str, index: usize, clusters: &[String]) -> Value {
    let labels = json!({
        format!("{GROUP}/placement-key"): application,
        format!("{GROUP}/decision-key"): application,
        format!("{GROUP}/decision-index"): index.to_string(),
    });
    let decisions: Vec<Value> = clusters
        .iter()
        .map(|name| json!({"clusterProfileRef": {"name": name, "namespace": inventory}}))
        .collect();
    json!({
        "apiVersion": format!("{GROUP}/v1alpha1"),
        "kind": "PlacementDecision",
        "metadata": {"name": format!("{application}-{index}"), "labels": labels},
        "schedulerName": "skerry",
        "decisions": decisions,
    })
}

/// Brings the PlacementDecisions of the application `name` up to date, if the hub is set to publish
/// them. The resource owns them, so Kubernetes deletes them with it.
pub(crate) async fn publish(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
    client: &Client,
    name: &str,
) -> Result<(), ReconcileError> {
    let inventory = match &hub.settings.inventory {
        Some(inventory) if inventory.publishes_decisions => inventory,
        _ => return Ok(()),
    };
    let request = v1::GetPlacementRequest { name: name.into() };
    let Some(mut placement) = optional(client.placements().get_placement(request).await)? else {
        return Ok(());
    };
    // Only clusters with a ClusterProfile are published. Until the profiles have been listed, every
    // cluster would seem to have none.
    let profiles = &hub.queues[&Kind::ClusterProfile];
    _ = profiles.store.wait_until_ready().await;
    placement
        .clusters
        .retain(|cluster| profiles.get(Some(&inventory.namespace), cluster).is_some());

    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
        GROUP,
        "v1alpha1",
        "PlacementDecision",
    ));
    let api = Api::<DynamicObject>::namespaced_with(
        hub.kube.clone(),
        &object.namespace().unwrap_or_default(),
        &resource,
    );
    let mut existing = api
        .list(&ListParams::default().labels(&format!("{GROUP}/decision-key={}", object.name_any())))
        .await?
        .items;
    existing.retain(|decision| {
        decision
            .owner_references()
            .iter()
            .any(|owner| Some(&owner.uid) == object.meta().uid.as_ref())
    });
    for slice in slices(
        &object.name_any(),
        &inventory.namespace,
        &placement.clusters,
    ) {
        let mut slice: DynamicObject = skerry_model::input::invalid::typed(&slice)?;
        let owner = object.controller_owner_ref(&hub.queues[&kind].resource);
        slice.metadata.owner_references = Some(owner.into_iter().collect());
        let name = slice.name_any();
        let stored = existing
            .extract_if(.., |decision| decision.name_any() == name)
            .next();
        let written = match stored {
            Some(stored) if stored.data == slice.data => continue,
            Some(mut stored) => {
                stored.data = slice.data;
                api.replace(&name, &PostParams::default(), &stored).await
            }
            None => api.create(&PostParams::default(), &slice).await,
        };
        written.map_err(|error| ReconcileError::Unavailable(format!("{name}: {error}")))?;
    }
    for surplus in existing {
        api.delete(&surplus.name_any(), &DeleteParams::default())
            .await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decision_is_cut_into_slices_of_a_hundred() {
        let sizes = |count: usize| -> Vec<usize> {
            let clusters: Vec<String> = (0..count).map(|i| format!("c{i}")).collect();
            slices("web", "fleet", &clusters)
                .iter()
                .map(|slice| slice["decisions"].as_array().unwrap().len())
                .collect()
        };
        assert_eq!(
            [sizes(0), sizes(100), sizes(201)],
            [vec![0], vec![100], vec![100, 100, 1]]
        );
    }
}
