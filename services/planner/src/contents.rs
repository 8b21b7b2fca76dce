//! Reads from stored manifests what a decision needs to know.

use std::collections::BTreeMap;

use serde_json::Value;
use skerry_kinds::{accept::Manifest, contents};
use skerry_model::{AppId, documents, workload::Contents};
use skerry_runtime::Fault;
use skerry_store::placements::Case;

use crate::Planner;

impl Planner {
    pub(crate) async fn contents(&self, cases: &[&Case]) -> Result<BTreeMap<AppId, Contents>, Fault> {
        let wanted = Vec::from_iter(cases.iter().flat_map(|case| {
            let read = case.revision.objects.iter().filter(|entry| contents::is_read(&entry.object.key));
            read.map(|entry| (case.application.id.clone(), entry.digest.clone()))
        }));
        let stored =
            if wanted.is_empty() { BTreeMap::new() } else { self.store.manifests(&self.vault, &wanted).await? };
        let gathered = cases.iter().map(|Case { application, revision, .. }| {
            let manifests = revision.objects.iter().map(|entry| {
                let (key, json) = (&entry.object.key, stored.get(&(application.id.clone(), entry.digest.clone())));
                let body = json
                    .and_then(|json| documents::from_json(json).ok())
                    .or((!contents::is_read(key)).then_some(Value::Null));
                let body = body
                    .ok_or_else(|| Fault::NotFound(format!("the manifest of {} in {}", key.label(), application.id)))?;
                Ok(Manifest { object: entry.object.clone(), body, replicas: application.replicas.get(key).copied() })
            });
            Ok((application.id.clone(), contents::gather(&manifests.collect::<Result<Vec<_>, Fault>>()?)?))
        });
        gathered.collect()
    }
}
