//! Keeps the values of Secrets out of replies and messages.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use skerry_model::{Invalid, ObjectKey};

pub const REDACTED: &str = "<redacted by skerry>";
const FIELDS: [&str; 2] = ["data", "stringData"];

pub fn is_secret(key: &ObjectKey) -> bool {
    key.is("", "Secret")
}

fn entries<'a>(manifest: &'a Value, field: &str) -> impl Iterator<Item = (&'a String, &'a str)> {
    manifest[field]
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(name, value)| Some((name, value.as_str()?)))
}

/// Kubernetes allows line breaks in base64.
fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

pub(crate) fn validate(manifest: &Value) -> Result<(), Invalid> {
    let mut invalid = Invalid::default();
    for field in FIELDS {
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

/// An API server moves `stringData` into `data` and keeps no owner for it there, so a key that was dropped from the
/// manifest would stay for ever, and a change would go unseen.
pub fn encode(key: &ObjectKey, manifest: &mut Value) {
    let is_sound = is_secret(key) && manifest.get("data").is_none_or(Value::is_object);
    let plain = manifest
        .as_object_mut()
        .filter(|_| is_sound)
        .and_then(|fields| fields.remove("stringData"));
    for (name, value) in plain.iter().filter_map(Value::as_object).flatten() {
        manifest["data"][name] = BASE64_STANDARD
            .encode(value.as_str().unwrap_or_default())
            .into();
    }
}

/// Each key of a Secret with its value in base64, whether the manifest has it in `data` or in `stringData`.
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

pub fn redact(key: &ObjectKey, manifest: &mut Value) {
    for field in FIELDS.iter().filter(|_| is_secret(key)) {
        let values = manifest
            .get_mut(field)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|f| f.values_mut());
        values.for_each(|value| *value = REDACTED.into());
    }
}

/// A member's error may quote the manifest that it refuses.
pub fn scrub(key: &ObjectKey, manifest: &Value, message: &str) -> String {
    let mut forms = Vec::new();
    for (_, value) in FIELDS
        .iter()
        .filter(|_| is_secret(key))
        .flat_map(|field| entries(manifest, field))
    {
        let plain = decode(value).and_then(|bytes| String::from_utf8(bytes).ok());
        for text in plain.into_iter().chain([value.to_owned()]) {
            forms.extend([
                BASE64_STANDARD.encode(&text),
                text.escape_debug().to_string(),
                text,
            ]);
        }
    }
    forms.retain(|form| !form.is_empty());
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    // A control character stands in until the end, so that a short value cannot match inside the replacement.
    forms
        .iter()
        .fold(message.to_owned(), |message, form| {
            message.replace(form, "\0")
        })
        .replace('\0', REDACTED)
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
