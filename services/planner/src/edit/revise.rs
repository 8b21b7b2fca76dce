//! Making a new revision, from new manifests or new overrides.

use std::collections::BTreeMap;

use skerry_kinds::overrides;
use skerry_model::{
    ObjectKey,
    application::{Application, Revision},
    policy::PolicySpec,
    text,
};
use skerry_runtime::Fault;
use skerry_store::Tx;

use super::Submitted;
use crate::{Planner, contents};

impl Planner {
    /// The application's next revision and what it changes, unless that would be nothing. The caller stores it.
    pub(super) async fn revise(
        &self,
        tx: &mut Tx,
        application: &mut Application,
        submitted: Option<&Submitted>,
        policy: &PolicySpec,
    ) -> Result<Option<(Revision, String)>, Fault> {
        let former = tx.revision(&application.id, application.revision).await?.unwrap_or_default();
        let objects = submitted.map_or(&former.objects, |submitted| &submitted.objects).clone();
        let overrides = overrides::relevant(&policy.overrides, objects.iter().map(|entry| &entry.object.key));
        let mut next = Revision {
            follows: former.number,
            number: former.number.next(),
            objects,
            overrides,
            restores: None,
            counts: application.replicas.clone(),
        };
        let same_overrides = former.overrides.iter().map(|(_, it)| it).eq(next.overrides.iter().map(|(_, it)| it));
        if former.objects == next.objects && same_overrides {
            return Ok(None);
        }
        let checked = match submitted {
            Some(submitted) => overrides::check(&submitted.manifests, &next.overrides),
            None => {
                let wanted = contents::wanted(&application.id, &next.objects, &next.overrides);
                let stored = tx.manifests(&self.vault, &wanted).await?;
                overrides::check(&contents::manifests(application, &next, &stored)?, &next.overrides)
            }
        };
        checked.map_err(|mut invalid| {
            invalid.0.iter_mut().for_each(|it| it.message = format!("in {}, {}", application.id.name, it.message));
            invalid.under("policy.spec")
        })?;
        let rollout = tx.placement(&application.id).await?.and_then(|placement| placement.assignments.rollout);
        next.follows = rollout.map_or(next.follows, |rollout| rollout.standing.stable);
        application.revision = next.number;
        let change = describe(&former, &next, same_overrides);
        Ok(Some((next, change)))
    }
}

fn describe(former: &Revision, next: &Revision, same_overrides: bool) -> String {
    let by_key = |revision: &Revision| -> BTreeMap<ObjectKey, _> {
        revision.objects.iter().map(|entry| (entry.object.key.clone(), entry.clone())).collect()
    };
    let (before, after) = (by_key(former), by_key(next));
    let written = after.iter().filter(|(key, entry)| before.get(key) != Some(entry));
    let written = written
        .map(|(key, _)| format!("{} {}", key.label(), if before.contains_key(key) { "changed" } else { "added" }));
    let removed = before.keys().filter(|key| !after.contains_key(key)).map(|key| format!("{} removed", key.label()));
    text::some_of(removed.chain(written).chain((!same_overrides).then(|| "overrides changed".into())), 3)
}
