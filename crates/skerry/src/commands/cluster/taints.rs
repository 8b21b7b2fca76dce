//! Parses and applies changes to a cluster's taints, in the syntax of `kubectl taint`. A cordon and
//! a drain are taints too.

use skerry_api::v1;
use skerry_model::kubernetes::taint::Taint;

/// Parses `KEY[=VALUE][:EFFECT]`. The server validates the parts.
pub fn parse(text: &str) -> v1::Taint {
    let (pair, effect) = text.split_once(':').unwrap_or((text, ""));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    v1::Taint {
        key: key.into(),
        value: value.into(),
        effect: effect.into(),
    }
}

/// Applies one change: a taint to add or, if it ends in `-`, to remove.
pub fn apply(cluster: &mut v1::Cluster, change: &str) {
    let taint = parse(change.trim_end_matches('-'));
    if change.ends_with('-') {
        remove(cluster, &taint);
    } else {
        add(cluster, taint);
    }
}

pub fn cordon(cluster: &mut v1::Cluster) {
    add(cluster, parse(Taint::CORDONED));
}

pub fn drain(cluster: &mut v1::Cluster) {
    let taint = v1::Taint {
        effect: "NoExecute".into(),
        ..parse(Taint::DRAINED)
    };
    add(cluster, taint);
}

/// Removes the taints of both a cordon and a drain.
pub fn uncordon(cluster: &mut v1::Cluster) {
    remove(cluster, &parse(Taint::CORDONED));
    remove(cluster, &parse(Taint::DRAINED));
}

/// Adds `taint` in place of any with the same key and effect. An empty effect means NoSchedule.
fn add(cluster: &mut v1::Cluster, taint: v1::Taint) {
    let effect = if taint.effect.is_empty() {
        "NoSchedule"
    } else {
        &taint.effect
    };
    let taints = &mut cluster.spec.get_or_insert_default().taints;
    taints.retain(|existing| existing.key != taint.key || existing.effect != effect);
    taints.push(taint);
}

/// Removes the taints with the key and effect of `pattern`. An empty effect matches every effect.
fn remove(cluster: &mut v1::Cluster, pattern: &v1::Taint) {
    let taints = &mut cluster.spec.get_or_insert_default().taints;
    taints.retain(|existing| {
        let effect_matches = pattern.effect.is_empty() || existing.effect == pattern.effect;
        !(existing.key == pattern.key && effect_matches)
    });
}
