//! The marker that Skerry leaves on every member object. An object without it is never changed or deleted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{AppId, Digest, Serial};

/// A label, so that a watch can select on it.
pub const INSTALLATION_LABEL: &str = "skerry.dev/installation";
pub const APPLICATION_ANNOTATION: &str = "skerry.dev/application";
pub const ASSIGNMENT_ANNOTATION: &str = "skerry.dev/assignment";
pub const CONTENT_ANNOTATION: &str = "skerry.dev/content";
pub const ANNOTATIONS: [&str; 3] = [
    APPLICATION_ANNOTATION,
    ASSIGNMENT_ANNOTATION,
    CONTENT_ANNOTATION,
];
/// Keeps a Job with a `ttlSecondsAfterFinished` in the member until its outcome is stored.
pub const OUTCOME_FINALIZER: &str = "skerry.dev/outcome";

/// Names exactly what was written: a manifest, a replica count and the stamp of its other numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContentMarker(pub String);

impl ContentMarker {
    pub fn new(digest: &Digest, replicas: Option<u32>, stamp: Option<Serial>) -> Self {
        let replicas = replicas
            .map(|replicas| format!("x{replicas}"))
            .unwrap_or_default();
        Self(format!(
            "{}{replicas}{}",
            digest.0,
            stamp.map(|stamp| format!("@{stamp}")).unwrap_or_default()
        ))
    }

    /// All but the stamp.
    pub fn unstamped(&self) -> &str {
        self.0.split('@').next().unwrap_or_default()
    }

    /// The manifest's digest alone.
    pub fn digest(&self) -> &str {
        let unstamped = self.unstamped();
        unstamped
            .rsplit_once('x')
            .map_or(unstamped, |(digest, _)| digest)
    }

    pub fn replicas(&self) -> Option<u32> {
        self.unstamped().rsplit_once('x')?.1.parse().ok()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    pub application: AppId,
    /// The assignment that last changed the object. An older one must not overwrite it.
    pub serial: Serial,
    pub content: ContentMarker,
}

/// Whose object it is.
#[derive(Debug, PartialEq, Eq)]
pub enum Owner {
    Application(Marker),
    /// This installation's, but no application's: a namespace made as needed, or something left behind.
    Unclaimed,
    Foreign,
}

impl Owner {
    pub fn read(
        installation: &str,
        labels: &BTreeMap<String, String>,
        annotations: &BTreeMap<String, String>,
    ) -> Self {
        if labels
            .get(INSTALLATION_LABEL)
            .is_none_or(|label| label != installation)
        {
            return Self::Foreign;
        }
        let marker = || {
            Some(Marker {
                application: annotations.get(APPLICATION_ANNOTATION)?.parse().ok()?,
                serial: Serial(annotations.get(ASSIGNMENT_ANNOTATION)?.parse().ok()?),
                content: ContentMarker(annotations.get(CONTENT_ANNOTATION)?.clone()),
            })
        };
        marker().map_or(Self::Unclaimed, Self::Application)
    }
}

/// The name under which Skerry applies.
pub const MANAGER: &str = "skerry";

impl Marker {
    pub fn annotations(&self) -> [(&'static str, String); 3] {
        [
            (APPLICATION_ANNOTATION, self.application.to_string()),
            (ASSIGNMENT_ANNOTATION, self.serial.to_string()),
            (CONTENT_ANNOTATION, self.content.0.clone()),
        ]
    }
}
