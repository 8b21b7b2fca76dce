//! Finds the custom resources that may hold data. Skerry does not divide, duplicate or move those.
//!
//! A custom kind is presumed to be stateful unless a kind rule says that it is not.
//!
//! A kind rule tells Skerry how to treat a custom kind. A user writes one as a `KindRule`, and
//! Skerry ships others. The findings go into `Contents`, which is the summary of an application
//! that the planner places.

use skerry_model::{
    ObjectKey,
    plan::{contents::Contents, workload::WorkloadClass},
    spec::kind_rule::{KindRule, KindRules},
    text,
};

use crate::{
    manifest::Manifest,
    table::{self, shipped_rules},
};

/// Records in `contents` the custom resources that are not known to be stateless.
pub fn record_presumed(contents: &mut Contents, manifests: &[Manifest], rules: &KindRules) {
    for manifest in manifests {
        let key = &manifest.object.key;
        if manifest.hook.is_some() || !table::of(key).is_custom() || is_known_stateless(key, rules)
        {
            continue;
        }
        let workload = contents
            .workloads
            .iter_mut()
            .find(|workload| workload.key == *key);
        match workload {
            Some(workload) if workload.class == WorkloadClass::Stateless => {
                workload.class = WorkloadClass::Stateful;
            }
            // A workload of any other class is not divided anyway, so nothing is presumed of it.
            Some(_) => continue,
            None => {
                contents.data.insert(key.clone(), Default::default());
            }
        }
        contents.presumed_stateful.insert(key.clone());
    }
}

/// Whether a rule says that an object's kind holds no data. The user's rule counts before the
/// shipped one.
fn is_known_stateless(key: &ObjectKey, rules: &KindRules) -> bool {
    let user_rule = rules.get(&KindRule::name_for(key));
    for rule in [user_rule, shipped_rules::rule(key)].into_iter().flatten() {
        if rule.stateful || rule.stateless {
            return rule.stateless;
        }
    }
    // A user who names the path of the replica count is asking for the count to be divided over
    // clusters.
    user_rule.is_some_and(|rule| rule.replicas_path.is_some())
}

fn is_known_stateful(key: &ObjectKey, rules: &KindRules) -> bool {
    let user_rule = rules.get(&KindRule::name_for(key));
    user_rule.is_some_and(|rule| rule.stateful)
        || shipped_rules::rule(key).is_some_and(|rule| rule.stateful)
}

/// Names the rule that would let an object be divided, duplicated and moved.
pub fn advice(key: &ObjectKey) -> String {
    format!(
        "if it holds no data, a KindRule for {} with `stateless: true` frees it",
        KindRule::name_for(key)
    )
}

/// Warns of the objects whose kinds no rule calls either stateful or stateless.
pub fn warning(contents: &Contents, rules: &KindRules) -> Option<String> {
    let undeclared: Vec<_> = contents
        .presumed_stateful
        .iter()
        .filter(|key| !is_known_stateful(key, rules))
        .collect();
    let advice = advice(undeclared.first()?);
    let objects = text::list_up_to(undeclared.iter().map(|key| key.label()), 3);
    Some(format!(
        "{objects} may hold data, so by default it goes to one cluster and stays there; {advice}"
    ))
}
