//! Reads the health and the replica counts of a live object of any kind.
//!
//! A built-in kind is read by its row in the table of kinds. A custom kind is read by its CRD's
//! scale subresource, by its kind rules and by the conventions that operators share.
//!
//! A kind rule tells Skerry how to treat a custom kind. A user writes one as a `KindRule`, and
//! Skerry ships others. A copy is an object as it exists in one member cluster.

use serde_json::Value;
use skerry_model::{
    ObjectKey,
    observed::status::{Health, State},
    plan::run::RunState,
    spec::{
        field_path::FieldPath,
        kind_rule::{KindRule, KindRules, WorkloadPaths},
        revision::RevisionObject,
    },
};

use super::merge::ObservedCopies;
use crate::{
    health::{
        GENERATION_NOT_OBSERVED, cel_rule::HealthExpressions, conventions, observed_generation,
        progressing, run,
    },
    table::{self, HealthCheck, Kind, shipped_rules},
    untyped::is_terminating,
};

/// Knows how to read the live copies of one object, in whichever cluster they are.
#[derive(Clone, Copy)]
pub struct Interpreter<'a> {
    key: &'a ObjectKey,
    /// The row for the object's kind in the table of kinds.
    kind: &'static Kind,
    /// Where the object has its replica counts and its pod template, if it is a custom workload.
    workload_paths: Option<&'a WorkloadPaths>,
    /// The user's rule for the kind. Each field that it sets overrides that field of
    /// `shipped_rule`.
    user_rule: Option<&'a KindRule>,
    /// The rule that comes with Skerry for the kind.
    shipped_rule: Option<&'static KindRule>,
}

impl<'a> Interpreter<'a> {
    pub fn new(
        key: &'a ObjectKey,
        workload_paths: Option<&'a WorkloadPaths>,
        user_rule: Option<&'a KindRule>,
    ) -> Self {
        let kind = table::of(key);
        let shipped_rule = if kind.is_custom() {
            shipped_rules::rule(key)
        } else {
            None
        };
        Self {
            key,
            kind,
            workload_paths,
            user_rule,
            shipped_rule,
        }
    }

    /// The interpreter for an object of a stored revision, given all the users' kind rules.
    pub fn of(entry: &'a RevisionObject, rules: &'a KindRules) -> Self {
        let key = &entry.object.key;
        // Most installations have no rules, and then the rule's name need not be built.
        let user_rule = if rules.is_empty() {
            None
        } else {
            rules.get(&KindRule::name_for(key))
        };
        Self::new(key, entry.workload_paths.as_deref(), user_rule)
    }

    /// Ignores the shipped rule, so that one can measure how well the conventions do alone.
    #[must_use]
    pub fn without_shipped_rule(self) -> Self {
        Self {
            shipped_rule: None,
            ..self
        }
    }

    /// Whether the object has a replica count.
    pub fn has_count(&self) -> bool {
        self.kind.has_count()
            || self
                .workload_paths
                .is_some_and(|paths| paths.replicas.is_some())
    }

    /// The replica count in the object's spec, if its kind has one.
    pub fn spec_replicas(&self, object: &Value) -> Option<u32> {
        let path = table::count_path(self.key, self.workload_paths)?;
        Some(as_count(path.get(object)).unwrap_or(1))
    }

    /// Whether the object's status describes its present spec, as far as `observedGeneration`
    /// tells.
    pub fn status_is_current(&self, object: &Value) -> bool {
        // A HorizontalPodAutoscaler reports a generation only when it next changes the count.
        if matches!(self.kind.health, HealthCheck::NoStatus) || table::is_hpa(self.key) {
            return true;
        }
        if let Some(generation) = object["metadata"]["generation"].as_i64()
            && let Some(observed) = observed_generation(&object["status"])
        {
            return observed >= generation;
        }
        // If the kind's controller always reports a generation, the lack of one shows that the
        // controller has not seen the object yet.
        let always_reports_generation =
            ["apps", "policy"].contains(&self.key.group()) || self.kind.has_count();
        !always_reports_generation
    }

    /// The health of one live copy of the object.
    pub fn health(&self, object: &Value) -> Health {
        if is_terminating(object) {
            return progressing("it is being deleted");
        }
        if !self.status_is_current(object) {
            return progressing(GENERATION_NOT_OBSERVED);
        }
        match self.kind.health {
            HealthCheck::NoStatus | HealthCheck::StatusWithoutHealth => Health::READY,
            HealthCheck::Status(check) => check(object),
            HealthCheck::Custom => self.custom_health(object),
        }
    }

