//! Finds the applications that read certain cluster labels. Only those can be moved by a change to
//! the labels. An application reads a label through the manifests and overrides of its revisions,
//! its placement policy, or the profile that scores clusters for it.

use std::collections::BTreeSet;

use skerry_model::{AppId, spec::setting::SettingValue};
use skerry_placement::LabelKeys;
use skerry_runtime::ServiceError;
use skerry_store::{Store, db::page::PageRequest};

use super::{Affected, CHUNK_SIZE, Forecaster};

/// How many scoring profiles are read at a time.
const PROFILE_PAGE_SIZE: u16 = 1000;

impl Forecaster {
    /// The applications that depend on one of these labels, and those whose stored records are
    /// unreadable, since they might.
    pub(super) async fn readers_of_labels(
        &self,
        labels: &LabelKeys,
    ) -> Result<Vec<AppId>, ServiceError> {
        let store = &self.runner.store;
        let mut readers = self.index_older_revisions().await?;
        readers.extend(store.readers_of_labels(&labels.0).await?);
        readers.extend(readers_through_policies(store, labels).await?);
        readers.extend(readers_through_profiles(store, labels).await?);
        Ok(readers.into_iter().collect())
    }

    /// Works out and stores which labels a revision reads, for each revision that was stored
    /// without that index. Returns the applications that cannot be read, and so stay unindexed.
    async fn index_older_revisions(&self) -> Result<BTreeSet<AppId>, ServiceError> {
        let store = &self.runner.store;
        let mut unreadable = BTreeSet::new();
        for ids in store.unindexed_applications().await?.chunks(CHUNK_SIZE) {
            let chunk = self.load(ids, &Affected::default()).await?;
            unreadable.extend(chunk.unreadable.into_keys());
            let mut index_entries = Vec::new();
            for input in &chunk.inputs {
                let labels = LabelKeys::in_revision(&input.revision, &input.manifests);
                index_entries.push((input.id.clone(), input.revision.number, labels.0));
            }
            store.index_labels(&index_entries).await?;
        }
        Ok(unreadable)
    }
}

/// The applications whose policy reads one of the labels, or mentions one and cannot be parsed.
async fn readers_through_policies(
    store: &Store,
    labels: &LabelKeys,
) -> Result<Vec<AppId>, ServiceError> {
    let mut reading_policies = Vec::new();
    for (id, policy) in store.policies_mentioning(&labels.0).await? {
        let Some(policy) = policy else {
            reading_policies.push(id);
            continue;
        };
        let mut labels_read = LabelKeys::default();
        labels_read.add_policy(&policy.spec);
        if labels_read.overlaps(labels) {
            reading_policies.push(id);
        }
    }
    if reading_policies.is_empty() {
        return Ok(Vec::new());
    }
    Ok(store.users_of_policies(&reading_policies).await?)
}

/// The applications whose scoring profile reads one of the labels.
async fn readers_through_profiles(
    store: &Store,
    labels: &LabelKeys,
) -> Result<Vec<AppId>, ServiceError> {
    let all_profiles = SettingValue::profile_key("");
    let mut request = PageRequest {
        size: PROFILE_PAGE_SIZE,
        ..PageRequest::default()
    };
    let mut readers = Vec::new();
    loop {
        let page = store.settings(&all_profiles, &request).await?;
        for setting in &page.items {
            let Some((name, profile)) = setting.profile() else {
                continue;
            };
            let mut labels_read = LabelKeys::default();
            labels_read.add_profile(profile);
            if labels_read.overlaps(labels) {
                readers.extend(
                    store
                        .users_of_profile(&SettingValue::profile_key(name))
                        .await?,
                );
            }
        }
        match page.next {
            Some(next) => request.after = next,
            None => return Ok(readers),
        }
    }
}
