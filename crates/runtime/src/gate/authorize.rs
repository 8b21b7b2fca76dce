//! Holds a call to its caller's roles, records it, and passes it on.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    response::Response,
};
use bytes::Bytes;
use http::request::Parts;
use jiff::Timestamp;
use skerry_api::convert::parse;
use skerry_model::{
    Invalid, Namespace,
    access::{AuditEvent, Caller, Role},
    text,
};
use tonic::{Code, Status};
use tower::ServiceExt;

use super::{
    ApiFilter,
    calls::{Call, Effect, Place, Subject},
    code, code_name, forward,
    message::Message,
    quotas::Share,
};
use crate::{ServiceError, fault::CONFLICT_HEADER, memory, telemetry};

/// How often a write is made again after Postgres has rolled it back in favour of another.
const CONFLICT_RETRIES: usize = 4;

pub(super) async fn authorize(
    State(gate): State<Arc<ApiFilter>>,
    Extension(caller): Extension<Arc<Caller>>,
    Extension((call, share)): Extension<(&'static Call, Arc<Share>)>,
    request: Request,
) -> Response {
    let Some(read_subject) = call.subject else {
        return gate.serve(request).await;
    };
    let (head, body) = request.into_parts();
    let audit = Audit {
        gate: &gate,
        call,
        caller: &caller,
    };
    let answer = async {
        // A message can be large, so it is not read for someone whom only the OIDC provider knows.
        if caller.grants.is_empty() {
            let unread = Subject {
                place: Place::Anywhere,
                ..Subject::default()
            };
            audit.check(&unread).await?;
        }
        let message = Message::receive(call.method, body, Some(&share)).await?;
        let subject = read_subject(message.outline.clone());
        let subject = subject.map_err(|error| Status::invalid_argument(error.to_string()))?;
        audit.check(&subject).await?;
        if call.effect != Effect::Writes {
            return Ok(gate
                .route(call, &caller, head, message.framed.clone())
                .await);
        }
        let mut event = audit.event(&subject);
        let number = gate
            .store
            .record(&event)
            .await
            .map_err(ServiceError::from)?;
        let response = gate.write(call, &caller, head, &message.framed).await;
        event.outcome = code_name(code(response.headers())).into();
        log(&event);
        let recorded = gate.store.record_outcome(number, &event.outcome).await;
        _ = recorded
            .inspect_err(|error| tracing::warn!(%error, "cannot record the outcome of a call"));
        Ok(response)
    };
    memory::meter(async { answer.await.unwrap_or_else(Status::into_http) }).await
}

struct Audit<'a> {
    gate: &'a ApiFilter,
    call: &'static Call,
    caller: &'a Caller,
}

impl Audit<'_> {
    fn event(&self, subject: &Subject) -> AuditEvent {
        AuditEvent {
            time: Timestamp::now(),
            actor: self.caller.name.clone(),
            method: self.call.method.into(),
            resource: text::sanitize(&subject.name),
            validate_only: subject.validate_only,
            detail: text::sanitize(&text::list_up_to(
                [
                    &*subject.detail,
                    if self.caller.manager.takes_over {
                        "take_over"
                    } else {
                        ""
                    },
                ]
                .iter()
                .filter(|it| !it.is_empty()),
                2,
            )),
            outcome: String::new(),
            trace_id: telemetry::trace_id(&tracing::Span::current()),
        }
    }

    async fn check(&self, subject: &Subject) -> Result<(), ServiceError> {
        let checked = self
            .call
            .role
            .map_or(Ok(()), |role| permit(self.caller, role, subject));
        if let Err(ServiceError::Forbidden(_)) = checked {
            let event = AuditEvent {
                outcome: code_name(Code::PermissionDenied).into(),
                ..self.event(subject)
            };
            log(&event);
            if self.gate.quotas.may_record_refusal(&self.caller.name) {
                self.gate.store.record(&event).await?;
            }
        }
        checked
    }
}

fn log(
    AuditEvent {
        actor,
        method,
        resource,
        detail,
        validate_only,
        outcome,
        ..
    }: &AuditEvent,
) {
    tracing::info!(target: "skerry_audit", actor, method, resource, detail, validate_only, outcome, "call");
}

fn permit(caller: &Caller, role: Role, subject: &Subject) -> Result<(), ServiceError> {
    let place = match subject.place {
        _ if caller.holds(role, None) => return Ok(()),
        Place::Anywhere if caller.holds_anywhere(role) => return Ok(()),
        Place::Anywhere => String::new(),
        Place::Everywhere if role == Role::Admin => String::new(),
        Place::Everywhere => " in every namespace".into(),
        Place::There => {
            let namespace = subject
                .name
                .strip_prefix("namespaces/")
                .and_then(|rest| rest.split('/').next());
            let namespace = namespace.ok_or_else(|| {
                Invalid::at("name", "expected a name that starts with namespaces/")
            })?;
            let namespace: Namespace = parse("name", namespace)?;
            if caller.holds(role, Some(&namespace)) {
                return Ok(());
            }
            format!(" in the namespace {namespace}")
        }
    };
    let held = Some(text::list_up_to(&caller.grants, 5))
        .filter(|held| !held.is_empty())
        .unwrap_or("no role".into());
    Err(ServiceError::Forbidden(format!(
        "this takes the role {role}{place}, and {} has {held}",
        caller.name
    )))
}

impl ApiFilter {
    async fn serve(&self, request: Request) -> Response {
        let Ok(response) = self.own.clone().oneshot(request).await;
        response
    }

    /// A transaction that was rolled back has stored nothing, and no call does harm if it is repeated.
    async fn write(&self, call: &Call, caller: &Caller, head: Parts, framed: &Bytes) -> Response {
        for _ in 0..CONFLICT_RETRIES {
            let response = self.route(call, caller, head.clone(), framed.clone()).await;
            if !response.headers().contains_key(CONFLICT_HEADER) {
                return response;
            }
            tokio::time::sleep(Duration::from_millis(rand::random_range(5..50))).await;
        }
        self.route(call, caller, head, framed.clone()).await
    }

    async fn route(&self, call: &Call, caller: &Caller, head: Parts, framed: Bytes) -> Response {
        let only_reads = matches!(call.effect, Effect::Reads | Effect::Watches);
        match call
            .owner
            .filter(|owner| !self.roles.contains(owner) || self.read_only && !only_reads)
        {
            None => {
                self.serve(Request::from_parts(head, Body::from(framed)))
                    .await
            }
            Some(owner) => {
                memory::release();
                let forwarded =
                    forward::forward(&self.peers, owner, only_reads, caller, head, framed).await;
                forwarded.unwrap_or_else(|fault| Status::from(fault).into_http())
            }
        }
    }
}
