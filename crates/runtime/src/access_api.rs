//! `AccessService`. Every replica serves it.

use jiff::{SignedDuration, Timestamp};
use skerry_api::{
    Empty,
    convert::{parse, parse_grants},
    resource,
    v1::{
        access_service_server::AccessService,
        {self},
    },
};
use skerry_model::{
    Invalid,
    access::{Binding, Token},
    kubernetes::duration::Duration,
    text,
};
use skerry_store::Store;
use tonic::{Request, Response};

use crate::{Reply, ServiceError, identity, reply, request};

const DEFAULT_TTL: SignedDuration = SignedDuration::from_hours(90 * 24);

pub(crate) struct Access {
    pub store: Store,
}

#[tonic::async_trait]
impl AccessService for Access {
    async fn get_caller(&self, request: Request<v1::GetCallerRequest>) -> Reply<v1::Caller> {
        Ok(Response::new(
            (&*request::caller_and_message(request).0).into(),
        ))
    }

    async fn create_token(&self, request: Request<v1::CreateTokenRequest>) -> Reply<v1::Token> {
        let (caller, request) = request::caller_and_message(request);
        reply(async {
            let ttl = request
                .ttl
                .map(|ttl| parse::<Duration>("ttl", &format!("{}s", ttl.seconds)))
                .transpose()?;
            let (ttl, now) = (ttl.unwrap_or(Duration(DEFAULT_TTL)), Timestamp::now());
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
            let (secret, mut tx) = (identity::secret(), self.store.begin().await?);
            if !tx.add_token(&token, &identity::hash(&secret)).await? {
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
            let page = self
                .store
                .tokens(&request::page(request.page_size, &request.page_token)?)
                .await?;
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
            let (name, mut tx) = (
                resource::parse_token("name", &request.name)?,
                self.store.begin().await?,
            );
            if !tx.delete_token(&name).await? && !request.allow_missing {
                return Err(ServiceError::NotFound(format!("token {name}")));
            }
            Ok(tx.commit().await.map(|()| Empty {})?)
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
            let page = self
                .store
                .bindings(&request::page(request.page_size, &request.page_token)?)
                .await?;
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
            let (subject, mut tx) = (
                resource::parse_binding("name", &request.name)?,
                self.store.begin().await?,
            );
            if !tx.delete_binding(subject).await? && !request.allow_missing {
                return Err(ServiceError::NotFound(format!("a binding for {subject}")));
            }
            Ok(tx.commit().await.map(|()| Empty {})?)
        })
        .await
    }

    async fn list_audit_events(
        &self,
        request: Request<v1::ListAuditEventsRequest>,
    ) -> Reply<v1::ListAuditEventsResponse> {
        let request = request.into_inner();
        reply(async {
            let page = request::page(request.page_size, &request.page_token)?;
            let [actor, resource] =
                [&request.actor, &request.resource].map(|filter| text::sanitize(filter));
            let page = self
                .store
                .audit(&actor, resource.trim_end_matches('/'), &page)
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
