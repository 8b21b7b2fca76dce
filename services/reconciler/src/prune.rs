//! Carries out an assignment's removals in their order. Each kind has gone before the next is touched.

use std::collections::{BTreeMap, btree_map::Entry};

use jiff::Timestamp;
use serde_json::{Value, json};
use skerry_kinds::{annotations::Removal, needs, order, table};
use skerry_model::{
    ObjectKey,
    assignment::{Assignment, Orders},
    operation::Action,
    outcome::ProblemKind,
    text,
    workload::Nature,
};

use crate::{
    execute::Execution,
    failure::Failure,
    neighbours::is_definition,
    remove::{How, Removed},
    write::Writer,
};

/// One pass over an assignment's removals.
struct Pruning<'a> {
    writer: &'a Writer<'a>,
    orders: &'a Orders,
    /// The application's living pods, by namespace. Each namespace is read when it is first needed.
    pods: BTreeMap<String, Vec<Value>>,
    /// The objects that stay because their annotations say so.
    kept: Vec<&'a ObjectKey>,
}

/// Why an object has not gone yet.
struct Delay {
    kind: ProblemKind,
    message: String,
}

impl Delay {
    fn in_use(message: String) -> Option<Self> {
        Some(Self { kind: ProblemKind::InUse, message })
    }

    fn terminating(message: &str) -> Option<Self> {
        Some(Self { kind: ProblemKind::Terminating, message: message.into() })
    }
}

pub(crate) fn reason(assignment: &Assignment) -> Removal {
    match assignment.revision {
        Some(_) => Removal::Prune,
        None if assignment.conduct.deleting => Removal::Delete,
        None => Removal::Move,
    }
}

impl Execution {
    pub(crate) async fn prune(&mut self, writer: &Writer<'_>, orders: &Orders) {
        let assignment = writer.assignment;
        if assignment.operation.as_ref().is_some_and(|operation| !operation.prunes) {
            return;
        }
        // A post-delete hook needs its Namespace, and may need a CRD or a claim.
        let has_hooks_to_come = assignment.operation.as_ref().is_some_and(|it| it.action == Action::Delete);
        let keys = assignment.prune.iter().map(|object| &object.key);
        let keys = Vec::from_iter(keys.filter(|key| !has_hooks_to_come || !table::of(key).left_behind));
        let step_of = |key: &ObjectKey| (assignment.prune_waves.get(key), order::of_removing(key));

        let mut pruning = Pruning { writer, orders, pods: BTreeMap::new(), kept: Vec::new() };
        let mut remaining = keys.len();
        for step in keys.chunk_by(|a, b| step_of(a) == step_of(b)) {
            remaining -= step.len();
            if !table::of(step[0]).is_custom() && !self.operator_may_go(writer).await {
                return;
            }
            for &key in step {
                if self.journal.removed.contains(key) {
                    continue;
                }
                match self.prune_one(&mut pruning, key, remaining > 0).await {
                    Ok(Some(delay)) => self.report(key, delay.kind, &delay.message),
                    Ok(None) if pruning.kept.contains(&key) => {}
                    Ok(None) => _ = self.journal.removed.insert(key.clone()),
                    Err(failure) if self.fail_removal(key, &failure) => return,
                    Err(_) => {}
                }
            }
            if self.outcome.problems.iter().any(|problem| problem.kind != ProblemKind::InUse) {
                return;
            }
        }
        for key in assignment.release.iter().map(|object| &object.key) {
            let result = match pruning.is_assigned_under_another_key(key).await {
                Ok(true) => continue,
                Ok(false) => writer.remove(key, How::Release).await,
                Err(failure) => Err(failure),
            };
            if result.is_err_and(|failure| self.fail_removal(key, &failure)) {
                return;
            }
        }
    }

