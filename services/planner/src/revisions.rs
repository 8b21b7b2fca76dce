//! Joins the stored revisions with how each turned out, which the status-aggregator records.

use std::time::Duration;

use skerry_api::{convert::to_timestamp, internal::GetTrackRecordRequest, resource, v1};
use skerry_model::{
    AppId, RevisionNumber,
    application::Application,
    track_record::{RollbackCandidate, TrackRecord},
};
use skerry_runtime::{Component, ServiceError, request};
use skerry_store::{DatedRevision, page::PageRequest};

use crate::{Planner, edit::missing};

const AGGREGATOR_PATIENCE: Duration = Duration::from_secs(3);

impl Planner {
    /// `None` if the status-aggregator does not answer.
    async fn track_record(&self, application: &Application) -> Option<TrackRecord> {
        let ask = async {
            let request = GetTrackRecordRequest {
                application: application.id.to_string(),
            };
            let mut aggregator = self
                .peers
                .any(Component::StatusAggregator)
                .await
                .ok()?
                .progress();
            Some(
                aggregator
                    .get_track_record(request)
                    .await
                    .ok()?
                    .into_inner(),
            )
        };
        let record = tokio::time::timeout(AGGREGATOR_PATIENCE, ask)
            .await
            .ok()??;
        Some(if record.uid == application.uid {
            record.into()
        } else {
            TrackRecord::default()
        })
    }

    pub(crate) async fn revisions(
        &self,
        id: &AppId,
        page: &PageRequest,
    ) -> Result<v1::ListRevisionsResponse, ServiceError> {
        let application: Application = self.store.get(id).await?.ok_or_else(|| missing(id))?;
        let record = self.track_record(&application).await.unwrap_or_default();
        let page = self.store.revisions(id, page).await?;
        let mut revisions = Vec::new();
        for DatedRevision {
            revision,
            create_time,
        } in page.items
        {
            let outcome = record
                .outcome(revision.number)
                .map_or(v1::RevisionOutcome::Unspecified, Into::into);
            revisions.push(v1::RevisionSummary {
                name: resource::revision(id, revision.number),
                number: revision.number.0,
                author: revision.author,
                create_time: to_timestamp(create_time),
                restores: revision.restores.unwrap_or_default().0,
                outcome: outcome.into(),
            });
        }
        Ok(v1::ListRevisionsResponse {
            revisions,
            next_page_token: request::page_token(page.next),
        })
    }

    /// Where a rollback goes if it is given no revision.
    pub(crate) async fn last_healthy_revision(
        &self,
        application: &Application,
    ) -> Result<RevisionNumber, ServiceError> {
        let id = &application.id;
        let Some(record) = self.track_record(application).await else {
            return Err(ServiceError::Precondition(format!(
                "the status-aggregator does not answer, so it is not known which revisions of {id} were healthy; name \
                 one with --to"
            )));
        };
        let mut page = PageRequest {
            size: 20,
            ..PageRequest::default()
        };
        let mut has_earlier = false;
        loop {
            let found = self.store.revisions(id, &page).await?;
            for DatedRevision { revision, .. } in &found.items {
                let candidate = RollbackCandidate {
                    number: revision.number,
                    restores: revision.restores,
                };
                if let Some(target) = record.rollback_target(application.revision, candidate) {
                    return Ok(target);
                }
                has_earlier |= revision.number < application.revision;
            }
            let Some(next) = found.next else { break };
            page.after = next;
        }
        if !has_earlier {
            return Err(ServiceError::Precondition(format!(
                "{id} has no earlier revision"
            )));
        }
        Err(ServiceError::Precondition(format!(
            "no earlier revision of {id} is known to have been healthy; `skerry history {} --diff` shows them, and --to \
             goes back to any",
            id.name,
        )))
    }
}
