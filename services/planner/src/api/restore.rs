//! The two services that matter after the database has been restored from a backup.
//!
//! With the public `RestoreService`, users see how the member clusters differ from the database,
//! and accept the database's version. The internal `ClearanceService` tells the reconciler where it
//! may write.
//!
//! An application that differs is *suspended*: nothing is written for it until a user chooses which
//! side is right. A *mark* is a record in a member of how far the database's history had got when
//! Skerry last changed that member.

use skerry_api::{
    convert::{parse, parse_optional},
    internal::{self, clearance_service_server::ClearanceService},
    resource,
    v1::{self, restore_service_server::RestoreService},
};
use skerry_runtime::{Reply, reply, request};
use skerry_store::planner::restores::ListedDifferences;
use tonic::Request;

use crate::restore::{Clearances, Differences};

/// Serves `RestoreService`.
pub(crate) struct RestoreApi {
    pub differences: Differences,
}

/// Serves `ClearanceService`.
pub(crate) struct ClearanceApi {
    pub clearances: Clearances,
}

#[tonic::async_trait]
impl RestoreService for RestoreApi {
    async fn list_differences(
        &self,
        request: Request<v1::ListDifferencesRequest>,
    ) -> Reply<v1::ListDifferencesResponse> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let page = request::page_under(
                &caller,
                &request.parent,
                request.page_size,
                &request.page_token,
            )?;
            let page = self.differences.list(&page).await?;
            Ok(v1::ListDifferencesResponse {
                applications: page.items.iter().map(differences_to_wire).collect(),
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    async fn accept_differences(
        &self,
        request: Request<v1::AcceptDifferencesRequest>,
    ) -> Reply<v1::ApplicationDifferences> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let id = resource::parse_application("name", &request.name)?;
            let accepted = self
                .differences
                .accept(&id, &caller, request.validate_only)
                .await?;
            Ok(differences_to_wire(&accepted))
        })
        .await
    }
}

#[tonic::async_trait]
impl ClearanceService for ClearanceApi {
    async fn get_clearance(
        &self,
        _: Request<internal::GetClearanceRequest>,
    ) -> Reply<internal::Clearance> {
        reply(async {
            let clearance = self.clearances.fleet().await?;
            let suspensions = clearance.suspensions.iter();
            Ok(internal::Clearance {
                epoch: clearance.epoch,
                allows_writes: clearance.allows_writes,
                suspensions: suspensions
                    .map(|(id, generation)| (id.to_string(), generation.0))
                    .collect(),
            })
        })
        .await
    }

    async fn check_mark(
        &self,
        request: Request<internal::CheckMarkRequest>,
    ) -> Reply<internal::CheckMarkResponse> {
        let request = request.into_inner();
        reply(async {
            let cluster = parse("cluster", &request.cluster)?;
            let mark = parse_optional("mark", &request.mark)?;
            let cleared = self.clearances.is_member_cleared(&cluster, mark).await?;
            Ok(internal::CheckMarkResponse { cleared })
        })
        .await
    }
}

fn differences_to_wire(listed: &ListedDifferences) -> v1::ApplicationDifferences {
    v1::ApplicationDifferences {
        name: resource::application(&listed.application),
        known: listed.stored.generation.is_some(),
        suspended: listed.is_suspended,
        differences: listed.stored.differences.iter().map(Into::into).collect(),
    }
}
