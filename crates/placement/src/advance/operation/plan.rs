//! Lays out the steps of an operation, from a revision's hooks and sync waves.

use std::collections::BTreeSet;

use skerry_kinds::{order, table};
use skerry_model::{
    ObjectKey,
    application::{Revision, RevisionObject},
    hook::{Convention, DeletePolicy, Hook, HookEvent},
    operation::{HookStep, OperationStep},
};

/// The hooks to run at one point: a cluster's own, and those of the fleet that it may be the one to run.
#[derive(Clone, Copy, Default)]
pub(super) struct Events {
    pub cluster: Option<HookEvent>,
    pub fleet: Option<HookEvent>,
}

impl Events {
    pub fn in_cluster(event: Option<HookEvent>) -> Self {
        Self {
            cluster: event,
            fleet: None,
        }
    }

    pub fn everywhere(event: HookEvent) -> Self {
        Self {
            cluster: Some(event),
            fleet: Some(event),
        }
    }
}

/// A hook, and the event for which it is made.
#[derive(Clone, Copy)]
struct Due<'a> {
    key: &'a ObjectKey,
    hook: &'a Hook,
    wave: i32,
    event: HookEvent,
}

/// The hooks for these events, in the order in which they are made.
fn due<'a>(revision: &'a Revision, events: Events) -> Vec<Due<'a>> {
    let mut due = Vec::new();
    for entry in revision.objects.iter() {
        let Some(hook) = entry.hook.as_deref() else {
            continue;
        };
        let event = if hook.fleet {
            events.fleet
        } else {
            events.cluster
        };
        if let Some(event) = event.filter(|event| hook.events.contains(event)) {
            due.push(Due {
                key: &entry.object.key,
                hook,
                wave: entry.wave,
                event,
            });
        }
    }
    // Within one weight Helm goes by name and then by kind, and Argo CD the other way round.
    due.sort_by_key(|it| {
        let name = if it.hook.convention == Convention::Helm {
            it.key.name()
        } else {
            ""
        };
        (it.wave, name, order::of_applying(it.key), it.key)
    });
    due
}

/// Whether `next` may be made without waiting for `last`, the hook before it.
fn goes_with(last: &Due<'_>, next: &Due<'_>) -> bool {
    if last.event != next.event || last.hook.convention != next.hook.convention {
        return false;
    }
    match last.hook.convention {
        Convention::Helm => !table::of(last.key).runs_once,
        Convention::ArgoCd => last.wave == next.wave,
    }
}

