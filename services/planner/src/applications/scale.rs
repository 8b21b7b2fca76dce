//! Scales one of an application's workloads, and asks for its replicas to be divided afresh.

use skerry_model::{
    AppId, Invalid, ObjectKey,
    access::Caller,
    spec::{application::Application, cause::CauseKind},
    text,
};
use skerry_runtime::ServiceError;

use super::{Applications, WriteOptions, refuse_if_deleting};
use crate::authorship::{self, Change};

/// How many workloads an error names. It counts the rest.
const MAX_WORKLOADS_NAMED: usize = 12;

impl Applications {
    /// Sets a workload's fleet-wide replica count. `workload` may be empty if there is only one.
    pub async fn scale(
        &self,
        id: &AppId,
        caller: &Caller,
        workload: &str,
        replicas: u32,
        options: WriteOptions<'_>,
    ) -> Result<Application, ServiceError> {
        self.update(id, caller, options, |application| {
            refuse_if_deleting(application)?;
            let manager_change = authorship::claim_as_manager(application, caller)?;
            let scale_change = set_replicas(application, workload, replicas)?;
            Ok(scale_change.or(manager_change))
        })
        .await
    }

    /// Has the scheduler divide the application's replicas without regard to where they are now.
    pub async fn rebalance(
        &self,
        id: &AppId,
        caller: &Caller,
        etag: &str,
    ) -> Result<Application, ServiceError> {
        let options = WriteOptions {
            etag,
            validate_only: false,
        };
        self.update(id, caller, options, |application| {
            refuse_if_deleting(application)?;
            application.rebalanced = application.generation.next();
            Ok(Some(Change::new(CauseKind::Operated, "rebalanced")))
        })
        .await
    }
}

/// Returns `None` if the workload has this count already. A count that was inherited from an
/// autoscaler or an adoption changes even so, since it now becomes one that the user has set.
pub(crate) fn set_replicas(
    application: &mut Application,
    workload: &str,
    replicas: u32,
) -> Result<Option<Change>, ServiceError> {
    let key = find_workload(application, workload)?;
    let label = key.label();
    if application.autoscaled.contains(&key) {
        return Err(ServiceError::Precondition(format!(
            "an autoscaler sets the count of {label}; change its bounds"
        )));
    }
    let former = application
        .replicas
        .insert(key.clone(), replicas)
        .unwrap_or_default();
    let was_inherited = application.inherited.remove(&key).is_some();
    let message = if former != replicas {
        format!("{label} scaled from {former} to {replicas}")
    } else if was_inherited {
        format!("{label} scaled to {replicas}")
    } else {
        return Ok(None);
    };
    application.scaled.insert(key);
    Ok(Some(Change::new(CauseKind::Scaled, message)))
}

/// The one workload with a replica count that `given` names.
fn find_workload(application: &Application, given: &str) -> Result<ObjectKey, Invalid> {
    let workloads = &application.replicas;
    let matching: Vec<&ObjectKey> = workloads
        .keys()
        .filter(|key| is_named(key, given))
        .collect();
    if let [only] = matching[..] {
        return Ok(only.clone());
    }

    let labels = text::list_up_to(workloads.keys().map(ObjectKey::label), MAX_WORKLOADS_NAMED);
    let message = if workloads.is_empty() {
        "the application has no workload with a replica count".into()
    } else if matching.is_empty() {
        format!("there is no {given:?}; the workloads are {labels}")
    } else if given.is_empty() {
        format!("say which of {labels}")
    } else {
        let full_names = text::list_up_to(matching.into_iter().map(full_name), MAX_WORKLOADS_NAMED);
        format!("say which of {full_names}")
    };
    Err(Invalid::at("workload", message))
}

/// A workload may be given as `name`, `kind/name` or `kind/namespace/name`, in upper or lower case.
/// An empty string matches every workload.
fn is_named(key: &ObjectKey, given: &str) -> bool {
    given.is_empty()
        || given.eq_ignore_ascii_case(key.name())
        || given.eq_ignore_ascii_case(&key.label())
        || given.eq_ignore_ascii_case(&full_name(key))
}

fn full_name(key: &ObjectKey) -> String {
    format!("{}/{}/{}", key.kind(), key.namespace(), key.name())
}
