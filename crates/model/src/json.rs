//! JSON that is kept as text. Parsed, a member's status takes ten times the memory, and most holders only pass it on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

/// The default is null.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Json(Option<Arc<RawValue>>);

impl Json {
    /// Null unless it is JSON.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or_default()
    }

    /// Empty for null.
    pub fn text(&self) -> &str {
        self.0.as_ref().map_or("", |raw| raw.get())
    }

    pub fn parse(&self) -> Value {
        serde_json::from_str(self.text()).unwrap_or_default()
    }
}

impl From<&Value> for Json {
    fn from(value: &Value) -> Self {
        Self(
            serde_json::value::to_raw_value(value)
                .ok()
                .filter(|_| !value.is_null())
                .map(Arc::from),
        )
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}
