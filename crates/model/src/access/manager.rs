//! Records which program manages an application, a policy or a cluster, so that nobody else changes
//! it by accident.
//!
//! This is not access control: a caller with the right role can claim to be the manager, or can
//! take over.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// Who a caller says it is: a named program, or a person.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manager {
    /// The program's name. It is empty for a person, who manages "by hand".
    pub name: String,
    /// Whether the caller asked to replace the current manager, as with `--take-over`.
    pub takes_over: bool,
}

impl Manager {
    /// Fails unless this manager may change `resource`, whose manager is `current`.
    pub fn check(&self, current: &str, resource: impl Display) -> Result<(), String> {
        if self.takes_over || current == self.name {
            return Ok(());
        }
        if self.name.is_empty() {
            Err(format!(
                "{resource} is managed by {current}; change it there, or use --take-over"
            ))
        } else if current.is_empty() {
            Err(format!("{resource} is managed by hand"))
        } else {
            Err(format!("{resource} is managed by {current}"))
        }
    }

    /// Runs [`Self::check`], and then records this manager in `current`. Returns a message for the
    /// resource's history if that changed its manager.
    pub fn claim(
        &self,
        current: &mut String,
        resource: impl Display,
    ) -> Result<Option<String>, String> {
        self.check(current, resource)?;
        if *current == self.name {
            return Ok(None);
        }
        current.clone_from(&self.name);
        let name = if self.name.is_empty() {
            "hand"
        } else {
            &self.name
        };
        Ok(Some(format!("now managed by {name}")))
    }
}
