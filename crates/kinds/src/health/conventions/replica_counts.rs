//! Turns a custom resource's counts of ready and updated replicas into signals of its health.
//!
//! A signal is one piece of evidence: a verdict such as healthy or pending, and a weight. Minor
//! signals count only if there is no major one, and among the signals that count the worst verdict
//! decides.

use serde_json::Value;

use super::{Resource, Signal, Verdict, Weight, vocabulary};
use crate::untyped::fields;

/// The words that say what is counted, in names such as `readyReplicas`, `availableNodes` and
/// `numberReady`.
const UNIT_WORDS: &str = "count current instances machines members nodes number pods replica \
    replicas scheduled size";

/// A count in the status that is below the desired number of replicas says that the object is
/// pending.
pub(super) fn signals(resource: &Resource<'_>) -> Vec<Signal> {
    let status = &resource.object["status"];
    let Some(desired) = desired_replicas(resource.object) else {
        return Vec::new();
    };
    let mut signals = Vec::new();
    for (name, count) in counts_qualified_by(status, "available healthy ready updated") {
        if count < desired {
            // A partition keeps replicas from being updated on purpose, and `Ready=True` allows for
            // that.
            let may_be_partitioned = resource.says_ready && vocabulary::has_word(name, "updated");
            let weight = if may_be_partitioned {
                Weight::Minor
            } else {
                Weight::Major
            };
            let message = format!("{name} is {count} of {desired}");
            signals.push(Signal::new(weight, Verdict::Pending, message));
        } else if desired > 0 && vocabulary::has_word(name, "available healthy ready") {
            signals.push(Signal::minor(Verdict::Healthy, ""));
        }
    }
    if !resource.says_ready
        && let Some(present) = status["replicas"].as_u64()
        && let Some(updated) = status["updatedReplicas"].as_u64()
        && updated < present
    {
        let message = format!("{updated} of {present} updated");
        signals.push(Signal::major(Verdict::Pending, message));
    }
    signals
}

/// How many replicas there should be. A desired count in the status comes first, since an
/// autoscaler may overrule the spec.
fn desired_replicas(object: &Value) -> Option<u64> {
    if let Some((_, count)) = counts_qualified_by(&object["status"], "desired expected").first() {
        return Some(*count);
    }
    plain_count(&object["spec"]).or_else(|| plain_count(&object["status"]))
}

fn plain_count(spec_or_status: &Value) -> Option<u64> {
    ["replicas", "instances", "size"]
        .into_iter()
        .find_map(|name| spec_or_status[name].as_u64())
}

/// The name and value of each count whose name has some of the `qualifiers`, and otherwise only
/// unit words. The qualifiers are separated by spaces.
fn counts_qualified_by<'a>(status: &'a Value, qualifiers: &str) -> Vec<(&'a str, u64)> {
    let mut counts = Vec::new();
    for (name, value) in fields(status) {
        let Some(count) = value.as_u64() else {
            continue;
        };
        let mut words = vocabulary::words(name);
        words.retain(|word| !vocabulary::is_among(word, UNIT_WORDS));
        if !words.is_empty()
            && words
                .iter()
                .all(|word| vocabulary::is_among(word, qualifiers))
        {
            counts.push((name.as_str(), count));
        }
    }
    counts
}
