//! The health of an object, a cluster or a whole application.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// How well something is doing, from best to worst. A whole is in the state of its worst part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum State {
    #[default]
    Ready,
    /// The member cluster holds this version of the manifest, and the object gives no sign of
    /// health that Skerry understands.
    Applied,
    Progressing,
    /// The member cluster cannot be seen at present.
    Unknown,
    Degraded,
    Failed,
    Deleting,
}

impl State {
    /// The state as SQL columns, metric labels and traces spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "Ready",
            Self::Applied => "Applied",
            Self::Progressing => "Progressing",
            Self::Unknown => "Unknown",
            Self::Degraded => "Degraded",
            Self::Failed => "Failed",
            Self::Deleting => "Deleting",
        }
    }
}

/// A state, and the reason when it is not `Ready`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    pub state: State,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl Health {
    pub const READY: Self = Self {
        state: State::Ready,
        message: String::new(),
    };

    pub fn new(state: State, message: impl Into<String>) -> Self {
        Self {
            state,
            message: message.into(),
        }
    }

    /// Takes on the health of a part if that is worse, with `part_name` before its message.
    pub fn worsen(&mut self, part: &Health, part_name: impl Display) {
        if part.state > self.state {
            *self = Self::new(part.state, format!("{part_name}: {}", part.message));
        }
    }
}
