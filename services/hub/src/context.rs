//! The state that all of the hub's controllers share, and the clients that they make from it.
//!
//! The hub is the controller that drives Skerry from custom resources.

use std::collections::BTreeMap;

use kube::{Api, ResourceExt, api::DynamicObject, runtime::events::Recorder};
use parking_lot::Mutex;
use skerry_api::{caller_options::CallerOptions, client::Client, convert, v1};
use skerry_model::Namespace;
use skerry_runtime::telemetry::metrics;

use crate::{
    annotations, error::ReconcileError, kind::Kind, queue::Queue, raw_resource::RawResource,
    settings::Settings,
};

/// The context that is passed to every reconcile.
pub(crate) struct Hub {
    pub settings: Settings,
    /// The client of the Kubernetes cluster that holds the custom resources.
    pub kube: kube::Client,
    /// The client of Skerry's API. It is replaced whenever a poll of Skerry fails.
    pub skerry: Mutex<Client>,
    /// The cache and work queue of each kind that the hub watches.
    pub queues: BTreeMap<Kind, Queue>,
    /// The credential that was last sent to Skerry for each ClusterProfile, by name. The hub may
    /// not write a profile's status, so it keeps this only in memory.
    pub profile_credentials: Mutex<BTreeMap<String, Option<v1::Credential>>>,
    /// Records Kubernetes Events on the resources.
    pub events: Recorder,
    /// Counts reconciles by kind and resulting phase.
    pub reconciles: metrics::IntCounterVec,
}

impl Hub {
    /// Returns the Kubernetes API for a kind, in one namespace or, given `None`, in all.
    pub fn api(&self, kind: Kind, namespace: Option<&str>) -> Api<RawResource> {
        let resource = &self.queues[&kind].resource;
        match namespace {
            Some(namespace) => Api::namespaced_with(self.kube.clone(), namespace, resource),
            None => Api::all_with(self.kube.clone(), resource),
        }
    }

    /// Returns the manager that Skerry records for resources of this kind. Skerry refuses a change
    /// from any manager but the recorded one. ClusterProfiles have a manager of their own, so that
    /// a Cluster and a ClusterProfile of one name cannot undo each other's work.
    pub fn manager(&self, kind: Kind) -> String {
        if kind == Kind::ClusterProfile {
            format!("{}.profiles", self.settings.name)
        } else {
            self.settings.name.to_string()
        }
    }

    /// Returns a client of Skerry that acts for one resource. Outside the admin namespaces, Skerry
    /// itself then confines a namespaced resource to the Skerry namespace of the same name.
    pub fn client_for(&self, kind: Kind, object: &DynamicObject) -> Result<Client, ReconcileError> {
        let namespace: Option<Namespace> = match &object.metadata.namespace {
            Some(namespace) if kind != Kind::ClusterProfile => {
                Some(convert::parse("metadata.namespace", namespace)?)
            }
            _ => None,
        };
        let mut client = self.skerry.lock().clone();
        client.bearer.caller_options = CallerOptions {
            manager: Some(convert::parse("the hub's name", &self.manager(kind))?),
            takes_over: annotations::takes_over(object),
            editor_of: namespace
                .filter(|namespace| !self.settings.admin_namespaces.contains(namespace)),
        };
        Ok(client)
    }

    /// Fails if the API server no longer has this version of the resource. It is called before
    /// every change to Skerry, so that no change is made from a cache that has fallen behind.
    pub async fn check_current(
        &self,
        kind: Kind,
        object: &DynamicObject,
    ) -> Result<(), ReconcileError> {
        let api = self.api(kind, object.metadata.namespace.as_deref());
        match api.get_metadata_opt(&object.name_any()).await? {
            Some(live) if live.resource_version() == object.resource_version() => Ok(()),
            _ => Err(ReconcileError::Stale),
        }
    }
}
