//! Reads a live object of any kind: by the table if it is listed there, and otherwise by its CRD, its rules and
//! the conventions.

use serde_json::Value;
use skerry_model::{
    ObjectKey,
    application::RevisionObject,
    kind_rule::{FieldPath, KindRule, KindRules, WorkloadPaths},
    run::RunState,
    status::{Health, State},
};

pub use crate::merge::Copies;
use crate::{
    cel_rule::Expressions,
    health::{Check, UNSEEN, conventions, observed_generation, waiting},
    run, shipped,
    table::{self, Kind},
};

#[derive(Clone, Copy)]
pub struct Interpreter<'a> {
    key: &'a ObjectKey,
    kind: &'static Kind,
    shape: Option<&'a WorkloadPaths>,
    /// The user's rule. Each field that it sets overrides that field of `shipped`.
    rule: Option<&'a KindRule>,
    shipped: Option<&'static KindRule>,
}

/// Where an object's replica count is, if it has one.
pub fn count_path(key: &ObjectKey, shape: Option<&WorkloadPaths>) -> Option<FieldPath> {
    table::of(key)
        .has_count()
        .then(FieldPath::replicas)
        .or_else(|| shape?.replicas.clone())
}

/// A JSON pointer to an object's pod template, if it has one.
pub fn template_pointer(key: &ObjectKey, shape: Option<&WorkloadPaths>) -> Option<String> {
    let custom = || {
        Some(format!(
            "/{}",
            shape?.template.as_ref()?.as_str().replace('.', "/")
        ))
    };
    table::of(key).template.map(Into::into).or_else(custom)
}

fn whole(value: &Value) -> Option<u32> {
    value
        .as_u64()
        .map(|count| u32::try_from(count).unwrap_or(u32::MAX))
}

impl<'a> Interpreter<'a> {
    pub fn new(
        key: &'a ObjectKey,
        shape: Option<&'a WorkloadPaths>,
        rule: Option<&'a KindRule>,
    ) -> Self {
        let kind = table::of(key);
        let shipped = if kind.is_custom() {
            shipped::rule(key)
        } else {
            None
        };
        Self {
            key,
            kind,
            shape,
            rule,
            shipped,
        }
    }

    /// For measuring the conventions.
    #[must_use]
    pub fn without_shipped_rule(self) -> Self {
        Self {
            shipped: None,
            ..self
        }
    }

    pub fn of(entry: &'a RevisionObject, rules: &'a KindRules) -> Self {
        let key = &entry.object.key;
        let rule = if rules.is_empty() {
            None
        } else {
            rules.get(&KindRule::name_for(key))
        };
        Self::new(key, entry.workload_paths.as_deref(), rule)
    }

    pub fn has_count(&self) -> bool {
        self.kind.has_count() || self.shape.is_some_and(|shape| shape.replicas.is_some())
    }

    /// The count in the object's spec.
    pub fn spec_replicas(&self, object: &Value) -> Option<u32> {
        count_path(self.key, self.shape).map(|path| whole(path.get(object)).unwrap_or(1))
    }

    /// Whether the status speaks of the present spec.
    pub fn status_is_current(&self, object: &Value) -> bool {
        match (
            object["metadata"]["generation"].as_i64(),
            observed_generation(&object["status"]),
        ) {
            _ if matches!(self.kind.health, Check::NoStatus) => true,
            // An autoscaler reports a generation only when it next changes the count.
            _ if self.key.is("autoscaling", "HorizontalPodAutoscaler") => true,
            (Some(generation), Some(observed)) => observed >= generation,
            _ => !["apps", "policy"].contains(&self.key.group()) && !self.kind.has_count(),
        }
    }

    pub fn health(&self, object: &Value) -> Health {
        if object["metadata"].get("deletionTimestamp").is_some() {
            return waiting("it is being deleted");
        }
        if !self.status_is_current(object) {
            return waiting(UNSEEN);
        }
        match self.kind.health {
            Check::NoStatus | Check::StatusWithoutHealth => Health::READY,
            Check::Status(check) => check(object),
            Check::Custom => self.assess_custom(object),
        }
    }

