//! Publishes the result of a reconcile on the resource, as its status and as Kubernetes Events.

use jiff::Timestamp;
use kube::{
    Resource, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::events::{Event, EventType},
};
use serde_json::json;
use skerry_model::{hash, text};

use super::FIELD_MANAGER;
use crate::{
    context::Hub,
    error::ReconcileError,
    kind::Kind,
    report::{Phase, Report, ReportEvent},
};

/// The API server refuses an Event with a longer note.
const MAX_NOTE_BYTES: usize = 1024;

/// Records the report's events, writes the status if it has changed, and records one more Event if
/// the reason of the conditions has changed.
pub(super) async fn publish(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
    report: &Report,
) -> Result<(), ReconcileError> {
    for event in &report.events {
        let (event_type, reason, note) = match event {
            ReportEvent::Applied(note) => (EventType::Normal, "Applied", note),
            ReportEvent::Warning(note) => (EventType::Warning, "Warning", note),
        };
        record_event(hub, kind, object, event_type, reason, note).await;
    }
    let has_problem = matches!(report.phase, Phase::Stalled | Phase::Unknown);
    // Another controller writes a ClusterProfile's status, so the hub reports only by Events.
    if kind == Kind::ClusterProfile {
        if has_problem {
            record_event(
                hub,
                kind,
                object,
                EventType::Warning,
                report.reason,
                &report.message,
            )
            .await;
        }
        return Ok(());
    }
    let previous = &object.data["status"];
    let status = report.status(previous, object.metadata.generation, Timestamp::now());
    if status != *previous {
        let resource = &hub.queues[&kind].resource;
        let patch = json!({
            "apiVersion": resource.api_version,
            "kind": resource.kind,
            "metadata": {"resourceVersion": object.resource_version()},
            "status": status,
        });
        let api = hub.api(kind, object.metadata.namespace.as_deref());
        let params = PatchParams::apply(FIELD_MANAGER).force();
        api.patch_status(&object.name_any(), &params, &Patch::Apply(patch))
            .await?;
    }
    // Every condition has the same reason, so the first stands for them all.
    if previous["conditions"][0]["reason"] != report.reason {
        let event_type = if has_problem || report.reason == "Degraded" {
            EventType::Warning
        } else {
            EventType::Normal
        };
        record_event(
            hub,
            kind,
            object,
            event_type,
            report.reason,
            &report.message,
        )
        .await;
    }
    Ok(())
}

/// Records one Event. A failure is only logged, because it is not worth failing a reconcile for.
async fn record_event(
    hub: &Hub,
    kind: Kind,
    object: &DynamicObject,
    event_type: EventType,
    reason: &str,
    note: &str,
) {
    let note = text::sanitize(note);
    let event = Event {
        type_: event_type,
        reason: reason.into(),
        note: Some(note[..note.floor_char_boundary(MAX_NOTE_BYTES)].into()),
        // The recorder counts an Event with the same action as a repeat, whatever its note says, so
        // the action includes a hash of the note.
        action: format!("Reconcile-{:08x}", hash::stable([&*note]) as u32),
        secondary: None,
    };
    let reference = object.object_ref(&hub.queues[&kind].resource);
    if let Err(error) = hub.events.publish(&event, &reference).await {
        tracing::debug!(%error, "cannot record an event");
    }
}
