use std::{sync::Arc, time::Duration};

use skerry_api::{
    convert::{parse, parse_optional},
    resource,
    v1::{self, application_service_server::ApplicationService},
};
use skerry_kinds::workload;
use skerry_model::{AppId, Invalid, Name, access::Caller};
use skerry_placement::coverage;
use skerry_runtime::{Reply, ServiceError, reply, request};
use tonic::Request;

use super::policies::{parse_rule, parse_spec};
use crate::{
    Planner,
    edit::{Edit, Expect, PolicyEdit, adopt, missing},
    forecast::ProposedChange,
    preview::PATIENCE,
    question::Needs,
};

/// How long an apply waits for what it needs only in order to warn.
const WARNING_PATIENCE: Duration = Duration::from_secs(3);

/// The policy that a field names, which must be in the application's namespace.
fn policy_name(field: &str, name: &str, id: &AppId) -> Result<Name, Invalid> {
    let policy = resource::parse_policy(field, name)?;
    if policy.namespace != id.namespace {
        return Err(Invalid::at(
            field,
            format!(
                "the policy must be in the application's namespace, {}",
                id.namespace
            ),
        ));
    }
    Ok(policy.name)
}

fn named_policy(name: &str, id: &AppId) -> Result<PolicyEdit, Invalid> {
    Ok(if name.is_empty() {
        PolicyEdit::Clear
    } else {
        PolicyEdit::Use(policy_name("application.policy", name, id)?)
    })
}

impl Planner {
    pub(super) async fn read_change(
        &self,
        caller: Arc<Caller>,
        request: v1::ApplyApplicationRequest,
        previewing: bool,
    ) -> Result<Edit, ServiceError> {
        let wire = request.application.unwrap_or_default();
        let id = resource::parse_application("application.name", &wire.name)?;
        let policy = match (request.policy, request.clear_policy, wire.policy.as_str()) {
            (None, false, "") => PolicyEdit::Keep,
            (None, true, "") => PolicyEdit::Clear,
            (None, false, name) => named_policy(name, &id)?,
            (Some(policy), false, name) if name.is_empty() || name == policy.name => {
                PolicyEdit::Store {
                    name: policy_name("policy.name", &policy.name, &id)?,
                    spec: Box::new(parse_spec(policy.spec)?),
                    etag: policy.etag,
                    even_if_shared: request.update_policy,
                }
            }
            _ => {
                return Err(Invalid::at(
                    "policy",
                    "give only one of policy, application.policy and clear_policy",
                )
                .into());
            }
        };
        let rules = request
            .kind_rules
            .into_iter()
            .enumerate()
            .map(|(i, rule)| parse_rule(&format!("kind_rules[{i}]"), rule));
        let mut rules = rules.collect::<Result<Vec<_>, _>>()?;
        // They are locked in this order.
        rules.sort_by_key(|rule| rule.name());
        if let Some(pair) = rules
            .windows(2)
            .find(|pair| pair[0].name() == pair[1].name() && pair[0] != pair[1])
        {
            return Err(Invalid::at(
                "kind_rules",
                format!("there are two different rules for {}", pair[0].name()),
            )
            .into());
        }
        let keeps_manifests = wire.manifests.is_empty()
            && !request.adopt
            && (previewing || !matches!(policy, PolicyEdit::Keep));
        let mut edit = Edit {
            policy,
            rules,
            ..Edit::new(
                id,
                caller,
                wire.etag,
                Expect::Existing,
                request.validate_only,
            )
        };
        edit.overwrite = request.overwrite;
        if !keeps_manifests {
            let submitted = self
                .accept(
                    &edit.caller,
                    &edit.id,
                    wire.manifests,
                    request.allow_unknown_fields,
                    &edit.rules,
                )
                .await?;
            if request.adopt {
                let policy = self.policy_after(&edit).await?.unwrap_or_default();
                edit.adopted = Some(self.find_running(&edit.id, &submitted, &policy).await?);
            }
            (edit.expect, edit.manifests) = (Expect::Either, Some(submitted));
        }
        Ok(edit)
    }

