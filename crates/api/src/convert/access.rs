use skerry_model::{
    Invalid,
    access::{AuditEvent, Binding, Caller, Grant, Grants, Role, Token},
    limits,
};

use super::{parse, to_timestamp};
use crate::{resource, v1};

impl From<&Grant> for v1::Grant {
    fn from(grant: &Grant) -> Self {
        let role = match grant.role {
            Role::Viewer => v1::Role::Viewer,
            Role::Editor => v1::Role::Editor,
            Role::Admin => v1::Role::Admin,
        };
        let namespace = grant
            .to_string()
            .split_once(':')
            .map(|(_, namespace)| namespace.into())
            .unwrap_or_default();
        Self {
            role: role.into(),
            namespace,
        }
    }
}

/// As a user writes it.
impl std::fmt::Display for v1::Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let role = self
            .role()
            .as_str_name()
            .trim_start_matches("ROLE_")
            .to_lowercase();
        write!(
            f,
            "{role}{}{}",
            if self.namespace.is_empty() { "" } else { ":" },
            self.namespace
        )
    }
}

pub fn parse_grants(field: &str, wire: &[v1::Grant]) -> Result<Grants, Invalid> {
    if !(1..=limits::GRANTS).contains(&wire.len()) {
        return Err(Invalid::at(
            field,
            format!("expected from 1 to the limit of {} grants", limits::GRANTS),
        ));
    }
    wire.iter()
        .enumerate()
        .map(|(i, grant)| parse(&format!("{field}[{i}]"), &grant.to_string()))
        .collect()
}

fn grants(grants: &Grants) -> Vec<v1::Grant> {
    grants.iter().map(Into::into).collect()
}

impl From<&Caller> for v1::Caller {
    fn from(caller: &Caller) -> Self {
        Self {
            name: caller.name.clone(),
            grants: grants(&caller.grants),
        }
    }
}

impl From<&Token> for v1::Token {
    fn from(token: &Token) -> Self {
        Self {
            name: resource::token(&token.name),
            grants: grants(&token.grants),
            secret: String::new(),
            creator: token.creator.clone(),
            create_time: to_timestamp(token.create_time),
            expire_time: to_timestamp(token.expire_time),
        }
    }
}

impl From<&Binding> for v1::Binding {
    fn from(binding: &Binding) -> Self {
        Self {
            name: resource::binding(&binding.subject),
            grants: grants(&binding.grants),
        }
    }
}

impl From<AuditEvent> for v1::AuditEvent {
    fn from(
        AuditEvent {
            time,
            actor,
            method,
            resource,
            validate_only,
            outcome,
            trace_id,
            detail,
        }: AuditEvent,
    ) -> Self {
        Self {
            time: to_timestamp(time),
            actor,
            method,
            resource,
            validate_only,
            outcome,
            trace_id,
            detail,
        }
    }
}
