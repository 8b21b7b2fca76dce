//! The loop that every kind shares: the finalizer, the guard on deletion, the status and the events.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::Namespace,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, Patch, PatchParams},
    runtime::{
        WatchStreamExt, applier,
        controller::{Action, Config},
        events::{Event, EventType},
        reflector::{ObjectRef, Store, reflector, store::Writer},
        watcher,
    },
};
use serde_json::json;
use skerry_model::text;
use tokio::sync::Notify;

use crate::{
    Hub, applications, clusters,
    compact::{self, Compact},
    consent,
    kind::Kind,
    policies, profiles,
    report::{Phase, Report},
    trouble::ReconcileError,
};

const FINALIZER: &str = "skerry.dev/hub";
pub(crate) const FIELD_MANAGER: &str = "skerry-hub";
const AT_ONCE: u16 = 8;
/// A page of a listing is held whole, and one resource may be over a megabyte.
const PAGE: u32 = 25;
const DEADLINE: Duration = Duration::from_secs(90);

/// One kind's resources as last seen, and those that news from elsewhere has made due.
pub(crate) struct Queue {
    pub resource: ApiResource,
    pub store: Store<DynamicObject>,
    due: parking_lot::Mutex<std::collections::HashSet<ObjectRef<DynamicObject>>>,
    wake: Notify,
}

impl Queue {
    pub fn new(resource: ApiResource) -> (Self, Writer<DynamicObject>) {
        let writer = Writer::new(resource.clone());
        (
            Self {
                resource,
                store: writer.as_reader(),
                due: Default::default(),
                wake: Notify::new(),
            },
            writer,
        )
    }

    fn key(&self, namespace: Option<&str>, name: &str) -> ObjectRef<DynamicObject> {
        let key = ObjectRef::new_with(name, self.resource.clone());
        namespace.into_iter().fold(key, ObjectRef::within)
    }

    pub fn get(&self, namespace: Option<&str>, name: &str) -> Option<Arc<DynamicObject>> {
        self.store.get(&self.key(namespace, name))
    }

    pub fn touch(&self, namespace: Option<&str>, name: &str) {
        if self.get(namespace, name).is_some() {
            self.due.lock().insert(self.key(namespace, name));
            self.wake.notify_one();
        }
    }

    pub fn touch_where(&self, picks: impl Fn(&DynamicObject) -> bool) {
        for object in self.store.state_filter(picks) {
            self.touch(object.metadata.namespace.as_deref(), &object.name_any());
        }
    }
}

pub(crate) async fn run(hub: Arc<Hub>, kind: Kind, writer: Writer<DynamicObject>) {
    let (queue, inventory) = (&hub.queues[&kind], hub.settings.inventory.as_ref());
    let within = inventory
        .filter(|_| kind == Kind::ClusterProfile)
        .map(|it| it.namespace.as_str());
    let events = watcher(
        hub.api_of::<Compact>(kind, within),
        watcher::Config::default().page_size(PAGE),
    );
    let events = events.default_backoff().map_ok(compact::unwrap_event);
    let watching = reflector(writer, events).map(|event| match event {
        Ok(watcher::Event::Apply(object)) => {
            queue.touch(object.metadata.namespace.as_deref(), &object.name_any())
        }
        Ok(watcher::Event::InitDone) => queue.touch_where(|_| true),
        Ok(_) => {}
        Err(error) => tracing::warn!(?kind, %error, "cannot watch; is its CRD installed?"),
    });
    let due = stream::unfold(hub.clone(), move |hub| async move {
        hub.queues[&kind].wake.notified().await;
        let due = std::mem::take(&mut *hub.queues[&kind].due.lock());
        Some((stream::iter(due), hub))
    });
    let working = applier(
        |object, hub| Box::pin(reconcile(hub, kind, object)),
        |object, trouble, _| {
            tracing::warn!(?kind, namespace = object.namespace(), name = object.name_any(), %trouble, "cannot reconcile");
            Action::requeue(Duration::from_secs(5))
        },
        hub.clone(),
        queue.store.clone(),
        due.flatten().map(Ok::<_, Infallible>).boxed(),
        Config::default().concurrency(AT_ONCE),
    );
    tokio::join!(watching.boxed().count(), working.boxed().count());
}