    /// Warnings about the rules that an edit leaves in force.
    async fn doubts(&self, edit: &Edit) -> Result<Vec<String>, ServiceError> {
        let implied = || {
            edit.manifests
                .as_ref()
                .map(|submitted| submitted.contents.implied_policy())
        };
        let Some(rules) = self.policy_after(edit).await?.or_else(implied) else {
            return Ok(Vec::new());
        };
        let mut doubts = rules.warnings(
            edit.manifests
                .as_ref()
                .map_or(&[], |submitted| &submitted.contents.workloads),
        );
        let objects = match &edit.manifests {
            None if !rules.overrides.is_empty() => {
                self.case(&edit.id).await?.map(|case| case.revision.objects)
            }
            given => given.as_ref().map(|submitted| submitted.objects.clone()),
        };
        doubts.extend(
            rules.missed_targets(&Vec::from_iter(
                objects
                    .iter()
                    .flat_map(|all| all.iter())
                    .map(|it| &it.object.key),
            )),
        );
        doubts.extend(
            edit.adopted
                .iter()
                .map(|running| adopt::describe(running, &edit.id)),
        );
        if !rules.unknown_clusters(&Default::default()).is_empty()
            && let Ok(fleet) = self.snapshot(&Needs::new(), WARNING_PATIENCE).await
        {
            doubts.extend(rules.unknown_clusters(&fleet.snapshots.into_keys().collect()));
        }
        Ok(doubts)
    }

    /// Waits for the decision on an application with no policy, and warns if its add-ons miss some clusters.
    async fn coverage_warning(&self, id: &AppId) -> Option<String> {
        let case = tokio::time::timeout(WARNING_PATIENCE, self.planned(id))
            .await
            .ok()?
            .ok()?;
        let fleet = self.snapshot(&Needs::new(), WARNING_PATIENCE).await.ok()?;
        let keys = case.revision.objects.iter().map(|entry| &entry.object.key);
        coverage::warning(
            keys,
            &case.placement?.decision.target,
            fleet.snapshots.len(),
        )
    }
}

