//! Validated names. They are safe in a path, a label and a key. Most are held inline, so they are cheap to clone and
//! to compare.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not a valid {what}: use {rule}")]
pub struct BadName {
    name: String,
    what: &'static str,
    rule: &'static str,
}

/// At most `longest` bytes: letters and digits, with `punctuation` allowed inside.
pub(crate) fn is_word(text: &str, longest: usize, punctuation: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.len() <= longest
        && text.starts_with(edge)
        && text.ends_with(edge)
        && text.chars().all(|c| edge(c) || punctuation.contains(c))
}

fn is_lowercase_word(text: &str, punctuation: &str) -> bool {
    is_word(text, 63, punctuation) && !text.contains(|c: char| c.is_ascii_uppercase())
}

/// Gives a type that is `Display` and `FromStr` the conversions that serde's `try_from` and `into` need.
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
                    Err(BadName { name: text.chars().take(80).collect(), what: $what, rule: $rule })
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
    /// A member's name. It follows the rules for a label value.
    ClusterName,
    "cluster name",
    "up to 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit",
    |text| is_word(text, 63, "-_.")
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
    /// An application, written `namespace/name`.
    AppId
);
namespaced_id!(
    /// A placement policy, written `namespace/name`.
    PolicyId
);
