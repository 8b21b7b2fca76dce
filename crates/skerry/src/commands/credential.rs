//! The options of `cluster add` and `cluster update` that say how Skerry signs in to a member.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use skerry_api::kubeconfig;
use skerry_api::v1::{self, credential::Renewal};
use skerry_model::Name;

use crate::enrol;

#[derive(clap::Args)]
#[group(skip)]
#[command(group(clap::ArgGroup::new("renewal").requires("kubeconfig")))]
pub struct Access {
    /// Its token or client certificate is stored, unless one of the three options below is given
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to take from it, if not the current one
    #[arg(long, requires = "kubeconfig")]
    context: Option<String>,
    /// Use the kubeconfig here, once, to create a cluster-admin account whose token Skerry renews by itself
    #[arg(long, group = "renewal")]
    create_service_account: bool,
    /// The same, with an account that exists
    #[arg(long, group = "renewal", value_name = "NAMESPACE/NAME")]
    service_account: Option<String>,
    /// Get tokens from this plugin, which the cluster-watcher has in its --credential-plugins
    #[arg(long, group = "renewal", value_name = "NAME")]
    plugin: Option<Name>,
}

impl Access {
    pub fn creates(&self) -> bool {
        self.create_service_account
    }

    pub async fn credential(&self) -> Result<Option<v1::Credential>> {
        let Some(path) = &self.kubeconfig else {
            return Ok(None);
        };
        let account = self
            .service_account
            .as_deref()
            .or(self.create_service_account.then_some(enrol::ACCOUNT));
        let file = |name: &str| {
            let named = path.with_file_name(name);
            fs::read(&named).with_context(|| format!("cannot read {}", named.display()))
        };
        let with_user = account.is_none() && self.plugin.is_none();
        let read =
            || kubeconfig::credential(&fs::read(path)?, self.context.as_deref(), with_user, file);
        let mut credential = read().with_context(|| path.display().to_string())?;
        credential.renewal = self
            .plugin
            .as_ref()
            .map(|name| Renewal::Plugin(name.to_string()));
        if let Some(account) = account {
            credential.token = enrol::first_token(
                path,
                self.context.clone(),
                account,
                self.create_service_account,
            )
            .await?;
            credential.renewal = Some(Renewal::ServiceAccount(account.into()));
        }
        Ok(Some(credential))
    }
}
