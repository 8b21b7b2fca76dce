//! Carries out an assignment's removals in their order. Each kind has gone before the next is touched.

mod in_use;
mod parting;
mod shared;

use in_use::Pruning;
use serde_json::{Value, json};
use skerry_kinds::{annotations::Removal, needs, order, table};
use skerry_model::{
    ObjectKey,
    assignment::{Assignment, DesiredState},
    operation::OperationAction,
    outcome::ProblemKind,
};

use crate::{
    execute::Execution,
    failure::Failure,
    remove::{How, Removed},
    write::Writer,
};

/// Why an object has not gone yet.
struct Delay {
    kind: ProblemKind,
    message: String,
}

impl Delay {
    fn in_use(message: String) -> Option<Self> {
        Some(Self {
            kind: ProblemKind::InUse,
            message,
        })
    }

    fn terminating(message: &str) -> Option<Self> {
        Some(Self {
            kind: ProblemKind::Terminating,
            message: message.into(),
        })
    }
}

fn reason(assignment: &Assignment) -> Removal {
    match assignment.revision {
        Some(_) => Removal::Prune,
        None if assignment.sync_options.deleting => Removal::Delete,
        None => Removal::Move,
    }
}

impl Execution {
    pub(crate) async fn prune(&mut self, writer: &Writer<'_>, orders: &DesiredState) {
        let assignment = writer.assignment;
        if assignment
            .operation
            .as_ref()
            .is_some_and(|operation| !operation.prunes)
        {
            return;
        }
        // A post-delete hook needs its Namespace, and may need a CRD or a claim.
        let has_hooks_to_come = assignment
            .operation
            .as_ref()
            .is_some_and(|it| it.action == OperationAction::Delete);
        let keys = assignment.prune.iter().map(|object| &object.key);
        let keys =
            Vec::from_iter(keys.filter(|key| !has_hooks_to_come || !table::of(key).left_behind));
        let step_of = |key: &ObjectKey| (assignment.prune_waves.get(key), order::of_removing(key));

        let mut pruning = Pruning::new(writer, orders);
        let mut remaining = keys.len();
        for step in keys.chunk_by(|a, b| step_of(a) == step_of(b)) {
            remaining -= step.len();
            if !table::of(step[0]).is_custom() && !self.operator_may_go(writer).await {
                return;
            }
            for &key in step {
                if self.journal.removed.contains(key) {
                    continue;
                }
                match self.prune_one(&mut pruning, key, remaining > 0).await {
                    Ok(Some(delay)) => self.report(key, delay.kind, &delay.message),
                    Ok(None) if pruning.kept.contains(&key) => {}
                    Ok(None) => _ = self.journal.removed.insert(key.clone()),
                    Err(failure) if self.fail_removal(key, &failure) => return,
                    Err(_) => {}
                }
            }
            if self
                .outcome
                .problems
                .iter()
                .any(|problem| problem.kind != ProblemKind::InUse)
            {
                return;
            }
        }
        for key in assignment.release.iter().map(|object| &object.key) {
            let result = match pruning.is_assigned_under_another_key(key).await {
                Ok(true) => continue,
                Ok(false) => self.release(writer, key).await,
                Err(failure) => Err(failure),
            };
            if result.is_err_and(|failure| self.fail_removal(key, &failure)) {
                return;
            }
        }
    }

    /// Says whether the failure ends the execution.
    pub(crate) fn fail_removal(&mut self, key: &ObjectKey, failure: &Failure) -> bool {
        // No change to a manifest can cure a refused deletion.
        let kind = failure.kind(false).min(ProblemKind::Blocked);
        self.fail(key, failure, kind, &format!("cannot remove it: {failure}"));
        failure.stops_everything()
    }

    async fn prune_one<'a>(
        &self,
        pruning: &mut Pruning<'a>,
        key: &'a ObjectKey,
        has_followers: bool,
    ) -> Result<Option<Delay>, Failure> {
        let writer = pruning.writer;
        if pruning.is_assigned_under_another_key(key).await? {
            return Ok(None);
        }
        if let Some(need) = pruning.need_for(key).await?
            && writer.would_delete(key).await?
        {
            return Ok(Delay::in_use(need));
        }
        if table::of(key).left_behind
            && let Some(holder) = self.holder_of(pruning, key).await?
        {
            tracing::warn!(cluster = %self.cluster, object = %key, holder, "did not purge what is still needed");
            return writer.remove(key, How::Release).await.map(|_| None);
        }
        Ok(
            match writer
                .remove(key, How::Prune(reason(writer.assignment)))
                .await?
            {
                Removed::Terminating => {
                    Delay::terminating("it has been deleted, and is still terminating")
                }
                Removed::Gone if has_followers && pruning.has_pods(key).await? => {
                    Delay::terminating("it has been deleted, and its pods are still stopping")
                }
                Removed::Kept => {
                    pruning.kept.push(key);
                    None
                }
                Removed::Gone | Removed::Left => None,
            },
        )
    }

    /// Deletes the object that a refused one is to replace, if that is what the member refused it for.
    pub(crate) async fn make_way(
        writer: &Writer<'_>,
        key: &ObjectKey,
        manifest: &Value,
        refusal: &str,
    ) -> Result<bool, Failure> {
        let pruned = writer.assignment.prune.iter().map(|object| &object.key);
        for old in pruned.filter(|old| old.group_and_kind() == key.group_and_kind()) {
            let Some((resource, _)) = writer.find(old).await? else {
                continue;
            };
            let Some(live) = writer.member.get(&resource, old).await? else {
                continue;
            };
            if needs::is_in_the_way(&json!(live), manifest, refusal) {
                let removed = writer.remove(old, How::Prune(Removal::Prune)).await?;
                return Ok(matches!(removed, Removed::Gone | Removed::Terminating));
            }
        }
        Ok(false)
    }
}
