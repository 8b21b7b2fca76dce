//! Reads the fields of a Kubernetes object that is held as untyped JSON.
//!
//! A field that is absent, or that has another type than the one expected, reads as empty.

use serde_json::Value;

/// The items of a list.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The items of a list, to be changed in place.
pub(crate) fn items_mut(list: &mut Value) -> &mut [Value] {
    match list {
        Value::Array(items) => items,
        _ => &mut [],
    }
}

/// The names and values of a map's fields.
pub(crate) fn fields(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// The text of a string.
pub(crate) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The value of one of an object's annotations.
pub(crate) fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

/// Whether the object has been deleted, and waits only for its finalizers or its grace period.
pub(crate) fn is_terminating(object: &Value) -> bool {
    object["metadata"].get("deletionTimestamp").is_some()
}

/// A port's protocol, as the API server defaults it.
pub(crate) fn port_protocol(port: &Value) -> &str {
    match string(&port["protocol"]) {
        "" => "TCP",
        protocol => protocol,
    }
}

/// The dotted path of the field `name` below `parent`, which is empty at the top of an object.
pub(crate) fn child_path(parent: &str, name: &str) -> String {
    if parent.is_empty() {
        name.to_owned()
    } else {
        format!("{parent}.{name}")
    }
}
