//! Lists the steps of an operation, from a revision's hooks and sync waves.
//!
//! Each hook follows the conventions of the tool that it was written for, Helm or Argo CD. They
//! differ in the order of hooks, in what they wait for, and in when they delete a hook.
//!
//! An *operation* is one cluster's install, upgrade, rollback, test or deletion of an application.
//! A *revision* is one numbered version of the application's manifests.

use std::collections::BTreeSet;

use skerry_kinds::table::{self, order};
use skerry_model::{
    ObjectKey,
    plan::operation::{HookStep, OperationStep},
    spec::{
        hook::{Convention, DeletePolicy, Hook, HookEvent},
        revision::Revision,
    },
};

/// Selects the hooks that run at one point of an operation. The default selects none.
#[derive(Clone, Copy, Default)]
pub(super) struct HookEvents {
    /// The event for the hooks that run in every cluster.
    pub cluster: Option<HookEvent>,
    /// The event for the hooks that run once for the fleet, possibly in this cluster.
    pub fleet: Option<HookEvent>,
}

impl HookEvents {
    pub fn in_cluster(event: HookEvent) -> Self {
        Self {
            cluster: Some(event),
            fleet: None,
        }
    }

    fn in_cluster_and_fleet(event: HookEvent) -> Self {
        Self {
            cluster: Some(event),
            fleet: Some(event),
        }
    }
}

/// Selects the hooks of an install, an upgrade or a rollback.
#[derive(Clone, Copy, Default)]
pub(super) struct ChangeEvents {
    /// The hooks that run before any object is applied.
    pub pre: HookEvents,
    /// The hooks that run within the sync waves.
    pub sync: HookEvents,
    /// The hooks that run after every object is applied.
    pub post: HookEvents,
}

/// A hook that is to run, and the event for which it runs.
#[derive(Clone, Copy)]
struct SelectedHook<'a> {
    key: &'a ObjectKey,
    hook: &'a Hook,
    /// Argo CD's sync wave, or Helm's hook weight.
    wave: i32,
    event: HookEvent,
}

/// Returns the steps of an install, an upgrade or a rollback.
pub(super) fn revision_change(revision: &Revision, events: ChangeEvents) -> Vec<OperationStep> {
    let pre_hooks = select_hooks(revision, events.pre);
    let sync_hooks = select_hooks(revision, events.sync);
    let post_hooks = select_hooks(revision, events.post);

    let mut steps = Vec::new();
    // Clusters take turns at pre- hooks that run something, such as a database migration.
    if pre_hooks
        .iter()
        .any(|selected| selected.hook.fleet || table::of(selected.key).runs_once)
    {
        steps.push(OperationStep::AwaitTurn);
    }
    steps.extend(hook_steps(&pre_hooks));
    steps.extend(cleanup_step(&pre_hooks, Convention::Helm));
    steps.extend(wave_steps(revision, &sync_hooks));
    steps.extend(post_hook_steps(&post_hooks));
    steps.extend(cleanup_step(&post_hooks, Convention::Helm));
    // Argo CD's delete policies go by the outcome of the whole sync, so its hooks are deleted last.
    let all_hooks = [pre_hooks, sync_hooks, post_hooks].concat();
    steps.extend(cleanup_step(&all_hooks, Convention::ArgoCd));
    steps
}

/// Returns the steps that run the hooks for `events` and apply nothing else, as a test does.
pub(super) fn hooks_only(revision: &Revision, events: HookEvents) -> Vec<OperationStep> {
    let hooks = select_hooks(revision, events);
    let mut steps = hook_steps(&hooks);
    steps.extend(cleanup_step(&hooks, Convention::Helm));
    steps.extend(cleanup_step(&hooks, Convention::ArgoCd));
    steps
}

/// Returns the steps that run Argo CD's SyncFail hooks.
pub(super) fn on_failure(revision: &Revision) -> Vec<OperationStep> {
    hook_steps(&select_hooks(
        revision,
        HookEvents::in_cluster(HookEvent::SyncFail),
    ))
}

/// Returns the steps that remove the application from a cluster, between its delete hooks.
pub(super) fn deletion(revision: &Revision) -> Vec<OperationStep> {
    let pre_delete = HookEvents::in_cluster_and_fleet(HookEvent::PreDelete);
    let post_delete = HookEvents::in_cluster_and_fleet(HookEvent::PostDelete);
    let mut steps = hooks_only(revision, pre_delete);
    steps.push(OperationStep::Withdraw);
    steps.extend(hooks_only(revision, post_delete));
    steps
}

/// Returns the hooks to delete after the hook `failed` has failed in `step`.
pub(super) fn cleanup_after_failure(
    revision: &Revision,
    step: &HookStep,
    failed: &ObjectKey,
) -> Vec<ObjectKey> {
    let others = step
        .earlier
        .iter()
        .chain(&step.hooks)
        .filter(|key| *key != failed);
    let mut keys = Vec::new();
    for key in [failed].into_iter().chain(others) {
        let Some(hook) = find_hook(revision, key) else {
            continue;
        };
        // Helm goes by each hook's own outcome, and Argo CD by the outcome of the whole sync.
        let outcome = if hook.convention == Convention::Helm && key != failed {
            DeletePolicy::Succeeded
        } else {
            DeletePolicy::Failed
        };
        if hook.is_deleted_on(outcome) {
            keys.push(key.clone());
        }
    }
    keys
}