    /// Says whether the failure ends the execution.
    pub(crate) fn fail_removal(&mut self, key: &ObjectKey, failure: &Failure) -> bool {
        // No change to a manifest can cure a refused deletion.
        let kind = failure.kind(false).min(ProblemKind::Blocked);
        self.fail(key, failure, kind, &format!("cannot remove it: {failure}"));
        failure.stops_everything()
    }

    async fn prune_one<'a>(
        &self,
        pruning: &mut Pruning<'a>,
        key: &'a ObjectKey,
        has_followers: bool,
    ) -> Result<Option<Delay>, Failure> {
        let writer = pruning.writer;
        if pruning.is_assigned_under_another_key(key).await? {
            return Ok(None);
        }
        if let Some(need) = pruning.need_for(key).await?
            && writer.would_delete(key).await?
        {
            return Ok(Delay::in_use(need));
        }
        if table::of(key).left_behind
            && let Some(holder) = self.holder_of(pruning, key).await?
        {
            tracing::warn!(cluster = %self.cluster, object = %key, holder, "did not purge what is still needed");
            return writer.remove(key, How::Release).await.map(|_| None);
        }
        Ok(match writer.remove(key, How::Prune(reason(writer.assignment))).await? {
            Removed::Terminating => Delay::terminating("it has been deleted, and is still terminating"),
            Removed::Gone if has_followers && pruning.has_pods(key).await? => {
                Delay::terminating("it has been deleted, and its pods are still stopping")
            }
            Removed::Kept => {
                pruning.kept.push(key);
                None
            }
            Removed::Gone | Removed::Left => None,
        })
    }

    /// What would be lost with a Namespace, a CRD, a volume or a claim, and is not this application's to lose.
    async fn holder_of(&self, pruning: &Pruning<'_>, key: &ObjectKey) -> Result<Option<String>, Failure> {
        let writer = pruning.writer;
        for neighbour in self.neighbours.as_ref().ok_or(Failure::NeighboursUnknown)? {
            if !neighbour.is_leaving && writer.takes_along(key, &neighbour.key).await? {
                return Ok(Some(format!("{} of {}", neighbour.key.label(), neighbour.application)));
            }
        }
        for kept in &pruning.kept {
            if writer.takes_along(key, kept).await? {
                return Ok(Some(kept.label()));
            }
        }
        Ok(None)
    }

    /// An application with a CRD may run its operator, so it leaves a cluster only after other applications'
    /// resources of that kind. A deletion waits only for those that are being deleted too.
    async fn operator_may_go(&mut self, writer: &Writer<'_>) -> bool {
        let assignment = writer.assignment;
        let runs_pods = assignment.prune.iter().any(|object| table::of(&object.key).template.is_some());
        if assignment.revision.is_some() || !runs_pods {
            return true;
        }
        let removals = assignment.prune.iter().chain(&assignment.release).map(|object| &object.key);
        for definition in removals.filter(|key| is_definition(key)) {
            match self.user_of(writer, definition).await {
                Ok(None) => continue,
                Ok(Some(user)) => {
                    self.report(definition, ProblemKind::InUse, &format!("its operator stays until {user} has gone"));
                }
                Err(failure) => _ = self.fail_removal(definition, &failure),
            }
            return false;
        }
        true
    }

    async fn user_of(&self, writer: &Writer<'_>, definition: &ObjectKey) -> Result<Option<String>, Failure> {
        for neighbour in self.neighbours.as_ref().ok_or(Failure::NeighboursUnknown)? {
            let counts = neighbour.is_leaving || !writer.assignment.conduct.deleting && !neighbour.brings_definition;
            if counts && neighbour.key != *definition && writer.takes_along(definition, &neighbour.key).await? {
                return Ok(Some(format!("{} of {}", neighbour.key.label(), neighbour.application)));
            }
        }
        Ok(None)
    }

    /// Deletes the object that a refused one is to replace, if that is what the member refused it for.
    pub(crate) async fn make_way(
        writer: &Writer<'_>,
        key: &ObjectKey,
        manifest: &Value,
        refusal: &str,
    ) -> Result<bool, Failure> {
        let pruned = writer.assignment.prune.iter().map(|object| &object.key);
        for old in pruned.filter(|old| old.group_and_kind() == key.group_and_kind()) {
            let Some((resource, _)) = writer.find(old).await? else { continue };
            let Some(live) = writer.member.get(&resource, old).await? else { continue };
            if needs::is_in_the_way(&json!(live), manifest, refusal) {
                let removed = writer.remove(old, How::Prune(Removal::Prune)).await?;
                return Ok(matches!(removed, Removed::Gone | Removed::Terminating));
            }
        }
        Ok(false)
    }
}

