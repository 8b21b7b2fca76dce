//! An application while it is being put together, and the last steps that both source formats
//! share: adding rules for its workloads, validating its policy and giving it a name.
//!
//! The source formats are Karmada's and KubeFed's. A policy says which clusters an application may
//! use, and how its replicas divide over them. A note tells the user what was not carried over
//! exactly.

mod object;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use skerry_kinds::contents;
use skerry_model::{
    AppId, ClusterName, Invalid, Name, Namespace, hash,
    plan::workload::WorkloadClass,
    spec::policy::{PolicySpec, Strategy, WorkloadRules},
};

pub(crate) use self::object::{DraftObject, PatchOperation};
use crate::{
    error::ImportError,
    source::{Notes, Source},
};

/// An imported application, with its policy.
pub struct Application {
    /// The application's policy has the same name.
    pub id: AppId,
    pub manifests: Vec<Value>,
    pub policy: PolicySpec,
    /// The clusters in which to pause the application. `None` stands for all of them.
    pub pauses: Vec<Option<ClusterName>>,
    /// The indexes in the input of the objects that the application was made from.
    pub sources: BTreeSet<usize>,
}

/// An application that has been read from a source format, and is not yet validated or named.
pub(crate) struct Draft<'a> {
    /// The PropagationPolicy or federated object that the application is named after.
    pub origin: &'a Source<'a>,
    /// The preferred name, which may be invalid or taken.
    pub name: String,
    pub namespace: Namespace,
    pub objects: Vec<DraftObject<'a>>,
    /// The policy's strategy holds for every workload, stateful or not, as it does in both source
    /// formats.
    pub policy: PolicySpec,
    /// The clusters in which to pause the application. `None` stands for all of them.
    pub pauses: Vec<Option<ClusterName>>,
    /// The indexes in the input of the objects that the draft was made from, other than `origin`.
    pub sources: BTreeSet<usize>,
}

impl Draft<'_> {
    /// Adds each object's replica rules and overrides to the policy, validates the policy, and
    /// names the application.
    pub fn finish(
        mut self,
        taken_ids: &mut BTreeSet<AppId>,
        notes: &mut Notes,
    ) -> Result<Application, ImportError> {
        let strategy = self.policy.replicas.strategy.unwrap_or_default();
        for object in &mut self.objects {
            let mut rules = workload_rules(object, strategy, notes)
                .map_err(|invalid| self.origin.error(invalid))?;
            let key = &object.manifest.object.key;
            if strategy != Strategy::Duplicate
                && ["HorizontalPodAutoscaler", "PodDisruptionBudget"].contains(&key.kind())
            {
                let why =
                    "held in each cluster, and now hold for the whole fleet; multiply them to suit";
                notes.add(
                    self.origin,
                    "",
                    format!("the numbers in {} {why}", key.label()),
                );
            }
            if rules != WorkloadRules::default() {
                rules.kind = key.kind().into();
                rules.name = key.name().into();
                self.policy.workloads.push(rules);
            }
            self.policy.overrides.extend(object.valid_overrides(notes));
        }
        // Both source formats place each workload by itself, so the workloads are not kept
        // together.
        self.policy.replicas.together = Some(false);
        let policy = PolicySpec::parse(json!(self.policy))
            .map_err(|invalid| self.origin.error(invalid.under("the resulting policy")))?;
        let Some(id) = self.claim_id(taken_ids) else {
            let invalid = Invalid::at("metadata.name", "no name can be made of it");
            return Err(self.origin.error(invalid));
        };
        self.sources.insert(self.origin.index);
        let manifests = self
            .objects
            .into_iter()
            .map(DraftObject::into_manifest)
            .collect();
        Ok(Application {
            id,
            manifests,
            policy,
            pauses: self.pauses,
            sources: self.sources,
        })
    }

    /// Picks an id that is not taken, and adds it to those that are. It has the preferred name if
    /// that is valid and free, and otherwise a sanitized name that ends in a hash.
    fn claim_id(&self, taken_ids: &mut BTreeSet<AppId>) -> Option<AppId> {
        let sanitized = self
            .name
            .to_lowercase()
            .replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let hashed_names = (0..).map(|attempt| {
            let suffix = hash::stable([self.origin.kind, &self.name, &attempt.to_string()]) as u16;
            let name = format!("{:.58}-{suffix:04x}", sanitized.trim_matches('-'));
            name.trim_start_matches('-').to_owned()
        });
        for candidate in std::iter::once(self.name.clone()).chain(hashed_names) {
            let Ok(name) = candidate.parse::<Name>() else {
                continue;
            };
            let id = AppId {
                namespace: self.namespace.clone(),
                name,
            };
            if taken_ids.insert(id.clone()) {
                return Some(id);
            }
        }
        None
    }
}

/// Returns the rules that one object needs beyond the policy's own, without its kind and name.
fn workload_rules(
    object: &mut DraftObject,
    strategy: Strategy,
    notes: &mut Notes,
) -> Result<WorkloadRules, Invalid> {
    let mut rules = WorkloadRules::default();
    rules.replicas.preferences = object.take_replica_preferences(strategy, notes);
    let contents = contents::gather(std::slice::from_ref(&object.manifest))?;
    // In Skerry, a policy's strategy covers a workload that is not stateless only if a rule for
    // that workload says so.
    if let Some(workload) = contents.workloads.first()
        && workload.class != WorkloadClass::Stateless
    {
        let kind = workload.key.kind();
        if strategy == Strategy::Duplicate || kind == "CronJob" {
            rules.replicas.strategy = Some(Strategy::Duplicate);
        } else if kind != "Pod" {
            rules.divide = true;
        }
    }
    Ok(rules)
}
