use skerry_api::{
    Empty,
    convert::{parse, parse_profile, policy_etag, setting_etag},
    resource,
    v1::{self, policy_service_server::PolicyService},
};
use skerry_kinds::custom;
use skerry_model::{
    Invalid, PolicyId,
    kind_rule::KindRule,
    policy::PolicySpec,
    profile::Profile,
    setting::{Setting, SettingValue},
    text,
};
use skerry_runtime::{Reply, ServiceError, reply, request};
use tonic::Request;

use crate::{Planner, edit::missing_policy, forecast::ProposedChange};

pub(super) fn parse_spec(wire: Option<v1::PolicySpec>) -> Result<PolicySpec, Invalid> {
    PolicySpec::try_from(wire.unwrap_or_default()).map_err(|invalid| invalid.under("policy.spec"))
}

pub(super) fn parse_rule(field: &str, wire: v1::KindRuleSpec) -> Result<KindRule, Invalid> {
    custom::parse_rule(serde_json::json!(wire)).map_err(|invalid| invalid.under(field))
}

fn profile(setting: &Setting) -> Option<v1::Profile> {
    setting
        .profile()
        .map(|(name, profile)| v1::Profile::new(name, profile, Some(setting)))
}

fn distances(setting: Setting) -> v1::RegionDistances {
    v1::RegionDistances {
        etag: setting_etag(&setting),
        ..setting.into_distances().into()
    }
}

