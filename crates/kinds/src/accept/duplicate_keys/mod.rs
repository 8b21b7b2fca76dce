//! Rewrites the lists in which `kubectl apply` accepts the same key twice and server-side apply
//! does not. The rewritten list means the same to the kubelet.
//!
//! Kubernetes' own validation refuses a duplicate key in any other list, such as a pod's volumes or
//! a Service's ports.

mod env;

use std::{collections::HashSet, mem};

use serde_json::Value;
use skerry_model::{Invalid, ObjectKey, text};

use crate::{
    manifest::Manifest,
    table,
    untyped::{fields, port_protocol},
};

const MAX_WARNINGS: usize = 10;

/// Rewrites the lists in each manifest, and returns a warning for each manifest that it changed.
pub(super) fn resolve(manifests: &mut [Manifest]) -> Result<Vec<String>, Invalid> {
    let mut warnings = Vec::new();
    for Manifest { object, body, .. } in manifests {
        let label = object.key.label();
        let changes = resolve_in_manifest(&object.key, body)
            .map_err(|error| Invalid::at("", format!("{label}: {error}")))?;
        if !changes.is_empty() {
            warnings.push(format!("{label}: {}", text::list_up_to(changes, 3)));
        }
    }
    warnings.truncate(MAX_WARNINGS);
    Ok(warnings)
}

/// Rewrites the lists in one manifest, and describes each change for the user.
fn resolve_in_manifest(key: &ObjectKey, body: &mut Value) -> Result<Vec<String>, String> {
    let mut changes = Vec::new();
    drop_identical_items(&mut body["metadata"], "finalizers", &mut changes);
    if key.is("", "ServiceAccount") {
        drop_identical_items(body, "secrets", &mut changes);
    }
    let Some(template) = table::of(key).template else {
        return Ok(changes);
    };
    let Some(pod_spec) = body.pointer_mut(&format!("{template}/spec")) else {
        return Ok(changes);
    };
    drop_identical_items(pod_spec, "imagePullSecrets", &mut changes);
    merge_host_aliases(pod_spec, &mut changes);
    for field in ["initContainers", "containers"] {
        let Some(containers) = list_field(pod_spec, field) else {
            continue;
        };
        for container in containers {
            if let Some(variables) = list_field(container, "env") {
                for name in env::keep_last(variables) {
                    changes.push(format!(
                        "env {name} is given more than once (the last one counts)"
                    ));
                }
            }
            if let Some(ports) = list_field(container, "ports") {
                merge_ports(ports, &mut changes)?;
            }
        }
    }
    Ok(changes)
}

fn list_field<'a>(parent: &'a mut Value, name: &str) -> Option<&'a mut Vec<Value>> {
    parent.get_mut(name)?.as_array_mut()
}

/// Keeps only the first of identical items in the list `parent.<name>`.
fn drop_identical_items(parent: &mut Value, name: &str, changes: &mut Vec<String>) {
    let Some(items) = list_field(parent, name) else {
        return;
    };
    let length_before = items.len();
    let mut seen = HashSet::new();
    items.retain(|item| seen.insert(item.to_string()));
    if items.len() < length_before {
        changes.push(format!("{name} repeats an item (it is sent once)"));
    }
}

/// Joins the entries of `hostAliases` that have the same IP address.
fn merge_host_aliases(pod_spec: &mut Value, changes: &mut Vec<String>) {
    let Some(aliases) = list_field(pod_spec, "hostAliases") else {
        return;
    };
    for mut alias in mem::take(aliases) {
        let Some(earlier) = aliases
            .iter_mut()
            .find(|earlier| earlier["ip"] == alias["ip"])
        else {
            aliases.push(alias);
            continue;
        };
        let mut hostnames = take_hostnames(earlier);
        hostnames.extend(take_hostnames(&mut alias));
        earlier["hostnames"] = hostnames.into();
        changes.push("hostAliases repeats an address (its hostnames are joined)".into());
    }
}

fn take_hostnames(alias: &mut Value) -> Vec<Value> {
    list_field(alias, "hostnames")
        .map(mem::take)
        .unwrap_or_default()
}

/// Merges a container's entries for the same port and protocol. Two entries for a TCP port both
/// stay if they disagree, as when a chart names the port both `http` and `metrics`.
fn merge_ports(ports: &mut Vec<Value>, changes: &mut Vec<String>) -> Result<(), String> {
    'ports: for mut port in mem::take(ports) {
        let number = port["containerPort"].clone();
        let protocol = port_protocol(&port);
        let mut same_port: Vec<_> = ports
            .iter_mut()
            .filter(|earlier| {
                earlier["containerPort"] == number && port_protocol(earlier) == protocol
            })
            .collect();
        if same_port.is_empty() {
            ports.push(port);
            continue;
        }
        changes.push(format!("containerPort {number} is given more than once"));
        for earlier in &mut same_port {
            if try_merge_port(earlier, &port) {
                continue 'ports;
            }
        }
        if same_port.len() > 1 || protocol != "TCP" {
            return Err(format!(
                "containerPort {number} has more entries than server-side apply can hold, which \
                 is two for TCP and one otherwise; remove one"
            ));
        }
        // Server-side apply tells items apart before the API server turns an empty protocol into
        // TCP. So both entries survive if exactly one of them has an empty protocol.
        if same_port[0]["protocol"] == "" {
            same_port[0]["protocol"] = "TCP".into();
        }
        port["protocol"] = "".into();
        ports.push(port);
    }
    Ok(())
}

/// Adds the fields of `port` to `earlier`, unless the two disagree in one. Returns whether it did.
fn try_merge_port(earlier: &mut Value, port: &Value) -> bool {
    let added: Vec<_> = fields(port)
        .filter(|(name, _)| *name != "protocol")
        .collect();
    for &(name, value) in &added {
        if earlier.get(name).is_some_and(|own| own != value) {
            return false;
        }
    }
    for (name, value) in added {
        earlier[name] = value.clone();
    }
    true
}

#[cfg(test)]
mod tests;
