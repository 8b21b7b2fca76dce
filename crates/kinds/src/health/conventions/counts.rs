//! The signs in counts of ready and updated replicas.

use serde_json::Value;

use super::{Sign, Subject, Verdict, Weight, vocabulary};

/// What is counted, in names such as `readyReplicas`, `availableNodes` and `numberReady`.
const UNITS: &str =
    "count current instances machines members nodes number pods replica replicas scheduled size";

/// The counts whose names are made of `roles` and units, and nothing else.
fn counts<'a>(holder: &'a Value, roles: &str) -> Vec<(&'a str, u64)> {
    let mut found = Vec::new();
    for (name, value) in holder.as_object().into_iter().flatten() {
        let Some(count) = value.as_u64() else {
            continue;
        };
        let mut qualifiers = vocabulary::words(name);
        qualifiers.retain(|word| !vocabulary::is_among(word, UNITS));
        if !qualifiers.is_empty()
            && qualifiers
                .iter()
                .all(|word| vocabulary::is_among(word, roles))
        {
            found.push((name.as_str(), count));
        }
    }
    found
}

/// How many replicas there should be. The status knows best, since an autoscaler may overrule the spec.
fn desired(object: &Value) -> Option<u64> {
    if let Some((_, count)) = counts(&object["status"], "desired expected").first() {
        return Some(*count);
    }
    let stated = |holder: &Value| {
        ["replicas", "instances", "size"]
            .into_iter()
            .find_map(|name| holder[name].as_u64())
    };
    stated(&object["spec"]).or_else(|| stated(&object["status"]))
}

pub(super) fn of_object(subject: &Subject<'_>) -> Vec<Sign> {
    let status = &subject.object["status"];
    let Some(desired) = desired(subject.object) else {
        return Vec::new();
    };
    let mut signs = Vec::new();
    for (name, count) in counts(status, "available healthy ready updated") {
        let is_of_update = vocabulary::has_word(name, "updated");
        if count < desired {
            // A partition holds replicas back on purpose, and `Ready=True` allows for that.
            let weight = if is_of_update && subject.says_ready {
                Weight::Minor
            } else {
                Weight::Major
            };
            signs.push(Sign::new(
                weight,
                Verdict::Pending,
                format!("{name} is {count} of {desired}"),
            ));
        } else if desired > 0 && vocabulary::has_word(name, "available healthy ready") {
            signs.push(Sign::new(Weight::Minor, Verdict::Healthy, ""));
        }
    }
    if !subject.says_ready
        && let Some(present) = status["replicas"].as_u64()
        && let Some(updated) = status["updatedReplicas"].as_u64()
        && updated < present
    {
        signs.push(Sign::new(
            Weight::Major,
            Verdict::Pending,
            format!("{updated} of {present} updated"),
        ));
    }
    signs
}
