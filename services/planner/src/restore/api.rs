//! `RestoreService` for people, and `ClearanceService` for the reconciler.

use skerry_api::{
    convert::{self, parse, parse_optional},
    internal::{self, clearance_service_server::ClearanceService},
    resource,
    v1::{self, restore_service_server::RestoreService},
};
use skerry_model::{
    ClusterName,
    restore::DifferenceKind,
    timeline::{Mark, TimelineHistory},
};
use skerry_runtime::{Component, Reply, ServiceError, reply, request};
use skerry_store::restores::ListedDifferences;
use tonic::Request;

use super::is_lost;
use crate::Planner;

fn wire(listed: &ListedDifferences) -> v1::ApplicationDifferences {
    v1::ApplicationDifferences {
        name: resource::application(&listed.application),
        known: listed.stored.generation.is_some(),
        suspended: listed.is_suspended,
        differences: listed.stored.differences.iter().map(Into::into).collect(),
    }
}

impl Planner {
    /// A list that is still growing must not pass for a whole one.
    async fn require_checked_members(&self) -> Result<(), ServiceError> {
        if self.store.timelines().await?.present.phase.allows_writes() {
            return Ok(());
        }
        Err(ServiceError::Unavailable(
            "the members are still being checked for work that the database may have lost; that takes the \
             cluster-watcher and the reconciler"
                .into(),
        ))
    }

    async fn is_cleared(
        &self,
        cluster: &ClusterName,
        mark: Option<Mark>,
        history: &TimelineHistory,
    ) -> Result<bool, ServiceError> {
        let check = self.store.mark_checks(Some(cluster)).await?.remove(cluster);
        let is_checked = check.is_some_and(|check| check.epoch == history.present.epoch);
        match mark {
            Some(mark) if is_lost(mark, history, check.as_ref()) => {
                // A reconciler that outlived the former database has written since the check.
                if is_checked {
                    self.store
                        .forget_mark_checks(std::slice::from_ref(cluster))
                        .await?;
                }
                Ok(false)
            }
            Some(_) => Ok(true),
            None if is_checked || history.earlier.is_empty() => Ok(true),
            None => {
                let request = v1::GetClusterRequest {
                    name: resource::cluster(cluster),
                };
                let found = self
                    .peers
                    .any(Component::ClusterWatcher)
                    .await?
                    .clusters()
                    .get_cluster(request)
                    .await?;
                Ok(!history.could_have_lost_work_in(convert::time(found.into_inner().create_time)))
            }
        }
    }
}

#[tonic::async_trait]
impl RestoreService for Planner {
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
            self.require_checked_members().await?;
            let page = self.store.list_differences(&page).await?;
            let mut applications = Vec::new();
            for mut listed in page.items {
                // A choice settles the other kinds at once, although their rows go only when it has been planned.
                if !listed.is_suspended {
                    listed
                        .stored
                        .differences
                        .retain(|difference| difference.kind == DifferenceKind::Unknown);
                }
                if !listed.stored.differences.is_empty() {
                    applications.push(wire(&listed));
                }
            }
            Ok(v1::ListDifferencesResponse {
                applications,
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
            self.require_checked_members().await?;
            Ok(wire(
                &self
                    .accept_findings(&id, &caller, request.validate_only)
                    .await?,
            ))
        })
        .await
    }
}

#[tonic::async_trait]
impl ClearanceService for Planner {
    async fn get_clearance(
        &self,
        _: Request<internal::GetClearanceRequest>,
    ) -> Reply<internal::Clearance> {
        reply(async {
            // In this order, since the suspensions are stored before the phase that allows writes.
            let timeline = self.store.timelines().await?.present;
            let mut clearance = internal::Clearance {
                epoch: timeline.epoch,
                allows_writes: timeline.phase.allows_writes(),
                ..Default::default()
            };
            for (id, generation) in self.store.suspensions().await? {
                if let Some(generation) = generation {
                    clearance.suspensions.insert(id.to_string(), generation.0);
                }
            }
            Ok(clearance)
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
            let history = self.store.timelines().await?;
            Ok(internal::CheckMarkResponse {
                cleared: self.is_cleared(&cluster, mark, &history).await?,
            })
        })
        .await
    }
}
