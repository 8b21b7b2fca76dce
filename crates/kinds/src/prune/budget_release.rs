//! Says how a member cluster's PodDisruptionBudget is left when Skerry stops managing it.
//!
//! A user's budget holds for the whole fleet, and its allowance is how many pods may be down in all
//! the clusters together. Skerry lends each cluster a share of the allowance, by writing that share
//! into the cluster's own PodDisruptionBudget.
//!
//! A share of 0 is safe only while Skerry can raise it for a node drain. If it were left behind, it
//! would block every drain for good.

use serde_json::{Value, json};
use skerry_model::{
    ClusterName, ObjectKey, plan::placement::Assignments, spec::disruption_budget::BudgetLimit,
};

/// A merge patch that leaves the `live` budget allowing the cluster's share of disruptions, and at
/// least one. Returns `None` if the budget allows that already, or if `assignments`, which say what
/// each cluster must hold, give this cluster no share of it.
///
/// A budget that allows no pod to be down in the whole fleet is what the user asked for, and is not
/// patched.
pub fn budget_patch(
    assignments: &Assignments,
    cluster: &ClusterName,
    key: &ObjectKey,
    live: &Value,
) -> Option<Value> {
    let allocation = assignments.budgets.get(key)?;
    if allocation.allowance == 0 {
        return None;
    }
    let share = allocation.grants.get(cluster)?.share;
    let extra_pods = if share == 0 { 1 } else { 0 };
    let assigned_spec = &assignments
        .clusters
        .get(cluster)?
        .divided_fields
        .get(key)?
        .spec;
    let [max_unavailable, min_available] = BudgetLimit::FIELDS;

    if let Some(assigned) = assigned_spec.get(max_unavailable) {
        let wanted = assigned + extra_pods;
        if let Some(present) = live["spec"][max_unavailable].as_u64()
            && present >= wanted
        {
            return None;
        }
        return Some(json!({"spec": {max_unavailable: wanted, min_available: null}}));
    }
    let wanted = assigned_spec.get(min_available)?.saturating_sub(extra_pods);
    if let Some(present) = live["spec"][min_available].as_u64()
        && present <= wanted
    {
        return None;
    }
    Some(json!({"spec": {min_available: wanted, max_unavailable: null}}))
}

#[cfg(test)]
mod tests {
    use skerry_model::plan::{
        assignment::{Assignment, DividedFields},
        budget::{BudgetAllocation, BudgetGrant},
    };

    use super::*;

    /// The value of `field` once the budget is released, in a cluster whose `share` was written to
    /// it as `field: written`.
    fn released(allowance: u64, share: u64, field: &str, written: u64) -> Value {
        let cluster: ClusterName = "a".parse().unwrap();
        let key = ObjectKey::new("policy", "PodDisruptionBudget", "default", "web");
        let divided = DividedFields {
            spec: [(field.into(), written)].into(),
            ..DividedFields::default()
        };
        let assignment = Assignment {
            divided_fields: [(key.clone(), divided)].into(),
            ..Assignment::default()
        };
        let grants = [(
            cluster.clone(),
            BudgetGrant {
                share,
                ..BudgetGrant::default()
            },
        )]
        .into();
        let assignments = Assignments {
            clusters: [(cluster.clone(), assignment)].into(),
            budgets: [(
                key.clone(),
                BudgetAllocation {
                    allowance,
                    grants,
                    rotate_time: None,
                },
            )]
            .into(),
            ..Assignments::default()
        };
        let live = json!({"spec": {field: written}});
        let after = budget_patch(&assignments, &cluster, &key, &live).unwrap_or(live);
        assert_eq!(
            budget_patch(&assignments, &cluster, &key, &after),
            None,
            "a second time changes nothing"
        );
        after["spec"][field].clone()
    }

    #[test]
    fn a_cluster_keeps_its_share_and_at_least_one_pod() {
        assert_eq!(released(1, 0, "maxUnavailable", 0), 1);
        assert_eq!(released(3, 2, "maxUnavailable", 2), 2);
        assert_eq!(released(1, 0, "minAvailable", 4), 3);
        assert_eq!(released(1, 1, "minAvailable", 3), 3);
    }

    #[test]
    fn a_budget_that_the_user_made_strict_stays_so() {
        assert_eq!(released(0, 0, "maxUnavailable", 0), 0);
    }
}
