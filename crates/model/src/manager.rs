//! Which program manages an application, a policy or a cluster, so that nobody else changes it by accident.
//!
//! This is no access control: whoever has the role can say that they are the manager, or take over.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// What a caller says of itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manager {
    /// Empty for a person.
    pub name: String,
    pub takes_over: bool,
}

impl Manager {
    /// Fails unless it may change `what`, which `present` manages.
    pub fn check(&self, present: &str, what: impl Display) -> Result<(), String> {
        match (present, self.name.as_str()) {
            _ if self.takes_over || present == self.name => Ok(()),
            (_, "") => Err(format!(
                "{what} is managed by {present}; change it there, or use --take-over"
            )),
            ("", _) => Err(format!("{what} is managed by hand")),
            _ => Err(format!("{what} is managed by {present}")),
        }
    }

    /// The same, and it becomes the manager. Returns that news, if it is any.
    pub fn claim(
        &self,
        present: &mut String,
        what: impl Display,
    ) -> Result<Option<String>, String> {
        self.check(present, what)?;
        let name = if self.name.is_empty() {
            "hand"
        } else {
            &self.name
        };
        Ok((std::mem::replace(present, self.name.clone()) != self.name)
            .then(|| format!("now managed by {name}")))
    }
}
