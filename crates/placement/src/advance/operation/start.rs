//! Decides which operation a cluster is in: it goes on with the one that it has, or starts another.

use std::collections::BTreeMap;

use skerry_kinds::table;
use skerry_model::{
    ClusterName, Digest, ObjectKey,
    application::Revision,
    assignment::Assignment,
    decision::OverrideDigests,
    hook::HookEvent,
    operation::{Operation, OperationAction, OperationStep},
};

use super::{
    Operations,
    plan::{self, Events},
};

impl Operations<'_> {
    /// `intent` is what the cluster would be assigned if there were no hooks or waves.
    pub(super) fn choose(
        &self,
        cluster: &ClusterName,
        before: &Assignment,
        intent: &Assignment,
    ) -> Option<Operation> {
        if self.situation.target.is_none() {
            return self.deletion(before, intent);
        }
        let revision = self.revisions.revision(intent.revision?)?;
        // What is adopted runs already. After a restore, that is so in every cluster.
        let is_adopted =
            before.revision.is_none() && self.situation.requests.adopted.contains(cluster);
        if is_adopted || self.situation.present.suspended && intent.sync_options.adopt {
            return None;
        }
        if intent.revision != before.revision {
            return self.change(revision, before, intent);
        }
        let under_way = before.operation.as_deref().cloned();
        let is_free = under_way
            .as_ref()
            .is_none_or(|operation| operation.action == OperationAction::Test);
        if self.situation.requests.test && is_free && !intent.leaving {
            let steps = plan::hooks_only(revision, Events::in_cluster(Some(HookEvent::Test)));
            return Some(hooks_only(
                OperationAction::Test,
                revision,
                steps,
                &intent.override_digests,
            ));
        }
        under_way
    }

    fn change(
        &self,
        revision: &Revision,
        before: &Assignment,
        intent: &Assignment,
    ) -> Option<Operation> {
        if revision
            .objects
            .iter()
            .all(|entry| entry.hook.is_none() && entry.wave == 0)
        {
            return None;
        }
        let unfinished = before.operation.as_deref();
        let owes_pre_install =
            before.revision.is_none() || unfinished.is_some_and(|it| it.owes_pre_install);
        let owes_post_install =
            before.revision.is_none() || unfinished.is_some_and(|it| it.owes_post_install);
        let action = if owes_pre_install {
            OperationAction::Install
        } else if revision.restores.is_some() || intent.revision < before.revision {
            OperationAction::Rollback
        } else {
            OperationAction::Upgrade
        };

        let mut pre = Events::in_cluster(action.before());
        let mut post = Events::in_cluster(if owes_post_install {
            Some(HookEvent::PostInstall)
        } else {
            action.after()
        });
        if action == OperationAction::Rollback
            && !owes_post_install
            && has_nothing_to_undo(revision, before)
        {
            pre.cluster = None;
            post.cluster = None;
        }
        if self.fleet.revision == revision.number {
            pre.fleet = self.fleet.before;
        }
        // Argo CD's hooks have run for the revision that a rollback goes back to.
        let syncs = action != OperationAction::Rollback;
        let steps = plan::change(revision, pre, syncs, post);
        let on_failure = if syncs {
            plan::on_failure(revision)
        } else {
            Vec::new()
        };
        if steps == [OperationStep::Apply] && on_failure.is_empty() {
            return None;
        }
        let has_turn = unfinished.is_some_and(|it| it.has_turn && !it.failed)
            && steps.first() == Some(&OperationStep::AwaitTurn);
        Some(Operation {
            held: self.hold_back(revision, before),
            prunes: false,
            // Its hook for the earlier revision may still be running.
            has_turn,
            owes_pre_install,
            owes_post_install,
            on_failure,
            ..hooks_only(action, revision, steps, &intent.override_digests)
        })
    }

    /// Every object stays at the manifest that it has, so that it is still scaled and repaired meanwhile.
    fn hold_back(
        &self,
        revision: &Revision,
        before: &Assignment,
    ) -> BTreeMap<ObjectKey, Option<Digest>> {
        let former = self
            .situation
            .present
            .objects(before)
            .filter(|entry| !before.leaves_alone(&entry.object.key));
        let former = BTreeMap::from_iter(former.map(|entry| (&entry.object.key, entry)));
        let mut held = BTreeMap::new();
        for entry in revision.regular_objects() {
            let key = &entry.object.key;
            match former.get(key) {
                Some(old)
                    if old.object == entry.object && old.workload_paths == entry.workload_paths =>
                {
                    held.insert(key.clone(), Some(before.digest(old).clone()));
                }
                // A hook may need a new Namespace or CRD.
                None if table::of(key).shared => {}
                _ => {
                    held.insert(key.clone(), None);
                }
            }
        }
        held
    }

    fn deletion(&self, before: &Assignment, intent: &Assignment) -> Option<Operation> {
        if intent.sync_options.orphan || self.situation.requests.skip_hooks {
            return None;
        }
        if before.sync_options.deleting {
            return before.operation.as_deref().cloned();
        }
        // A cluster that never got past its pre-install hooks has nothing for a delete hook to work on.
        if before
            .operation
            .as_ref()
            .is_some_and(|operation| operation.owes_pre_install)
        {
            return None;
        }
        let revision = self.revisions.revision(before.revision?)?;
        let steps = plan::deletion(revision);
        if steps == [OperationStep::Withdraw] {
            return None;
        }
        Some(Operation {
            // A pre-delete hook may remove the application's own objects, and repairing those would fight it.
            held: revision
                .regular_objects()
                .map(|entry| (entry.object.key.clone(), None))
                .collect(),
            prunes: false,
            ..hooks_only(
                OperationAction::Delete,
                revision,
                steps,
                &before.override_digests,
            )
        })
    }
}

/// Whether the revision that is rolled back never reached this cluster.
fn has_nothing_to_undo(revision: &Revision, before: &Assignment) -> bool {
    match before.operation.as_deref() {
        Some(operation) if operation.action != OperationAction::Test => {
            operation.steps.first() == Some(&OperationStep::AwaitTurn)
        }
        _ => revision.restores.is_some() && revision.restores == before.revision,
    }
}

/// An operation that holds nothing back. `variants` are the cluster's.
pub(super) fn hooks_only(
    action: OperationAction,
    revision: &Revision,
    steps: Vec<OperationStep>,
    variants: &OverrideDigests,
) -> Operation {
    let mut operation = Operation {
        action,
        revision: revision.number,
        steps,
        prunes: true,
        ..Operation::default()
    };
    for entry in revision.hooks() {
        if let Some(digest) = variants.get(&entry.object.key) {
            operation
                .override_digests
                .insert(entry.object.key.clone(), digest.clone());
        }
    }
    operation
}
