//! The controller that the hub runs for each kind: a watch that fills the kind's cache, and workers
//! that reconcile the resources in its queue.

mod publish;
mod reconcile;

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    ResourceExt,
    api::DynamicObject,
    runtime::{
        WatchStreamExt, applier,
        controller::{Action, Config},
        reflector::{reflector, store::Writer},
        watcher,
    },
};

use crate::{context::Hub, error::ReconcileError, kind::Kind, raw_resource};

/// The field manager of the hub's writes to finalizers and statuses.
const FIELD_MANAGER: &str = "skerry-hub";
const MAX_CONCURRENT_RECONCILES: u16 = 8;
/// This is small because a page is held in memory whole, and one resource may be over a megabyte.
const LIST_PAGE_SIZE: u32 = 25;
const RECONCILE_TIMEOUT: Duration = Duration::from_secs(90);
const RETRY_DELAY: Duration = Duration::from_secs(5);

/// Runs the controller of one kind for as long as the hub runs.
pub(crate) async fn run(hub: Arc<Hub>, kind: Kind, writer: Writer<DynamicObject>) {
    let queue = &hub.queues[&kind];
    let namespace = match &hub.settings.inventory {
        Some(inventory) if kind == Kind::ClusterProfile => Some(inventory.namespace.as_str()),
        _ => None,
    };
    let config = watcher::Config::default().page_size(LIST_PAGE_SIZE);
    let events = watcher(hub.api(kind, namespace), config)
        .default_backoff()
        .map_ok(raw_resource::unwrap_event);
    let watch = reflector(writer, events).map(|event| match event {
        Ok(watcher::Event::Apply(object)) => {
            queue.enqueue(object.metadata.namespace.as_deref(), &object.name_any());
        }
        Ok(watcher::Event::InitDone) => queue.enqueue_all(),
        Ok(_) => {}
        Err(error) => tracing::warn!(%kind, %error, "cannot watch; is its CRD installed?"),
    });
    let batches = stream::unfold(hub.clone(), move |hub| async move {
        let keys = hub.queues[&kind].next_batch().await;
        Some((stream::iter(keys), hub))
    });
    let workers = applier(
        |object, hub| Box::pin(reconcile_with_timeout(hub, kind, object)),
        |object, error, _| log_and_retry(kind, &object, error),
        hub.clone(),
        queue.store.clone(),
        batches.flatten().map(Ok::<_, Infallible>).boxed(),
        Config::default().concurrency(MAX_CONCURRENT_RECONCILES),
    );
    tokio::join!(watch.boxed().count(), workers.boxed().count());
}

async fn reconcile_with_timeout(
    hub: Arc<Hub>,
    kind: Kind,
    object: Arc<DynamicObject>,
) -> Result<Action, ReconcileError> {
    let attempt = reconcile::reconcile(&hub, kind, &object);
    match tokio::time::timeout(RECONCILE_TIMEOUT, attempt).await {
        // The watch enqueues the resource when it sees the change. The timed retry covers a change
        // that the watch has lost.
        Ok(Err(ReconcileError::Stale)) => Ok(Action::requeue(RETRY_DELAY)),
        Ok(result) => result,
        Err(_) => Err(ReconcileError::Unavailable(
            "there was no answer within 90 s".into(),
        )),
    }
}

fn log_and_retry(kind: Kind, object: &DynamicObject, error: &ReconcileError) -> Action {
    tracing::warn!(
        %kind,
        namespace = object.namespace(),
        name = object.name_any(),
        trouble = %error,
        "cannot reconcile"
    );
    Action::requeue(RETRY_DELAY)
}
