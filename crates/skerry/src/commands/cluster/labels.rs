//! Parses and applies changes to a cluster's labels, in the syntax of `kubectl label`.

use skerry_api::v1;

/// One change to a cluster's labels.
#[derive(Clone)]
pub enum LabelChange {
    Set { key: String, value: String },
    Remove { key: String },
}

impl LabelChange {
    /// Parses `KEY=VALUE`, which sets a label, or `KEY-`, which removes it.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if let Some((key, value)) = text.split_once('=') {
            return Ok(Self::Set {
                key: key.into(),
                value: value.into(),
            });
        }
        match text.strip_suffix('-') {
            Some(key) => Ok(Self::Remove { key: key.into() }),
            None => Err("expected KEY=VALUE"),
        }
    }

    pub fn apply(self, cluster: &mut v1::Cluster) {
        match self {
            Self::Set { key, value } => cluster.labels.insert(key, value),
            Self::Remove { key } => cluster.labels.remove(&key),
        };
    }
}
