//! Who is calling, and what they may do.

use std::{collections::BTreeSet, fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Name, Namespace, names::stored_as_text};

/// Each may do all that the one before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Viewer,
    Editor,
    Admin,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["viewer", "editor", "admin"][*self as usize])
    }
}

/// Written `viewer:shop`, `editor:*` or `admin`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Grant {
    pub role: Role,
    /// `None` is all of them.
    pub namespace: Option<Namespace>,
}

#[derive(Debug, thiserror::Error)]
#[error("expected viewer:NAMESPACE, editor:NAMESPACE or admin, with * for every namespace")]
pub struct BadGrant;

impl FromStr for Grant {
    type Err = BadGrant;

    fn from_str(text: &str) -> Result<Self, BadGrant> {
        let (role, namespace) = match text.split_once(':') {
            None if text == "admin" => (Role::Admin, "*"),
            Some(("viewer", namespace)) => (Role::Viewer, namespace),
            Some(("editor", namespace)) => (Role::Editor, namespace),
            _ => return Err(BadGrant),
        };
        let namespace = (namespace != "*")
            .then(|| namespace.parse().map_err(|_| BadGrant))
            .transpose()?;
        Ok(Self { role, namespace })
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.role {
            Role::Admin => self.role.fmt(f),
            role => write!(
                f,
                "{role}:{}",
                self.namespace.as_ref().map_or("*", Namespace::as_str)
            ),
        }
    }
}

stored_as_text!(Grant);

pub type Grants = BTreeSet<Grant>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub name: String,
    pub grants: Grants,
    #[serde(default)]
    pub manager: crate::manager::Manager,
}

impl Caller {
    pub fn new(name: String, grants: Grants) -> Self {
        Self {
            name,
            grants,
            ..Self::default()
        }
    }

    pub fn admin(name: &str) -> Self {
        Self::new(
            name.into(),
            [Grant {
                role: Role::Admin,
                namespace: None,
            }]
            .into(),
        )
    }

    /// Gives up all but the role of editor in one namespace, if they have that.
    pub fn confine_to(&mut self, namespace: Namespace) {
        let holds = self.holds(Role::Editor, Some(&namespace));
        self.grants = holds
            .then_some(Grant {
                role: Role::Editor,
                namespace: Some(namespace),
            })
            .into_iter()
            .collect();
    }

    /// With no namespace, whether they hold it in all.
    pub fn holds(&self, role: Role, namespace: Option<&Namespace>) -> bool {
        self.grants.iter().any(|it| {
            it.role >= role
                && it
                    .namespace
                    .as_ref()
                    .is_none_or(|own| Some(own) == namespace)
        })
    }

    pub fn holds_anywhere(&self, role: Role) -> bool {
        self.grants.iter().any(|grant| grant.role >= role)
    }

    pub fn is_admin(&self) -> bool {
        self.holds(Role::Admin, None)
    }

    /// What they may see of one namespace, or of all.
    pub fn sees(&self, asked: Option<Namespace>) -> Scope {
        match asked {
            Some(one) => Scope::Only(
                self.holds(Role::Viewer, Some(&one))
                    .then_some(one)
                    .into_iter()
                    .collect(),
            ),
            None => {
                let namespaces: Option<_> = self
                    .grants
                    .iter()
                    .map(|grant| grant.namespace.clone())
                    .collect();
                namespaces.map_or(Scope::All, Scope::Only)
            }
        }
    }
}

/// The namespaces that a listing covers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Scope {
    #[default]
    All,
    Only(BTreeSet<Namespace>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Token {
    pub name: Name,
    pub grants: Grants,
    pub creator: String,
    pub create_time: Timestamp,
    pub expire_time: Timestamp,
}

/// The roles of a user or a group of the OIDC provider.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    /// `user:NAME` or `group:NAME`.
    pub subject: String,
    pub grants: Grants,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEvent {
    pub time: Timestamp,
    pub actor: String,
    pub method: String,
    pub resource: String,
    pub detail: String,
    pub validate_only: bool,
    /// A gRPC code. Empty until the call has ended.
    pub outcome: String,
    pub trace_id: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caller(grants: &[&str]) -> Caller {
        Caller::new(
            String::new(),
            grants.iter().map(|grant| grant.parse().unwrap()).collect(),
        )
    }

    #[test]
    fn a_role_counts_only_where_it_was_granted() {
        let [shop, bank] = ["shop", "bank"].map(|name| name.parse::<Namespace>().unwrap());
        let mixed = caller(&["editor:shop", "viewer:*"]);
        let edits =
            [Some(&shop), Some(&bank), None].map(|namespace| mixed.holds(Role::Editor, namespace));
        assert_eq!(
            (edits, mixed.sees(None)),
            ([true, false, false], Scope::All)
        );
        assert!(!caller(&["editor:*"]).is_admin());

        let narrow = caller(&["editor:shop"]);
        assert_eq!(narrow.sees(None), Scope::Only([shop].into()));
        assert_eq!(
            [narrow.sees(Some(bank)), caller(&[]).sees(None)],
            [const { Scope::Only(BTreeSet::new()) }; 2]
        );
    }

    #[test]
    fn a_forgotten_namespace_never_means_all() {
        for text in ["editor", "viewer:", "admin:shop", "Editor:shop"] {
            assert!(text.parse::<Grant>().is_err(), "{text}");
        }
    }
}
