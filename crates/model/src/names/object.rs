//! Identifies a Kubernetes object, its kind and its content.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::names::stored_as_text;

/// The group, kind, namespace and name of an object. Two manifests with the same key are the same
/// object, whatever their API versions.
///
/// The four parts share one allocation, `group/kind/namespace/name`, because a large fleet holds
/// millions of keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ObjectKey(Arc<str>);

impl ObjectKey {
    /// `group` is empty for the core group, and `namespace` for a cluster-scoped object.
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self(format!("{group}/{kind}/{namespace}/{name}").into())
    }

    /// One of the four parts, counting from 0. The last takes the rest of the text, since a name
    /// may contain slashes.
    fn part(&self, index: usize) -> &str {
        let start = match index {
            0 => 0,
            _ => self.slash_offset(index - 1) + 1,
        };
        let end = match index {
            3 => self.0.len(),
            _ => self.slash_offset(index),
        };
        self.0.get(start..end).unwrap_or_default()
    }

    /// The offset of a slash, counting slashes from 0, or the key's length if it has too few.
    fn slash_offset(&self, index: usize) -> usize {
        self.0
            .bytes()
            .enumerate()
            .filter(|(_, byte)| *byte == b'/')
            .nth(index)
            .map_or(self.0.len(), |(offset, _)| offset)
    }

    /// The first two parts, such as `apps/Deployment`.
    pub fn group_and_kind(&self) -> &str {
        &self.0[..self.slash_offset(1)]
    }

    pub fn group(&self) -> &str {
        self.part(0)
    }

    pub fn kind(&self) -> &str {
        self.part(1)
    }

    pub fn namespace(&self) -> &str {
        self.part(2)
    }

    pub fn name(&self) -> &str {
        self.part(3)
    }

    /// Whether the object is of this group and kind.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    /// The key under which a member cluster reports this object if its kind is cluster-scoped
    /// there.
    #[must_use]
    pub fn without_namespace(&self) -> Self {
        Self::new(self.group(), self.kind(), "", self.name())
    }

    /// Whether both keys name one object. If either has no namespace, the kind is cluster-scoped,
    /// and the namespace of the other is ignored.
    pub fn is_same_object(&self, other: &Self) -> bool {
        let is_cluster_scoped = self.namespace().is_empty() || other.namespace().is_empty();
        self.has_kind_and_name_of(other)
            && (is_cluster_scoped || self.namespace() == other.namespace())
    }

    pub fn has_kind_and_name_of(&self, other: &Self) -> bool {
        self.name() == other.name() && self.group_and_kind() == other.group_and_kind()
    }

    /// The short form for messages, such as `Deployment/web`.
    pub fn label(&self) -> String {
        format!("{}/{}", self.kind(), self.name())
    }
}

/// The error for text that is not an [`ObjectKey`].
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not of the form group/kind/namespace/name")]
pub struct BadKey(String);

impl FromStr for ObjectKey {
    type Err = BadKey;
    fn from_str(text: &str) -> Result<Self, BadKey> {
        if text.split('/').count() == 4 {
            Ok(Self(text.into()))
        } else {
            Err(BadKey(text.into()))
        }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

stored_as_text!(ObjectKey);

/// An object, and the API version in which to address it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectRef {
    pub key: ObjectKey,
    /// The version without the group, such as `v1`.
    pub version: String,
}

impl ObjectRef {
    pub fn api_kind(&self) -> ApiKind {
        ApiKind {
            group: self.key.group().into(),
            version: self.version.clone(),
            kind: self.key.kind().into(),
        }
    }
}

/// A kind at one API version, like a `GroupVersionKind` in Kubernetes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApiKind {
    pub group: String,
    pub version: String,
    pub kind: String,
}

impl ApiKind {
    /// Takes the `apiVersion` and `kind` of a manifest.
    pub fn new(api_version: &str, kind: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
        }
    }

    /// The `apiVersion` of a manifest, such as `v1` or `apps/v1`.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            [&self.group, "/", &self.version].concat()
        }
    }
}

/// Identifies a manifest by its content. It is a keyed hash, so it reveals nothing about a Secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(pub Arc<str>);
