//! Reads the numbers that a manifest states for the whole fleet: an autoscaler's bounds, a budget, a Job's work.

use std::collections::BTreeSet;

use serde_json::Value;
use skerry_model::{
    Invalid, ObjectKey,
    budget::{BudgetLimit, DisruptionBudget, IntOrPercent},
    decision::ReplicaBounds,
    invalid,
    object::ApiKind,
    selector::Selector,
    workload::{Contents, JobWork, Workload},
};

use crate::{accept::Manifest, autoscaler, shared_metrics, workload::replica_count};

pub(crate) fn is_autoscaler(key: &ObjectKey) -> bool {
    key.is("autoscaling", "HorizontalPodAutoscaler")
}

pub(crate) fn is_budget(key: &ObjectKey) -> bool {
    key.is("policy", "PodDisruptionBudget")
}

fn count(spec: &Value, field: &str) -> Result<Option<u32>, Invalid> {
    spec.get(field)
        .map(|count| replica_count(count.as_i64()).map_err(|invalid| invalid.under(field)))
        .transpose()
}

fn bounds(spec: &Value) -> Result<ReplicaBounds, Invalid> {
    let max = count(spec, "maxReplicas")?.ok_or_else(|| Invalid::at("maxReplicas", "required"))?;
    match count(spec, "minReplicas")?.unwrap_or(1) {
        0 => Err(Invalid::at(
            "minReplicas",
            "expected 1 or more, since each cluster in use must run a replica",
        )),
        min if min > max => Err(Invalid::at(
            "minReplicas",
            format!("{min} is above maxReplicas ({max})"),
        )),
        min => Ok(ReplicaBounds { min, max }),
    }
}

fn limit(spec: &Value) -> Result<Option<BudgetLimit>, Invalid> {
    let amount = |field: &str| {
        let Some(text) = spec[field].as_str() else {
            return Ok(count(spec, field)?.map(IntOrPercent::Pods));
        };
        let percent = text
            .strip_suffix('%')
            .and_then(|digits| digits.parse().ok())
            .filter(|percent| *percent <= 100);
        percent
            .map(|it| Some(IntOrPercent::Percent(it)))
            .ok_or_else(|| Invalid::at(field, "expected a number with no quotes, or a percentage"))
    };
    match (amount("maxUnavailable")?, amount("minAvailable")?) {
        (Some(_), Some(_)) => Err(Invalid::at(
            "",
            "give minAvailable or maxUnavailable, and not both",
        )),
        (most, least) => Ok(most
            .map(BudgetLimit::MaxUnavailable)
            .or(least.map(BudgetLimit::MinAvailable))),
    }
}

pub(crate) fn validate(key: &ObjectKey, body: &Value) -> Result<(), Invalid> {
    match key {
        key if is_autoscaler(key) => bounds(&body["spec"]).map(drop),
        key if is_budget(key) => limit(&body["spec"]).map(drop),
        _ => Ok(()),
    }
}

fn scale_target(key: &ObjectKey, spec: &Value) -> ObjectKey {
    let [version, kind, name] =
        ["apiVersion", "kind", "name"].map(|it| spec["scaleTargetRef"][it].as_str().unwrap_or(""));
    ObjectKey::new(
        &ApiKind::new(version, kind).group,
        kind,
        key.namespace(),
        name,
    )
}

/// Adds what the manifests say of the workloads that `contents` already has.
pub(crate) fn gather(manifests: &[Manifest], contents: &mut Contents) -> Result<(), Invalid> {
    let counted = || {
        contents
            .workloads
            .iter()
            .filter(|workload| workload.class.has_count())
    };
    for manifest in manifests.iter().filter(|manifest| manifest.hook.is_none()) {
        let key = &manifest.object.key;
        if !is_autoscaler(key) && !is_budget(key) && !key.is("batch", "Job") {
            continue;
        }
        let body = manifest.body.clone();
        let spec = &body["spec"];
        if is_autoscaler(key) {
            if shared_metrics::has_any(&body) {
                contents.shared_metrics.insert(key.clone());
            }
            let target = scale_target(key, spec);
            if counted().any(|workload| workload.key == target)
                && let Some((other, _)) = contents
                    .autoscalers
                    .insert(target.clone(), (key.clone(), bounds(spec)?))
            {
                let (target, first, second) = (target.label(), other.label(), key.label());
                return Err(Invalid::at(
                    "",
                    format!("{first} and {second} both scale {target}; keep one"),
                ));
            }
        } else if is_budget(key)
            && let Some((limit, selector)) = limit(spec)?.zip(spec.get("selector"))
        {
            let selector: Selector =
                invalid::typed(selector).map_err(|invalid| invalid.under("spec.selector"))?;
            let selects = |it: &&Workload| {
                it.key.namespace() == key.namespace() && selector.matches(&it.pod.metadata.labels)
            };
            let workloads = BTreeSet::from_iter(
                counted()
                    .filter(selects)
                    .map(|workload| workload.key.clone()),
            );
            contents.budgets.extend((!workloads.is_empty()).then(|| {
                (
                    key.clone(),
                    DisruptionBudget {
                        limit,
                        selector,
                        workloads,
                    },
                )
            }));
        } else if key.is("batch", "Job") && spec["completionMode"] != "Indexed" {
            let counts =
                count(spec, "parallelism").and_then(|it| Ok((it, count(spec, "completions")?)));
            // Past the limit on replicas, it runs whole.
            let Ok((parallelism, completions)) = counts else {
                continue;
            };
            let parallelism = parallelism
                .unwrap_or(1)
                .min(completions.unwrap_or(u32::MAX));
            contents.jobs.insert(
                key.clone(),
                JobWork {
                    parallelism,
                    completions,
                },
            );
        }
    }
    Ok(())
}

/// Warnings for the autoscalers and budgets that cannot be made to hold for the fleet.
pub fn warnings(manifests: &[Manifest], contents: &Contents) -> Vec<String> {
    let doubt = |manifest: &Manifest| {
        let key = &manifest.object.key;
        let divided = contents.budgets.contains_key(key)
            || contents.autoscalers.values().any(|(it, _)| it == key);
        let what = [
            (is_autoscaler(key), "scales no"),
            (is_budget(key), "covers no counted"),
        ];
        let (_, what) = what.into_iter().find(|(is, _)| *is && !divided)?;
        Some(format!(
            "{} {what} workload of this application, so each cluster gets it unchanged",
            key.label()
        ))
    };
    let strict = contents.budgets.iter().filter(|(_, budget)| {
        let covered = || {
            contents
                .workloads
                .iter()
                .filter(|it| budget.workloads.contains(&it.key))
        };
        let total = covered().map(|it| u64::from(it.replicas)).sum();
        total > 0
            && budget.limit.allowance(total) == 0
            && covered().all(|it| !contents.autoscalers.contains_key(&it.key))
    });
    let strict = strict.map(|(key, _)| {
        format!(
            "{} allows no pod to be down, so it blocks every drain",
            key.label()
        )
    });
    let scaled_objects = manifests
        .iter()
        .map(|it| &it.object.key)
        .filter(|key| autoscaler::is_scaled_object(key));
    let copied = scaled_objects.map(|key| {
        format!(
            "{} goes unchanged to each cluster, so on a trigger that they share each one runs the whole count; give \
             each its part with overrides, or set clusters.count.max to 1",
            key.label()
        )
    });
    manifests
        .iter()
        .filter_map(doubt)
        .chain(strict)
        .chain(copied)
        .take(5)
        .collect()
}
