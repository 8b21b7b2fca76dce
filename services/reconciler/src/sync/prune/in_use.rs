//! Finds out whether an application's own pods in a member cluster still need an object that is
//! about to be pruned, such as an old ConfigMap.

use std::collections::{BTreeMap, btree_map::Entry};

use jiff::Timestamp;
use serde_json::Value;
use skerry_kinds::{prune::in_use, table};
use skerry_model::{ObjectKey, plan::workload::WorkloadClass, text};

use crate::{dispatcher::Failure, sync::writer::Writer};

/// The most workloads that a status message names.
const MAX_NAMED_REPLACEMENTS: usize = 3;

/// The application's living pods in one member, as one pass of pruning has read them.
pub(super) struct PodUsage<'a> {
    writer: Writer<'a>,
    /// Each namespace is listed when it is first needed.
    pods_by_namespace: BTreeMap<String, Vec<Value>>,
}

impl<'a> PodUsage<'a> {
    pub fn new(writer: Writer<'a>) -> Self {
        Self {
            writer,
            pods_by_namespace: BTreeMap::new(),
        }
    }

    /// Whether a built-in workload still has living pods. A custom resource never counts, since its
    /// operator lets it go only once its pods have gone.
    pub async fn has_pods(&mut self, key: &ObjectKey) -> Result<bool, Failure> {
        if table::of(key).template.is_none() {
            return Ok(false);
        }
        let pods = self.pods_in(key.namespace()).await?;
        Ok(pods.iter().any(|pod| in_use::belongs_to(pod, key)))
    }

    /// Why an object that has left the manifests must stay for now, if it must. Nothing stays for
    /// the sake of an application that is being withdrawn from the cluster.
    pub async fn reason_to_keep(&mut self, key: &ObjectKey) -> Result<Option<String>, Failure> {
        let assignment = self.writer.assignment;
        if assignment.revision.is_none() {
            return Ok(None);
        }
        let is_stateless = table::of(key).class == Some(WorkloadClass::Stateless);
        if is_stateless && !assignment.pending_replacements.is_empty() {
            let labels = assignment.pending_replacements.iter().map(ObjectKey::label);
            let replacements = text::list_up_to(labels, MAX_NAMED_REPLACEMENTS);
            return Ok(Some(format!(
                "it goes on serving until {replacements} is ready"
            )));
        }
        if key.group() != "rbac.authorization.k8s.io" {
            return self.reason_pods_need(key).await;
        }
        // Roles and bindings stay for as long as a ServiceAccount that is being pruned is in use.
        for pruned in &assignment.prune {
            if pruned.key.is("", "ServiceAccount")
                && let Some(reason) = self.reason_pods_need(&pruned.key).await?
            {
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    /// A message that names the workload of a pod that refers to the object, if any pod does.
    async fn reason_pods_need(&mut self, key: &ObjectKey) -> Result<Option<String>, Failure> {
        if !in_use::may_be_needed(key) {
            return Ok(None);
        }
        let mut workloads = self.workloads();
        // An operator's pods go when their custom resource does, so they must not keep one.
        if table::of(key).is_custom() {
            workloads.retain(|workload| !table::of(workload).is_custom());
        }
        for pod in self.pods_in(key.namespace()).await? {
            let owner = workloads
                .iter()
                .find(|workload| in_use::belongs_to(pod, workload));
            if let Some(owner) = owner
                && in_use::is_needed_by(pod, key)
            {
                return Ok(Some(format!(
                    "it has left the manifests, and stays while a pod of {} needs it",
                    owner.label()
                )));
            }
        }
        Ok(None)
    }

    /// Every object of the application that may have pods, whether it is assigned or being pruned.
    fn workloads(&self) -> Vec<&'a ObjectKey> {
        let Writer {
            desired,
            assignment,
            ..
        } = self.writer;
        let assigned = desired
            .assignments
            .objects(assignment)
            .map(|entry| &entry.object);
        let keys = assigned.chain(&assignment.prune).map(|object| &object.key);
        keys.filter(|key| in_use::may_run_pods(key)).collect()
    }

    async fn pods_in(&mut self, namespace: &str) -> Result<&[Value], Failure> {
        let mut workloads = self.workloads();
        workloads.retain(|key| key.namespace() == namespace);
        let vacant = match self.pods_by_namespace.entry(namespace.into()) {
            Entry::Occupied(listed) => return Ok(listed.into_mut()),
            Entry::Vacant(_) if workloads.is_empty() => return Ok(&[]),
            Entry::Vacant(vacant) => vacant,
        };
        let now = Timestamp::now();
        let is_own = |pod: &Value| {
            in_use::is_alive(pod, now) && workloads.iter().any(|key| in_use::belongs_to(pod, key))
        };
        let pods = self.writer.member.pods(namespace, is_own).await?;
        Ok(vacant.insert(pods))
    }
}
