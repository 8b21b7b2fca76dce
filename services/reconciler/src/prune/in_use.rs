//! Finds what the application itself still needs of the objects that it is to remove.

use std::collections::{BTreeMap, btree_map::Entry};

use jiff::Timestamp;
use serde_json::Value;
use skerry_kinds::{needs, table};
use skerry_model::{ObjectKey, assignment::DesiredState, text, workload::WorkloadClass};

use crate::{failure::Failure, write::Writer};

/// One pass over an assignment's removals.
pub(super) struct Pruning<'a> {
    pub writer: &'a Writer<'a>,
    orders: &'a DesiredState,
    /// The application's living pods, by namespace. Each namespace is read when it is first needed.
    pods: BTreeMap<String, Vec<Value>>,
    /// The objects that stay because their annotations say so.
    pub kept: Vec<&'a ObjectKey>,
}

impl<'a> Pruning<'a> {
    pub fn new(writer: &'a Writer<'a>, orders: &'a DesiredState) -> Self {
        Self {
            writer,
            orders,
            pods: BTreeMap::new(),
            kept: Vec::new(),
        }
    }

    /// A cluster-scoped object is the same one, whatever namespace its manifests have named.
    pub async fn is_assigned_under_another_key(&self, key: &ObjectKey) -> Result<bool, Failure> {
        let mut assigned = self.orders.assignments.entries(self.writer.assignment);
        if !assigned.any(|entry| entry.object.key.has_kind_and_name_of(key)) {
            return Ok(false);
        }
        let resource = self
            .writer
            .member
            .resolve_any(key.group(), key.kind())
            .await?;
        Ok(resource.is_some_and(|resource| !resource.namespaced))
    }

    /// Every object of the application that may have pods, be it assigned or on its way out.
    fn workloads(&self) -> Vec<&ObjectKey> {
        let assignment = self.writer.assignment;
        let objects = self
            .orders
            .assignments
            .objects(assignment)
            .map(|entry| &entry.object)
            .chain(&assignment.prune);
        objects
            .map(|object| &object.key)
            .filter(|key| needs::may_run_pods(key))
            .collect()
    }

    async fn pods_in(&mut self, namespace: &str) -> Result<&[Value], Failure> {
        let mut workloads = Vec::from_iter(self.workloads().into_iter().cloned());
        workloads.retain(|key| key.namespace() == namespace);
        let place = match self.pods.entry(namespace.into()) {
            Entry::Occupied(known) => return Ok(known.into_mut()),
            Entry::Vacant(_) if workloads.is_empty() => return Ok(&[]),
            Entry::Vacant(place) => place,
        };
        let now = Timestamp::now();
        let is_own = |pod: &Value| {
            needs::is_alive(pod, now) && workloads.iter().any(|key| needs::belongs_to(pod, key))
        };
        Ok(place.insert(self.writer.member.pods(namespace, is_own).await?))
    }

    /// A custom resource has gone only when its operator says so, which takes in its pods.
    pub async fn has_pods(&mut self, key: &ObjectKey) -> Result<bool, Failure> {
        if table::of(key).template.is_none() {
            return Ok(false);
        }
        Ok(self
            .pods_in(key.namespace())
            .await?
            .iter()
            .any(|pod| needs::belongs_to(pod, key)))
    }

    /// Why an object that has left the manifests must stay for now.
    pub async fn need_for(&mut self, key: &ObjectKey) -> Result<Option<String>, Failure> {
        let assignment = self.writer.assignment;
        if assignment.revision.is_none() {
            return Ok(None);
        }
        if table::of(key).class == Some(WorkloadClass::Stateless)
            && !assignment.pending_replacements.is_empty()
        {
            let successors = text::list_up_to(
                assignment.pending_replacements.iter().map(ObjectKey::label),
                3,
            );
            return Ok(Some(format!(
                "it goes on serving until {successors} is ready"
            )));
        }
        if key.group() != "rbac.authorization.k8s.io" {
            return self.pod_that_needs(key).await;
        }
        // An account that is still in use keeps its rights.
        for account in assignment
            .prune
            .iter()
            .filter(|object| object.key.is("", "ServiceAccount"))
        {
            if let Some(need) = self.pod_that_needs(&account.key).await? {
                return Ok(Some(need));
            }
        }
        Ok(None)
    }

    async fn pod_that_needs(&mut self, key: &ObjectKey) -> Result<Option<String>, Failure> {
        if !needs::may_be_needed(key) {
            return Ok(None);
        }
        let mut owners = Vec::from_iter(self.workloads().into_iter().cloned());
        // An operator's own pods go with their resource, and must not keep it.
        owners.retain(|owner| !table::of(key).is_custom() || !table::of(owner).is_custom());
        for pod in self.pods_in(key.namespace()).await? {
            let owner = owners.iter().find(|owner| needs::belongs_to(pod, owner));
            if let Some(owner) = owner
                && needs::is_needed_by(pod, key)
            {
                return Ok(Some(format!(
                    "it has left the manifests, and stays while a pod of {} needs it",
                    owner.label()
                )));
            }
        }
        Ok(None)
    }
}
