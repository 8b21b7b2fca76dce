//! How to reach a member. Everything is inline: there is no way to name a file or a program.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Name, Namespace};

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Credential {
    pub server: String,
    pub certificate_authority: String,
    pub tls_server_name: String,
    pub insecure_skip_tls_verify: bool,
    pub token: String,
    pub client_certificate: String,
    pub client_key: String,
    pub renewal: Option<Renewal>,
    /// Of a token that Skerry got by itself.
    pub validity: Option<Validity>,
}

/// How Skerry gets its next token.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Renewal {
    ServiceAccount {
        namespace: Namespace,
        name: Name,
    },
    /// One that the operator has configured on the server.
    Plugin(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Validity {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Validity {
    /// Early, so that the token outlasts a long outage of Skerry, and the one in a recent backup still works.
    pub fn renew_time(self) -> Timestamp {
        let wait = (self.until.duration_since(self.from) / 3)
            .clamp(SignedDuration::from_secs(1), SignedDuration::from_hours(24));
        self.from.saturating_add(wait).unwrap_or(self.from)
    }
}

impl Credential {
    /// All but what renewal changes.
    #[must_use]
    pub fn without_renewed_fields(&self) -> Self {
        let token = if self.renewal.is_some() {
            String::new()
        } else {
            self.token.clone()
        };
        Self {
            token,
            validity: None,
            ..self.clone()
        }
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential")
            .field("server", &self.server)
            .finish_non_exhaustive()
    }
}
