//! The names and numbers that identify things.
//!
//! This file has the validated names of clusters, namespaces, applications and policies. They are
//! safe in a path, a label and a key. Most are held inline, so they are cheap to clone and compare.

pub mod counters;
pub mod object;
pub mod shard;

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// The error for text that is not a valid name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not a valid {what}: use {rule}")]
pub struct BadName {
    /// The start of the text that was given.
    name: String,
    /// What it should have named, such as "namespace".
    what: &'static str,
    /// What such a name may consist of.
    rule: &'static str,
}

/// The longest name, which is also the limit for a DNS label and for a label value in Kubernetes.
const MAX_NAME_BYTES: usize = 63;

/// How much of an invalid name its error repeats.
const MAX_QUOTED_CHARS: usize = 80;

/// Whether `text` has at most `max_bytes`, starts and ends with a letter or a digit, and has only
/// letters, digits and `punctuation` in between.
pub(crate) fn is_word(text: &str, max_bytes: usize, punctuation: &str) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= max_bytes
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text
            .chars()
            .all(|c| is_alphanumeric(c) || punctuation.contains(c))
}

fn is_lowercase_word(text: &str, punctuation: &str) -> bool {
    is_word(text, MAX_NAME_BYTES, punctuation) && !text.contains(|c: char| c.is_ascii_uppercase())
}

/// Gives a type that is `Display` and `FromStr` the conversions that serde's `try_from = "String"`
/// and `into = "String"` need.
macro_rules! stored_as_text {
    ($type:ty) => {
        impl TryFrom<String> for $type {
            type Error = <$type as std::str::FromStr>::Err;
            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> String {
                value.to_string()
            }
        }
    };
}
pub(crate) use stored_as_text;

/// Defines a string type that holds only text for which `$valid` is true. `$what` and `$rule` go
/// into the [`BadName`] for any other text.
macro_rules! name {
    ($(#[$doc:meta])* $type:ident, $what:literal, $rule:literal, $valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "SmolStr")]
        pub struct $type(SmolStr);

        impl TryFrom<SmolStr> for $type {
            type Error = BadName;
            fn try_from(text: SmolStr) -> Result<Self, BadName> {
                let valid: fn(&str) -> bool = $valid;
                if valid(&text) {
                    Ok(Self(text))
                } else {
                    let name = text.chars().take(MAX_QUOTED_CHARS).collect();
                    Err(BadName { name, what: $what, rule: $rule })
                }
            }
        }

        impl $type {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $type {
            type Err = BadName;
            fn from_str(text: &str) -> Result<Self, BadName> {
                SmolStr::new(text).try_into()
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }

        stored_as_text!($type);
    };
}

name!(
    /// The name of a member cluster. It follows the rules for a label value.
    ClusterName,
    "cluster name",
    "up to 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit",
    |text| is_word(text, MAX_NAME_BYTES, "-_.")
);
name!(
    /// A namespace, both in Skerry and in the members.
    Namespace,
    "namespace",
    "up to 63 lowercase letters, digits or '-', starting and ending with a letter or digit",
    |text| is_lowercase_word(text, "-")
);
name!(
    /// The name of an application, a policy or a profile.
    Name,
    "name",
    "up to 63 lowercase letters, digits, '-' or '.', starting and ending with a letter or digit",
    |text| is_lowercase_word(text, "-.")
);

/// Defines an identifier that consists of a namespace and a name, and is written `namespace/name`.
macro_rules! namespaced_id {
    ($(#[$doc:meta])* $type:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String", into = "String")]
        pub struct $type {
            pub namespace: Namespace,
            pub name: Name,
        }

        impl FromStr for $type {
            type Err = BadName;
            fn from_str(text: &str) -> Result<Self, BadName> {
                let (namespace, name) = text.split_once('/').unwrap_or(("", text));
                Ok(Self { namespace: namespace.parse()?, name: name.parse()? })
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}/{}", self.namespace, self.name)
            }
        }

        stored_as_text!($type);
    };
}

namespaced_id!(
    /// Identifies an application. It is written `namespace/name`.
    AppId
);
namespaced_id!(
    /// Identifies a placement policy. It is written `namespace/name`.
    PolicyId
);
