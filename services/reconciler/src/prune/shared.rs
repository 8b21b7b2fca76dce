//! Keeps a removal from taking what another application needs: a Namespace, a CRD, a volume or an operator.

use skerry_kinds::{contents::is_definition, table};
use skerry_model::{ObjectKey, outcome::ProblemKind};

use super::in_use::Pruning;
use crate::{execute::Execution, failure::Failure, write::Writer};

impl Execution {
    /// What would be lost with a Namespace, a CRD, a volume or a claim, and is not this application's to lose.
    pub(super) async fn holder_of(
        &self,
        pruning: &Pruning<'_>,
        key: &ObjectKey,
    ) -> Result<Option<String>, Failure> {
        let writer = pruning.writer;
        for neighbour in self.neighbours.as_ref().ok_or(Failure::NeighboursUnknown)? {
            if !neighbour.is_leaving && writer.takes_along(key, &neighbour.key).await? {
                return Ok(Some(format!(
                    "{} of {}",
                    neighbour.key.label(),
                    neighbour.application
                )));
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
    pub(super) async fn operator_may_go(&mut self, writer: &Writer<'_>) -> bool {
        let assignment = writer.assignment;
        let runs_pods = assignment
            .prune
            .iter()
            .any(|object| table::of(&object.key).template.is_some());
        if assignment.revision.is_some() || !runs_pods {
            return true;
        }
        let removals = assignment
            .prune
            .iter()
            .chain(&assignment.release)
            .map(|object| &object.key);
        for definition in removals.filter(|key| is_definition(key)) {
            match self.user_of(writer, definition).await {
                Ok(None) => continue,
                Ok(Some(user)) => {
                    self.report(
                        definition,
                        ProblemKind::InUse,
                        &format!("its operator stays until {user} has gone"),
                    );
                }
                Err(failure) => _ = self.fail_removal(definition, &failure),
            }
            return false;
        }
        true
    }

    async fn user_of(
        &self,
        writer: &Writer<'_>,
        definition: &ObjectKey,
    ) -> Result<Option<String>, Failure> {
        for neighbour in self.neighbours.as_ref().ok_or(Failure::NeighboursUnknown)? {
            let counts = neighbour.is_leaving
                || !writer.assignment.sync_options.deleting && !neighbour.brings_definition;
            if counts
                && neighbour.key != *definition
                && writer.takes_along(definition, &neighbour.key).await?
            {
                return Ok(Some(format!(
                    "{} of {}",
                    neighbour.key.label(),
                    neighbour.application
                )));
            }
        }
        Ok(None)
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
            let Some((resource, _)) = self.find(other).await? else {
                return Ok(false);
            };
            let claim = self.member.get(&resource, other).await?;
            return Ok(claim.is_some_and(|claim| claim.data["spec"]["volumeName"] == key.name()));
        }
        Ok(false)
    }
}
