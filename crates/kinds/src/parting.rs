//! What a member's PodDisruptionBudget is left as when Skerry stops lending it.
//!
//! A share of 0 is safe only while Skerry can raise it for a drain. Left behind, it would block every drain for good.

use serde_json::{Value, json};
use skerry_model::{ClusterName, ObjectKey, assignment::Assignments, budget::BudgetLimit};

/// A merge patch for the budget as it is `live`, unless that needs none. A cluster keeps its share, and at least one
/// pod. A budget that allows no pod to be down in the whole fleet is the user's own word, and stays.
pub fn budget_patch(
    assignments: &Assignments,
    cluster: &ClusterName,
    key: &ObjectKey,
    live: &Value,
) -> Option<Value> {
    let lending = assignments
        .budgets
        .get(key)
        .filter(|lending| lending.allowance > 0)?;
    let lacking = u64::from(lending.grants.get(cluster)?.share == 0);
    let written = &assignments
        .clusters
        .get(cluster)?
        .divided_fields
        .get(key)?
        .spec;
    let [most, least] = BudgetLimit::FIELDS;
    let present = |field: &str| live["spec"][field].as_u64();
    if let Some(share) = written.get(most) {
        let share = share + lacking;
        return present(most)
            .is_none_or(|it| it < share)
            .then(|| json!({"spec": {most: share, least: null}}));
    }
    let floor = written.get(least)?.saturating_sub(lacking);
    present(least)
        .is_none_or(|it| it > floor)
        .then(|| json!({"spec": {least: floor, most: null}}))
}

#[cfg(test)]
mod tests {
    use skerry_model::{
        assignment::{Assignment, DividedFields},
        budget::{BudgetAllocation, BudgetGrant},
    };

    use super::*;

    /// The field's value after parting, in a cluster that was given `share` as `field: written`.
    fn left(allowance: u64, share: u64, field: &str, written: u64) -> Value {
        let cluster: ClusterName = "a".parse().unwrap();
        let key = ObjectKey::new("policy", "PodDisruptionBudget", "default", "web");
        let numbers = DividedFields {
            spec: [(field.into(), written)].into(),
            ..DividedFields::default()
        };
        let assignment = Assignment {
            divided_fields: [(key.clone(), numbers)].into(),
            ..Assignment::default()
        };
        let loans = [(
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
                    grants: loans,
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
        assert_eq!(left(1, 0, "maxUnavailable", 0), 1);
        assert_eq!(left(3, 2, "maxUnavailable", 2), 2);
        assert_eq!(left(1, 0, "minAvailable", 4), 3);
        assert_eq!(left(1, 1, "minAvailable", 3), 3);
    }

    #[test]
    fn a_budget_that_the_user_made_strict_stays_so() {
        assert_eq!(left(0, 0, "maxUnavailable", 0), 0);
    }
}