#[tonic::async_trait]
impl ApplicationService for Planner {
    async fn apply_application(
        &self,
        request: Request<v1::ApplyApplicationRequest>,
    ) -> Reply<v1::ApplyApplicationResponse> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let is_braked = request.update_policy && !request.confirm;
            let edit = self.read_change(caller, request, false).await?;
            if is_braked {
                self.brake(&ProposedChange::Apply(&edit)).await?;
            }
            let mut doubts = self.doubts(&edit).await?;
            if edit.adopted.is_some() {
                let (question, _) = self.question(&edit, None).await?;
                let answer = self.answer(question, PATIENCE).await?;
                doubts.extend(self.check_adoption(&edit, &answer).await?);
            }
            let has_add_ons = edit.manifests.as_ref().is_some_and(|submitted| {
                let mut keys = submitted.objects.iter().map(|entry| &entry.object.key);
                !edit.validate_only
                    && !submitted.contents.workloads.is_empty()
                    && keys.any(coverage::is_add_on)
            });
            let caller = edit.caller.clone();
            let may_retry = edit.manifests.is_some() && !edit.validate_only;
            let mut edited = self.edit(edit).await?;
            if may_retry
                && edited.change.is_empty()
                && let Some(retried) = self.retry(&edited.application.id, &caller).await?
            {
                edited.application = retried;
                edited.change = "unchanged; what was refused or has failed is tried again".into();
            }
            if has_add_ons && edited.application.policy.is_none() {
                doubts.extend(self.coverage_warning(&edited.application.id).await);
            }
            edited.warnings.extend(doubts);
            edited.warnings.extend(
                self.store
                    .controls()
                    .await?
                    .frozen
                    .then(|| "the fleet is frozen, so changes wait for `skerry unfreeze`".into()),
            );
            Ok(v1::ApplyApplicationResponse {
                application: Some((&edited.application).into()),
                change: edited.change,
                warnings: edited.warnings,
            })
        })
        .await
    }

    async fn create_application(
        &self,
        request: Request<v1::CreateApplicationRequest>,
    ) -> Reply<v1::Application> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let namespace = resource::parse_namespace("parent", &request.parent)?;
            let id = AppId {
                namespace,
                name: parse("application_id", &request.application_id)?,
            };
            let wire = request.application.unwrap_or_default();
            let policy = named_policy(&wire.policy, &id)?;
            let manifests = Some(
                self.accept(
                    &caller,
                    &id,
                    wire.manifests,
                    request.allow_unknown_fields,
                    &[],
                )
                .await?,
            );
            let edit = Edit {
                manifests,
                policy,
                ..Edit::new(
                    id,
                    caller,
                    String::new(),
                    Expect::New,
                    request.validate_only,
                )
            };
            Ok((&self.edit(edit).await?.application).into())
        })
        .await
    }

    async fn update_application(
        &self,
        request: Request<v1::UpdateApplicationRequest>,
    ) -> Reply<v1::Application> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let wire = request.application.unwrap_or_default();
            let id = resource::parse_application("application.name", &wire.name)?;
            let given = [
                ("manifests", !wire.manifests.is_empty()),
                ("policy", !wire.policy.is_empty()),
            ];
            let [new_manifests, new_policy] = request::masked(request.update_mask, given)?;
            let policy = if new_policy {
                named_policy(&wire.policy, &id)?
            } else {
                PolicyEdit::Keep
            };
            let accepted = self.accept(
                &caller,
                &id,
                wire.manifests,
                request.allow_unknown_fields,
                &[],
            );
            let manifests = if new_manifests {
                Some(accepted.await?)
            } else {
                None
            };
            let edit = Edit::new(
                id.clone(),
                caller.clone(),
                wire.etag,
                Expect::Existing,
                request.validate_only,
            );
            Ok((&self
                .edit(Edit {
                    manifests,
                    policy,
                    ..edit
                })
                .await?
                .application)
                .into())
        })
        .await
    }

    async fn scale_application(
        &self,
        request: Request<v1::ScaleApplicationRequest>,
    ) -> Reply<v1::Application> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let id = resource::parse_application("name", &request.name)?;
            let count = workload::replica_count(request.replicas.map(Into::into))
                .map_err(|invalid| invalid.under("replicas"))?;
            Ok((&self.scale(&id, &caller, &request, count).await?).into())
        })
        .await
    }

    async fn pause_application(
        &self,
        request: Request<v1::PauseApplicationRequest>,
    ) -> Reply<v1::Application> {
        let (
            caller,
            v1::PauseApplicationRequest {
                name,
                cluster,
                etag,
                validate_only,
            },
        ) = request::caller_and_message(request);
        reply(async {
            let (id, cluster) = (
                resource::parse_application("name", &name)?,
                parse_optional("cluster", &cluster)?,
            );
            Ok((&self
                .set_paused(&id, &caller, (cluster, true), &etag, validate_only)
                .await?)
                .into())
        })
        .await
    }

    async fn resume_application(
        &self,
        request: Request<v1::ResumeApplicationRequest>,
    ) -> Reply<v1::Application> {
        let (
            caller,
            v1::ResumeApplicationRequest {
                name,
                cluster,
                etag,
                validate_only,
            },
        ) = request::caller_and_message(request);
        reply(async {
            let (id, cluster) = (
                resource::parse_application("name", &name)?,
                parse_optional("cluster", &cluster)?,
            );
            Ok((&self
                .set_paused(&id, &caller, (cluster, false), &etag, validate_only)
                .await?)
                .into())
        })
        .await
    }

    async fn rebalance_application(
        &self,
        request: Request<v1::RebalanceApplicationRequest>,
    ) -> Reply<v1::Application> {
        let (caller, v1::RebalanceApplicationRequest { name, etag }) =
            request::caller_and_message(request);
        reply(async {
            Ok((&self
                .rebalance(&resource::parse_application("name", &name)?, &caller, &etag)
                .await?)
                .into())
        })
        .await
    }

    async fn test_application(
        &self,
        request: Request<v1::TestApplicationRequest>,
    ) -> Reply<v1::Application> {
        let (
            caller,
            v1::TestApplicationRequest {
                name,
                validate_only,
            },
        ) = request::caller_and_message(request);
        reply(async {
            let id = resource::parse_application("name", &name)?;
            Ok((&self.test(&id, &caller, validate_only).await?).into())
        })
        .await
    }

    async fn rollback_application(
        &self,
        request: Request<v1::RollbackApplicationRequest>,
    ) -> Reply<v1::Application> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            Ok((&self
                .roll_back(
                    &resource::parse_application("name", &request.name)?,
                    &caller,
                    &request,
                )
                .await?)
                .into())
        })
        .await
    }

    async fn steer_rollout(
        &self,
        request: Request<v1::SteerRolloutRequest>,
    ) -> Reply<v1::Application> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            Ok((&self
                .steer(
                    &resource::parse_application("name", &request.name)?,
                    &caller,
                    &request,
                )
                .await?)
                .into())
        })
        .await
    }

    async fn get_revision(&self, request: Request<v1::GetRevisionRequest>) -> Reply<v1::Revision> {
        reply(async {
            let (id, number) = resource::parse_revision("name", &request.get_ref().name)?;
            self.revision(&id, number).await
        })
        .await
    }

    async fn list_revisions(
        &self,
        request: Request<v1::ListRevisionsRequest>,
    ) -> Reply<v1::ListRevisionsResponse> {
        let request = request.into_inner();
        reply(async {
            let id = resource::parse_application("parent", &request.parent)?;
            self.revisions(&id, &request::page(request.page_size, &request.page_token)?)
                .await
        })
        .await
    }

    async fn render_application(
        &self,
        request: Request<v1::RenderApplicationRequest>,
    ) -> Reply<v1::RenderApplicationResponse> {
        let v1::RenderApplicationRequest { name, cluster } = request.into_inner();
        reply(async {
            self.render(
                &resource::parse_application("name", &name)?,
                &parse("cluster", &cluster)?,
            )
            .await
        })
        .await
    }

    async fn get_application(
        &self,
        request: Request<v1::GetApplicationRequest>,
    ) -> Reply<v1::Application> {
        let request = request.into_inner();
        reply(async {
            let id = resource::parse_application("name", &request.name)?;
            let application = self
                .applications
                .get(&id)
                .await?
                .ok_or_else(|| missing(&id))?;
            let manifests = if request.include_manifests {
                self.given(&application, &[]).await?
            } else {
                Vec::new()
            };
            Ok(v1::Application {
                manifests,
                ..(&*application).into()
            })
        })
        .await
    }

    async fn list_applications(
        &self,
        request: Request<v1::ListApplicationsRequest>,
    ) -> Reply<v1::ListApplicationsResponse> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let page = self
                .store
                .applications(&request::page_under(
                    &caller,
                    &request.parent,
                    request.page_size,
                    &request.page_token,
                )?)
                .await?;
            let applications = page.items.iter().map(Into::into).collect();
            Ok(v1::ListApplicationsResponse {
                applications,
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    async fn delete_application(
        &self,
        request: Request<v1::DeleteApplicationRequest>,
    ) -> Reply<v1::Application> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let id = resource::parse_application("name", &request.name)?;
            match self.delete(&id, &caller, &request).await {
                Err(ServiceError::NotFound(_)) if request.allow_missing => {
                    Ok(v1::Application::default())
                }
                deleted => Ok((&deleted?).into()),
            }
        })
        .await
    }
}
