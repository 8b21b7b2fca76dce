//! Holds the JSON of a manifest in a form that is cheap to keep and to clone.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::{Arc, OnceLock},
};

use serde_json::Value;
use skerry_model::input::documents;

/// The JSON of one manifest, which dereferences to a `Value`. The default is null.
///
/// A body that is made from text is parsed when it is first read, and stays parsed until it is
/// dropped. Parsed, it takes up to a hundred times the memory. So code that goes through many
/// bodies should read a clone of each, and drop the clone.
#[derive(Clone, Debug, Default)]
pub struct Body {
    /// The text that the body was made from. It is dropped when the body is changed.
    json: Option<Arc<str>>,
    /// The parsed value, which clones share until one of them is changed.
    parsed: OnceLock<Arc<Value>>,
}

impl Body {
    /// Wraps JSON that Skerry itself wrote, without parsing it.
    pub fn from_text(json: &str) -> Self {
        Self {
            json: Some(json.into()),
            parsed: OnceLock::new(),
        }
    }

    pub fn into_value(self) -> Value {
        let value = self.value().clone();
        // With this body's reference gone, the value is cloned only if another body shares it.
        drop(self);
        Arc::unwrap_or_clone(value)
    }

    /// The body's length as JSON.
    pub fn bytes(&self) -> usize {
        match &self.json {
            Some(json) => json.len(),
            None => self.value().to_string().len(),
        }
    }

    fn value(&self) -> &Arc<Value> {
        self.parsed.get_or_init(|| {
            let parsed = self
                .json
                .as_ref()
                .and_then(|json| documents::from_json(json.as_bytes()).ok());
            Arc::new(parsed.unwrap_or_default())
        })
    }
}

impl From<Value> for Body {
    fn from(value: Value) -> Self {
        Self {
            json: None,
            parsed: Arc::new(value).into(),
        }
    }
}

impl Deref for Body {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.value()
    }
}

impl DerefMut for Body {
    fn deref_mut(&mut self) -> &mut Value {
        // The text is parsed before it is dropped, since it will no longer match the value.
        self.value();
        self.json = None;
        Arc::make_mut(self.parsed.get_mut().expect("it has just been parsed"))
    }
}

/// Writes the body as JSON. A body that is held as text is not parsed for this.
impl fmt::Display for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.json {
            Some(json) => f.write_str(json),
            None => write!(f, "{}", self.value()),
        }
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        self.value() == other.value()
    }
}

impl PartialEq<Value> for Body {
    fn eq(&self, other: &Value) -> bool {
        **self == *other
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{accept::accept, contents, render::overrides};

    #[test]
    fn changing_a_clone_leaves_the_original() {
        let original = Body::from_text(r#"{"a":1}"#);
        let mut changed = original.clone();
        changed["a"] = 2.into();
        assert_eq!(
            [original.to_string(), changed.to_string()],
            [r#"{"a":1}"#, r#"{"a":2}"#]
        );
    }

    #[test]
    fn planning_leaves_stored_bodies_as_text() {
        let pod = json!({
            "containers": [{"name": "main", "image": "example:1"}],
            "restartPolicy": "Never",
        });
        let spec = json!({"template": {"spec": pod}});
        let job = json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": "j"},
            "spec": spec,
        });
        let mut manifests = accept(&"default".parse().unwrap(), &[job.to_string()], false)
            .unwrap()
            .manifests;
        manifests[0].body = Body::from_text(&manifests[0].body.to_string());
        let registry_override =
            serde_json::from_value(json!({"registry": {"to": "mirror.example"}})).unwrap();

        assert_eq!(contents::gather(&manifests).unwrap().jobs.len(), 1);
        overrides::check(&manifests, &[(0, registry_override)]).unwrap();
        assert!(manifests[0].body.parsed.get().is_none());
    }
}
