//! Records on an application who changed it and why, and which manager it belongs to.
//!
//! A manager is a program, such as Skerry's hub, that applies the application. Other callers may
//! then not change what the application is, unless they take it over.

use skerry_model::{
    access::Caller,
    spec::{
        application::Application,
        cause::{Cause, CauseKind},
    },
};
use skerry_runtime::{ServiceError, telemetry};

/// One thing that a call did to an application, as the application's history will show it.
#[derive(Clone)]
pub(crate) struct Change {
    pub kind: CauseKind,
    /// Such as "Deployment/web scaled from 2 to 5".
    pub message: String,
}

impl Change {
    pub fn new(kind: CauseKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
        }
    }
}

/// Starts a new generation of the application, with this change by this caller as its cause.
///
/// If the caller is not an admin, the member clusters from now on get only those of the
/// application's objects that their `edit` ClusterRole covers.
pub(crate) fn start_generation(application: &mut Application, caller: &Caller, change: Change) {
    if !caller.is_admin() {
        application.restricted_to_edit_role = true;
    }
    application.trace = telemetry::trace();
    let cause = Cause {
        kind: change.kind,
        message: change.message,
        actor: caller.name.clone(),
    };
    application.record(cause, application.trace.time);
}

/// Lifts the restriction to the `edit` role if the caller is an admin, because an admin who applies
/// an application's manifests answers for all of it. Returns the change, if there is one.
pub(crate) fn lift_restriction(application: &mut Application, caller: &Caller) -> Option<Change> {
    if !caller.is_admin() || !application.restricted_to_edit_role {
        return None;
    }
    application.restricted_to_edit_role = false;
    Some(Change::new(CauseKind::Updated, "applied by an admin"))
}

/// Fails unless the caller is the application's manager, or takes it over. Returns the change, if
/// the application has a new manager.
pub(crate) fn claim_as_manager(
    application: &mut Application,
    caller: &Caller,
) -> Result<Option<Change>, ServiceError> {
    let resource = format!("application {}", application.id);
    let message = caller
        .manager
        .claim(&mut application.manager, resource)
        .map_err(ServiceError::ManagedByOther)?;
    Ok(message.map(|message| Change::new(CauseKind::Operated, message)))
}
