//! Manifests made ready to store, before any lock is taken.

use std::{collections::BTreeMap, sync::Arc};

use skerry_kinds::{
    accept::{Accepted, accept},
    contents,
};
use skerry_model::{AppId, ObjectKey, application::RevisionObject, workload::Contents};
use skerry_runtime::Fault;
use skerry_store::Vault;

pub(crate) struct Submitted {
    pub objects: Arc<[RevisionObject]>,
    /// In the order of `objects`.
    pub json: Vec<Vec<u8>>,
    pub replicas: BTreeMap<ObjectKey, u32>,
    pub contents: Contents,
    pub warnings: Vec<String>,
}

impl Submitted {
    /// Large manifests take a while to check, so this runs off the threads that serve calls.
    pub async fn accept(
        vault: &Vault,
        id: &AppId,
        manifests: Vec<Vec<u8>>,
        allow_unknown_fields: bool,
    ) -> Result<Self, Fault> {
        let (vault, namespace) = (vault.clone(), id.namespace.clone());
        let submitted = tokio::task::spawn_blocking(move || {
            let accepted = accept(&namespace, &manifests, allow_unknown_fields);
            let Accepted { manifests, warnings } =
                accepted.map_err(|invalid| invalid.under("application.manifests"))?;
            let json = Vec::from_iter(manifests.iter().map(|manifest| manifest.body.to_string().into_bytes()));
            let objects = manifests.iter().zip(&json);
            let objects = objects
                .map(|(manifest, json)| RevisionObject { object: manifest.object.clone(), digest: vault.digest(json) })
                .collect();
            let replicas = manifests
                .iter()
                .filter_map(|manifest| Some((manifest.object.key.clone(), manifest.replicas?)))
                .collect();
            Ok(Self { objects, json, replicas, contents: contents::gather(&manifests)?, warnings })
        });
        submitted.await.map_err(|error| Fault::Unavailable(error.to_string()))?
    }
}
