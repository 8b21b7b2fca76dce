//! Handles `matchLabelKeys` and `mismatchLabelKeys`. The API server merges those into the label
//! selectors of a new pod, so Skerry does the same for a pod that it makes from a template.

use std::mem::take;

use super::Pod;
use crate::{
    LabelSet,
    kubernetes::selector::{Operator, Requirement, Selector},
};

impl Pod {
    /// The label keys in the pod's affinity terms and spread constraints that are not merged yet.
    pub fn label_keys(&self) -> impl Iterator<Item = &String> {
        let terms = self
            .spec
            .affinity
            .iter()
            .flat_map(|affinity| affinity.pod_terms());
        let of_terms = terms.flat_map(|term| {
            term.match_label_keys
                .iter()
                .chain(&term.mismatch_label_keys)
        });
        let constraints = self.spec.topology_spread_constraints.iter();
        of_terms.chain(constraints.flat_map(|constraint| &constraint.match_label_keys))
    }

    /// Replaces each label key by a requirement on the value that the pod itself has for that
    /// label.
    pub fn merge_label_keys(&mut self) {
        let labels = &self.metadata.labels;
        if let Some(affinity) = &mut self.spec.affinity {
            for term in affinity.pod_terms_mut() {
                merge(
                    &mut term.label_selector,
                    take(&mut term.match_label_keys),
                    Operator::In,
                    labels,
                );
                merge(
                    &mut term.label_selector,
                    take(&mut term.mismatch_label_keys),
                    Operator::NotIn,
                    labels,
                );
            }
        }
        for constraint in &mut self.spec.topology_spread_constraints {
            merge(
                &mut constraint.label_selector,
                take(&mut constraint.match_label_keys),
                Operator::In,
                labels,
            );
        }
    }
}

/// Adds a requirement to the selector for each key. A key that is not in `labels` is ignored.
fn merge(
    selector: &mut Option<Selector>,
    keys: Vec<String>,
    operator: Operator,
    labels: &LabelSet,
) {
    let Some(selector) = selector else { return };
    for key in keys {
        let Some(value) = labels.get(&key) else {
            continue;
        };
        // A pod that was read from a member cluster already has the requirement, with the value
        // that its label had when the pod was created.
        let is_merged = selector
            .match_expressions
            .iter()
            .any(|existing| existing.key == key && existing.operator == operator);
        if !is_merged {
            selector.match_expressions.push(Requirement {
                key,
                operator,
                values: vec![value.into()],
            });
        }
    }
}
