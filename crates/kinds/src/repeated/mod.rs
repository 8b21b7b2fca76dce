//! Rewrites the lists in which `kubectl apply` takes a key twice and server-side apply does not, keeping their meaning.
//!
//! Kubernetes' own validation refuses a repeated key in any other list, such as a pod's volumes or a Service's ports.

mod env;
#[cfg(test)]
mod tests;

use serde_json::Value;
use skerry_model::{Invalid, ObjectKey, text};

use crate::{accept::Manifest, table};

const WARNINGS_KEPT: usize = 10;

/// Returns a warning for each manifest that it changed.
pub(crate) fn resolve(manifests: &mut [Manifest]) -> Result<Vec<String>, Invalid> {
    let mut warnings = Vec::new();
    for Manifest { object, body, .. } in manifests {
        let label = object.key.label();
        let notes = resolve_one(&object.key, body)
            .map_err(|fault| Invalid::at("", format!("{label}: {fault}")))?;
        if !notes.is_empty() {
            warnings.push(format!("{label}: {}", text::list_up_to(notes, 3)));
        }
    }
    warnings.truncate(WARNINGS_KEPT);
    Ok(warnings)
}

fn resolve_one(key: &ObjectKey, body: &mut Value) -> Result<Vec<String>, String> {
    let mut notes = Vec::new();
    drop_copies(&mut body["metadata"], "finalizers", &mut notes);
    if key.is("", "ServiceAccount") {
        drop_copies(body, "secrets", &mut notes);
    }
    let Some(template) = table::of(key).template else {
        return Ok(notes);
    };
    let Some(pod) = body.pointer_mut(&format!("{template}/spec")) else {
        return Ok(notes);
    };
    drop_copies(pod, "imagePullSecrets", &mut notes);
    merge_host_aliases(pod, &mut notes);
    for field in ["initContainers", "containers"] {
        for container in list(pod, field).into_iter().flatten() {
            if let Some(variables) = list(container, "env") {
                for name in env::keep_last(variables) {
                    notes.push(format!(
                        "env {name} is given more than once (the last one counts)"
                    ));
                }
            }
            if let Some(ports) = list(container, "ports") {
                resolve_ports(ports, &mut notes)?;
            }
        }
    }
    Ok(notes)
}

fn list<'a>(parent: &'a mut Value, name: &str) -> Option<&'a mut Vec<Value>> {
    parent.get_mut(name)?.as_array_mut()
}

fn drop_copies(parent: &mut Value, name: &str, notes: &mut Vec<String>) {
    let Some(items) = list(parent, name) else {
        return;
    };
    let given = items.len();
    let mut seen = std::collections::HashSet::new();
    items.retain(|item| seen.insert(item.to_string()));
    if items.len() < given {
        notes.push(format!("{name} repeats an item (it is sent once)"));
    }
}

fn merge_host_aliases(pod: &mut Value, notes: &mut Vec<String>) {
    let Some(aliases) = list(pod, "hostAliases") else {
        return;
    };
    for mut alias in std::mem::take(aliases) {
        let Some(earlier) = aliases.iter_mut().find(|it| it["ip"] == alias["ip"]) else {
            aliases.push(alias);
            continue;
        };
        let mut hostnames = list(earlier, "hostnames")
            .map(std::mem::take)
            .unwrap_or_default();
        hostnames.extend(
            list(&mut alias, "hostnames")
                .map(std::mem::take)
                .unwrap_or_default(),
        );
        earlier["hostnames"] = hostnames.into();
        notes.push("hostAliases repeats an address (its hostnames are joined)".into());
    }
}

/// A port's protocol, as the API server defaults it.
pub(crate) fn protocol(port: &Value) -> &str {
    match port["protocol"].as_str() {
        None | Some("") => "TCP",
        Some(protocol) => protocol,
    }
}

/// Entries for one port become one, unless they differ, as when a chart names the port both `http` and `metrics`.
fn resolve_ports(ports: &mut Vec<Value>, notes: &mut Vec<String>) -> Result<(), String> {
    for mut port in std::mem::take(ports) {
        let number = port["containerPort"].clone();
        let is_same_port =
            |it: &&mut Value| it["containerPort"] == number && protocol(it) == protocol(&port);
        let mut earlier = Vec::from_iter(ports.iter_mut().filter(is_same_port));
        if earlier.is_empty() {
            ports.push(port);
            continue;
        }
        notes.push(format!("containerPort {number} is given more than once"));
        if earlier.iter_mut().any(|it| absorb(it, &port)) {
            continue;
        }
        if earlier.len() > 1 || protocol(&port) != "TCP" {
            return Err(format!(
                "containerPort {number} has more entries than server-side apply can hold, which is two for TCP and \
                 one otherwise; remove one"
            ));
        }
        // Server-side apply tells items apart before the API server turns an empty protocol into TCP.
        if earlier[0]["protocol"] == "" {
            earlier[0]["protocol"] = "TCP".into();
        }
        port["protocol"] = "".into();
        ports.push(port);
    }
    Ok(())
}

/// Adds the fields of `port` to `earlier`, unless the two disagree in one. Says whether it did.
fn absorb(earlier: &mut Value, port: &Value) -> bool {
    let fields = Vec::from_iter(
        port.as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| *name != "protocol"),
    );
    if fields
        .iter()
        .any(|(name, value)| earlier.get(name).is_some_and(|own| own != *value))
    {
        return false;
    }
    for (name, value) in fields {
        earlier[name] = value.clone();
    }
    true
}
