//! Builds the credential with which Skerry signs in to a member cluster, from the options of
//! `skerry cluster add` and `skerry cluster update`.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use skerry_api::kubeconfig;
use skerry_api::v1::{self, credential::Renewal};
use skerry_model::Name;

use crate::{api_client::ApiClient, service_account};

// The options that say how Skerry signs in to a member.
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
    /// Builds the credential, or returns `None` if no kubeconfig was given. With
    /// `--create-service-account`, this creates the account in the member.
    pub async fn credential(&self, api: &ApiClient) -> Result<Option<v1::Credential>> {
        // Create no account in the member for a caller whom Skerry would then refuse.
        if self.create_service_account {
            require_admin(api).await?;
        }
        let Some(path) = &self.kubeconfig else {
            return Ok(None);
        };
        let account = match &self.service_account {
            Some(account) => Some(account.as_str()),
            None if self.create_service_account => Some(service_account::ACCOUNT),
            None => None,
        };
        let read_referenced_file = |name: &str| {
            let named = path.with_file_name(name);
            fs::read(&named).with_context(|| format!("cannot read {}", named.display()))
        };
        let uses_kubeconfig_user = account.is_none() && self.plugin.is_none();
        let read = || {
            kubeconfig::credential(
                &fs::read(path)?,
                self.context.as_deref(),
                uses_kubeconfig_user,
                read_referenced_file,
            )
        };
        let mut credential = read().with_context(|| path.display().to_string())?;
        credential.renewal = self
            .plugin
            .as_ref()
            .map(|name| Renewal::Plugin(name.to_string()));
        if let Some(account) = account {
            credential.token = service_account::first_token(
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

async fn require_admin(api: &ApiClient) -> Result<()> {
    let caller = api
        .call(async |client| client.access().get_caller(v1::GetCallerRequest {}).await)
        .await?;
    let is_admin = caller
        .grants
        .iter()
        .any(|grant| grant.role() == v1::Role::Admin);
    ensure!(
        is_admin,
        "this takes the role admin, which {} does not have",
        caller.name
    );
    Ok(())
}
