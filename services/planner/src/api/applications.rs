use skerry_api::{
    convert::parse,
    resource,
    v1::{self, application_service_server::ApplicationService},
};
use skerry_kinds::{render, secret, workload};
use skerry_model::{AppId, Invalid, Name, PolicyId, application::Application, documents};
use skerry_runtime::{Fault, Reply, reply, request};
use tonic::Request;

use super::policies::parse_spec;
use crate::{
    Planner,
    edit::{Edit, Expect, PolicyEdit, Submitted, missing},
};

/// The policy that a field names, which must be in the application's namespace.
fn policy_name(field: &str, name: &str, id: &AppId) -> Result<Name, Invalid> {
    let policy = resource::parse_policy(field, name)?;
    if policy.namespace != id.namespace {
        return Err(Invalid::at(field, format!("the policy must be in the application's namespace, {}", id.namespace)));
    }
    Ok(policy.name)
}

fn named_policy(name: &str, id: &AppId) -> Result<PolicyEdit, Invalid> {
    Ok(if name.is_empty() { PolicyEdit::Clear } else { PolicyEdit::Use(policy_name("application.policy", name, id)?) })
}

impl Planner {
    pub(super) async fn read_change(
        &self,
        actor: String,
        request: v1::ApplyApplicationRequest,
        previewing: bool,
    ) -> Result<Edit, Fault> {
        let wire = request.application.unwrap_or_default();
        let id = resource::parse_application("application.name", &wire.name)?;
        let policy = match (request.policy, request.clear_policy, wire.policy.as_str()) {
            (None, false, "") => PolicyEdit::Keep,
            (None, true, "") => PolicyEdit::Clear,
            (None, false, name) => named_policy(name, &id)?,
            (Some(policy), false, name) if name.is_empty() || name == policy.name => PolicyEdit::Store {
                name: policy_name("policy.name", &policy.name, &id)?,
                spec: Box::new(parse_spec(policy.spec)?),
                etag: policy.etag,
                even_if_shared: request.update_policy,
            },
            _ => {
                return Err(
                    Invalid::at("policy", "give only one of policy, application.policy and clear_policy").into()
                );
            }
        };
        let (expect, manifests) = if wire.manifests.is_empty() && (previewing || !matches!(policy, PolicyEdit::Keep)) {
            (Expect::Existing, None)
        } else {
            let submitted = Submitted::accept(&self.vault, &id, wire.manifests, request.allow_unknown_fields);
            (Expect::Either, Some(submitted.await?))
        };
        Ok(Edit { id, actor, etag: wire.etag, expect, manifests, policy, validate_only: request.validate_only })
    }

    /// Warnings about the rules that an edit leaves in force.
    async fn doubts(&self, edit: &Edit) -> Result<Vec<String>, Fault> {
        let stored = match &edit.policy {
            PolicyEdit::Use(name) => Some(PolicyId { namespace: edit.id.namespace.clone(), name: name.clone() }),
            PolicyEdit::Keep => self.store.get::<Application>(&edit.id).await?.and_then(|present| present.policy_id()),
            _ => None,
        };
        let rules = match (&edit.policy, stored) {
            (PolicyEdit::Store { spec, .. }, _) => Some((**spec).clone()),
            (_, Some(id)) => self.store.policy(&id).await?.map(|policy| policy.spec),
            _ => edit.manifests.as_ref().map(|submitted| submitted.contents.implied_policy()),
        };
        let Some(rules) = rules else { return Ok(Vec::new()) };
        let mut doubts = rules.doubts(edit.manifests.as_ref().map_or(&[], |submitted| &submitted.contents.workloads));
        if !rules.unknown_clusters(&Default::default()).is_empty()
            && let Ok(fleet) = self.glances.fleet(Default::default(), std::time::Duration::from_secs(2)).await
        {
            doubts.extend(rules.unknown_clusters(&fleet.sites.into_keys().collect()));
        }
        Ok(doubts)
    }

    /// The manifests as the user gave them, but for the values of Secrets.
    async fn redacted_manifests(&self, application: &Application) -> Result<Vec<Vec<u8>>, Fault> {
        let id = &application.id;
        let revision = self.store.revision(id, application.revision).await?.ok_or_else(|| missing(id))?;
        let wanted = Vec::from_iter(revision.objects.iter().map(|entry| (id.clone(), entry.digest.clone())));
        let stored = self.store.manifests(&self.vault, &wanted).await?;
        let manifests = revision.objects.iter().zip(&wanted).map(|(entry, place)| {
            let key = &entry.object.key;
            let mut body =
                stored.get(place).and_then(|json| documents::from_json(json).ok()).ok_or_else(|| missing(id))?;
            render::set_replicas(key, &mut body, application.replicas.get(key).copied());
            secret::redact(key, &mut body);
            Ok(body.to_string().into_bytes())
        });
        manifests.collect()
    }
}