async fn reconcile(
    hub: Arc<Hub>,
    kind: Kind,
    object: Arc<DynamicObject>,
) -> Result<Action, ReconcileError> {
    let late = |_| ReconcileError::Unavailable("there was no answer within 90 s".into());
    match tokio::time::timeout(DEADLINE, hub.step(kind, &object))
        .await
        .map_err(late)?
    {
        // The change will bring it back. The delay is for one that the watch has lost.
        Err(ReconcileError::Stale) => Ok(Action::requeue(Duration::from_secs(5))),
        outcome => outcome,
    }
}

impl Hub {
    async fn step(&self, kind: Kind, object: &DynamicObject) -> Result<Action, ReconcileError> {
        let (is_held, is_deleted) = (
            object.finalizers().contains(&FINALIZER.into()),
            object.meta().deletion_timestamp.is_some(),
        );
        let outcome = match (is_held, is_deleted) {
            (false, true) => return Ok(Action::await_change()),
            (false, false) => match self.check_usable(kind, object).await {
                Ok(()) => return self.hold(kind, object, true).await,
                Err(trouble) => Err(trouble),
            },
            (true, false) => self.apply(kind, object).await,
            (true, true) => match self.remove(kind, object).await.transpose() {
                Some(unfinished) => unfinished,
                None => return self.hold(kind, object, false).await,
            },
        };
        let report = match outcome {
            Err(ReconcileError::Stale) => return Err(ReconcileError::Stale),
            outcome => consent::note_take_over(
                object,
                outcome.unwrap_or_else(|trouble| Report::of(&trouble)),
            ),
        };
        self.reconciles
            .with_label_values(&[format!("{kind:?}"), format!("{:?}", report.standing)])
            .inc();
        self.publish(kind, object, &report).await?;
        // Nothing tells the hub when the cause of a refusal has gone, or when Skerry's database has been restored.
        let seconds = match report.reason {
            _ if is_deleted => 3,
            "Unavailable" => 5,
            "Refused" => 15,
            _ => 300,
        };
        Ok(Action::requeue(Duration::from_secs(seconds)))
    }

    /// A resource that Skerry would not even be asked about gets no finalizer, which could never be released.
    async fn check_usable(&self, kind: Kind, object: &DynamicObject) -> Result<(), ReconcileError> {
        skerry_api::convert::parse::<skerry_model::Name>("metadata.name", &object.name_any())?;
        let request = skerry_api::v1::GetCallerRequest {};
        let caller = self
            .client_for(kind, object)?
            .access()
            .get_caller(request)
            .await?
            .into_inner();
        match caller.grants.is_empty() {
            true => Err(ReconcileError::Refused(format!(
                "the hub's {} is no editor of this namespace",
                caller.name
            ))),
            false => Ok(()),
        }
    }

    async fn apply(&self, kind: Kind, object: &DynamicObject) -> Result<Report, ReconcileError> {
        compact::require_whole(object)?;
        match kind {
            Kind::Application | Kind::FleetDeployment => {
                applications::apply(self, kind, object).await
            }
            Kind::PlacementPolicy => policies::apply(self, object).await,
            Kind::Cluster => clusters::apply(self, object).await,
            Kind::ClusterProfile => profiles::apply(self, object).await,
        }
    }

    /// `None` once the resource may go.
    async fn remove(
        &self,
        kind: Kind,
        object: &DynamicObject,
    ) -> Result<Option<Report>, ReconcileError> {
        if let Some(cause) = self.swept_by(kind, object).await? {
            let (namespace, name) = (object.namespace(), object.name_any());
            tracing::warn!(
                ?kind,
                namespace,
                name,
                "its {cause} is being deleted, so Skerry keeps what it made"
            );
            return Ok(None);
        }
        // After the guard, so that one which went with its CRD, and whose CRD is back already, is not acted on.
        self.check_current(kind, object).await?;
        match kind {
            Kind::Application | Kind::FleetDeployment => {
                applications::remove(self, kind, object).await
            }
            Kind::PlacementPolicy => policies::remove(self, object).await,
            Kind::Cluster | Kind::ClusterProfile => {
                clusters::remove(self, kind, object).await.map(|()| None)
            }
        }
    }

