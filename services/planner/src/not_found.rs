//! The errors for resources that do not exist, so that every call words them in the same way.

use skerry_model::{AppId, ClusterName, PolicyId, RevisionNumber};
use skerry_runtime::ServiceError;

pub(crate) fn application(id: &AppId) -> ServiceError {
    ServiceError::NotFound(format!("application {id}"))
}

pub(crate) fn revision(id: &AppId, number: RevisionNumber) -> ServiceError {
    ServiceError::NotFound(format!("revision {number} of {id}"))
}

pub(crate) fn policy(id: &PolicyId) -> ServiceError {
    ServiceError::NotFound(format!("policy {id}"))
}

pub(crate) fn profile(name: &str) -> ServiceError {
    ServiceError::NotFound(format!("profile {name}"))
}

pub(crate) fn kind_rule(name: &str) -> ServiceError {
    ServiceError::NotFound(format!("kind rule {name}"))
}

pub(crate) fn cluster(name: &ClusterName) -> ServiceError {
    ServiceError::NotFound(format!("cluster {name}"))
}
