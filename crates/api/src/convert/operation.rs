//! Converts hooks, operations and runs to and from the API's messages.
//!
//! A hook is an object that is created at an event, as in Helm or Argo CD. An operation is a change
//! in one cluster, such as an install or an upgrade, that takes several steps because of hooks or
//! sync waves. A run is the record of a Job or a Pod that runs to completion, and a run report is
//! what the reconciler found of that Job or Pod in its cluster.
//!
//! On the wire, `variants` are the digests of the hook manifests that overrides give the cluster,
//! and `stamp` is the serial (version number) of the assignment at which the present step began.

use skerry_model::{
    Digest, Invalid, RevisionNumber, Serial,
    plan::{
        marker::ContentMarker,
        operation::{HookStep, Operation, OperationAction, OperationStep},
        run::{Run, RunReport, RunState},
    },
    spec::hook::{DeletePolicy, Hook, HookEvent},
};

use super::{parse, parse_all, parse_map, to_string_map, to_strings};
use crate::{internal, v1};

impl From<&Hook> for internal::Hook {
    fn from(hook: &Hook) -> Self {
        Self {
            has_delete_policy: !hook.delete_policies.is_empty(),
            before_creation: hook.is_deleted_on(DeletePolicy::BeforeCreation),
        }
    }
}

/// The reconciler needs to know only whether there is a delete policy, and whether it includes
/// `BeforeCreation`. So `Succeeded` stands in for every other policy.
impl From<internal::Hook> for Hook {
    fn from(wire: internal::Hook) -> Self {
        let mut hook = Hook::default();
        if wire.before_creation {
            hook.delete_policies.insert(DeletePolicy::BeforeCreation);
        } else if wire.has_delete_policy {
            hook.delete_policies.insert(DeletePolicy::Succeeded);
        }
        hook
    }
}

/// Parses the name of a hook event. An empty name means none.
pub(super) fn parse_event(text: &str) -> Result<Option<HookEvent>, Invalid> {
    match HookEvent::named(text) {
        None if !text.is_empty() => Err(Invalid::at("event", format!("{text:?} is not known"))),
        event => Ok(event),
    }
}

/// Returns the name of a hook event, or an empty string for none.
pub(super) fn event_name(event: Option<HookEvent>) -> String {
    event.map_or("", HookEvent::name).into()
}

impl From<&Operation> for internal::Operation {
    fn from(operation: &Operation) -> Self {
        let step = operation.hooks();
        Self {
            action: operation.action.name().into(),
            revision: operation.revision.0,
            held: to_string_map(&operation.held, |digest| {
                digest
                    .as_ref()
                    .map(|digest| digest.0.to_string())
                    .unwrap_or_default()
            }),
            variants: to_string_map(&operation.override_digests, |digest| digest.0.to_string()),
            prunes: operation.prunes,
            hooks: step.map(|step| to_strings(&step.hooks)).unwrap_or_default(),
            event: event_name(step.map(|step| step.event)),
            stamp: step.and_then(|step| step.stamp).unwrap_or_default().0,
            cleanup: to_strings(operation.cleanup()),
            message: operation.message.clone(),
            failed: operation.failed,
        }
    }
}

/// Only the operation's present step is sent, and only if it creates or deletes hooks. So the
/// result has at most one step.
impl TryFrom<internal::Operation> for Operation {
    type Error = Invalid;

    fn try_from(wire: internal::Operation) -> Result<Self, Invalid> {
        let mut steps = Vec::new();
        if let Some(event) = parse_event(&wire.event)? {
            let hooks = parse_all("hooks", &wire.hooks)?;
            steps.push(OperationStep::Hooks(HookStep {
                event,
                hooks,
                stamp: Some(Serial(wire.stamp)),
                earlier: Vec::new(),
            }));
        } else if !wire.cleanup.is_empty() {
            steps.push(OperationStep::Cleanup(parse_all("cleanup", &wire.cleanup)?));
        }
        let optional_digest = |digest: String| {
            Ok(if digest.is_empty() {
                None
            } else {
                Some(Digest(digest.into()))
            })
        };
        Ok(Self {
            action: OperationAction::named(&wire.action)
                .ok_or_else(|| Invalid::at("action", "not known"))?,
            revision: RevisionNumber(wire.revision),
            steps,
            held: parse_map("held", wire.held, optional_digest)?,
            override_digests: parse_map("variants", wire.variants, |digest| {
                Ok(Digest(digest.into()))
            })?,
            prunes: wire.prunes,
            message: wire.message,
            failed: wire.failed,
            ..Self::default()
        })
    }
}

impl From<RunState> for v1::RunState {
    fn from(state: RunState) -> Self {
        match state {
            RunState::Pending => Self::Pending,
            RunState::Running => Self::Running,
            RunState::Succeeded => Self::Succeeded,
            RunState::Failed => Self::Failed,
            RunState::Unknown => Self::Unknown,
        }
    }
}

impl From<&RunReport> for internal::RunReport {
    fn from(report: &RunReport) -> Self {
        Self {
            key: report.key.to_string(),
            content: report.content.0.clone(),
            state: v1::RunState::from(report.state).into(),
            message: report.message.clone(),
        }
    }
}

impl TryFrom<internal::RunReport> for RunReport {
    type Error = Invalid;

    fn try_from(wire: internal::RunReport) -> Result<Self, Invalid> {
        let state = match wire.state() {
            v1::RunState::Unspecified => return Err(Invalid::at("state", "required")),
            v1::RunState::Pending => RunState::Pending,
            v1::RunState::Running => RunState::Running,
            v1::RunState::Succeeded => RunState::Succeeded,
            v1::RunState::Failed => RunState::Failed,
            v1::RunState::Unknown => RunState::Unknown,
        };
        Ok(Self {
            key: parse("key", &wire.key)?,
            content: ContentMarker(wire.content),
            state,
            message: wire.message,
        })
    }
}

impl From<&Run> for internal::Run {
    fn from(run: &Run) -> Self {
        Self {
            report: Some((&run.report(run.state, run.message.clone())).into()),
            cluster: run.cluster.to_string(),
            event: event_name(run.event),
            revision: run.revision.map(|number| number.0),
            digest: run.digest.0.to_string(),
        }
    }
}

impl TryFrom<internal::Run> for Run {
    type Error = Invalid;

    fn try_from(wire: internal::Run) -> Result<Self, Invalid> {
        let RunReport {
            key,
            content,
            state,
            message,
        } = wire.report.unwrap_or_default().try_into()?;
        Ok(Self {
            key,
            cluster: parse("cluster", &wire.cluster)?,
            event: parse_event(&wire.event)?,
            revision: wire.revision.map(RevisionNumber),
            digest: Digest(wire.digest.into()),
            content,
            state,
            message,
            superseded: false,
        })
    }
}

impl From<&Run> for v1::HookRun {
    fn from(run: &Run) -> Self {
        Self {
            object: Some((&run.key).into()),
            cluster: run.cluster.to_string(),
            event: event_name(run.event),
            revision: run.revision.unwrap_or_default().0,
            state: v1::RunState::from(run.state).into(),
            message: run.message.clone(),
        }
    }
}
