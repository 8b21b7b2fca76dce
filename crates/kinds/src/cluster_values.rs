//! A Secret that is given several times, each with the values for some clusters.

use serde_json::Value;
use skerry_model::{Invalid, ObjectKey, cluster::Cluster, selector::Selector, workload::Contents};

use crate::{accept::Manifest, secret};

/// Selects the clusters that a Secret's manifest is for.
pub const ANNOTATION: &str = "skerry.dev/clusters";

fn selector_text(manifest: &Value) -> Option<&str> {
    manifest["metadata"]["annotations"][ANNOTATION].as_str()
}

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
        .map(drop)
        .map_err(|invalid| invalid.under(&field))
}

/// A manifest's alternatives, when it is the only one given for its object.
pub(crate) fn alternatives_of(manifest: &Value) -> Vec<Value> {
    if selector_text(manifest).is_some() {
        vec![manifest.clone()]
    } else {
        Vec::new()
    }
}

/// Adds a further manifest for the same object.
pub(crate) fn merge(first: &mut Manifest, further: Manifest) -> Result<(), Invalid> {
    if *first == further || first.alternatives.contains(&further.body) {
        return Ok(());
    }
    let mut all = if first.alternatives.is_empty() {
        vec![Value::clone(&first.body)]
    } else {
        first.alternatives.clone()
    };
    if all
        .iter()
        .any(|earlier| selector_text(earlier) == selector_text(&further.body))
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
    all.push(further.body.into_value());
    // The order of the files must not make a new revision. The one with no selector comes first.
    all.sort_by(|a, b| selector_text(a).cmp(&selector_text(b)));
    first.body = all[0].clone().into();
    first.alternatives = all;
    Ok(())
}

/// The alternatives of one Secret, with their selectors read.
pub(crate) struct Choices<'a> {
    key: &'a ObjectKey,
    alternatives: &'a [Value],
    selectors: Vec<Option<Selector>>,
}

impl<'a> Choices<'a> {
    pub fn of(manifest: &'a Manifest) -> Self {
        let alternatives = &manifest.alternatives[..];
        let selectors = alternatives
            .iter()
            .map(|body| selector_text(body)?.parse().ok())
            .collect();
        Self {
            key: &manifest.object.key,
            alternatives,
            selectors,
        }
    }

    /// The index of the alternative that a cluster gets, if there is one. Two that match are an error, since guessing
    /// could give the cluster another's values.
    pub fn choose(&self, cluster: &Cluster) -> Result<Option<usize>, String> {
        let mut matching = Vec::new();
        for (index, selector) in self.selectors.iter().enumerate() {
            if selector
                .as_ref()
                .is_some_and(|selector| cluster.matches_selector(selector))
            {
                matching.push(index);
            }
        }
        match matching[..] {
            [] => Ok(self
                .alternatives
                .iter()
                .position(|body| selector_text(body).is_none())),
            [only] => Ok(Some(only)),
            [first, second, ..] => {
                let [first, second] = [first, second]
                    .map(|i| selector_text(&self.alternatives[i]).unwrap_or_default());
                Err(format!(
                    "{} has two sets of values for it: {first:?} and {second:?}",
                    self.key.label()
                ))
            }
        }
    }
}

/// Why a cluster for which this Secret has no values cannot have the application.
pub fn missing_values_message(secret: &ObjectKey) -> String {
    format!(
        "{} has no values for it: no {ANNOTATION} annotation matches its labels",
        secret.label()
    )
}

/// Tells the planner the clusters for which some Secret has no values.
pub fn record_missing_values<'a>(
    contents: &mut Contents,
    manifests: &[Manifest],
    clusters: impl Iterator<Item = &'a Cluster>,
) {
    let secrets = manifests
        .iter()
        .filter(|manifest| !manifest.alternatives.is_empty());
    let secrets = Vec::from_iter(secrets.map(Choices::of));
    if secrets.is_empty() {
        return;
    }
    for cluster in clusters {
        if let Some(secret) = secrets
            .iter()
            .find(|secret| secret.choose(cluster) == Ok(None))
        {
            contents
                .without_values
                .insert(cluster.name.clone(), secret.key.clone());
        }
    }
}

/// Warnings for the selectors that match none of these clusters. With a default beside it, a mistyped one would
/// otherwise pass unnoticed.
pub fn unmatched<'a>(
    manifests: &[Manifest],
    clusters: impl Iterator<Item = &'a Cluster> + Clone,
) -> Vec<String> {
    let mut warnings = Vec::new();
    for secret in manifests.iter().map(Choices::of) {
        for (body, selector) in secret.alternatives.iter().zip(&secret.selectors) {
            let Some(selector) = selector else { continue };
            if !clusters
                .clone()
                .any(|cluster| cluster.matches_selector(selector))
            {
                warnings.push(format!(
                    "{}: no cluster matches {:?}; beside labels, a selector sees {} and {}",
                    secret.key.label(),
                    selector_text(body).unwrap_or_default(),
                    Cluster::NAME,
                    Cluster::REGION,
                ));
            }
        }
    }
    warnings.truncate(5);
    warnings
}
