//! Serves `AccessService`: tokens, role bindings and the audit log. Every replica serves it.

use jiff::{SignedDuration, Timestamp};
use skerry_api::{
    Empty,
    convert::{parse, parse_grants},
    resource,
    v1::{self, access_service_server::AccessService},
};
use skerry_model::{
    Invalid,
    access::{Binding, Token},
    kubernetes::duration::Duration,
    text,
};
use skerry_store::Store;
use tonic::{Request, Response};

use crate::{
    Reply, ServiceError,
    api_filter::authenticator::{generate_token, hash_token},
    reply, request,
};

const DEFAULT_TOKEN_TTL: SignedDuration = SignedDuration::from_hours(90 * 24);

/// The handlers of `AccessService`. The API filter has already checked the caller's role.
pub(super) struct AccessApi {
    pub store: Store,
}

#[tonic::async_trait]
impl AccessService for AccessApi {
    async fn get_caller(&self, request: Request<v1::GetCallerRequest>) -> Reply<v1::Caller> {
        let (caller, _) = request::caller_and_message(request);
        Ok(Response::new(caller.as_ref().into()))
    }

    async fn create_token(&self, request: Request<v1::CreateTokenRequest>) -> Reply<v1::Token> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let ttl = match request.ttl {
                Some(ttl) => parse::<Duration>("ttl", &format!("{}s", ttl.seconds))?,
                None => Duration(DEFAULT_TOKEN_TTL),
            };
            let now = Timestamp::now();
            if ttl.0.is_zero() {
                return Err(
                    Invalid::at("ttl", "expected a second or more; every token expires").into(),
                );
            }
            let token = Token {
                name: parse("token_id", &request.token_id)?,
                grants: parse_grants("token.grants", &request.token.unwrap_or_default().grants)?,
                creator: caller.name.clone(),
                create_time: now,
                expire_time: ttl.after(now),
            };
            let secret = generate_token();
            let mut tx = self.store.begin().await?;
            if !tx.add_token(&token, &hash_token(&secret)).await? {
                return Err(ServiceError::AlreadyExists(format!(
                    "token {} exists; revoke it, or use another name",
                    token.name
                )));
            }
            tx.commit().await?;
            Ok(v1::Token {
                secret,
                ..(&token).into()
            })
        })
        .await
    }

    async fn list_tokens(
        &self,
        request: Request<v1::ListTokensRequest>,
    ) -> Reply<v1::ListTokensResponse> {
        let request = request.into_inner();
        reply(async {
            let page_request = request::page(request.page_size, &request.page_token)?;
            let page = self.store.tokens(&page_request).await?;
            let tokens = page.items.iter().map(Into::into).collect();
            Ok(v1::ListTokensResponse {
                tokens,
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    async fn delete_token(&self, request: Request<v1::DeleteTokenRequest>) -> Reply<Empty> {
        let request = request.into_inner();
        reply(async {
            let name = resource::parse_token("name", &request.name)?;
            let mut tx = self.store.begin().await?;
            if !tx.delete_token(&name).await? && !request.allow_missing {
                return Err(ServiceError::NotFound(format!("token {name}")));
            }
            tx.commit().await?;
            Ok(Empty {})
        })
        .await
    }

    async fn update_binding(
        &self,
        request: Request<v1::UpdateBindingRequest>,
    ) -> Reply<v1::Binding> {
        let wire = request.into_inner().binding.unwrap_or_default();
        reply(async {
            let subject = resource::parse_binding("binding.name", &wire.name)?.into();
            let binding = Binding {
                subject,
                grants: parse_grants("binding.grants", &wire.grants)?,
            };
            let mut tx = self.store.begin().await?;
            tx.put_binding(&binding).await?;
            tx.commit().await?;
            Ok((&binding).into())
        })
        .await
    }

    async fn list_bindings(
        &self,
        request: Request<v1::ListBindingsRequest>,
    ) -> Reply<v1::ListBindingsResponse> {
        let request = request.into_inner();
        reply(async {
            let page_request = request::page(request.page_size, &request.page_token)?;
            let page = self.store.bindings(&page_request).await?;
            let bindings = page.items.iter().map(Into::into).collect();
            Ok(v1::ListBindingsResponse {
                bindings,
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }

    async fn delete_binding(&self, request: Request<v1::DeleteBindingRequest>) -> Reply<Empty> {
        let request = request.into_inner();
        reply(async {
            let subject = resource::parse_binding("name", &request.name)?;
            let mut tx = self.store.begin().await?;
            if !tx.delete_binding(subject).await? && !request.allow_missing {
                return Err(ServiceError::NotFound(format!("a binding for {subject}")));
            }
            tx.commit().await?;
            Ok(Empty {})
        })
        .await
    }

    async fn list_audit_events(
        &self,
        request: Request<v1::ListAuditEventsRequest>,
    ) -> Reply<v1::ListAuditEventsResponse> {
        let request = request.into_inner();
        reply(async {
            let page_request = request::page(request.page_size, &request.page_token)?;
            let actor = text::sanitize(&request.actor);
            let resource = text::sanitize(&request.resource);
            let page = self
                .store
                .audit_events(&actor, resource.trim_end_matches('/'), &page_request)
                .await?;
            let events = page.items.into_iter().map(Into::into).collect();
            Ok(v1::ListAuditEventsResponse {
                events,
                next_page_token: request::page_token(page.next),
            })
        })
        .await
    }
}
