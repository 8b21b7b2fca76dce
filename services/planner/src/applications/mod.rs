//! The transactions that change applications.
//!
//! Each call is one transaction, and a call that changes nothing writes nothing. A change starts a
//! new generation of the application, which the scheduler then plans. Locks are always taken in the
//! same order: kind rules, the policy, its profile, and then applications.

mod delete;
mod draft;
mod edit;
mod exclude;
mod hooks;
mod pause;
pub(crate) mod removals;
mod restart;
mod rollback;
mod rollout;
mod scale;
mod write;

pub(crate) use delete::DeleteOptions;
pub(crate) use edit::{Edit, EditResult, Expect, PolicyEdit};
pub(crate) use hooks::retries_failed_hook;
pub(crate) use pause::PauseAction;
pub(crate) use rollback::RollbackTo;
pub(crate) use rollout::RolloutAction;
pub(crate) use scale::set_replicas;
use skerry_api::convert::application_etag;
use skerry_model::{
    AppId,
    access::Caller,
    spec::{application::Application, cause::CauseKind},
};
use skerry_runtime::{Peers, ServiceError, request::check_etag};
use skerry_store::{Keyring, Store};

use crate::{
    access::Authorizer,
    authorship::{self, Change},
    fleet_reader::FleetReader,
    not_found,
    policies::Policies,
    revisions::RevisionHistory,
};

/// Changes applications. Each file in this folder adds the methods for one kind of change.
#[derive(Clone)]
pub(crate) struct Applications {
    pub store: Store,
    /// Encrypts and decrypts manifests.
    pub keyring: Keyring,
    /// Asks the status-aggregator what the member clusters have refused.
    pub peers: Peers,
    pub fleet: FleetReader,
    pub authorizer: Authorizer,
    /// Stores a policy that is applied together with an application.
    pub policies: Policies,
    /// Finds the revision that a rollback returns to.
    pub history: RevisionHistory,
}

/// The conditions that a request puts on a change to an application. The default has none.
#[derive(Clone, Copy, Default)]
pub(crate) struct WriteOptions<'a> {
    /// Unless this is empty, the stored application must have this etag.
    pub etag: &'a str,
    /// The transaction is rolled back at its end.
    pub validate_only: bool,
}

impl<'a> WriteOptions<'a> {
    pub fn new(etag: &'a str, validate_only: bool) -> Self {
        Self {
            etag,
            validate_only,
        }
    }
}

impl Applications {
    /// Says whether only an admin may change the application.
    pub async fn protect(
        &self,
        id: &AppId,
        caller: &Caller,
        protected: bool,
    ) -> Result<(), ServiceError> {
        let set = |application: &mut Application| {
            let was_protected = std::mem::replace(&mut application.protected, protected);
            let message = if protected {
                "protected"
            } else {
                "no longer protected"
            };
            Ok((was_protected != protected).then(|| Change::new(CauseKind::Operated, message)))
        };
        self.update(id, caller, WriteOptions::default(), set)
            .await?;
        Ok(())
    }

    /// Locks an existing application, calls `mutate` on it, and stores it if that changed anything.
    /// `mutate` returns what the application's history should say, or `None` if it did nothing.
    async fn update(
        &self,
        id: &AppId,
        caller: &Caller,
        options: WriteOptions<'_>,
        mutate: impl FnOnce(&mut Application) -> Result<Option<Change>, ServiceError>,
    ) -> Result<Application, ServiceError> {
        let rights = self.authorizer.rights(caller).await;
        let mut tx = self.store.begin().await?;
        let Some(mut application) = tx.lock_application(id).await? else {
            return Err(not_found::application(id));
        };
        check_application_etag(options.etag, id, Some(&application))?;

        let original = application.clone();
        let mut change = mutate(&mut application)?;
        if change.is_none() && application != original {
            change = Some(Change::new(CauseKind::Updated, "updated"));
        }
        rights.check_application(&mut tx, &application, &[]).await?;
        if let Some(change) = change {
            authorship::start_generation(&mut application, caller, change);
            tx.put_applications(std::slice::from_ref(&application))
                .await?;
        }
        tx.commit_unless(options.validate_only).await?;
        Ok(application)
    }
}

/// Fails if the caller gave an etag, and the stored application does not have it.
fn check_application_etag(
    etag: &str,
    id: &AppId,
    stored: Option<&Application>,
) -> Result<(), ServiceError> {
    check_etag(
        etag,
        stored.map(application_etag),
        format!("application {id}"),
    )
}

fn refuse_if_deleting(application: &Application) -> Result<(), ServiceError> {
    if application.delete_time.is_some() {
        return Err(ServiceError::Precondition(format!(
            "application {} is being deleted; wait until it is gone",
            application.id
        )));
    }
    Ok(())
}
