//! Changes to what the user asks for. Each is one transaction, and one that changes nothing writes nothing.

pub(crate) mod adopt;
mod apply;
mod author;
mod compare;
pub(crate) mod fan_out;
mod hooks;
mod lifecycle;
mod policy;
mod restore;
mod revise;
mod rights;
mod rollout;
mod setting;
mod submitted;
mod undivided;

pub(crate) use apply::{Edit, Expect, PolicyEdit};

use skerry_model::{AppId, PolicyId, application::Application};
use skerry_runtime::ServiceError;
pub(crate) use submitted::{Submitted, aside};

pub(crate) fn missing(id: &AppId) -> ServiceError {
    ServiceError::NotFound(format!("application {id}"))
}

pub(crate) fn missing_policy(id: &PolicyId) -> ServiceError {
    ServiceError::NotFound(format!("policy {id}"))
}

fn refuse_if_deleting(application: &Application) -> Result<(), ServiceError> {
    match application.delete_time {
        Some(_) => Err(ServiceError::Precondition(format!(
            "application {} is being deleted; wait until it is gone",
            application.id
        ))),
        None => Ok(()),
    }
}