#[tonic::async_trait]
impl PolicyService for Planner {
    async fn create_policy(&self, request: Request<v1::CreatePolicyRequest>) -> Reply<v1::Policy> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let namespace = resource::parse_namespace("parent", &request.parent)?;
            let id = PolicyId {
                namespace,
                name: parse("policy_id", &request.policy_id)?,
            };
            let spec = parse_spec(request.policy.unwrap_or_default().spec)?;
            let rights = self.rights(&caller).await;
            let mut tx = self.store.begin().await?;
            let present = tx.lock_policy(&id).await?;
            if present.as_ref().is_some_and(|present| present.spec != spec) {
                return Err(ServiceError::AlreadyExists(format!(
                    "policy {id} exists, with another spec"
                )));
            }
            let (policy, _) = self
                .write_policy(&mut tx, &id, present, spec, &rights, None)
                .await?;
            tx.commit_unless(request.validate_only).await?;
            Ok((&policy).try_into()?)
        })
        .await
    }

    async fn update_policy(&self, request: Request<v1::UpdatePolicyRequest>) -> Reply<v1::Policy> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let wire = request.policy.unwrap_or_default();
            let (id, spec) = (
                resource::parse_policy("policy.name", &wire.name)?,
                parse_spec(wire.spec)?,
            );
            if !request.confirm {
                self.brake(&ProposedChange::Policy(&id, &spec)).await?;
            }
            let rights = self.rights(&caller).await;
            let mut tx = self.store.begin().await?;
            let present = tx.lock_policy(&id).await?;
            if present.is_none() && !request.allow_missing {
                return Err(missing_policy(&id));
            }
            request::check_etag(
                &wire.etag,
                present.as_ref().map(policy_etag),
                format!("policy {id}"),
            )?;
            let (policy, _) = self
                .write_policy(&mut tx, &id, present, spec, &rights, None)
                .await?;
            tx.commit_unless(request.validate_only).await?;
            Ok((&policy).try_into()?)
        })
        .await
    }

    async fn get_policy(&self, request: Request<v1::GetPolicyRequest>) -> Reply<v1::Policy> {
        reply(async {
            let id = resource::parse_policy("name", &request.get_ref().name)?;
            Ok((&self
                .store
                .policy(&id)
                .await?
                .ok_or_else(|| missing_policy(&id))?)
                .try_into()?)
        })
        .await
    }

    async fn list_policies(
        &self,
        request: Request<v1::ListPoliciesRequest>,
    ) -> Reply<v1::ListPoliciesResponse> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let page = self
                .store
                .policies(&request::page_under(
                    &caller,
                    &request.parent,
                    request.page_size,
                    &request.page_token,
                )?)
                .await?;
            let policies = page
                .items
                .iter()
                .map(TryInto::try_into)
                .collect::<Result<_, _>>()?;
            Ok(v1::ListPoliciesResponse {
                policies,
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    async fn update_profile(
        &self,
        request: Request<v1::UpdateProfileRequest>,
    ) -> Reply<v1::Profile> {
        let request = request.into_inner();
        reply(async {
            let wire = request.profile.unwrap_or_default();
            let name = resource::parse_profile("profile.name", &wire.name)?;
            let must_exist = !request.allow_missing && name.as_str() != Profile::DEFAULT;
            let value = SettingValue::Profile(name, parse_profile("profile.json", &wire.json)?);
            Ok(profile(
                &self
                    .set(value, &wire.etag, must_exist, request.validate_only)
                    .await?,
            )
            .unwrap_or_default())
        })
        .await
    }

    async fn get_profile(&self, request: Request<v1::GetProfileRequest>) -> Reply<v1::Profile> {
        reply(async {
            let name = resource::parse_profile("name", &request.get_ref().name)?;
            let (profile, stored) = self.profile(name.as_str()).await?;
            Ok(v1::Profile::new(&name, &profile, stored.as_ref()))
        })
        .await
    }

    async fn list_profiles(
        &self,
        request: Request<v1::ListProfilesRequest>,
    ) -> Reply<v1::ListProfilesResponse> {
        let request = request.into_inner();
        reply(async {
            let page = self
                .store
                .settings(
                    &SettingValue::profile_key(""),
                    &request::page(request.page_size, &request.page_token)?,
                )
                .await?;
            let mut profiles = Vec::from_iter(page.items.iter().filter_map(profile));
            if request.page_token.is_empty()
                && let (built_in, None) = self.profile(Profile::DEFAULT).await?
            {
                profiles.insert(
                    0,
                    v1::Profile::new(&parse("name", Profile::DEFAULT)?, &built_in, None),
                );
            }
            Ok(v1::ListProfilesResponse {
                profiles,
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    async fn delete_profile(&self, request: Request<v1::DeleteProfileRequest>) -> Reply<Empty> {
        let request = request.into_inner();
        reply(async {
            let name = resource::parse_profile("name", &request.name)?;
            match self
                .remove_profile(&name, &request.etag, request.validate_only)
                .await
            {
                Err(ServiceError::NotFound(_)) if request.allow_missing => Ok(Empty {}),
                removed => removed.map(|()| Empty {}),
            }
        })
        .await
    }

    async fn update_kind_rule(
        &self,
        request: Request<v1::UpdateKindRuleRequest>,
    ) -> Reply<v1::KindRule> {
        let request = request.into_inner();
        reply(async {
            let wire = request.kind_rule.unwrap_or_default();
            let rule = parse_rule("kind_rule.spec", wire.spec.unwrap_or_default())?;
            let name = resource::kind_rule(&rule.name());
            if !wire.name.is_empty() && wire.name != name {
                return Err(Invalid::at(
                    "kind_rule.name",
                    format!("expected {name}, after its kind and group"),
                )
                .into());
            }
            let stored = self
                .set(
                    SettingValue::KindRule(rule),
                    &wire.etag,
                    !request.allow_missing,
                    request.validate_only,
                )
                .await?;
            Ok(v1::KindRule::new(&stored).unwrap_or_default())
        })
        .await
    }

    async fn get_kind_rule(&self, request: Request<v1::GetKindRuleRequest>) -> Reply<v1::KindRule> {
        reply(async {
            let name = resource::parse_kind_rule("name", &request.get_ref().name)?;
            let stored = self
                .store
                .get::<Setting>(&SettingValue::kind_rule_key(name))
                .await?;
            stored
                .as_ref()
                .and_then(v1::KindRule::new)
                .ok_or_else(|| ServiceError::NotFound(format!("kind rule {name}")))
        })
        .await
    }

    async fn list_kind_rules(
        &self,
        request: Request<v1::ListKindRulesRequest>,
    ) -> Reply<v1::ListKindRulesResponse> {
        let request = request.into_inner();
        reply(async {
            let page = request::page(request.page_size, &request.page_token)?;
            let page = self
                .store
                .settings(&SettingValue::kind_rule_key(""), &page)
                .await?;
            let kind_rules = page.items.iter().filter_map(v1::KindRule::new).collect();
            Ok(v1::ListKindRulesResponse {
                kind_rules,
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    async fn delete_kind_rule(&self, request: Request<v1::DeleteKindRuleRequest>) -> Reply<Empty> {
        let request = request.into_inner();
        reply(async {
            let name = resource::parse_kind_rule("name", &request.name)?;
            match self
                .remove_kind_rule(name, &request.etag, request.validate_only)
                .await
            {
                Err(ServiceError::NotFound(_)) if request.allow_missing => Ok(Empty {}),
                removed => removed.map(|()| Empty {}),
            }
        })
        .await
    }

    async fn get_region_distances(
        &self,
        _: Request<v1::GetRegionDistancesRequest>,
    ) -> Reply<v1::RegionDistances> {
        reply(async {
            Ok(self
                .store
                .get(&SettingValue::DISTANCES_KEY.to_owned())
                .await?
                .map(distances)
                .unwrap_or_default())
        })
        .await
    }

    async fn update_region_distances(
        &self,
        request: Request<v1::UpdateRegionDistancesRequest>,
    ) -> Reply<v1::RegionDistances> {
        let request = request.into_inner();
        reply(async {
            let wire = request.region_distances.unwrap_or_default();
            let etag = wire.etag.clone();
            let table = wire
                .try_into()
                .map_err(|invalid: Invalid| invalid.under("region_distances"))?;
            Ok(distances(
                self.set(
                    SettingValue::Distances(table),
                    &etag,
                    false,
                    request.validate_only,
                )
                .await?,
            ))
        })
        .await
    }

    async fn delete_policy(&self, request: Request<v1::DeletePolicyRequest>) -> Reply<Empty> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let id = resource::parse_policy("name", &request.name)?;
            let mut tx = self.store.begin().await?;
            match tx.lock_policy(&id).await? {
                Some(present) => {
                    caller
                        .manager
                        .check(&present.manager, format!("policy {id}"))
                        .map_err(ServiceError::Precondition)?;
                    request::check_etag(
                        &request.etag,
                        Some(policy_etag(&present)),
                        format!("policy {id}"),
                    )?
                }
                None if request.allow_missing => return Ok(Empty {}),
                None => return Err(missing_policy(&id)),
            }
            let users = text::list_up_to(
                tx.lock_users(&id).await?.iter().map(|user| &user.id.name),
                10,
            );
            if !users.is_empty() {
                return Err(ServiceError::Precondition(format!(
                    "policy {id} is used by {users}; give them another first"
                )));
            }
            tx.delete_policy(&id).await?;
            tx.commit_unless(request.validate_only).await?;
            Ok(Empty {})
        })
        .await
    }
}
