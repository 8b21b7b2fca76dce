//! Making a new revision, from new manifests or new overrides.

use std::collections::BTreeMap;

use skerry_kinds::overrides;
use skerry_model::{
    ObjectKey,
    access::Caller,
    application::{Application, Revision},
    policy::PolicySpec,
    text,
};
use skerry_placement::LabelKeys;
use skerry_runtime::ServiceError;
use skerry_store::Tx;

use super::Submitted;
use crate::{Planner, contents};

pub(super) struct Revised {
    pub revision: Revision,
    /// In words.
    pub change: String,
    pub cluster_labels: LabelKeys,
}

impl Planner {
    /// The application's next revision, unless it would change nothing. The caller stores it.
    pub(super) async fn revise(
        &self,
        tx: &mut Tx,
        application: &mut Application,
        submitted: Option<&Submitted>,
        policy: &PolicySpec,
        author: &Caller,
    ) -> Result<Option<Revised>, ServiceError> {
        let former = tx
            .revision(&application.id, application.revision)
            .await?
            .unwrap_or_default();
        let objects = submitted
            .map_or(&former.objects, |submitted| &submitted.objects)
            .clone();
        let overrides = overrides::relevant(
            &policy.overrides,
            objects.iter().map(|entry| &entry.object.key),
        );
        let mut next = Revision {
            follows: former.number,
            number: application.revision.next(),
            objects,
            overrides,
            restores: None,
            counts: application.replicas.clone(),
            author: author.name.clone(),
        };
        let same_overrides = former
            .overrides
            .iter()
            .map(|(_, it)| it)
            .eq(next.overrides.iter().map(|(_, it)| it));
        if former.objects == next.objects && same_overrides {
            return Ok(None);
        }
        let loaded;
        let manifests = match submitted {
            Some(submitted) => &submitted.manifests,
            None => {
                let wanted = contents::wanted(&application.id, &next.objects, &next.overrides);
                loaded = contents::manifests(
                    application,
                    &next,
                    &tx.manifests(&self.vault, &wanted).await?,
                )?;
                &loaded
            }
        };
        overrides::check(manifests, &next.overrides).map_err(|mut invalid| {
            invalid
                .0
                .iter_mut()
                .for_each(|it| it.message = format!("in {}, {}", application.id.name, it.message));
            invalid.under("policy.spec")
        })?;
        let rollout = tx
            .placement(&application.id)
            .await?
            .and_then(|placement| placement.assignments.rollout);
        next.follows = rollout.map_or(next.follows, |rollout| rollout.status.stable);
        application.revision = next.number;
        let change = describe(&former, &next, same_overrides);
        let cluster_labels = LabelKeys::in_revision(&next, manifests);
        Ok(Some(Revised {
            revision: next,
            change,
            cluster_labels,
        }))
    }
}

fn describe(former: &Revision, next: &Revision, same_overrides: bool) -> String {
    let by_key = |revision: &Revision| -> BTreeMap<ObjectKey, _> {
        revision
            .objects
            .iter()
            .map(|entry| (entry.object.key.clone(), entry.clone()))
            .collect()
    };
    let (before, after) = (by_key(former), by_key(next));
    let written = after
        .iter()
        .filter(|(key, entry)| before.get(key) != Some(entry));
    let written = written.map(|(key, _)| {
        format!(
            "{} {}",
            key.label(),
            if before.contains_key(key) {
                "changed"
            } else {
                "added"
            }
        )
    });
    let removed = before
        .keys()
        .filter(|key| !after.contains_key(key))
        .map(|key| format!("{} removed", key.label()));
    text::list_up_to(
        removed
            .chain(written)
            .chain((!same_overrides).then(|| "overrides changed".into())),
        3,
    )
}
