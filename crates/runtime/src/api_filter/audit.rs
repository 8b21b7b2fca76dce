//! Records writes and denied calls, in the audit table and in the log.

use axum::response::Response;
use jiff::Timestamp;
use skerry_api::client::code_name;
use skerry_model::{
    access::{AuditEvent, Caller},
    text,
};
use skerry_store::Store;
use tonic::Code;

use super::{
    Quotas, headers,
    methods::{Attributes, Method},
};
use crate::{ServiceError, telemetry};

/// Writes the audit events of one call.
pub(super) struct Auditor<'a> {
    pub store: &'a Store,
    pub method: &'static Method,
    pub caller: &'a Caller,
}

impl Auditor<'_> {
    /// Stores an event, runs `write`, and then stores its outcome. If the event cannot be stored,
    /// the write is not run, so no change is ever missing from the audit table.
    pub async fn record_write(
        &self,
        attributes: &Attributes,
        write: impl Future<Output = Response>,
    ) -> Result<Response, ServiceError> {
        let mut event = self.event(attributes);
        let event_number = self.store.record_audit_event(&event).await?;
        let response = write.await;
        event.outcome = code_name(headers::status_code(response.headers())).into();
        log(&event);
        if let Err(error) = self
            .store
            .record_audit_outcome(event_number, &event.outcome)
            .await
        {
            tracing::warn!(%error, "cannot record the outcome of a call");
        }
        Ok(response)
    }

    /// Logs a denial, and stores it too unless the caller has recently been denied too often.
    pub async fn record_denial(
        &self,
        attributes: &Attributes,
        quotas: &Quotas,
    ) -> Result<(), ServiceError> {
        let mut event = self.event(attributes);
        event.outcome = code_name(Code::PermissionDenied).into();
        log(&event);
        if quotas.may_store_denial(&self.caller.name) {
            self.store.record_audit_event(&event).await?;
        }
        Ok(())
    }

    /// The call's event, with no outcome yet.
    fn event(&self, attributes: &Attributes) -> AuditEvent {
        let mut details = Vec::new();
        if !attributes.audit_detail.is_empty() {
            details.push(attributes.audit_detail.as_str());
        }
        if self.caller.manager.takes_over {
            details.push("take_over");
        }
        AuditEvent {
            time: Timestamp::now(),
            actor: self.caller.name.clone(),
            method: self.method.name.into(),
            resource: text::sanitize(&attributes.resource),
            validate_only: attributes.validate_only,
            detail: text::sanitize(&text::list_up_to(details, 2)),
            outcome: String::new(),
            trace_id: telemetry::trace_id(&tracing::Span::current()),
        }
    }
}

fn log(event: &AuditEvent) {
    let AuditEvent {
        actor,
        method,
        resource,
        detail,
        validate_only,
        outcome,
        ..
    } = event;
    tracing::info!(
        target: "skerry_audit",
        actor, method, resource, detail, validate_only, outcome,
        "call"
    );
}