    /// Deleting a CRD or a namespace deletes each resource in it, which looks just as if that had been meant.
    async fn swept_by(
        &self,
        kind: Kind,
        object: &DynamicObject,
    ) -> Result<Option<&'static str>, ReconcileError> {
        let ApiResource { plural, group, .. } = &self.queues[&kind].resource;
        let definitions = Api::<CustomResourceDefinition>::all(self.kube.clone());
        let definition = definitions
            .get_metadata_opt(&format!("{plural}.{group}"))
            .await?;
        if definition.is_none_or(|it| it.metadata.deletion_timestamp.is_some()) {
            return Ok(Some("CRD"));
        }
        let Some(namespace) = &object.metadata.namespace else {
            return Ok(None);
        };
        let namespace = Api::<Namespace>::all(self.kube.clone())
            .get_metadata_opt(namespace)
            .await?;
        Ok(namespace
            .is_none_or(|it| it.metadata.deletion_timestamp.is_some())
            .then_some("namespace"))
    }

    /// Called before every change to Skerry, so that none is made from a cache that has fallen behind.
    pub(crate) async fn check_current(
        &self,
        kind: Kind,
        object: &DynamicObject,
    ) -> Result<(), ReconcileError> {
        let live = self
            .api(kind, object.meta().namespace.as_deref())
            .get_metadata_opt(&object.name_any())
            .await?;
        live.filter(|it| it.resource_version() == object.resource_version())
            .map(drop)
            .ok_or(ReconcileError::Stale)
    }

    /// Adds or removes the finalizer.
    async fn hold(
        &self,
        kind: Kind,
        object: &DynamicObject,
        holds: bool,
    ) -> Result<Action, ReconcileError> {
        let others = object
            .finalizers()
            .iter()
            .map(String::as_str)
            .filter(|it| *it != FINALIZER);
        let finalizers = Vec::from_iter(others.chain(holds.then_some(FINALIZER)));
        let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let api = self.api(kind, object.meta().namespace.as_deref());
        match api
            .patch_metadata(&object.name_any(), &params, &Patch::Merge(patch))
            .await
        {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Action::await_change()),
            patched => patched.map(|_| Action::await_change()).map_err(Into::into),
        }
    }

    async fn publish(
        &self,
        kind: Kind,
        object: &DynamicObject,
        report: &Report,
    ) -> Result<(), ReconcileError> {
        for (is_warning, note) in &report.news {
            self.record(
                kind,
                object,
                *is_warning,
                if *is_warning { "Warning" } else { "Applied" },
                note,
            )
            .await;
        }
        let (former, is_trouble) = (
            &object.data["status"],
            matches!(report.standing, Phase::Stalled | Phase::Unknown),
        );
        if kind == Kind::ClusterProfile {
            if is_trouble {
                self.record(kind, object, true, report.reason, &report.message)
                    .await;
            }
            return Ok(());
        }
        let status = report.status(former, object.meta().generation, Timestamp::now());
        if status != *former {
            let (resource, metadata) = (
                &self.queues[&kind].resource,
                json!({"resourceVersion": object.resource_version()}),
            );
            let patch = json!({"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "status": status});
            let (api, params) = (
                self.api_of::<Compact>(kind, object.meta().namespace.as_deref()),
                PatchParams::apply(FIELD_MANAGER).force(),
            );
            api.patch_status(&object.name_any(), &params, &Patch::Apply(patch))
                .await?;
        }
        // Every condition has the same reason.
        if former["conditions"][0]["reason"] != report.reason {
            self.record(
                kind,
                object,
                is_trouble || report.reason == "Degraded",
                report.reason,
                &report.message,
            )
            .await;
        }
        Ok(())
    }

    /// An event that cannot be recorded is not worth failing for.
    async fn record(
        &self,
        kind: Kind,
        object: &DynamicObject,
        is_warning: bool,
        reason: &str,
        note: &str,
    ) {
        const LONGEST_NOTE: usize = 1024;
        let note = text::sanitize(note);
        let event = Event {
            type_: if is_warning {
                EventType::Warning
            } else {
                EventType::Normal
            },
            reason: reason.into(),
            note: Some(note[..note.floor_char_boundary(LONGEST_NOTE)].into()),
            // The recorder counts an event with the same action as a repeat, whatever its note says.
            action: format!(
                "Reconcile-{:08x}",
                skerry_model::hash::stable([&*note]) as u32
            ),
            secondary: None,
        };
        let recorded = self
            .events
            .publish(&event, &object.object_ref(&self.queues[&kind].resource))
            .await;
        _ = recorded.inspect_err(|error| tracing::debug!(%error, "cannot record an event"));
    }
}