    fn assess_custom(&self, object: &Value) -> Health {
        let wanted = self.spec_replicas(object);
        let ready = self.custom_ready(object);
        let all_replicas_ready = wanted
            .zip(ready)
            .is_some_and(|(wanted, ready)| ready >= wanted);
        let by_conventions = || conventions::assess(self.key.kind(), object, all_replicas_ready);
        let health = Expressions::of(self.rule, self.shipped).assess(object, by_conventions);

        let Some(wanted) = wanted else { return health };
        if health.state > State::Applied {
            return health;
        }
        match (ready, self.custom_present(object)) {
            (Some(ready), _) if ready < wanted => waiting(format!("{ready} of {wanted} ready")),
            // That replicas exist does not show that they are ready, but too few shows that they are not.
            (None, Some(present)) if present < wanted => {
                waiting(format!("0 of {wanted} ready; {present} created"))
            }
            _ => health,
        }
    }

    fn ready_replicas_path(&self) -> Option<&'a FieldPath> {
        let own = self.rule.and_then(|rule| rule.ready_replicas_path.as_ref());
        own.or_else(|| self.shipped?.ready_replicas_path.as_ref())
    }

    fn summed_paths(&self) -> &'a [FieldPath] {
        match (self.rule, self.shipped) {
            (Some(own), _) if !own.sum.is_empty() => &own.sum,
            (_, Some(shipped)) => &shipped.sum,
            _ => &[],
        }
    }

    /// A controller may leave out a count of 0, so only a rule can say that an absent field means none.
    fn custom_ready(&self, object: &Value) -> Option<u32> {
        self.shape?;
        match self.ready_replicas_path() {
            Some(path) => Some(whole(path.get(object)).unwrap_or(0)),
            None => ["availableReplicas", "readyReplicas"]
                .into_iter()
                .find_map(|it| whole(&object["status"][it])),
        }
    }

    fn custom_present(&self, object: &Value) -> Option<u32> {
        Some(whole(self.shape?.present.as_ref()?.get(object)).unwrap_or(0))
    }

    /// How many of a workload's replicas can serve. One that does not count them is ready as a whole, or not at all.
    pub fn ready_replicas(&self, object: &Value, assigned: u32) -> u32 {
        if object["metadata"].get("deletionTimestamp").is_some() {
            return 0;
        }
        let wanted = self.spec_replicas(object).unwrap_or(assigned);
        if self.kind.has_count() {
            return whole(&object["status"]["availableReplicas"])
                .unwrap_or(0)
                .min(wanted);
        }
        match (self.health(object).state, self.custom_ready(object)) {
            (State::Applied, _) => 0,
            (_, Some(ready)) => ready.min(wanted),
            (State::Ready, None) => wanted,
            (_, None) => 0,
        }
    }

    /// Whether a Job or a Pod has ended, well or badly.
    pub fn has_finished(&self, object: &Value) -> bool {
        let (state, _) = run::state(object);
        self.kind.runs_once && matches!(state, RunState::Succeeded | RunState::Failed)
    }

    /// The members' `status`, in the kind's own shape, if it has a way to merge.
    pub fn merge(&self, copies: &Copies<'_>) -> Option<Value> {
        let ruled = self.summed_paths().iter().chain(self.ready_replicas_path());
        let merged = match self.kind.is_custom() {
            true => copies.sums(ruled.chain(self.shape.and_then(|shape| shape.present.as_ref()))),
            false => copies.merge(self.kind.merge).into(),
        };
        Some(merged).filter(|it| {
            !copies.seen.is_empty() && it.as_object().is_some_and(|fields| !fields.is_empty())
        })
    }
}

#[cfg(test)]
mod tests;