impl Writer<'_> {
    /// Whether deleting `key` would delete `other` too, or take its volume.
    async fn takes_along(&self, key: &ObjectKey, other: &ObjectKey) -> Result<bool, Failure> {
        if key == other || key.is("", "Namespace") && other.namespace() == key.name() {
            return Ok(true);
        }
        if is_definition(key) && table::of(other).is_custom() {
            let resource = self.member.resolve_any(other.group(), other.kind()).await?;
            return Ok(resource.is_some_and(|resource| resource.definition_name() == key.name()));
        }
        if key.is("", "PersistentVolume") && other.is("", "PersistentVolumeClaim") {
            let Some((resource, _)) = self.find(other).await? else { return Ok(false) };
            let claim = self.member.get(&resource, other).await?;
            return Ok(claim.is_some_and(|claim| claim.data["spec"]["volumeName"] == key.name()));
        }
        Ok(false)
    }
}

impl Pruning<'_> {
    /// A cluster-scoped object is the same one, whatever namespace its manifests have named.
    async fn is_assigned_under_another_key(&self, key: &ObjectKey) -> Result<bool, Failure> {
        let mut assigned = self.orders.assignments.entries(self.writer.assignment);
        if !assigned.any(|entry| entry.object.key.has_kind_and_name_of(key)) {
            return Ok(false);
        }
        let resource = self.writer.member.resolve_any(key.group(), key.kind()).await?;
        Ok(resource.is_some_and(|resource| !resource.namespaced))
    }

    /// Every object of the application that may have pods, be it assigned or on its way out.
    fn workloads(&self) -> Vec<&ObjectKey> {
        let assignment = self.writer.assignment;
        let objects = self.orders.assignments.objects(assignment).map(|entry| &entry.object).chain(&assignment.prune);
        objects.map(|object| &object.key).filter(|key| needs::may_run_pods(key)).collect()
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
        let is_own = |pod: &Value| needs::is_alive(pod, now) && workloads.iter().any(|key| needs::belongs_to(pod, key));
        Ok(place.insert(self.writer.member.pods(namespace, is_own).await?))
    }

    /// A custom resource has gone only when its operator says so, which takes in its pods.
    async fn has_pods(&mut self, key: &ObjectKey) -> Result<bool, Failure> {
        if table::of(key).template.is_none() {
            return Ok(false);
        }
        Ok(self.pods_in(key.namespace()).await?.iter().any(|pod| needs::belongs_to(pod, key)))
    }

    /// Why an object that has left the manifests must stay for now.
    async fn need_for(&mut self, key: &ObjectKey) -> Result<Option<String>, Failure> {
        let assignment = self.writer.assignment;
        if assignment.revision.is_none() {
            return Ok(None);
        }
        if table::of(key).nature == Some(Nature::Stateless) && !assignment.successors.is_empty() {
            let successors = text::some_of(assignment.successors.iter().map(ObjectKey::label), 3);
            return Ok(Some(format!("it goes on serving until {successors} is ready")));
        }
        if key.group() != "rbac.authorization.k8s.io" {
            return self.pod_that_needs(key).await;
        }
        // An account that is still in use keeps its rights.
        for account in assignment.prune.iter().filter(|object| object.key.is("", "ServiceAccount")) {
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
