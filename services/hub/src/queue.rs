//! The cache and the work queue of one kind of resource.

use std::{collections::HashSet, sync::Arc};

use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject},
    runtime::reflector::{ObjectRef, Store, store::Writer},
};
use parking_lot::Mutex;
use tokio::sync::Notify;

/// The cached resources of one kind, and the set of those that wait to be reconciled.
pub(crate) struct Queue {
    pub resource: ApiResource,
    /// The resources as the kind's watch last saw them.
    pub store: Store<DynamicObject>,
    pending: Mutex<HashSet<ObjectRef<DynamicObject>>>,
    /// Notified whenever a key is added to `pending`.
    enqueued: Notify,
}

impl Queue {
    /// Returns an empty queue, and the writer through which a reflector fills its cache.
    pub fn new(resource: ApiResource) -> (Self, Writer<DynamicObject>) {
        let writer = Writer::new(resource.clone());
        let queue = Self {
            resource,
            store: writer.as_reader(),
            pending: Mutex::default(),
            enqueued: Notify::new(),
        };
        (queue, writer)
    }

    fn key(&self, namespace: Option<&str>, name: &str) -> ObjectRef<DynamicObject> {
        let key = ObjectRef::new_with(name, self.resource.clone());
        match namespace {
            Some(namespace) => key.within(namespace),
            None => key,
        }
    }

    /// Looks a resource up in the cache.
    pub fn get(&self, namespace: Option<&str>, name: &str) -> Option<Arc<DynamicObject>> {
        self.store.get(&self.key(namespace, name))
    }

    /// Asks for a reconcile of a resource. It does nothing if the resource is not in the cache.
    pub fn enqueue(&self, namespace: Option<&str>, name: &str) {
        if self.get(namespace, name).is_some() {
            self.pending.lock().insert(self.key(namespace, name));
            self.enqueued.notify_one();
        }
    }

    pub fn enqueue_where(&self, predicate: impl Fn(&DynamicObject) -> bool) {
        for object in self.store.state_filter(predicate) {
            self.enqueue(object.metadata.namespace.as_deref(), &object.name_any());
        }
    }

    pub fn enqueue_all(&self) {
        self.enqueue_where(|_| true);
    }

    /// Waits until something has been enqueued, and then takes every pending key.
    pub async fn next_batch(&self) -> HashSet<ObjectRef<DynamicObject>> {
        self.enqueued.notified().await;
        std::mem::take(&mut *self.pending.lock())
    }
}