fn make(hooks: &[Due<'_>]) -> Vec<OperationStep> {
    let mut steps = Vec::new();
    let mut earlier = Vec::new();
    for together in hooks.chunk_by(goes_with) {
        let hooks = Vec::from_iter(together.iter().map(|it| it.key.clone()));
        let step = HookStep {
            event: together[0].event,
            hooks: hooks.clone(),
            stamp: None,
            earlier: earlier.clone(),
        };
        steps.push(OperationStep::Hooks(step));
        earlier.extend(hooks);
    }
    steps
}

/// Deletes the hooks of one convention that ask for it on success, the last one first.
fn clean_up(hooks: &[Due<'_>], convention: Convention) -> Option<OperationStep> {
    let mut keys = Vec::new();
    for it in hooks.iter().rev() {
        if it.hook.convention == convention
            && it.hook.is_deleted_on(DeletePolicy::Succeeded)
            && !keys.contains(it.key)
        {
            keys.push(it.key.clone());
        }
    }
    if keys.is_empty() {
        None
    } else {
        Some(OperationStep::Cleanup(keys))
    }
}

/// The steps of events that stand alone, as a test does.
pub(super) fn hooks_only(revision: &Revision, events: Events) -> Vec<OperationStep> {
    let hooks = due(revision, events);
    let mut steps = make(&hooks);
    steps.extend(clean_up(&hooks, Convention::Helm));
    steps.extend(clean_up(&hooks, Convention::ArgoCd));
    steps
}

/// The steps of an install, an upgrade or a rollback. `sync` says whether Argo CD's Sync hooks run.
pub(super) fn change(
    revision: &Revision,
    before: Events,
    sync: bool,
    after: Events,
) -> Vec<OperationStep> {
    let pre_hooks = due(revision, before);
    let sync_hooks = if sync {
        due(revision, Events::in_cluster(Some(HookEvent::Sync)))
    } else {
        Vec::new()
    };
    let post_hooks = due(revision, after);

    let mut steps = Vec::new();
    if pre_hooks
        .iter()
        .any(|it| it.hook.fleet || table::of(it.key).runs_once)
    {
        steps.push(OperationStep::AwaitTurn);
    }
    steps.extend(make(&pre_hooks));
    steps.extend(clean_up(&pre_hooks, Convention::Helm));

    let mut waves = BTreeSet::from_iter(revision.regular_objects().map(|entry| entry.wave));
    waves.extend(sync_hooks.iter().map(|it| it.wave));
    let last_wave = waves.pop_last().unwrap_or_default();
    let hooks_of = |wave: i32| {
        make(&Vec::from_iter(
            sync_hooks.iter().filter(|it| it.wave == wave).copied(),
        ))
    };
    for wave in waves {
        steps.push(OperationStep::Wave(wave));
        steps.extend(hooks_of(wave));
        steps.push(OperationStep::AwaitHealth(None));
    }
    steps.push(OperationStep::Apply);
    steps.extend(hooks_of(last_wave));

    // Helm does not wait for health, and the pods of many charts get ready only once a post- hook has run.
    let helm_first = post_hooks
        .iter()
        .take_while(|it| it.hook.convention == Convention::Helm)
        .count();
    let mut post_steps = make(&post_hooks);
    if helm_first < post_hooks.len() {
        post_steps.insert(
            make(&post_hooks[..helm_first]).len(),
            OperationStep::AwaitHealth(None),
        );
    }
    steps.extend(post_steps);
    steps.extend(clean_up(&post_hooks, Convention::Helm));
    // Argo CD's policies go by the outcome of the whole sync.
    steps.extend(clean_up(
        &[pre_hooks, sync_hooks, post_hooks].concat(),
        Convention::ArgoCd,
    ));
    steps
}

pub(super) fn on_failure(revision: &Revision) -> Vec<OperationStep> {
    make(&due(
        revision,
        Events::in_cluster(Some(HookEvent::SyncFail)),
    ))
}

pub(super) fn deletion(revision: &Revision) -> Vec<OperationStep> {
    let mut steps = hooks_only(revision, Events::everywhere(HookEvent::PreDelete));
    steps.push(OperationStep::Withdraw);
    steps.extend(hooks_only(
        revision,
        Events::everywhere(HookEvent::PostDelete),
    ));
    steps
}

/// The hooks to delete once `failed` has failed in this step.
pub(super) fn cleanup_after_failure(
    revision: &Revision,
    step: &HookStep,
    failed: &ObjectKey,
) -> Vec<ObjectKey> {
    let mut keys = Vec::new();
    let others = step
        .earlier
        .iter()
        .chain(&step.hooks)
        .filter(|key| *key != failed);
    for key in [failed].into_iter().chain(others) {
        let Some(hook) = revision.entry(key).and_then(hook_of) else {
            continue;
        };
        // Helm goes by each hook's own outcome, and Argo CD by that of the whole sync.
        let has_succeeded = hook.convention == Convention::Helm && key != failed;
        if hook.is_deleted_on(if has_succeeded {
            DeletePolicy::Succeeded
        } else {
            DeletePolicy::Failed
        }) {
            keys.push(key.clone());
        }
    }
    keys
}

pub(super) fn hook_of(entry: &RevisionObject) -> Option<&Hook> {
    entry.hook.as_deref()
}
