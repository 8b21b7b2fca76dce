//! How to reach a member. Everything is inline: there is no way to name a file or a program.

use std::fmt;

use serde::{Deserialize, Serialize};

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
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credential").field("server", &self.server).finish_non_exhaustive()
    }
}