#[tonic::async_trait]
impl ApplicationService for Planner {
    async fn apply_application(
        &self,
        request: Request<v1::ApplyApplicationRequest>,
    ) -> Reply<v1::ApplyApplicationResponse> {
        let (actor, request) = request::open(request);
        reply(async {
            let edit = self.read_change(actor, request, false).await?;
            let doubts = self.doubts(&edit).await?;
            let mut edited = self.edit(edit).await?;
            edited.warnings.extend(doubts);
            Ok(v1::ApplyApplicationResponse {
                application: Some((&edited.application).into()),
                change: edited.change,
                warnings: edited.warnings,
            })
        })
        .await
    }

    async fn create_application(&self, request: Request<v1::CreateApplicationRequest>) -> Reply<v1::Application> {
        let (actor, request) = request::open(request);
        reply(async {
            let namespace = resource::parse_namespace("parent", &request.parent)?;
            let id = AppId { namespace, name: parse("application_id", &request.application_id)? };
            let wire = request.application.unwrap_or_default();
            let policy = named_policy(&wire.policy, &id)?;
            let manifests =
                Some(Submitted::accept(&self.vault, &id, wire.manifests, request.allow_unknown_fields).await?);
            let edit = Edit {
                id,
                actor,
                etag: String::new(),
                expect: Expect::New,
                manifests,
                policy,
                validate_only: request.validate_only,
            };
            Ok((&self.edit(edit).await?.application).into())
        })
        .await
    }

    async fn update_application(&self, request: Request<v1::UpdateApplicationRequest>) -> Reply<v1::Application> {
        let (actor, request) = request::open(request);
        reply(async {
            let wire = request.application.unwrap_or_default();
            let id = resource::parse_application("application.name", &wire.name)?;
            let given = [("manifests", !wire.manifests.is_empty()), ("policy", !wire.policy.is_empty())];
            let [new_manifests, new_policy] = request::masked(request.update_mask, given)?;
            let policy = if new_policy { named_policy(&wire.policy, &id)? } else { PolicyEdit::Keep };
            let accepted = Submitted::accept(&self.vault, &id, wire.manifests, request.allow_unknown_fields);
            let manifests = if new_manifests { Some(accepted.await?) } else { None };
            let (id, etag, validate_only) = (id.clone(), wire.etag, request.validate_only);
            Ok((&self
                .edit(Edit { id, actor, etag, expect: Expect::Existing, manifests, policy, validate_only })
                .await?
                .application)
                .into())
        })
        .await
    }

    async fn scale_application(&self, request: Request<v1::ScaleApplicationRequest>) -> Reply<v1::Application> {
        let (actor, request) = request::open(request);
        reply(async {
            let id = resource::parse_application("name", &request.name)?;
            let count = workload::replica_count(request.replicas.map(Into::into))
                .map_err(|invalid| invalid.under("replicas"))?;
            Ok((&self.scale(&id, actor, &request, count).await?).into())
        })
        .await
    }

    async fn get_application(&self, request: Request<v1::GetApplicationRequest>) -> Reply<v1::Application> {
        let request = request.into_inner();
        reply(async {
            let id = resource::parse_application("name", &request.name)?;
            let application: Application = self.store.get(&id).await?.ok_or_else(|| missing(&id))?;
            let manifests =
                if request.include_manifests { self.redacted_manifests(&application).await? } else { Vec::new() };
            Ok(v1::Application { manifests, ..(&application).into() })
        })
        .await
    }

    async fn list_applications(
        &self,
        request: Request<v1::ListApplicationsRequest>,
    ) -> Reply<v1::ListApplicationsResponse> {
        let request = request.into_inner();
        reply(async {
            let page = self
                .store
                .applications(&request::page(&request.parent, request.page_size, &request.page_token)?)
                .await?;
            let applications = page.items.iter().map(Into::into).collect();
            Ok(v1::ListApplicationsResponse { applications, next_page_token: request::page_token(page.next) })
        })
        .await
    }

    async fn delete_application(&self, request: Request<v1::DeleteApplicationRequest>) -> Reply<v1::Application> {
        let (actor, request) = request::open(request);
        reply(async {
            let id = resource::parse_application("name", &request.name)?;
            match self.delete(&id, actor, &request).await {
                Err(Fault::NotFound(_)) if request.allow_missing => Ok(v1::Application::default()),
                deleted => Ok((&deleted?).into()),
            }
        })
        .await
    }
}
