//! Validates and encodes the values of Secrets, and keeps them out of replies and messages.
//!
//! Each function that takes an `ObjectKey` does nothing for an object that is not a Secret.

use std::cmp::Reverse;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use skerry_model::{Invalid, ObjectKey};

use crate::untyped::{fields, string};

/// Stands in the place of a value that is hidden.
pub const REDACTED: &str = "<redacted by skerry>";
/// The fields in which a Secret holds its values.
pub(crate) const VALUE_FIELDS: [&str; 2] = ["data", "stringData"];

pub fn is_secret(key: &ObjectKey) -> bool {
    key.is("", "Secret")
}

/// The names and values in a Secret's `data` or `stringData`.
fn entries<'a>(manifest: &'a Value, field: &str) -> impl Iterator<Item = (&'a String, &'a str)> {
    fields(&manifest[field]).filter_map(|(name, value)| Some((name, value.as_str()?)))
}

/// Decodes base64, in which Kubernetes allows line breaks.
fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

/// Refuses a Secret that has a redacted value, or a value in `data` that is not base64.
pub(crate) fn validate(manifest: &Value) -> Result<(), Invalid> {
    let mut invalid = Invalid::default();
    for field in VALUE_FIELDS {
        for (name, value) in entries(manifest, field) {
            if value == REDACTED {
                invalid.add(
                    format!("{field}.{name}"),
                    "this is a redacted copy; give the real value",
                );
            } else if field == "data" && decode(value).is_none() {
                invalid.add(
                    format!("{field}.{name}"),
                    "not base64; encode it, or move it to stringData",
                );
            }
        }
    }
    invalid.into_result()
}

/// Moves a Secret's `stringData` into `data`.
///
/// An API server would do the same, but would record no field manager for the moved keys. A key
/// that was dropped from the manifest would then stay for ever, and drift would go unseen.
pub fn encode(key: &ObjectKey, manifest: &mut Value) {
    if !is_secret(key) || !manifest.get("data").is_none_or(Value::is_object) {
        return;
    }
    let Some(top_level) = manifest.as_object_mut() else {
        return;
    };
    let Some(string_data) = top_level.remove("stringData") else {
        return;
    };
    for (name, value) in fields(&string_data) {
        manifest["data"][name] = BASE64_STANDARD.encode(string(value)).into();
    }
}

/// Each key of a Secret with its value in base64, whether the manifest has it in `data` or in
/// `stringData`.
pub fn values(key: &ObjectKey, manifest: &Value) -> Vec<(String, String)> {
    if !is_secret(key) {
        return Vec::new();
    }
    let mut encoded = manifest.clone();
    encode(key, &mut encoded);
    entries(&encoded, "data")
        .map(|(name, value)| (name.clone(), value.replace(['\r', '\n'], "")))
        .collect()
}

/// Replaces each of a Secret's values with [`REDACTED`].
pub fn redact(key: &ObjectKey, manifest: &mut Value) {
    if !is_secret(key) {
        return;
    }
    for field in VALUE_FIELDS {
        if let Some(Value::Object(entries)) = manifest.get_mut(field) {
            for value in entries.values_mut() {
                *value = REDACTED.into();
            }
        }
    }
}

/// Hides a Secret's values in a message. A member cluster's error may quote the manifest that it
/// refuses.
pub fn scrub(key: &ObjectKey, manifest: &Value, message: &str) -> String {
    let mut scrubbed = message.to_owned();
    if is_secret(key) {
        // A control character stands in until the end, so that a short value cannot match inside
        // the replacement of an earlier one.
        for form in quotable_forms(manifest) {
            scrubbed = scrubbed.replace(&form, "\0");
        }
    }
    scrubbed.replace('\0', REDACTED)
}

/// Every form in which a message could quote one of a Secret's values: plain, escaped or in base64.
/// The longest come first, so that a value is hidden whole even if it contains another.
fn quotable_forms(manifest: &Value) -> Vec<String> {
    let mut forms = Vec::new();
    let mut add_forms_of = |text: String| {
        forms.push(BASE64_STANDARD.encode(&text));
        forms.push(text.escape_debug().to_string());
        forms.push(text);
    };
    for field in VALUE_FIELDS {
        for (_, value) in entries(manifest, field) {
            if let Some(bytes) = decode(value)
                && let Ok(decoded) = String::from_utf8(bytes)
            {
                add_forms_of(decoded);
            }
            add_forms_of(value.to_owned());
        }
    }
    forms.retain(|form| !form.is_empty());
    forms.sort_by_key(|form| Reverse(form.len()));
    forms
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quoted_value_is_scrubbed_in_every_form() {
        let key = ObjectKey::new("", "Secret", "default", "db");
        let manifest = json!({"data": {"a": "aHVudGVyMg=="}, "stringData": {"b": "open\"sesame"}});
        let scrubbed = scrub(
            &key,
            &manifest,
            r#"bad: hunter2, aHVudGVyMg==, "open\"sesame""#,
        );
        assert_eq!(
            scrubbed,
            format!("bad: {REDACTED}, {REDACTED}, \"{REDACTED}\"")
        );
    }
}