    /// How many of a workload's replicas can serve. A workload that does not count its ready
    /// replicas is ready as a whole, or not at all. `assigned`, the count that Skerry gave this
    /// cluster, is used if the kind has no replica count in its spec.
    pub fn ready_replicas(&self, object: &Value, assigned: u32) -> u32 {
        if is_terminating(object) {
            return 0;
        }
        let desired = self.spec_replicas(object).unwrap_or(assigned);
        if self.kind.has_count() {
            let available = as_count(&object["status"]["availableReplicas"]).unwrap_or(0);
            return available.min(desired);
        }
        match (
            self.health(object).state,
            self.custom_ready_replicas(object),
        ) {
            (State::Applied, _) => 0,
            (_, Some(ready)) => ready.min(desired),
            (State::Ready, None) => desired,
            (_, None) => 0,
        }
    }

    /// Whether the object is a Job or a Pod that has succeeded or failed.
    pub fn has_finished(&self, object: &Value) -> bool {
        let (state, _) = run::state(object);
        self.kind.runs_once && matches!(state, RunState::Succeeded | RunState::Failed)
    }

    /// Merges the statuses of the object's copies into one of the same form. Returns `None` if no
    /// copy is seen, or if the kind has no fields that can be merged.
    pub(super) fn merged_status(&self, copies: &ObservedCopies<'_>) -> Option<Value> {
        if copies.seen.is_empty() {
            return None;
        }
        let merged = if self.kind.is_custom() {
            let paths = self
                .summed_paths()
                .iter()
                .chain(self.ready_replicas_path())
                .chain(self.present_replicas_path());
            copies.summed_status(paths)
        } else {
            copies.merged_status(self.kind.merge).into()
        };
        let has_fields = merged.as_object().is_some_and(|fields| !fields.is_empty());
        has_fields.then_some(merged)
    }

    /// A custom resource's health by its rules or the conventions. Whatever those say, a workload
    /// is still progressing while it has too few replicas.
    fn custom_health(&self, object: &Value) -> Health {
        let desired = self.spec_replicas(object);
        let ready = self.custom_ready_replicas(object);
        let all_replicas_ready = match (ready, desired) {
            (Some(ready), Some(desired)) => ready >= desired,
            _ => false,
        };
        let by_conventions = || conventions::assess(self.key.kind(), object, all_replicas_ready);
        let health = HealthExpressions::new(self.user_rule, self.shipped_rule)
            .health(object, by_conventions);

        let Some(desired) = desired else {
            return health;
        };
        if health.state > State::Applied {
            return health;
        }
        match (ready, self.custom_present_replicas(object)) {
            (Some(ready), _) if ready < desired => {
                progressing(format!("{ready} of {desired} ready"))
            }
            // That replicas exist does not show that they are ready, but that too few exist shows
            // that the workload is not.
            (None, Some(present)) if present < desired => {
                progressing(format!("0 of {desired} ready; {present} created"))
            }
            _ => health,
        }
    }

    /// How many replicas a custom workload reports as ready, if it reports that.
    ///
    /// A controller may leave out a count of 0. So an absent field means 0 only if a rule says that
    /// the kind has the field.
    fn custom_ready_replicas(&self, object: &Value) -> Option<u32> {
        self.workload_paths?;
        if let Some(path) = self.ready_replicas_path() {
            return Some(as_count(path.get(object)).unwrap_or(0));
        }
        let status = &object["status"];
        as_count(&status["availableReplicas"]).or_else(|| as_count(&status["readyReplicas"]))
    }

    /// How many replicas of a custom workload exist, ready or not, according to its scale
    /// subresource.
    fn custom_present_replicas(&self, object: &Value) -> Option<u32> {
        let path = self.present_replicas_path()?;
        Some(as_count(path.get(object)).unwrap_or(0))
    }

    fn present_replicas_path(&self) -> Option<&'a FieldPath> {
        self.workload_paths?.present.as_ref()
    }

    fn ready_replicas_path(&self) -> Option<&'a FieldPath> {
        if let Some(rule) = self.user_rule
            && let Some(path) = &rule.ready_replicas_path
        {
            return Some(path);
        }
        self.shipped_rule?.ready_replicas_path.as_ref()
    }

    /// The fields of a custom resource's status that its rule asks to be added up over clusters.
    fn summed_paths(&self) -> &'a [FieldPath] {
        match (self.user_rule, self.shipped_rule) {
            (Some(user_rule), _) if !user_rule.sum.is_empty() => &user_rule.sum,
            (_, Some(shipped_rule)) => &shipped_rule.sum,
            _ => &[],
        }
    }
}

/// Reads a whole number that is not negative. One that is too large becomes `u32::MAX`.
fn as_count(value: &Value) -> Option<u32> {
    let count = value.as_u64()?;
    Some(u32::try_from(count).unwrap_or(u32::MAX))
}

#[cfg(test)]
mod builtin_tests;
#[cfg(test)]
mod tests;
