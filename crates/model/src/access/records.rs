//! The stored records of access control: API tokens, role bindings and the audit log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Grants;
use crate::Name;

/// The description of an API token. It does not hold the token's secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: Name,
    pub grants: Grants,
    pub creator: String,
    pub create_time: Timestamp,
    pub expire_time: Timestamp,
}

/// The roles of a user or a group of the OIDC provider, like a RoleBinding in Kubernetes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    /// `user:NAME` or `group:NAME`.
    pub subject: String,
    pub grants: Grants,
}

/// The record of one API call in the audit log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEvent {
    pub time: Timestamp,
    /// The name of the caller.
    pub actor: String,
    /// The gRPC method that was called.
    pub method: String,
    /// What the call was about, such as an application or a cluster.
    pub resource: String,
    pub detail: String,
    /// Whether the call was a dry run.
    pub validate_only: bool,
    /// The gRPC code with which the call ended. It is empty until then.
    pub outcome: String,
    pub trace_id: String,
}
