//! JSON that is kept as text, like Kubernetes' `RawExtension`.
//!
//! Parsed, the status of an object in a member cluster takes ten times the memory, and most of the
//! code that holds such a status only passes it on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// Unparsed JSON that is cheap to clone. The default is null.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Json(Option<Arc<RawValue>>);

impl Json {
    /// Takes JSON text. Anything that is not JSON becomes null.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or_default()
    }

    /// The JSON text, or an empty string for null.
    pub fn text(&self) -> &str {
        self.0.as_ref().map_or("", |raw| raw.get())
    }

    pub fn parse(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        if value.is_null() {
            return Self(None);
        }
        Self(serde_json::value::to_raw_value(value).ok().map(Arc::from))
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}
