//! Says which custom resources may hold data. Skerry does not split, copy or move those.

use skerry_model::{
    ObjectKey,
    kind_rule::{KindRule, KindRules},
    text,
    workload::{Contents, WorkloadClass},
};

use crate::{accept::Manifest, shipped, table};

/// The user's rule counts before the shipped one. A kind of which neither speaks may hold data.
fn is_known_stateless(key: &ObjectKey, rules: &KindRules) -> bool {
    let own = rules.get(&KindRule::name_for(key));
    for rule in [own, shipped::rule(key)].into_iter().flatten() {
        if rule.stateful || rule.stateless {
            return rule.stateless;
        }
    }
    // To name the count to divide is to ask for division.
    own.is_some_and(|rule| rule.replicas_path.is_some())
}

/// Marks the custom resources that are not known to be stateless.
pub fn mark(contents: &mut Contents, manifests: &[Manifest], rules: &KindRules) {
    for manifest in manifests {
        let key = &manifest.object.key;
        if manifest.hook.is_some() || !table::of(key).is_custom() || is_known_stateless(key, rules)
        {
            continue;
        }
        match contents
            .workloads
            .iter_mut()
            .find(|workload| workload.key == *key)
        {
            Some(workload) if workload.class == WorkloadClass::Stateless => {
                workload.class = WorkloadClass::Stateful
            }
            Some(_) => continue,
            None => _ = contents.data.insert(key.clone(), Default::default()),
        }
        contents.presumed_stateful.insert(key.clone());
    }
}

/// Names the rule that would let an object be divided, copied and moved.
pub fn remedy(key: &ObjectKey) -> String {
    format!(
        "if it holds no data, a KindRule for {} with `stateless: true` frees it",
        KindRule::name_for(key)
    )
}

/// A warning for the objects of kinds that no rule calls either stateful or stateless.
pub fn warning(contents: &Contents, rules: &KindRules) -> Option<String> {
    let mut unknown = Vec::new();
    for key in &contents.presumed_stateful {
        let own = rules.get(&KindRule::name_for(key));
        if !own.is_some_and(|rule| rule.stateful)
            && !shipped::rule(key).is_some_and(|rule| rule.stateful)
        {
            unknown.push(key);
        }
    }
    let remedy = remedy(unknown.first()?);
    let objects = text::list_up_to(unknown.iter().map(|key| key.label()), 3);
    Some(format!(
        "{objects} may hold data, so by default it goes to one cluster and stays there; {remedy}"
    ))
}
