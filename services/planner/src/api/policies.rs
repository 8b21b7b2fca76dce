use skerry_api::{
    Empty,
    convert::{parse, policy_etag},
    resource,
    v1::{self, policy_service_server::PolicyService},
};
use skerry_model::{Invalid, PolicyId, policy::PolicySpec, text};
use skerry_runtime::{Fault, Reply, reply, request};
use tonic::Request;

use crate::{
    Planner,
    edit::{missing_policy, write_policy},
};

pub(super) fn parse_spec(wire: Option<v1::PolicySpec>) -> Result<PolicySpec, Invalid> {
    PolicySpec::try_from(wire.unwrap_or_default()).map_err(|invalid| invalid.under("policy.spec"))
}

#[tonic::async_trait]
impl PolicyService for Planner {
    async fn create_policy(&self, request: Request<v1::CreatePolicyRequest>) -> Reply<v1::Policy> {
        let (actor, request) = request::open(request);
        reply(async {
            let namespace = resource::parse_namespace("parent", &request.parent)?;
            let id = PolicyId { namespace, name: parse("policy_id", &request.policy_id)? };
            let spec = parse_spec(request.policy.unwrap_or_default().spec)?;
            let mut tx = self.store.begin().await?;
            let present = tx.lock_policy(&id).await?;
            if present.as_ref().is_some_and(|present| present.spec != spec) {
                return Err(Fault::AlreadyExists(format!("policy {id} exists, with another spec")));
            }
            let (policy, _) = write_policy(&mut tx, &id, present, spec, &actor, None).await?;
            tx.commit_unless(request.validate_only).await?;
            Ok((&policy).try_into()?)
        })
        .await
    }

    async fn update_policy(&self, request: Request<v1::UpdatePolicyRequest>) -> Reply<v1::Policy> {
        let (actor, request) = request::open(request);
        reply(async {
            let wire = request.policy.unwrap_or_default();
            let (id, spec) = (resource::parse_policy("policy.name", &wire.name)?, parse_spec(wire.spec)?);
            let mut tx = self.store.begin().await?;
            let present = tx.lock_policy(&id).await?;
            if present.is_none() && !request.allow_missing {
                return Err(missing_policy(&id));
            }
            request::check_etag(&wire.etag, present.as_ref().map(policy_etag), format!("policy {id}"))?;
            let (policy, _) = write_policy(&mut tx, &id, present, spec, &actor, None).await?;
            tx.commit_unless(request.validate_only).await?;
            Ok((&policy).try_into()?)
        })
        .await
    }

    async fn get_policy(&self, request: Request<v1::GetPolicyRequest>) -> Reply<v1::Policy> {
        reply(async {
            let id = resource::parse_policy("name", &request.get_ref().name)?;
            Ok((&self.store.policy(&id).await?.ok_or_else(|| missing_policy(&id))?).try_into()?)
        })
        .await
    }

    async fn list_policies(&self, request: Request<v1::ListPoliciesRequest>) -> Reply<v1::ListPoliciesResponse> {
        let request = request.into_inner();
        reply(async {
            let page =
                self.store.policies(&request::page(&request.parent, request.page_size, &request.page_token)?).await?;
            let policies = page.items.iter().map(TryInto::try_into).collect::<Result<_, _>>()?;
            Ok(v1::ListPoliciesResponse { policies, next_page_token: request::page_token(page.next) })
        })
        .await
    }

    async fn delete_policy(&self, request: Request<v1::DeletePolicyRequest>) -> Reply<Empty> {
        let request = request.into_inner();
        reply(async {
            let id = resource::parse_policy("name", &request.name)?;
            let mut tx = self.store.begin().await?;
            match tx.lock_policy(&id).await? {
                Some(present) => {
                    request::check_etag(&request.etag, Some(policy_etag(&present)), format!("policy {id}"))?
                }
                None if request.allow_missing => return Ok(Empty {}),
                None => return Err(missing_policy(&id)),
            }
            let users = text::some_of(tx.lock_users(&id).await?.iter().map(|user| &user.id.name), 10);
            if !users.is_empty() {
                return Err(Fault::Precondition(format!("policy {id} is used by {users}; give them another first")));
            }
            tx.delete_policy(&id).await?;
            tx.commit_unless(request.validate_only).await?;
            Ok(Empty {})
        })
        .await
    }
}