pub(super) fn find_hook<'a>(revision: &'a Revision, key: &ObjectKey) -> Option<&'a Hook> {
    revision.entry(key)?.hook.as_deref()
}

/// Returns the revision's hooks for `events`, in the order in which they are created.
fn select_hooks<'a>(revision: &'a Revision, events: HookEvents) -> Vec<SelectedHook<'a>> {
    let mut hooks = Vec::new();
    for entry in revision.objects.iter() {
        let Some(hook) = entry.hook.as_deref() else {
            continue;
        };
        let event = if hook.fleet {
            events.fleet
        } else {
            events.cluster
        };
        if let Some(event) = event
            && hook.events.contains(&event)
        {
            hooks.push(SelectedHook {
                key: &entry.object.key,
                hook,
                wave: entry.wave,
                event,
            });
        }
    }
    // Within one weight or wave, Helm sorts by name and then by kind, and Argo CD by kind first.
    hooks.sort_by_key(|selected| {
        let helm_name = match selected.hook.convention {
            Convention::Helm => selected.key.name(),
            Convention::ArgoCd => "",
        };
        (
            selected.wave,
            helm_name,
            order::apply_rank(selected.key),
            selected.key,
        )
    });
    hooks
}

/// Returns the steps that apply the sync waves in order, each with its Sync hooks. Every wave but
/// the last must be healthy before the next one begins.
fn wave_steps(revision: &Revision, sync_hooks: &[SelectedHook<'_>]) -> Vec<OperationStep> {
    let mut waves: BTreeSet<i32> = revision.regular_objects().map(|entry| entry.wave).collect();
    waves.extend(sync_hooks.iter().map(|selected| selected.wave));
    let last_wave = waves.pop_last().unwrap_or_default();
    let hook_steps_in = |wave: i32| {
        let hooks: Vec<_> = sync_hooks
            .iter()
            .filter(|selected| selected.wave == wave)
            .copied()
            .collect();
        hook_steps(&hooks)
    };

    let mut steps = Vec::new();
    for wave in waves {
        steps.push(OperationStep::Wave(wave));
        steps.extend(hook_steps_in(wave));
        steps.push(OperationStep::AwaitHealth(None));
    }
    steps.push(OperationStep::Apply);
    steps.extend(hook_steps_in(last_wave));
    steps
}

/// Returns the steps of the post- hooks, with a wait for health before the first of Argo CD's. Helm
/// does not wait for health, and the pods of many charts get ready only after a post- hook has run.
fn post_hook_steps(hooks: &[SelectedHook<'_>]) -> Vec<OperationStep> {
    let mut steps = hook_steps(hooks);
    let first_of_argo_cd = hooks
        .iter()
        .position(|selected| selected.hook.convention != Convention::Helm);
    if let Some(index) = first_of_argo_cd {
        let helm_steps = hook_steps(&hooks[..index]).len();
        steps.insert(helm_steps, OperationStep::AwaitHealth(None));
    }
    steps
}

/// Returns one step for each group of consecutive hooks that are created together.
fn hook_steps(hooks: &[SelectedHook<'_>]) -> Vec<OperationStep> {
    let mut steps = Vec::new();
    let mut earlier = Vec::new();
    for group in hooks.chunk_by(are_created_together) {
        let keys: Vec<ObjectKey> = group.iter().map(|selected| selected.key.clone()).collect();
        steps.push(OperationStep::Hooks(HookStep {
            event: group[0].event,
            hooks: keys.clone(),
            stamp: None,
            earlier: earlier.clone(),
        }));
        earlier.extend(keys);
    }
    steps
}

/// Says whether `second` may be created without waiting for `first`, the hook just before it. Helm
/// waits for each Job and Pod, and Argo CD for each wave.
fn are_created_together(first: &SelectedHook<'_>, second: &SelectedHook<'_>) -> bool {
    if first.event != second.event || first.hook.convention != second.hook.convention {
        return false;
    }
    match first.hook.convention {
        Convention::Helm => !table::of(first.key).runs_once,
        Convention::ArgoCd => first.wave == second.wave,
    }
}

/// Returns the step that deletes the hooks of one convention that ask to be deleted on success, in
/// reverse order. Returns `None` if there are no such hooks.
fn cleanup_step(hooks: &[SelectedHook<'_>], convention: Convention) -> Option<OperationStep> {
    let mut keys = Vec::new();
    for selected in hooks.iter().rev() {
        if selected.hook.convention == convention
            && selected.hook.is_deleted_on(DeletePolicy::Succeeded)
            && !keys.contains(selected.key)
        {
            keys.push(selected.key.clone());
        }
    }
    if keys.is_empty() {
        None
    } else {
        Some(OperationStep::Cleanup(keys))
    }
}
