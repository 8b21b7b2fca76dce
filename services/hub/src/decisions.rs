//! Publishes an application's clusters as SIG Multicluster's PlacementDecisions, which have no place for counts.

use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, PostParams},
};
use serde_json::{Value, json};
use skerry_api::{client::Client, v1};

use crate::{
    Hub,
    kind::Kind,
    profiles::GROUP,
    trouble::{ReconcileError, found},
};

const PER_SLICE: usize = 100;

/// There is always a first, so that "nowhere" can be told from "not decided".
fn slices(application: &str, inventory: &str, clusters: &[String]) -> Vec<Value> {
    let slice = |(i, clusters): (usize, &[String])| {
        let labels = json!({
            format!("{GROUP}/placement-key"): application,
            format!("{GROUP}/decision-key"): application,
            format!("{GROUP}/decision-index"): i.to_string(),
        });
        let decisions = clusters
            .iter()
            .map(|name| json!({"clusterProfileRef": {"name": name, "namespace": inventory}}));
        json!({
            "apiVersion": format!("{GROUP}/v1alpha1"), "kind": "PlacementDecision",
            "metadata": {"name": format!("{application}-{i}"), "labels": labels},
            "schedulerName": "skerry", "decisions": Vec::from_iter(decisions),
        })
    };
    clusters
        .chunks(PER_SLICE)
        .chain(clusters.is_empty().then_some(clusters))
        .enumerate()
        .map(slice)
        .collect()
}

/// They belong to the resource, and so go with it.
pub(crate) async fn publish(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
    client: &Client,
    name: &str,
) -> Result<(), ReconcileError> {
    let Some(inventory) = hub
        .settings
        .inventory
        .as_ref()
        .filter(|it| it.publishes_decisions)
    else {
        return Ok(());
    };
    let request = v1::GetPlacementRequest { name: name.into() };
    let Some(mut placement) = found(client.placements().get_placement(request).await)? else {
        return Ok(());
    };
    // Before the profiles have been listed, every cluster would seem to have none.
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
    let mut present = api
        .list(&ListParams::default().labels(&format!("{GROUP}/decision-key={}", object.name_any())))
        .await?
        .items;
    present.retain(|it| {
        it.owner_references()
            .iter()
            .any(|owner| Some(&owner.uid) == object.meta().uid.as_ref())
    });
    for slice in slices(
        &object.name_any(),
        &inventory.namespace,
        &placement.clusters,
    ) {
        let mut slice: DynamicObject = skerry_model::input::invalid::typed(&slice)?;
        slice.metadata.owner_references = Some(Vec::from_iter(
            object.controller_owner_ref(&hub.queues[&kind].resource),
        ));
        let name = slice.name_any();
        let written = match present.extract_if(.., |it| it.name_any() == name).next() {
            Some(held) if held.data == slice.data => continue,
            Some(held) => {
                api.replace(
                    &name,
                    &PostParams::default(),
                    &DynamicObject {
                        data: slice.data,
                        ..held
                    },
                )
                .await
            }
            None => api.create(&PostParams::default(), &slice).await,
        };
        written.map_err(|error| ReconcileError::Unavailable(format!("{name}: {error}")))?;
    }
    for surplus in present {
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
        let sizes = |count: usize| {
            let all = slices(
                "web",
                "fleet",
                &Vec::from_iter((0..count).map(|i| format!("c{i}"))),
            );
            Vec::from_iter(
                all.iter()
                    .map(|it| it["decisions"].as_array().unwrap().len()),
            )
        };
        assert_eq!(
            [sizes(0), sizes(100), sizes(201)],
            [vec![0], vec![100], vec![100, 100, 1]]
        );
    }
}
