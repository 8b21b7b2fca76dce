//! Lets a Secret have different values in different clusters.
//!
//! The user gives several manifests for the one Secret, which are its alternatives. An annotation
//! on each selects the clusters that get it, and a manifest without the annotation is the default.

use serde_json::Value;
use skerry_model::{
    Invalid, ObjectKey, kubernetes::selector::Selector, plan::contents::Contents,
    spec::cluster::Cluster,
};

use super::{Manifest, secret};
use crate::untyped::annotation;

/// Holds the label selector for the clusters that get one of a Secret's manifests.
pub const ANNOTATION: &str = "skerry.dev/clusters";

const MAX_WARNINGS: usize = 5;

fn selector_text(manifest: &Value) -> Option<&str> {
    annotation(manifest, ANNOTATION)
}

/// Refuses the annotation on anything but a Secret, and a selector that cannot be parsed.
pub(crate) fn validate(key: &ObjectKey, manifest: &Value) -> Result<(), Invalid> {
    let Some(text) = selector_text(manifest) else {
        return Ok(());
    };
    let field = format!("metadata.annotations.{ANNOTATION}");
    if !secret::is_secret(key) {
        return Err(Invalid::at(
            field,
            "this is for Secrets; vary any other object by an override in the policy",
        ));
    }
    text.parse::<Selector>()
        .map_err(|invalid| invalid.under(&field))?;
    Ok(())
}

/// The alternatives of an object for which this is the only manifest so far.
pub(crate) fn initial_alternatives(manifest: &Value) -> Vec<Value> {
    if selector_text(manifest).is_some() {
        vec![manifest.clone()]
    } else {
        Vec::new()
    }
}

/// Adds a `further` manifest for the same object to the `first`. An exact repetition is ignored,
/// and anything else must have a selector that no earlier manifest for the object has.
pub(crate) fn add_alternative(first: &mut Manifest, further: Manifest) -> Result<(), Invalid> {
    if *first == further || first.alternatives.contains(&further.body) {
        return Ok(());
    }
    let mut alternatives = if first.alternatives.is_empty() {
        vec![Value::clone(&first.body)]
    } else {
        first.alternatives.clone()
    };
    let selector = selector_text(&further.body);
    if alternatives
        .iter()
        .any(|earlier| selector_text(earlier) == selector)
    {
        return Err(Invalid::at(
            "",
            "it is given twice, with different contents",
        ));
    }
    if first.hook != further.hook || first.wave != further.wave {
        return Err(Invalid::at(
            "",
            "each manifest of one Secret must have the same hook and sync wave",
        ));
    }
    alternatives.push(further.body.into_value());
    // The alternatives are sorted so that reordering the user's files does not make a new revision.
    // The default, which has no selector, comes first.
    alternatives.sort_by(|a, b| selector_text(a).cmp(&selector_text(b)));
    first.body = alternatives[0].clone().into();
    first.alternatives = alternatives;
    Ok(())
}

/// The alternatives of one Secret, with their selectors parsed.
pub(crate) struct Alternatives<'a> {
    key: &'a ObjectKey,
    bodies: &'a [Value],
    /// The selector of each of the `bodies`, which is `None` for the default.
    selectors: Vec<Option<Selector>>,
}

impl<'a> Alternatives<'a> {
    pub fn of(manifest: &'a Manifest) -> Self {
        let bodies = manifest.alternatives.as_slice();
        let selectors = bodies
            .iter()
            .map(|body| selector_text(body)?.parse().ok())
            .collect();
        Self {
            key: &manifest.object.key,
            bodies,
            selectors,
        }
    }

    /// The index of the alternative that a cluster gets, if there is one. It is an error if two
    /// selectors match, since a guess could give the cluster the values of another.
    pub fn choose(&self, cluster: &Cluster) -> Result<Option<usize>, String> {
        let mut matching = Vec::new();
        for (index, selector) in self.selectors.iter().enumerate() {
            if let Some(selector) = selector
                && cluster.matches_selector(selector)
            {
                matching.push(index);
            }
        }
        match matching[..] {
            [] => Ok(self.default_index()),
            [only] => Ok(Some(only)),
            [first, second, ..] => {
                let label = self.key.label();
                let first = selector_text(&self.bodies[first]).unwrap_or_default();
                let second = selector_text(&self.bodies[second]).unwrap_or_default();
                Err(format!(
                    "{label} has two sets of values for it: {first:?} and {second:?}"
                ))
            }
        }
    }

    fn default_index(&self) -> Option<usize> {
        self.bodies
            .iter()
            .position(|body| selector_text(body).is_none())
    }
}

/// Says why a cluster for which this Secret has no values cannot have the application.
pub fn missing_values_message(secret: &ObjectKey) -> String {
    format!(
        "{} has no values for it: no {ANNOTATION} annotation matches its labels",
        secret.label()
    )
}

/// Records in `contents` the clusters for which some Secret has no values, so that the planner
/// avoids them.
pub fn record_missing_values<'a>(
    contents: &mut Contents,
    manifests: &[Manifest],
    clusters: impl Iterator<Item = &'a Cluster>,
) {
    let secrets: Vec<_> = manifests
        .iter()
        .filter(|manifest| !manifest.alternatives.is_empty())
        .map(Alternatives::of)
        .collect();
    if secrets.is_empty() {
        return;
    }
    for cluster in clusters {
        let without_values = secrets
            .iter()
            .find(|secret| secret.choose(cluster) == Ok(None));
        if let Some(secret) = without_values {
            contents
                .without_values
                .insert(cluster.name.clone(), secret.key.clone());
        }
    }
}

/// Warns of the selectors that match none of these clusters. A mistyped selector would otherwise
/// pass unnoticed, if the Secret also has a default.
pub fn unmatched_selector_warnings<'a>(
    manifests: &[Manifest],
    clusters: impl Iterator<Item = &'a Cluster> + Clone,
) -> Vec<String> {
    let mut warnings = Vec::new();
    for secret in manifests.iter().map(Alternatives::of) {
        for (body, selector) in secret.bodies.iter().zip(&secret.selectors) {
            let Some(selector) = selector else { continue };
            let has_match = clusters
                .clone()
                .any(|cluster| cluster.matches_selector(selector));
            if !has_match {
                warnings.push(format!(
                    "{}: no cluster matches {:?}; beside labels, a selector sees {} and {}",
                    secret.key.label(),
                    selector_text(body).unwrap_or_default(),
                    Cluster::NAME,
                    Cluster::REGION
                ));
            }
        }
    }
    warnings.truncate(MAX_WARNINGS);
    warnings
}
