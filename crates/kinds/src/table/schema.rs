//! Gives the JSON schema of a built-in kind, as k8s-openapi describes it.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use serde_json::Value;

/// The JSON schema of one version of a kind. It is built when it is first needed, and then cached.
#[derive(Clone, Copy)]
pub(crate) struct Schema {
    /// The API version that the schema describes, such as `v1`.
    pub version: &'static str,
    build: fn() -> Arc<Value>,
}

impl Schema {
    pub(super) const fn of<K: k8s_openapi::Resource + schemars::JsonSchema>() -> Self {
        Self {
            version: K::VERSION,
            build: build_once::<K>,
        }
    }

    pub fn json(self) -> Arc<Value> {
        (self.build)()
    }
}

fn build_once<K: schemars::JsonSchema>() -> Arc<Value> {
    static SCHEMAS_BY_NAME: LazyLock<Mutex<HashMap<String, Arc<Value>>>> =
        LazyLock::new(Mutex::default);
    SCHEMAS_BY_NAME
        .lock()
        .entry(K::schema_name().into())
        .or_insert_with(|| Arc::new(schemars::schema_for!(K).into()))
        .clone()
}
