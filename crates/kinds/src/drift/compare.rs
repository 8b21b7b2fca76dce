//! Compares two JSON values, such as a manifest and a live object, without regard to who owns their
//! fields.

use serde_json::Value;

/// Whether `live` has every field of `wanted`, with the same value. It may have further fields, but
/// no further list items.
pub fn satisfies(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Object(fields)) => fields
            .iter()
            .all(|(name, field)| satisfies(&live[name], field)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len()
                && live
                    .iter()
                    .zip(wanted)
                    .all(|(live, wanted)| satisfies(live, wanted))
        }
        // An API server leaves out a field that is false or empty.
        (Value::Null, _) => {
            wanted == false || wanted == "" || wanted.as_array().is_some_and(Vec::is_empty)
        }
        _ => live == wanted,
    }
}

/// The path of the first field at which two values differ, such as `.containers[0].image`. The path
/// is empty if they differ at the top, and `None` if they are equal.
pub fn first_difference(left: &Value, right: &Value) -> Option<String> {
    if left == right {
        return None;
    }
    match (left, right) {
        (Value::Object(left_fields), Value::Object(right_fields)) => {
            for name in left_fields.keys().chain(right_fields.keys()) {
                if let Some(below) = first_difference(&left[name], &right[name]) {
                    return Some(format!(".{name}{below}"));
                }
            }
        }
        (Value::Array(left_items), Value::Array(right_items)) => {
            for (index, (left, right)) in left_items.iter().zip(right_items).enumerate() {
                if let Some(below) = first_difference(left, right) {
                    return Some(format!("[{index}]{below}"));
                }
            }
        }
        _ => {}
    }
    Some(String::new())
}
